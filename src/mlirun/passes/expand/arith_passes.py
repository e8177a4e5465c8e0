"""Upstream's passes that write arith and math ops with simpler ones, or in a wider float."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from mlirun.builders.formula import Term
from mlirun.ir import types as t
from mlirun.ir.core import Operation
from mlirun.ir.rewrite import KEEP, Patterns, Replacement, Rewriter
from mlirun.passes.expand import arith, float_bits
from mlirun.passes.expand.widening import MOVES, compute_in
from mlirun.passes.manager.base import Context, Pass
from mlirun.support.text import joined

_BF16 = Patterns()

# Upstream's options may name these, but the parser lets no program have one.
_OTHER_FLOATS = ("f4E2M1FN", "f6E2M3FN", "f6E3M2FN", "f8E8M0FNU", "tf32", "f80", "f128")
_VECTOR_ARITHMETIC = tuple(
    f"vector.{name}"
    for name in ("contract", "fma", "multi_reduction", "outerproduct", "reduction", "scan")
)
# A wider type would round the first twice, and change the answer of the second.
_OWN_TYPE_MATTERS = ("math.fma", "math.isnormal")


@_BF16("arith.extf")
def _from_bf16(rw: Rewriter, op: Operation) -> Replacement:
    x = Term(rw, op.operands[0])
    if x.format is not t.bf16 or t.scalar_of(op.result.type) is not t.f32:
        return KEEP
    return (x.bits().resized(t.i32) << 16).as_float(t.f32).value


@_BF16("arith.truncf")
def _to_bf16(rw: Rewriter, op: Operation) -> Replacement:
    x = Term(rw, op.operands[0])
    if x.format is not t.f32 or t.scalar_of(op.result.type) is not t.bf16:
        return KEEP
    return float_bits.narrowed(x, t.bf16, op["roundingmode"]).value


@dataclass(frozen=True)
class ArithExpand(Pass):
    """Write rounding divisions, minima and maxima with simpler arith ops."""

    name = "arith-expand"

    include_bf16: bool = False  # Conversions between bf16 and f32 too.
    # These find nothing to do, since their types are refused where they are read.
    include_f4e2m1: bool = False
    include_f8e8m0: bool = False

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(arith.DIVISIONS | arith.EXTREMES | (_BF16 if self.include_bf16 else {}))


def _check_types(listed: Collection[str], target: str) -> None:
    for name in listed:
        if name not in (*t.FLOATS, *_OTHER_FLOATS):
            raise ValueError(f"needs float types, but got '{name}'")
    if target not in t.FLOATS:
        raise ValueError(f"needs a target-type among {joined(t.FLOATS)}, but got '{target}'")


def _widen(
    root: Operation, applies: Callable[[str], bool], narrow: Collection[str], target: str
) -> None:
    wide, types = t.FLOATS[target], [x for x in t.FLOATS.values() if x.name in narrow]
    for op in (op for op in root.walk() if applies(op.name) and not _is_implied(op)):
        for value in op.operands + op.results:
            type = t.scalar_of(t.element_of(value.type))
            if type in types and t.bit_width(type) >= wide.width:
                raise op.error(f"on {type} cannot be computed in {wide}, which is not wider")
        compute_in(wide, op, types)


def _is_implied(op: Operation) -> bool:
    """Whether it is in the body of a named linalg op, which no text shows."""
    name = op.parent.name if op.parent else ""
    return name.startswith("linalg.") and name not in (
        "linalg.generic",
        "linalg.map",
        "linalg.reduce",
    )


@dataclass(frozen=True)
class EmulateUnsupportedFloats(Pass):
    """Compute the arith and vector ops on some floats in a wider one, and round each result."""

    name = "arith-emulate-unsupported-floats"

    source_types: tuple[str, ...] = ()
    target_type: str = "f32"

    def __post_init__(self) -> None:
        _check_types(self.source_types, self.target_type)
        if self.target_type in self.source_types:
            raise ValueError("cannot have its target-type among the source-types")

    def run(self, op: Operation, context: Context) -> None:
        def applies(name: str) -> bool:
            return name in _VECTOR_ARITHMETIC or (name.startswith("arith.") and name not in MOVES)

        _widen(op, applies, self.source_types, self.target_type)


@dataclass(frozen=True)
class ExtendToSupportedTypes(Pass):
    """Compute the math ops on narrow floats in a wider one, and round each result."""

    name = "math-extend-to-supported-types"

    extra_types: tuple[str, ...] = ()  # Those that stay, beside f32 and f64.
    target_type: str = "f32"

    def __post_init__(self) -> None:
        _check_types(self.extra_types, self.target_type)

    def run(self, op: Operation, context: Context) -> None:
        def applies(name: str) -> bool:
            return name.startswith("math.") and name not in _OWN_TYPE_MATTERS

        narrow = t.FLOATS.keys() - {"f32", "f64", self.target_type, *self.extra_types}
        _widen(op, applies, narrow, self.target_type)
