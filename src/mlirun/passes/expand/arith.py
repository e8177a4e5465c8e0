"""Expansions of arith, index and affine ops."""

from __future__ import annotations

from functools import reduce

from mlirun.builders.emit import arith, compare, constant, evaluate, resize, select
from mlirun.dialects import index
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter

DIVISIONS = Patterns()  # Those that round up or down.
EXTREMES = Patterns()  # Minima and maxima.
EXTENDED = Patterns()  # Results with their carry or upper half.
INDEX = Patterns()
AFFINE = Patterns()


@DIVISIONS("arith.ceildivui")
def _unsigned_ceiling(rw: Rewriter, op: Operation) -> Value:
    lhs, rhs = op.operands
    above = arith(rw, "addi", arith(rw, "divui", arith(rw, "subi", lhs, 1), rhs), 1)
    return select(rw, compare(rw, "eq", lhs, 0), 0, above)


@DIVISIONS("arith.ceildivsi", "arith.floordivsi")
def _signed_rounding(rw: Rewriter, op: Operation) -> Value:
    lhs, rhs = op.operands
    is_ceiling = op.name == "arith.ceildivsi"
    quotient = arith(rw, "divsi", lhs, rhs)
    is_inexact = compare(rw, "ne", arith(rw, "muli", quotient, rhs), lhs)
    went_wrong_way = compare(rw, "sge" if is_ceiling else "slt", arith(rw, "xori", lhs, rhs), 0)
    moved = arith(rw, "addi", quotient, 1 if is_ceiling else -1)
    return select(rw, arith(rw, "andi", is_inexact, went_wrong_way), moved, quotient)


@EXTREMES("arith.minsi", "arith.minui", "arith.maxsi", "arith.maxui")
def _integer_extreme(rw: Rewriter, op: Operation) -> Value:
    predicate = op.name[-2] + ("lt" if "min" in op.name else "gt")
    return select(rw, compare(rw, predicate, *op.operands), *op.operands)


@EXTREMES("arith.minimumf", "arith.maximumf", "arith.minnumf", "arith.maxnumf")
def _float_extreme(rw: Rewriter, op: Operation) -> Value:
    lhs, rhs = op.operands
    is_min = "min" in op.name
    chosen = select(rw, compare(rw, "olt" if is_min else "ogt", lhs, rhs), lhs, rhs)
    if op.name.endswith("numf"):
        return select(rw, compare(rw, "uno", rhs, rhs), lhs, chosen)
    # Equal numbers differ at most in the sign of zero, which the bits settle.
    bits = t.shaped_like(lhs.type, t.IntegerType(t.bit_width(lhs.type)))
    both = [rw("arith.bitcast", value, to=bits) for value in (lhs, rhs)]
    tie = rw("arith.bitcast", arith(rw, "ori" if is_min else "andi", *both), to=lhs.type)
    chosen = select(rw, compare(rw, "oeq", lhs, rhs), tie, chosen)
    return select(rw, compare(rw, "uno", lhs, lhs), lhs, chosen)


@EXTENDED("arith.addui_extended")
def _add_with_carry(rw: Rewriter, op: Operation) -> list[Value]:
    total = arith(rw, "addi", *op.operands)
    return [total, compare(rw, "ult", total, op.operands[0])]


@EXTENDED("arith.subui_extended")
def _subtract_with_borrow(rw: Rewriter, op: Operation) -> list[Value]:
    return [arith(rw, "subi", *op.operands), compare(rw, "ult", *op.operands)]


@EXTENDED("arith.mulsi_extended", "arith.mului_extended")
def _full_product(rw: Rewriter, op: Operation) -> list[Value]:
    scalar = t.scalar_of(op.result.type)
    width, is_signed = t.bit_width(scalar), "mulsi" in op.name
    wide = [resize(rw, value, t.IntegerType(2 * width), is_signed) for value in op.operands]
    product = arith(rw, "muli", *wide)
    return [resize(rw, half, scalar) for half in (product, arith(rw, "shrui", product, width))]


@INDEX(
    *(
        f"index.{name}"
        for name in index.SIGN_AGNOSTIC + index.SIGNED_OR_NOT + index.ROUNDING_DIVISIONS
    )
)
def _index_binary(rw: Rewriter, op: Operation) -> Value:
    return arith(rw, op.name.removeprefix("index.") + "i", *op.operands)


@INDEX("index.casts", "index.castu")
def _index_cast(rw: Rewriter, op: Operation) -> Value:
    return resize(rw, op.operands[0], op.result.type, signed=op.name == "index.casts")


@INDEX("index.cmp")
def _index_compare(rw: Rewriter, op: Operation) -> Value:
    return compare(rw, op["pred"], *op.operands)


@INDEX("index.constant", "index.bool.constant")
def _index_constant(rw: Rewriter, op: Operation) -> Value:
    return constant(rw, int(op["value"]), op.result.type)


@INDEX("index.sizeof")
def _index_width(rw: Rewriter, op: Operation) -> Value:
    return rw("math.ctpop", constant(rw, -1))  # Right for whatever width index is given later.


@AFFINE("affine.apply", "affine.min", "affine.max")
def _affine(rw: Rewriter, op: Operation) -> Value:
    dims = op["map"].dims
    values = [
        evaluate(rw, expr, op.operands[:dims], op.operands[dims:]) for expr in op["map"].results
    ]
    extreme = "minsi" if op.name == "affine.min" else "maxsi"
    return reduce(lambda lhs, rhs: arith(rw, extreme, lhs, rhs), values)
