"""The host's gpu ops as runtime calls. A token becomes the stream that its op was queued on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mlirun.dialects.gpu import launch
from mlirun.dialects.gpu.host import is_fillable, token_of
from mlirun.dialects.llvm.types import ArrayType, ptr
from mlirun.dialects.mlirun import DEFERRED
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import KEEP, Patterns, Replacement
from mlirun.passes.kernels.lowered import CONVENTION, WITH_SIZES
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_llvm import descriptor, driver
from mlirun.passes.to_llvm.allocations import allocated, allocation
from mlirun.passes.to_llvm.converter import Converter
from mlirun.passes.to_llvm.descriptor import Descriptor
from mlirun.passes.to_llvm.tasks.run import may_have_tasks

PATTERNS = Patterns(driver.PATTERNS)

# On the op that makes a tensor map in the host's memory. A launch passes its bytes, as `MAP_TYPE`.
BY_VALUE = "mlirun.by_value"
MAP_TYPE = ArrayType(16, t.i64)


@dataclass(frozen=True)
class GpuToLLVM(Pass):
    """Convert host code to llvm, with calls of the GPU runtime."""

    name = "gpu-to-llvm"

    use_bare_pointers_for_host: bool = False
    use_bare_pointers_for_kernels: bool = False
    intersperse_sizes_for_kernels: bool = False

    def __post_init__(self) -> None:
        if self.intersperse_sizes_for_kernels and not self.use_bare_pointers_for_kernels:
            raise ValueError("needs use-bare-pointers-for-kernels to intersperse sizes")

    def run(self, op: Operation, context: Context) -> None:
        for each in op.find("gpu.launch"):
            raise each.error("must be outlined first, by 'gpu-kernel-outlining'")
        if may_have_tasks():
            from mlirun.passes.to_llvm.tasks.payloads import convert_payloads

            convert_payloads(HostConverter(op, self))
        driver.convert(HostConverter(op, self), PATTERNS, skip="gpu.module")


class HostConverter(Converter):
    def __init__(self, root: Operation, options: GpuToLLVM) -> None:
        super().__init__(root, bare_pointers=options.use_bare_pointers_for_host)
        self.options = options


def _follow(rw: Converter, stream: Value, others: list[Value]) -> None:
    for other in others:
        event = rw.call("mgpuEventCreate", to=ptr)
        rw.call("mgpuEventRecord", event, other)
        rw.call("mgpuStreamWaitEvent", stream, event)
        rw.call("mgpuEventDestroy", event)


@contextmanager
def _queued(rw: Converter, op: Operation) -> Iterator[Value]:
    """The stream to queue `op` on. An op that gives no token is waited for."""
    streams = list(dict.fromkeys(rw.all_converted(op.group("after"))))
    stream = streams[0] if streams else rw.call("mgpuStreamCreate", to=ptr)
    _follow(rw, stream, streams[1:])
    yield stream
    if not token_of(op):
        rw.call("mgpuStreamSynchronize", stream)
        if not streams:
            rw.call("mgpuStreamDestroy", stream)


def _token(op: Operation, stream: Value) -> list[Value]:
    return [stream] if token_of(op) else []


@PATTERNS("gpu.wait")
def _wait(rw: Converter, op: Operation) -> list[Value]:
    streams = list(dict.fromkeys(rw.all_converted(op.operands)))
    if op.results:
        stream = rw.call("mgpuStreamCreate", to=ptr)
        _follow(rw, stream, streams)
        return [stream]
    for stream in streams:
        rw.call("mgpuStreamSynchronize", stream)
        rw.call("mgpuStreamDestroy", stream)
    return []


@PATTERNS("gpu.alloc")
def _alloc(rw: Converter, op: Operation) -> list[Value]:
    type, sizes, count = allocation(rw, op)
    size = rw.constant(rw.multiply(count, rw.size_of(rw.convert(type.element))))

    def allocate(stream: Value) -> Value:
        is_shared = rw.constant(int(op["hostShared"]), t.i8)
        start = rw.call("mgpuMemAlloc", size, stream, is_shared, to=ptr)
        return allocated(rw, op, start, start, sizes)

    if not token_of(op) and not op.group("after"):
        return [allocate(rw.null())]
    with _queued(rw, op) as stream:
        return [allocate(stream), *_token(op, stream)]


@PATTERNS("gpu.dealloc")
def _dealloc(rw: Converter, op: Operation) -> list[Value]:
    start = rw.to_space(Descriptor(rw, op.operand("memref")).allocated)
    with _queued(rw, op) as stream:
        rw.call("mgpuMemFree", start, stream)
    return _token(op, stream)


def _contiguous(rw: Converter, op: Operation, name: str) -> Descriptor:
    memref = Descriptor(rw, op.operand(name))
    if not memref.type.is_contiguous:
        raise op.error(f"needs contiguous memory, which {memref.type} may not be")
    return memref


@PATTERNS("gpu.memcpy")
def _memcpy(rw: Converter, op: Operation) -> list[Value]:
    target, source = _contiguous(rw, op, "dst"), _contiguous(rw, op, "src")
    ends = [rw.to_space(each.address()) for each in (target, source)]
    with _queued(rw, op) as stream:
        rw.call("mgpuMemcpy", *ends, source.bytes, stream)
    return _token(op, stream)


@PATTERNS("gpu.memset")
def _memset(rw: Converter, op: Operation) -> list[Value]:
    target, value = _contiguous(rw, op, "dst"), rw.converted(op.operand("value"))
    if not is_fillable(value.type):
        raise op.error(f"needs elements of 16 or 32 bits, but got {target.type.element}")
    width = t.bit_width(value.type)
    bits = rw("llvm.bitcast", value, to=t.IntegerType(width))
    start, count = rw.to_space(target.address()), rw.constant(target.count)
    with _queued(rw, op) as stream:
        rw.call(f"mgpuMemset{width}", start, bits, count, stream)
    return _token(op, stream)


@PATTERNS("gpu.host_register", "gpu.host_unregister")
def _register(rw: Converter, op: Operation) -> None:
    memref = op.operands[0]
    size = rw.constant(rw.size_of(rw.convert(t.as_any_memref(memref.type).element)))
    verb = "Register" if op.name == "gpu.host_register" else "Unregister"
    rw.call(f"mgpuMemHost{verb}MemRef", *descriptor.to_slots(rw, memref, False), size)


@PATTERNS("gpu.set_default_device")
def _set_device(rw: Converter, op: Operation) -> None:
    rw.call("mgpuSetDefaultDevice", op.operands[0])


def _is_by_value(value: Value) -> bool:
    return value.op is not None and BY_VALUE in value.op.attrs


def _kernel_slots(rw: HostConverter, op: Operation, value: Value) -> list[Value]:
    if _is_by_value(value):
        return [rw("llvm.load", value, to=MAP_TYPE)]
    own = op.attrs.get(CONVENTION)
    slots = descriptor.to_slots(rw, value, rw.options.use_bare_pointers_for_kernels or bool(own))
    if not rw.options.intersperse_sizes_for_kernels and own != WITH_SIZES:
        return slots
    type = value.type
    if not isinstance(type, t.MemRefType) or type.count is None:
        raise op.error(f"can pass only memrefs of static shape with their sizes, not {type}")
    element = type.element
    if not isinstance(element, t.IntegerType | t.FloatType) or element.width % 8:
        raise op.error(f"can pass only elements of whole bytes with their sizes, not {element}")
    return [*slots, rw.constant(type.count * element.width // 8)]


@PATTERNS("gpu.launch_func")
def _launch(rw: HostConverter, op: Operation) -> Replacement:
    is_lowered = all(rw.convert(value.type) is value.type for value in op.operands + op.results)
    if is_lowered and not any(map(_is_by_value, op.group("args"))):
        return KEEP
    arguments = [slot for value in op.group("args") for slot in _kernel_slots(rw, op, value)]
    sizes = [rw.all_converted(group) for group in launch.size_groups(op)]

    def start(stream: Value | None) -> None:
        shared = op.optional("shared")
        attrs = {name: value for name, value in op.attrs.items() if name == DEFERRED}
        groups = (), *sizes, shared, arguments, stream
        rw.op("gpu.launch_func", *groups, to=(), attrs=attrs, kernel=op["kernel"])

    if not token_of(op) and not op.group("after"):
        start(op.optional("stream"))
        return None
    with _queued(rw, op) as stream:
        start(stream)
    return _token(op, stream)
