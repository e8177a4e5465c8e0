"""Making a program show what each launch has written.

Devices fuse and split linalg ops differently, so their launches do not correspond. The results that
the user's file names do. These are numbered before any pass that depends on the device, and each
is shown wherever it is stored.
"""

from __future__ import annotations

from itertools import count

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.calls import reached_functions
from mlirun.builders.watching import show_written, tell
from mlirun.dialects.linalg.model import NESTS, ins_and_outs
from mlirun.dialects.linalg.watched import WATCHED, Watched
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import allocation_kind, behind_views, memory_holders, memrefs
from mlirun.passes.debug.buffers import describe, sources_of, written_by
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.schedule.eligibility import is_parallel_work
from mlirun.passes.tensors.fusion.calls import inline_tensor_functions
from mlirun.passes.tensors.steps import expand_tensor_ops
from mlirun.support.watching import Buffer, UserOp, Written

_LAUNCHES = ("gpu.launch", "gpu.launch_func")
_COPIES = ("gpu.memcpy", "memref.copy")


class WatchLaunches(Pass):
    """Show the outputs of launches and parallel loops, and mark linalg ops for the scheduler."""

    name = "mlirun-watch-launches"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        # An op that is expanded, or has an implicit body, gives its place to others.
        names = {each.loc.offset: each.name for each in reversed(op.walk()[1:])}
        expand_tensor_ops(op)
        # A result is known by its number and by how often it came, so no later pass may copy it.
        inline_tensor_functions(op)
        for function in op.body.ops():
            results = function["function_type"].results if function.name == "func.func" else ()
            if any(map(t.is_tensor, results)):
                function.props["no_inline"] = True
        _Marker(op, names).run()


def _is_work(op: Operation) -> bool:
    return op.name in _LAUNCHES or is_parallel_work(op)


class _Marker:
    def __init__(self, module: Operation, names: dict[int, str]) -> None:
        self.module, self.names, self.aliases = module, names, Aliases(module)
        self._numbers = count()
        self._ambiguous: dict[Value, None] = {}

    def run(self) -> None:
        ops = self.module.walk("gpu.module")
        called = set(reached_functions(filter(_is_work, ops), self.aliases.symbols))
        for op in ops:
            if op.name in NESTS:
                outputs = self._outputs_of_nest(op)
                op.attrs[WATCHED] = Watched((self._user_op(op),), outputs)
            elif op.name == "tensor.insert_slice":  # It may be fused, as a padding is.
                op.attrs[WATCHED] = Watched((self._user_op(op),), ())
            elif op.name in _LAUNCHES:
                self._watch(op, [])
            elif is_parallel_work(op) and not any(
                x in called or _is_work(x) for x in op.ancestors()
            ):
                self._watch(op, op.results)
        for source in self._ambiguous:
            assert source.owner is not None and source.home is not None
            start = Builder.at_start(source.home, source.owner.loc)
            tell(
                Builder.after(source.op) if source.op else start, "named", source, describe(source)
            )

    def _user_op(self, op: Operation) -> UserOp:
        return UserOp(self.names.get(op.loc.offset, op.name), str(op.loc.shown_at))

    def _outputs_of_nest(self, op: Operation) -> list[Written | None]:
        if not op.results:
            return [self._facts(op, each) for each in ins_and_outs(op)[1]]
        # A filled tensor is a constant, which is made again wherever it is needed.
        return [
            self._facts(op, x) if op.name != "linalg.fill" and _is_users(x) else None
            for x in op.results
        ]

    def _watch(self, op: Operation, results: list[Value]) -> None:
        b, outputs, boxes = Builder.after(op), [], []
        for value in [*written_by(op, self.aliases), *results]:
            if facts := self._facts(op, value):
                if not t.is_tensor(value.type) and not memrefs([value]):
                    boxes.append(b("memref.alloc", to=t.MemRefType((), value.type)))
                    b.op("memref.store", value, boxes[-1], ())
                    value = boxes[-1]
                outputs.append((value, facts))
        show_written(b, outputs)
        for box in boxes:
            b.op("memref.dealloc", box)

    def _facts(self, op: Operation, value: Value) -> Written | None:
        """None if NumPy has no way to hold its elements."""
        if (numbers := _numbers_in(t.element_of(value.type))) is None:
            return None
        buffer, sources = describe(value) if value.op is op else None, []
        if buffer is None:
            sources = sources_of(value, self.aliases)
            described = list(dict.fromkeys(map(describe, sources)))
            buffer = Buffer(*(" or ".join(x) for x in zip(*described, strict=True)))
        if len(sources) > 1:
            self._ambiguous.update(dict.fromkeys(sources))
        is_view = bool(sources) and behind_views(value) is not value
        type = f"viewed as {value.type}" if is_view else str(value.type)
        number = next(self._numbers)
        return Written(number, self._user_op(op), buffer, type, *numbers, len(sources) > 1)


def _is_users(result: Value) -> bool:
    """Whether it is more than a step in the expansion of an op, such as the sums of a softmax."""
    assert result.op is not None
    place = result.op.loc.offset
    return any(
        user.loc.offset != place or user.name == "bufferization.materialize_in_destination"
        for user in result.users
    )


def _numbers_in(element: Type) -> tuple[str, tuple[int, ...]] | None:
    """The type and the shape of the numbers in an element."""
    if isinstance(element, t.ComplexType):
        if element.part in (t.f32, t.f64):
            return str(element), ()
        element = t.VectorType((2,), element.part)
    scalar = t.scalar_of(element)
    if not t.is_number(scalar) or t.bit_width(scalar) > 64:
        return None
    if not isinstance(element, t.VectorType):
        return str(scalar), ()
    is_packed = t.bit_width(scalar) != 8 * t.byte_size(scalar)
    return None if is_packed else (str(scalar), element.shape)


class WatchAllocations(Pass):
    """Show each new buffer that may reach a launch, so that a watcher can clear it."""

    name = "mlirun-watch-allocations"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        ops = op.walk("gpu.module")
        users = (each for each in ops if each.name in (*_LAUNCHES, *_COPIES))
        origins = Aliases(op).origins(x for each in users for x in memory_holders(each.operands))
        for buffer in (x for each in ops for x in memrefs(each.results[:1]) if x in origins):
            if buffer.op and allocation_kind(buffer) not in ("", "static"):
                tell(Builder.after(buffer.op), "allocated", buffer)
