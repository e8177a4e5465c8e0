"""What the conversions of kernels share, whatever the device."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from mlirun.analysis.atomics import orderings
from mlirun.dialects.gpu import kernels
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.dialects.gpu.ids import known_extent
from mlirun.dialects.llvm.types import ArrayType, PointerType
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseArrayAttr, StringAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import KEEP, Pattern, Patterns, Replacement, Rewriter
from mlirun.passes.expand import gpu, memref
from mlirun.passes.expand.matrices import expand_matrices
from mlirun.passes.to_llvm import control, descriptor, driver, numbers
from mlirun.passes.to_llvm.converter import SHARED_SPACE, Converter
from mlirun.passes.to_llvm.memref import ORDERING
from mlirun.targets.llvm.layout import size_of

EXPANSIONS = Patterns({**driver.EXPANSIONS, **memref.COPY, **gpu.IDS, **gpu.SHUFFLES})
EXPANSIONS.update(gpu.REDUCTIONS)
PATTERNS = Patterns(driver.PATTERNS)

DYNAMIC_SHARED = "__dynamic_shared_memory"

_SHARED_ALIGNMENT = 16
_SWIZZLE_PERIOD = 1024

_IN_LIBRARIES = "acos asin atan atan2 cos cosh exp exp2 log log10 log2 sin sinh tan tanh"
# The ops that become calls of NVIDIA's or AMD's device library, with the C name of each.
LIBRARY_NAMES = {
    **{f"{x}.{name}": name for x in ("math", "llvm.intr") for name in _IN_LIBRARIES.split()},
    **{f"math.{name}": name for name in numbers.LIBRARY_ONLY},
    **dict.fromkeys(("math.powf", "llvm.intr.pow"), "pow"),
    **dict.fromkeys(("arith.remf", "llvm.frem"), "fmod"),  # LLVM's own is not exact.
}


def convert_kernels(
    converter: Converter,
    patterns: Mapping[str, Pattern],
    expansions: Mapping[str, Pattern],
    lanes: int,
    allowed_dialects: Collection[str] = (),
) -> None:
    """With `allowed_dialects`, only those are converted beside the device's own ops."""
    expand_matrices(converter.root, lanes)
    for atomic, ordering in orderings(converter.root).items():
        atomic.attrs[ORDERING] = StringAttr(ordering)
    expander = gpu.SubgroupRewriter(converter.root, lanes)
    dialects = {*allowed_dialects, "gpu", "math", "mlirun"} if allowed_dialects else None
    driver.convert(converter, patterns, expansions, expander, dialects)
    for op in converter.root.walk()[1:]:
        if op.name.startswith("gpu."):
            raise op.error("cannot stand inside a kernel")


@EXPANSIONS("gpu.func")
def _buffers_as_allocations(rw: Rewriter, op: Operation) -> Replacement:
    workgroup, private = kernels.buffers_of(op)
    described = op["workgroup_attrib_attrs"]
    with rw.at(op.body, op.body.first):
        for at, buffer in enumerate(workgroup):
            wanted = described[at].get("llvm.align") if described else None
            buffer.replace_uses(_workgroup_buffer(rw, op, buffer.type, getattr(wanted, "value", 1)))
        for buffer in private:
            buffer.replace_uses(rw("memref.alloca", to=buffer.type))
    del op.body.args[len(op["function_type"].inputs) :]
    return KEEP


def _workgroup_buffer(rw: Rewriter, op: Operation, type: Type, alignment: int) -> Value:
    wanted = t.as_memref(type)
    if wanted.count is None or wanted.layout:
        raise op.error(f"needs a static shape and no layout in workgroup memory, but got {type}")
    name = rw.symbols.around(op).fresh_name("__workgroup")
    alignment = max(alignment, _SHARED_ALIGNMENT)
    shared = gpu.workgroup_global(rw, op, name, wanted, alignment)
    return shared if shared.type is type else rw("memref.memory_space_cast", shared, to=type)


@EXPANSIONS("memref.alloc", "memref.alloca")
def _workgroup_allocation(rw: Rewriter, op: Operation) -> Replacement:
    if not is_workgroup(op.result.type):
        return KEEP
    return _workgroup_buffer(rw, op, op.result.type, op["alignment"] or 1)


@EXPANSIONS("memref.dealloc")
def _workgroup_deallocation(rw: Rewriter, op: Operation) -> Replacement:
    return None if is_workgroup(op.operands[0].type) else KEEP


@PATTERNS("gpu.func")
def convert_kernel(rw: Converter, op: Operation) -> None:
    function = control.convert_function(rw, op)
    for level in ("block", "grid", "cluster"):
        if size := kernels.known_size(op, level):
            function.attrs[f"gpu.known_{level}_size"] = DenseArrayAttr(t.i32, size)


def id_or_size(rw: Converter, query: Operation, register: str) -> Value:
    """A constant if the kernel declares its sizes. Otherwise the op named `register` reads it."""
    known, is_id = known_extent(query), query.name.endswith("_id")
    if known is not None and (not is_id or known == 1):
        return rw.constant(0 if is_id else known)
    bound = known or query["upper_bound"]
    range = ((0, bound) if is_id else (1, bound + 1)) if bound and bound < 2**31 - 1 else None
    return rw.resize(rw(f"{register}.{query['dimension']}", to=t.i32, range=range), rw.index)


def dynamic_shared_memory(rw: Converter, op: Operation, size: Value | int) -> Value:
    if rw.table.get(DYNAMIC_SHARED) is None:
        rw.new_global(DYNAMIC_SHARED, ArrayType(0, t.i8), addr_space=SHARED_SPACE, alignment=128)
    start = rw("llvm.mlir.addressof", to=PointerType(SHARED_SPACE), global_name=DYNAMIC_SHARED)
    return descriptor.dense(rw, t.as_memref(op.result.type), start, start, [size])


def tile_alignment(buffer: Type) -> int:
    """What suits any tile in a workgroup buffer. One of no size stands for the dynamic memory."""
    size = min(size_of(buffer) or _SWIZZLE_PERIOD, _SWIZZLE_PERIOD)
    return max(128, 1 << size.bit_length() - 1)
