"""Rewriting the rarer parts of the language into the ops that every code generator knows.

Each stage is imported only when a program has an op for it, and may leave ops for later stages.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from importlib import import_module
from itertools import filterfalse
from typing import NamedTuple

from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, types_of
from mlirun.ir.rewrite import Rewriter, computes_on_tensors
from mlirun.passes.expand import large_vectors
from mlirun.passes.expand.large_vectors import Limits
from mlirun.passes.expand.vectors import is_rare_vector_op
from mlirun.passes.manager.base import Context, Pass

_COMMON = frozenset(
    {"affine.apply", "affine.min", "affine.max", "complex.create", "complex.re", "complex.im"}
)


class _Stage(NamedTuple):
    prefixes: tuple[str, ...]  # Of the names of its ops, which all are of one dialect.
    module: str
    table: str = "PATTERNS"
    applies: Callable[[Operation], bool] = lambda op: op.name not in _COMMON


def _is_in_kernel(op: Operation) -> bool:
    return op.enclosing("gpu.module", "gpu.launch") is not None


def has_float8(op: Operation) -> bool:
    return any(map(t.is_float8_like, types_of(op.operands + op.results)))


def _rounds_unusually(op: Operation) -> bool:
    if t.is_float8_like(op.result.type):  # `expand_float8` knows every mode.
        return False
    if op.props.get("roundingmode") not in (None, "to_nearest_even"):
        return True
    fits_f32 = t.bit_width(op.operands[0].type) <= (32 if op.name == "arith.truncf" else 24)
    return t.scalar_of(op.result.type) is t.bf16 and not fits_f32


def _gives_narrow_integer(op: Operation) -> bool:
    return t.bit_width(op.result.type) < 32


def _gives_no_rank(op: Operation) -> bool:
    return isinstance(op.result.type, t.UnrankedMemRefType)


def _names_dynamic_memory(op: Operation) -> bool:
    type = t.as_memref(op.result.type)
    return type.count == 0 and is_workgroup(type) and _is_in_kernel(op)


_STAGES = (
    _Stage(("bufferization.clone", "bufferization.dealloc"), "buffers"),
    _Stage(("memref.reshape",), "buffers", "RESHAPES", _gives_no_rank),
    _Stage(("memref.get_global",), "buffers", "DYNAMIC_MEMORY", _names_dynamic_memory),
    _Stage(("spirv.INTEL.Convert",), "intel", applies=lambda op: not op.enclosing("spirv.module")),
    _Stage(("linalg.",), "linalg", "SEQUENTIAL"),
    _Stage(("affine.",), "affine"),
    _Stage(("scf.parallel", "scf.forall"), "loops", "SEQUENTIAL"),
    _Stage(("complex.",), "complex"),
    _Stage(("arith.",), "float8", "ARITHMETIC", has_float8),
    _Stage(("math.",), "float8", "ARITHMETIC", has_float8),
    _Stage(
        ("arith.truncf", "arith.sitofp", "arith.uitofp"), "rounding", "PATTERNS", _rounds_unusually
    ),
    _Stage(("arith.fptosi", "arith.fptoui"), "rounding", "NARROW", _gives_narrow_integer),
    _Stage(("memref.dma", "memref.prefetch", "memref.distinct"), "transfers"),
    _Stage(("gpu.warp_execute",), "warps"),
    _Stage(("vector.print",), "prints", "PATTERNS", _is_in_kernel),
)


def expand_rare_ops(
    root: Operation, dialects: Collection[str] | None = None, limits: Limits | None = None
) -> None:
    """Expand the rare ops of `dialects`, by default of all. Vectors beyond `limits` get loops."""
    groups = _by_name(root)
    for stage in _STAGES:
        is_asked = dialects is None or stage.prefixes[0].partition(".")[0] in dialects
        ops = (op for name in groups if name.startswith(stage.prefixes) for op in groups[name])
        if is_asked and any(map(stage.applies, filterfalse(computes_on_tensors, ops))):
            patterns = getattr(import_module(f"mlirun.passes.expand.{stage.module}"), stage.table)
            Rewriter(root).run(patterns, for_created={}, only=stage.applies)
            groups = _by_name(root)
    if limits and (
        _has_type(groups, limits.is_large)
        or any(map(limits.are_passed_by, groups.get("vector.contract", ())))
    ):
        from mlirun.passes.expand.large_vectors.rewrite import loop_over_large_vectors

        loop_over_large_vectors(root, limits)
        groups = _by_name(root)
    if dialects is None or "vector" in dialects:
        ops = (op for name in groups if name.startswith("vector.") for op in groups[name])
        if any(map(is_rare_vector_op, ops)) or _has_type(groups, _has_several_dimensions):
            from mlirun.passes.expand.vectors.flatten import flatten_vectors

            flatten_vectors(root)


def expand_float8(
    root: Operation, skip: str | None = None, only: Callable[[Operation], bool] = lambda op: True
) -> None:
    """Leave only moves of 8-bit floats. It comes last, since other expansions make arithmetic."""

    def applies(op: Operation) -> bool:
        return has_float8(op) and only(op)

    if any(map(applies, root.walk(skip))):
        from mlirun.passes.expand import float8

        for patterns in (float8.ARITHMETIC, float8.CONVERSIONS):
            Rewriter(root).run(patterns, for_created={}, skip=skip, only=applies)


def flatten_shaped_vectors(root: Operation) -> None:
    """What every conversion to the llvm dialect needs first, whichever ops it is for."""
    if _has_type(_by_name(root), _has_several_dimensions):
        expand_rare_ops(root, ["affine", "gpu", "vector"])


def expand_for_spirv(root: Operation) -> None:
    expand_rare_ops(root)
    if _has_type(_by_name(root), lambda type: isinstance(type, t.ComplexType)):
        from mlirun.passes.expand.complex import complex_as_vectors

        complex_as_vectors(root)


def _by_name(root: Operation) -> dict[str, list[Operation]]:
    groups: dict[str, list[Operation]] = {}
    for op in root.walk():
        groups.setdefault(op.name, []).append(op)
    return groups


def _has_several_dimensions(type: Type) -> bool:
    return isinstance(type, t.VectorType) and len(type.shape) > 1


def _has_type(groups: dict[str, list[Operation]], is_wanted: Callable[[Type], bool]) -> bool:
    """Whether a value or signature has such a type, or is a memref of it."""
    types = {value.type for ops in groups.values() for op in ops for value in op.results}
    for function in (op for name in ("func.func", "gpu.func") for op in groups.get(name, ())):
        types.update(function["function_type"].inputs, function["function_type"].results)
        types.update(
            value.type
            for region in function.regions
            for block in region.blocks
            for value in block.args
        )
    types.update(op["type"] for op in groups.get("memref.global", ()))
    return any(is_wanted(x.element if isinstance(x, t.AnyMemRefType) else x) for x in types)


class ExpandRareOps(Pass):
    """Expand rare ops. It runs after outlining, when all device code is in gpu.modules."""

    name = "mlirun-expand-rare-ops"

    def run(self, op: Operation, context: Context) -> None:
        for module in op.find("gpu.module") if context.target.kind in ("vulkan", "opencl") else ():
            expand_rare_ops(module, limits=large_vectors.FOR_SPIRV)
        expand_rare_ops(op, limits=large_vectors.FOR_LLVM)
