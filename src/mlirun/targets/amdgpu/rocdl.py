"""The rocdl dialect as LLVM IR."""

from __future__ import annotations

import re

from mlirun.dialects import rocdl
from mlirun.dialects.gpu.kernels import is_kernel
from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.base import quoted
from mlirun.ir.core import Operation
from mlirun.support.text import joined
from mlirun.syntax.declare import family
from mlirun.syntax.functions import has_body
from mlirun.targets.llvm.function import FunctionWriter, Writers
from mlirun.targets.llvm.instructions import WRITERS, call, convention, words
from mlirun.targets.llvm.layout import spelt
from mlirun.targets.llvm.module import ModuleWriter
from mlirun.targets.llvm.storage import Room

_WRITERS = Writers(WRITERS)
# Where the dispatch packet has a block's sizes, of 16 bits, and the grid's in threads, of 32.
_BLOCK_AT, _GRID_AT = 4, 12


def is_entry(function: Operation) -> bool:
    return is_kernel(function) or "rocdl.kernel" in function.attrs


class KernelWriter(ModuleWriter):
    writers = _WRITERS
    room = Room(stack=256 << 10, shared=320 << 10, spaces=range(10))
    constant_space = 4

    def __init__(self, module: Operation, flush_denormals: bool) -> None:
        super().__init__(module)
        self._flushes = flush_denormals

    def member(self, op: Operation) -> None:
        if op.name != "llvm.func" or not has_body(op):
            super().member(op)
            return
        common = words(
            "convergent nounwind",
            '"denormal-fp-math-f32"="preserve-sign,preserve-sign"' * self._flushes,
        )
        if is_entry(op):
            self.function(op, prefix="protected amdgpu_kernel", suffix=words(common, _limits(op)))
        else:
            self.function(op, prefix=words("internal", convention(op)), suffix=common)


def _limits(kernel: Operation) -> str:
    def given(name: str) -> object:
        return getattr(kernel.attrs.get(f"rocdl.{name}"), "value", None)

    sizes = given("flat_work_group_size") or f"1,{given('max_flat_work_group_size') or 1024}"
    pair = r"\d{1,9}(, *\d{1,9})"
    for numbers, pattern in ((sizes, pair), (given("waves_per_eu") or 1, f"{pair}?")):
        if not re.fullmatch(pattern, str(numbers)):
            raise kernel.error(f"has '{numbers}' in a rocdl attribute that takes numbers")
    required = kernel.attrs.get("rocdl.reqd_work_group_size")
    return words(
        f'"amdgpu-flat-work-group-size"={quoted(str(sizes))} "uniform-work-group-size"="true"',
        f'"amdgpu-waves-per-eu"={quoted(str(waves))}' if (waves := given("waves_per_eu")) else "",
        f"!reqd_work_group_size !{{{joined(f'i32 {size}' for size in required.values)}}}"
        if isinstance(required, a.DenseArrayAttr)
        else "",
    )


def _intrinsic(op: Operation) -> str:
    return "llvm.amdgcn." + op.name.removeprefix("rocdl.").replace("_", ".")


def _per_axis(queries: str) -> list[str]:
    return [f"{query}.{axis}" for query in family("rocdl", queries) for axis in "xyz"]


def _as_result(w: FunctionWriter, op: Operation, word: str) -> None:
    if op.result.type not in (t.i32, t.i64):
        raise op.error(f"gives i32 or i64, not {op.result.type}")
    w.names[op.result] = word if op.result.type is t.i32 else w.let(f"zext i32 {word} to i64")


@_WRITERS(*_per_axis("workitem.id workgroup.id"), "rocdl.wavefrontsize")
def _register(w: FunctionWriter, op: Operation) -> None:
    bounds = op["range"]
    known = f"range(i32 {joined(bounds)})" if bounds and bounds[0] != bounds[1] else ""
    _as_result(w, op, w.let(words("call", known, f"i32 @{_intrinsic(op)}()")))


@_WRITERS(*_per_axis("workgroup.dim grid.dim"))
def _size(w: FunctionWriter, op: Operation) -> None:
    """From the dispatch packet, which needs no device library and is alike in every version."""
    axis, packet = (
        "xyz".index(op.name[-1]),
        w.let("call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()"),
    )

    def field(type: str, offset: int) -> str:
        address = w.let(f"getelementptr i8, ptr addrspace(4) {packet}, i64 {offset}")
        return w.let(f"load {type}, ptr addrspace(4) {address}, !invariant.load !{{}}")

    size = w.let(f"zext i16 {field('i16', _BLOCK_AT + 2 * axis)} to i32")
    if "grid" in op.name:
        size = w.let(f"udiv i32 {field('i32', _GRID_AT + 4 * axis)}, {size}")
    _as_result(w, op, size)


@_WRITERS(
    *family("rocdl", "mbcnt.lo mbcnt.hi ds_bpermute ds_swizzle readlane readfirstlane ballot"),
    "rocdl.s.barrier",
)
def _same_name(w: FunctionWriter, op: Operation) -> str:
    return call(op, _intrinsic(op), map(w.typed, op.operands))


@_WRITERS(*rocdl.IMMEDIATES)
def _with_immediates(w: FunctionWriter, op: Operation) -> str:
    numbers = [kind.encode(op[name]) for name, kind in rocdl.IMMEDIATES[op.name][1].items()]
    arguments = (f"{x.type} {x.value}" for x in numbers if isinstance(x, a.IntegerAttr))
    return call(op, _intrinsic(op), arguments)


@_WRITERS("llvm.fpext", "llvm.fptrunc", "llvm.trunc")
def _cast(w: FunctionWriter, op: Operation) -> str | None:
    """LLVM 22 merges one of an odd length with its load or store, which it then cannot select."""
    source, result = op.operands[0], op.result.type
    if not isinstance(result, t.VectorType) or result.count.bit_count() == 1:
        return WRITERS[op.name](w, op)
    old, new, whole = spelt(t.scalar_of(source.type)), spelt(result.element), "poison"
    for at in range(result.count):
        lane = w.let(f"extractelement {w.typed(source)}, i32 {at}")
        if op.name == "llvm.fpext":  # Else the vectoriser would join the lanes again.
            lane = w.let(f"call {old} @llvm.arithmetic.fence({old} {lane})")
        lane = w.let(f"{op.name.removeprefix('llvm.')} {old} {lane} to {new}")
        whole = w.let(f"insertelement {spelt(result)} {whole}, {new} {lane}, i32 {at}")
    w.names[op.result] = whole
    return None


@_WRITERS("rocdl.barrier")
def _barrier(w: FunctionWriter, op: Operation) -> str:
    w.do('fence syncscope("workgroup") release')
    w.do("call void @llvm.amdgcn.s.barrier()")
    return 'fence syncscope("workgroup") acquire'
