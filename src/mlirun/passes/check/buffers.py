"""Getting every buffer from the checker, so that each memref carries its buffer's record."""

from __future__ import annotations

from mlirun.analysis.lifetimes import may_outlive_iteration, stack_scope
from mlirun.dialects.gpu import kernels
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.dialects.llvm.types import ptr
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, IntegerAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import KEEP, Patterns, Replacement
from mlirun.passes.check.instrumenter import Instrumenter, Sites, Word
from mlirun.passes.expand.memref import COMPOUND
from mlirun.passes.to_llvm import descriptor
from mlirun.passes.to_llvm.allocations import allocated, allocation
from mlirun.targets.cpu import checking
from mlirun.targets.llvm import GLOBAL_MEMORY

_PATTERNS = Patterns({"memref.realloc": COMPOUND["memref.realloc"]})
_UNCHECKED = "mlirun.unchecked"  # On the op from which the checker learns where a buffer is.
_ALIGNMENT, _GPU_ALIGNMENT = 16, 256


class _Buffers(Instrumenter):
    def __init__(self, root: Operation, sites: Sites) -> None:
        super().__init__(root, sites)
        self._statics: dict[Operation, int] = {}

    def static_site(self, owner: Operation, what: str) -> int:
        """The one site of a buffer that many ops may name."""
        if owner not in self._statics:
            self._statics[owner] = self.sites.add(owner.loc, what)
        return self._statics[owner]

    def whole(self, type: Type, buffer: Value, sizes: list[Word]) -> Value:
        memref = t.as_memref(type)
        pointers = [
            self.to_space(x, self.pointer_into(memref)) for x in (buffer, self.start(buffer))
        ]
        return descriptor.dense(self, memref, pointers[0], pointers[1], sizes)

    def start(self, buffer: Value) -> Value:
        return self("llvm.load", buffer, to=ptr)


def instrument(module: Operation, sites: Sites) -> None:
    rw = _Buffers(module, sites)
    # In a kernel these are left for its conversion to refuse.
    refused = ("gpu.alloc", "gpu.dealloc") if rw.is_in_kernels else ()
    rw.run(_PATTERNS, skip="gpu.module", only=lambda op: op.name not in refused)


def _static_shape(op: Operation, type: Type) -> list[Word]:
    memref = t.as_memref(type)
    if memref.count is None or memref.layout:
        raise op.error(f"needs a static shape and no layout, but got {type}")
    return [size or 0 for size in memref.shape]


def _shared(rw: _Buffers, op: Operation, site: int, type: Type) -> Value:
    shape, element = _static_shape(op, type), rw.element_of(type)
    size = element.size * (t.as_memref(type).count or 0)
    return rw.whole(type, rw.call_checker("shared", site, size, element.shift, to=ptr), shape)


@_PATTERNS("gpu.func")
def _attributions(rw: _Buffers, op: Operation) -> Replacement:
    workgroup, private = kernels.buffers_of(op)
    with rw.at(op.body, op.body.first):
        for buffer in workgroup:
            shared = _shared(rw, op, rw.site("declared"), buffer.type)
            buffer.replace_uses(rw.cast(shared, buffer.type))
        for buffer in private:
            buffer.replace_uses(rw("memref.alloca", to=buffer.type))
    del op.body.args[len(op["function_type"].inputs) :]
    op.attrs[kernels.WORKGROUP_COUNT] = IntegerAttr(0)
    for kind in ("workgroup", "private"):
        op.props.pop(f"{kind}_attrib_attrs", None)
    return KEEP


@_PATTERNS("gpu.dynamic_shared_memory")
def _dynamic_shared_memory(rw: _Buffers, op: Operation) -> Replacement:
    kernel = op.enclosing("gpu.func")
    if kernel is None or _UNCHECKED in op.attrs:
        return KEEP
    own = rw(op.name, to=op.result.type, attrs={_UNCHECKED: UNIT})
    size = descriptor.Descriptor(rw, own).sizes[0]
    buffer = rw.call_checker("shared", rw.static_site(kernel, "declared"), size, 0, to=ptr)
    return rw.whole(op.result.type, buffer, [size])


@_PATTERNS("memref.get_global")
def _global(rw: _Buffers, op: Operation) -> Replacement:
    if _UNCHECKED in op.attrs:
        return KEEP
    type = op.result.type
    symbol = rw.symbols.resolve(op, op["name"], "memref.global")
    site = rw.static_site(symbol, "declared")
    if rw.is_in_kernels and is_workgroup(type):
        return _shared(rw, op, site, type)
    shape, element = _static_shape(symbol, type), rw.element_of(type)
    flags = checking.CONSTANT * bool(symbol["constant"])
    flags |= checking.BLANK * (symbol["initial_value"] is UNIT)
    own = rw(op.name, to=type, name=op["name"], attrs={_UNCHECKED: UNIT})
    start = descriptor.Descriptor(rw, own).aligned
    owner = rw("llvm.inttoptr", rw.constant(GLOBAL_MEMORY), to=ptr)
    size = element.size * (t.as_memref(type).count or 0)
    arguments = site, flags, owner, rw.to_space(start), size, element.shift
    return rw.whole(type, rw.call_checker("global", *arguments, to=ptr), shape)


@_PATTERNS("memref.alloc", "memref.alloca", "gpu.alloc")
def _allocate(rw: _Buffers, op: Operation) -> Value:
    site = rw.site("allocated")
    if rw.is_in_kernels and is_workgroup(op.result.type):
        return _shared(rw, op, site, op.result.type)
    for size in op.group("dynamicSizes"):
        rw.use(size, "the size of a buffer")
    if op.name == "gpu.alloc":
        flags = checking.FROM_GPU_ALLOC | checking.DEVICE_ONLY * (not op["hostShared"])
        alignment = _GPU_ALIGNMENT
    else:
        flags = checking.ON_STACK if op.name == "memref.alloca" else checking.FROM_ALLOC
        alignment = max(op["alignment"] or 1, _ALIGNMENT)
    slot = _frame_slot(rw, op) if op.name == "memref.alloca" else None
    (_, sizes, count), element = allocation(rw, op), rw.element_of(op.result.type)
    arguments = flags | checking.BLANK, rw.multiply(count, element.size), element.shift, alignment
    # With this prefix the call tells its place in the source, which running out of memory needs.
    buffer = rw.call_checker("mlirun_check_allocate", site, *arguments, to=ptr)
    if slot:
        rw.call_checker("push", slot, buffer)
    return allocated(rw, op, buffer, rw.start(buffer), sizes)


def _frame_slot(rw: _Buffers, op: Operation) -> Value:
    """Where an `alloca` lists its buffers. They end with their scope, or when nothing has them."""
    slot, scope = rw.slot(ptr), stack_scope(op)
    assert slot.op is not None
    b = Builder.after(slot.op)
    b.op("llvm.store", b("llvm.mlir.zero", to=ptr), slot)
    exits = [x.terminator for x in scope.regions[0].blocks if not x.terminator.successors]
    for end in exits + [op] * (not may_outlive_iteration(op.result)):
        rw.move_before(end)
        rw.call_checker("pop", rw.site("end of a scope"), slot)
    rw.move_before(op)
    return slot


@_PATTERNS("memref.dealloc", "gpu.dealloc")
def _free(rw: _Buffers, op: Operation) -> None:
    memref = op.operand("memref")
    if not (rw.is_in_kernels and is_workgroup(memref.type)):
        site = rw.site("a double free: the buffer has been freed already", "use-after-free")
        source = checking.FROM_GPU_ALLOC if op.name == "gpu.dealloc" else checking.FROM_ALLOC
        rw.call_checker("free", site, rw.buffer_of(memref), source)
