"""Calling one function of a program. The quick path is a few microseconds, so it is kept flat."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from mlirun.program.call.arguments import ArgumentError, Unsuitable, packer
from mlirun.program.call.arrays import Frame, null_stream, version_raiser
from mlirun.program.call.loading import Loaded
from mlirun.program.call.provided_results import SLOTS, Provided
from mlirun.program.call.results import Results
from mlirun.program.call.tensors import Blank
from mlirun.program.call.torch_fast_path import TorchFastPath
from mlirun.program.compile.compiled import Signature
from mlirun.runtime.native.stack import stack_bounds
from mlirun.runtime.session.interrupts import Guard
from mlirun.runtime.session.session import Session
from mlirun.support.errors import Error, count, errors_in
from mlirun.support.location import Position
from mlirun.targets.llvm import DEVICE_ARRAY, HOST_ARRAY

if TYPE_CHECKING:
    from mlirun.program.call.stand_ins import StandIns

_ABANDONED = 1
_MOST_STREAMS = 16


class Function:
    """A public function of a compiled program."""

    def __init__(self, loaded: Loaded, signature: Signature) -> None:
        self._loaded, self._signature = loaded, signature
        for each in (*signature.parameters, *signature.results):
            if each.kind == "other":
                raise self._error(
                    f"'{signature.name}' cannot be called: no value can pass as {each.type}"
                )
        executable = loaded.executable
        self._idle, self._address = executable.idle, executable.address(signature.name)
        self._packers = [packer(each, executable.device) for each in signature.parameters]
        self._provided = provided = Provided(signature)
        self._returned = [each for each in signature.results if each.sizes is None]
        slot_count = sum(each.slot_count for each in signature.parameters)
        slot_count += SLOTS * len(provided.results)
        self._layout, self._queued_layout = (struct.Struct(f"{x + slot_count}q") for x in (1, 2))
        self._lends = any("touched" in each.effects for each in signature.parameters)
        # Such a call, given only device arrays, returns while its kernels still run.
        has_output = signature.may_print or signature.kernels_report
        is_plain = not (self._returned or self._lends or has_output)
        self._may_queue = is_plain and bool(executable.device.scope)
        self._fast_path, self._host_path = (
            TorchFastPath(signature.parameters, self._packers, provided, self._address, place)
            for place in (DEVICE_ARRAY, HOST_ARRAY)
        )
        self._lasting = executable.allocations.lasting

    def __repr__(self) -> str:
        name, _, parameters, results, *_ = self._signature
        inputs = ", ".join(f"{each.name}: {each.type}" for each in parameters)
        return f"<mlirun function {name}({inputs}) -> ({', '.join(x.type for x in results)})>"

    def __call__(self, *arguments: Any) -> Any:
        if packed := self._fast_path.pack(arguments):
            self._queue(packed[0])
            return _unwrapped(packed[1]) if packed[1] else None
        frame = Frame()
        frame.arguments = arguments
        if packed := self._host_path.pack(arguments):
            frame.kept = packed[1]
            return self._joined(
                self._run(self._queued_layout.unpack(packed[0])[2:], frame), packed[1]
            )
        slots = self._pack(arguments, frame)
        if frame.written:
            version_raiser()(frame.written)
        if frame.tensors and frame.lasts and not frame.find_stream:
            self._host_path.learn(arguments, slots, null_stream)
        elif self._is_queued(frame) and frame.find_stream and frame.lasts:
            self._fast_path.learn(arguments, slots, frame.find_stream)
        return self._call_packed(slots, frame)

    def _is_queued(self, frame: Frame) -> bool:
        return self._may_queue and not frame.must_wait and frame.find_stream is not None

    def _call_packed(self, slots: list[int], frame: Frame) -> Any:
        blanks, returned = list[Blank](), list[Any]()
        if self._provided.results:
            with errors_in(self._loaded.source):
                blanks, added = self._provided.make(slots, frame)
            slots, frame.kept = slots + added, (*frame.kept, blanks)
        if self._is_queued(frame) and frame.find_stream:
            self._queue(self._queued_layout.pack(self._address, frame.find_stream(), *slots))
        else:
            returned = self._run(slots, frame)
        return self._joined(returned, [each.finish() for each in blanks])

    def _joined(self, returned: Sequence[Any], provided: Sequence[Any]) -> Any:
        if not (returned and provided):
            return _unwrapped(returned or provided)
        sources = iter(returned), iter(provided)
        return tuple(next(sources[each.sizes is not None]) for each in self._signature.results)

    def bind(self, *arguments: Any) -> Callable[[], Any]:
        """A call that keeps its arguments alive, and packs them again only where it must."""
        frame = Frame()
        slots = self._pack(arguments, frame)
        anew, find_stream = partial(self, *arguments), frame.find_stream
        frame.arguments = arguments
        if not frame.lasts or self._provided.results:
            return anew
        if not self._is_queued(frame) or not find_stream:
            return anew if frame.tensors else partial(self._call_packed, slots, frame)
        queue, pack = self._queue, partial(self._queued_layout.pack, self._address)
        for_stream = lru_cache(_MOST_STREAMS)(lambda stream: pack(stream, *slots))
        # While the old storage lives, no other can come to lie at its address.
        frame.kept += tuple(each.untyped_storage() for each in frame.tensors)
        tensors, written = frame.tensors, frame.written
        address_of = type(tensors[0]).data_ptr if tensors else id
        addresses = [*map(address_of, tensors)]
        raise_versions = version_raiser() if written else None

        def call(*, _kept: Frame = frame) -> None:
            if [*map(address_of, tensors)] != addresses:
                anew()
                return
            if raise_versions:
                raise_versions(written)
            queue(for_stream(find_stream()))

        return call

    def _error(self, message: str) -> ArgumentError:
        error = ArgumentError(message, Position.parse(self._signature.at))
        error.source = self._loaded.source
        return error

    def _pack(self, arguments: Sequence[Any], frame: Frame) -> list[int]:
        if len(arguments) != len(self._packers):
            wanted = count(len(self._packers), "argument")
            raise self._error(f"'{self._signature.name}' takes {wanted}, but got {len(arguments)}")
        slots: list[int] = []
        try:
            for pack, argument in zip(self._packers, arguments, strict=False):
                slots += pack(argument, frame)
        except Unsuitable as fault:
            at = self._packers.index(pack)
            name, type, *_ = self._signature.parameters[at]
            which = (
                f"argument {at + 1} of '{self._signature.name}' ({name}{': ' * bool(name)}{type})"
            )
            raise self._error("{} needs {}, but got {}".format(which, *fault.args)) from None
        return slots

    def _queue(self, call: bytes) -> None:
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._loaded.executable.new_session()
        if self._lasting:
            session.memory.adopt_lasting()
        if status := session.queue(call):
            self._conclude(session, partial(self._end_queued, session, status), None)
        else:
            self._idle.append(session)

    def _end_queued(self, session: Session, status: int) -> None:
        if status == _ABANDONED:
            raise session.failure()
        self._settle(session)

    def _conclude(self, session: Session, work: Callable[[], None], kept: object) -> None:
        """Do the rest of a call, and give its session back unless a kernel is left running."""
        try:
            with Guard(session):
                try:
                    work()
                except BaseException as error:
                    self._recover(session, error)
                    raise
        finally:
            if session.state.is_stuck:
                session.leave_running((self._loaded, kept))
            else:
                self._idle.append(session)

    def _run(self, slots: Sequence[int], frame: Frame) -> list[Any]:
        executable = self._loaded.executable
        if executable.device.unfinished:
            executable.device.check_idle()
        if executable.device.is_thread_safe:
            return self._run_whole(slots, frame)
        with executable.device.calling(self._loaded.source):
            return self._run_whole(slots, frame)

    def _run_whole(self, values: Sequence[int], frame: Frame) -> list[Any]:
        results = Results(self._returned, frame)
        slots = self._layout.pack(results.address, *values)
        stand_ins = None
        if self._lends and frame.find_stream:
            from mlirun.program.call.stand_ins import StandIns

            stand_ins = StandIns(self._signature.parameters, slots)
        try:
            session = self._idle.pop()
        except IndexError:
            session = self._loaded.executable.new_session()
        work = partial(self._call, session, slots, frame, results, stand_ins)
        self._conclude(session, work, (frame, stand_ins))
        return results.values

    def _call(
        self,
        session: Session,
        slots: bytes,
        frame: Frame,
        results: Results,
        stand_ins: StandIns | None,
    ) -> None:
        session.state.main_stream = frame.find_stream() if frame.find_stream else None
        if self._lasting:
            session.memory.adopt_lasting()
        try:
            if stand_ins:
                stand_ins.begin(session)
            session.run(self._address, stand_ins.slots if stand_ins else slots)
            session.wait()
            if self._returned:
                session.within(partial(results.collect, session, self._loaded.may_hold))
        finally:
            if stand_ins and not session.state.is_stuck:
                session.within(partial(stand_ins.end, session))
        self._settle(session)
        session.flush()

    def _settle(self, session: Session) -> None:
        """Wait, and bring the caller's host arrays up to date."""
        session.wait()
        if session.state.owned_count:
            session.within(session.memory.free_owned)
        if session.state.region_count and (self._loaded.returns_data or self._provided.results):
            session.within(session.memory.mirrors.evict)
        session.memory.end_call()

    def _recover(self, session: Session, error: BaseException) -> None:
        """Leave no trace of the caller's arrays, and show what kernels printed until now."""
        if isinstance(error, Error):
            error.source = self._loaded.source
        memory = session.memory
        # The program's frames are gone, and their place on the stack is in use again.
        drop_frames = partial(memory.release, *stack_bounds())
        mirrors = memory.mirrors
        session.recover(
            drop_frames, memory.free_owned, mirrors.evict, mirrors.drop, memory.end_call
        )


def _unwrapped(values: Sequence[Any]) -> Any:
    return tuple(values) if len(values) > 1 else values[0] if values else None
