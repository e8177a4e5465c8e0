"""The runtime calls that are not on the path of a launch."""

from __future__ import annotations

import ctypes
import struct

from mlirun.runtime import devices
from mlirun.runtime.devices.base import RAISED
from mlirun.runtime.native import abi
from mlirun.runtime.native.bridge import export
from mlirun.runtime.native.memrefs import MemRef
from mlirun.runtime.native.stack import stack_bounds
from mlirun.runtime.session.output import filled_message
from mlirun.runtime.session.session import Session
from mlirun.support.errors import RunError
from mlirun.support.location import Position
from mlirun.support.text import from_bytes
from mlirun.targets.llvm import BINARY_HEAD, ViewFlag

_STACK_RESERVE = 256 << 10  # For the calls that follow.


@export("mgpuModuleLoad", "Pq", "P")
def _load(session: Session, code: int, size: int) -> int:
    return session.load(ctypes.string_at(code, size), None)


@export("mgpuModuleLoadJIT", "Pi", "P")
def _load_assembly(session: Session, text: int, level: int) -> int:
    return session.load(ctypes.string_at(text), level)


@export("mlirunLoadBinary", "P", "P")
def _load_linked(session: Session, binary: int) -> int:
    size, level = BINARY_HEAD.unpack(ctypes.string_at(binary, BINARY_HEAD.size))
    code = binary + BINARY_HEAD.size
    return _load(session, code, size) if level < 0 else _load_assembly(session, code, level)


@export("mgpuModuleUnload", "P")
def _unload(session: Session, module: int) -> None:
    session.wait()
    if not session.state.was_captured:  # A graph may outlive the program, and needs its kernels.
        session.modules.unload(module)


@export("mgpuModuleGetFunction", "PP", "P")
def _kernel(session: Session, module: int, name: int) -> int:
    return session.modules.kernel(session.device, module, from_bytes(ctypes.string_at(name)))


@export("mlirunDeviceAllocate", "qPb", "P")
def _allocate(session: Session, size: int, stream: int, is_shared: int) -> int:
    return session.memory.allocate(size, bool(is_shared), stream)


@export("mlirunDeviceFree", "P")
def _free(session: Session, address: int) -> None:
    session.memory.free(address)


@export("mgpuMemHostRegister", "Pq")
def _register(session: Session, address: int, size: int) -> None:
    session.memory.register(address, address + size)


@export("mgpuMemHostUnregister", "P")
def _unregister(session: Session, address: int) -> None:
    session.memory.unregister(address)


@export("mgpuMemHostRegisterMemRef", "qPq")
def _register_memref(session: Session, rank: int, descriptor: int, element_size: int) -> None:
    session.memory.register(*MemRef.at(descriptor, rank).bounds(element_size))


@export("mgpuMemHostUnregisterMemRef", "qPq")
def _unregister_memref(session: Session, rank: int, descriptor: int, element_size: int) -> None:
    session.memory.unregister(MemRef.at(descriptor, rank).bounds(element_size)[0])


@export("mlirunDeviceAlias", "P", "P")
def _alias(session: Session, address: int) -> int:
    return session.device.alias(address)


@export("mgpuSetDefaultDevice", "i")
def _set_device(session: Session, ordinal: int) -> None:
    session.switch_to(devices.open_device(session.device.kind, ordinal))


@export("mlirunMirror", "P")
def _mirror(session: Session, address: int) -> None:
    view = abi.View.from_address(address)
    base, offset, *_ = MemRef.at(view.descriptor, 0)
    first = base + offset * view.element_size
    session.memory.cover(view.start, view.end, base, first, bool(view.flags & ViewFlag.BLANK))


@export("mlirunUploadConstant", "Pq", "P")
def _upload_constant(session: Session, address: int, size: int) -> int:
    return session.memory.upload_constant(address, size)


@export("mlirunAttempt", "P", "i")
def _attempt(session: Session, function: int) -> int:
    return session.attempt(function)


@export("mlirunSpill", "qq", "P")
def _spill(session: Session, size: int, end: int) -> int:
    return session.memory.arena.spill(size, end)


@export("mlirunEndSpill", "Pq")
def _end_spill(session: Session, address: int, is_spilt: int) -> None:
    session.memory.arena.end_spill(address if is_spilt else None)


@export("mlirunRecordRun", "qq")
def _record_run(session: Session, place: int, used: int) -> None:
    assert session.runs is not None
    session.runs.record(place, used)


@export("mlirunFetchElement", "qq")
def _fetch_element(session: Session, start: int, end: int) -> None:
    session.memory.mirrors.fetch(start, end)


@export("mlirunNoteWritten", "Pq", "i")
def _note_written(session: Session, address: int, slot: int) -> int:
    view = abi.View.from_address(address)
    [region] = session.memory.regions.overlapping(view.start, view.start + 1)
    return session.memory.mirrors.written.note(region, view, slot)


@export("mlirunCopyViews", "q")
def _copy_views(session: Session, start: int) -> None:
    session.memory.mirrors.copy_views(start)


@export("mlirunNoteExtent", "P")
def _note_extent(session: Session, address: int) -> None:
    view, extents = abi.View.from_address(address), session.memory.extents
    base = MemRef.at(view.descriptor, 0).aligned
    if view.flags & ViewFlag.OF_CALLER:
        extents.add_of_caller(base, view.start, view.end)
    else:
        extents.add(base, view.end)


@export("mlirunFindExtent", "P", "i")
def _find_extent(session: Session, address: int) -> int:
    """Sets the view's range to that of its allocation, and says whether it could."""
    view = abi.View.from_address(address)
    extent = session.memory.extent_at(MemRef.at(view.descriptor, 0).aligned)
    if extent is None and view.flags & ViewFlag.MUST_BE_WHOLE:
        raise RunError(
            "this kernel may reach beyond a memref that it is given, but where that memref's"
            " allocation ends is not known; pass a memref that spans all that the kernel uses,"
            " and take no 'memref.reinterpret_cast' of it"
        )
    if extent is None or extent[0] == extent[1]:
        return False
    view.start, view.end = extent
    return True


@export("mlirunDropMirrors", "qq")
def _release(session: Session, start: int, end: int) -> None:
    session.memory.release(start, end)


@export("mlirunAct", "P")
def _act(session: Session, action: int) -> None:
    ctypes.cast(action, ctypes.py_object).value()


@export("mlirunApply", "Pqqq")
def _apply(session: Session, action: int, *numbers: int) -> None:
    ctypes.cast(action, ctypes.py_object).value(*numbers)


@export("mlirunEvict")
def _evict(session: Session) -> None:
    session.memory.mirrors.evict()


@export("mlirunOpenOutput", "P")
def _open_output(session: Session, sites: int) -> None:
    session.open_output(sites)


@export("mlirunShowOutput")
def _show_output(session: Session) -> None:
    if session.output:
        session.output.show(session)


@export("mlirunFail", "P")
def _fail(session: Session, message: int) -> None:
    where = Position.parse(from_bytes(ctypes.string_at(session.state.site)))
    session.wait()  # What kernels printed, or their own failure, came first.
    raise RunError(f"assertion failed: {from_bytes(ctypes.string_at(message))}", where)


@export("mlirunNotFinite", "PPP")
def _not_finite(session: Session, message: int, codes: int, slots: int) -> None:
    text, kinds = (from_bytes(ctypes.string_at(each)) for each in (message, codes))
    data = ctypes.string_at(slots, 8 * len(kinds))
    values = [struct.unpack_from(code, data, 8 * at)[0] for at, code in enumerate(kinds)]
    raise RunError(filled_message(text, kinds, values))


@export("mlirunWatch", "PP")
def _watch(session: Session, address: int, facts: int) -> None:
    if session.watcher:
        view = abi.View.from_address(address)
        memref = MemRef.at(view.descriptor, view.rank)
        session.watcher(session, memref, view.element_size, ctypes.string_at(facts))


@export("mlirunOutOfMemory", "q")
def _out_of_memory(session: Session, size: int) -> None:
    if size < 0:
        raise RunError("cannot allocate this memref: a size is negative or too large")
    raise RunError(f"out of host memory: cannot allocate {size} bytes")


@export("mlirunCheckStackRoom", "Pq")
def _check_stack_room(session: Session, top: int, size: int) -> None:
    room = max(0, top - stack_bounds()[0] - _STACK_RESERVE)
    if size < 0:
        _out_of_memory(session, size)
    if size > room:
        raise RunError(
            f"out of stack memory: cannot allocate {size} bytes, since {room} are left;"
            " use 'memref.alloc'"
        )


@export("mlirunDeadlock")
def _deadlock(session: Session) -> None:
    raise RunError("this waits for ever: no task that could make it ready is able to run")


@export("mlirunRefuseLaunch", "PP")
def _refuse_launch(session: Session, kernel: int, launch: int) -> None:
    raise session.modules.refusal(session.device, kernel, abi.Launch.from_address(launch))


@export("mlirunCannotPrint", "i")
def _cannot_print(session: Session, number: int) -> None:
    raise session.print_failure(number)


@export("mlirunDeviceFailed", "i")
def _device_failed(session: Session, status: int) -> None:
    if status == RAISED:
        raise session.failure()
    session.device.check_process()
    raise session.device.explain(status)
