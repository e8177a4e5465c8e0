"""Integer arithmetic as index expressions, and the patterns that follow from those.

The arith and index dialects share them. `kind` is as in `integer_folds`.
"""

from __future__ import annotations

from mlirun.dialects.integer_folds import DIVISIONS
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import constant_of, integer_of, known_integer
from mlirun.ir.index_reader import Indexing, IndexReader, Reading, highest, is_countable, within
from mlirun.ir.indexing import Index
from mlirun.ir.worklist import CanonicalPattern, Simplifier

_LINEAR = ("add", "sub", "mul", "shl")
_BITWISE = ("and", "or", "xor")
_COMMUTATIVE = ("add", "mul", "and", "or", "xor", "min", "max")


def _never_wraps(op: Operation) -> bool:
    return "nsw" in op.props.get("overflowFlags", ())


def _linear(kind: str, op: Operation, reader: IndexReader) -> Reading | None:
    (a, is_a_exact), (b, is_b_exact) = map(reader.read, op.operands)
    is_exact = is_a_exact and is_b_exact and _never_wraps(op)
    if kind in ("add", "sub"):
        return Reading(a + b if kind == "add" else a - b, is_exact)
    if kind == "shl":
        is_short = b.number is not None and 0 <= b.number < t.bit_width(op.result.type) - 1
        return Reading(a * (1 << b.constant), is_exact) if is_short else None
    if a.number is not None or b.number is not None:
        return Reading(b * a.constant if b.terms else a * b.constant, is_exact)
    a, b = map(reader.exact, op.operands)
    ends, most = [x * y for x in (a.low, a.high) for y in (b.low, b.high)], highest(op.result.type)
    fits = ~most <= min(ends) and max(ends) <= most
    return within(op.result, min(ends), max(ends), a.divisor * b.divisor or 1) if fits else None


def _division(kind: str, is_signed: bool, op: Operation, reader: IndexReader) -> Reading | None:
    a, b = map(reader.exact, op.operands)
    by, most = b.number, highest(op.result.type)
    if kind == "shr":
        kind, by = "floordiv", 1 << by if by is not None and 0 <= by < most.bit_length() else None
    if by is None or by <= 0:
        is_bounded = kind == "rem" and b.low > 0 and (a.low >= 0 or not is_signed)
        return within(op.result, 0, b.high - 1) if is_bounded else None
    if a.low < 0 and not is_signed:
        if kind == "rem":
            return within(op.result, 0, by - 1)
        return within(op.result, 0, -(-(2 * most + 1) // by)) if by > 2 else None
    if a.low < 0 and kind in ("div", "rem") and a.divisor % by:  # These round towards zero.
        return within(op.result, 1 - by, by - 1) if kind == "rem" else None
    return Reading(
        a % by if kind == "rem" else a.ceil_divided(by) if kind == "ceildiv" else a // by, True
    )


def _mask(op: Operation, reader: IndexReader) -> Reading | None:
    mask = reader.exact(op.operands[1])
    if mask.number is not None and mask.number > 0 and (mask.number + 1).bit_count() == 1:
        return Reading(reader.read(op.operands[0]).form % (mask.number + 1))
    limits = [each.high for each in map(reader.exact, op.operands) if each.low >= 0]
    return within(op.result, 0, min(limits)) if limits else None


def _extreme(kind: str, is_signed: bool, op: Operation, reader: IndexReader) -> Reading | None:
    a, b = map(reader.exact, op.operands)
    if not is_signed and min(a.low, b.low) < 0:
        return None
    if (gap := a - b).high <= 0 or gap.low >= 0:
        return Reading(a if (gap.high <= 0) == (kind == "min") else b, True)
    choose = min if kind == "min" else max
    return within(op.result, choose(a.low, b.low), choose(a.high, b.high))


def indexing(kind: str, is_signed: bool) -> Indexing:
    def read(op: Operation, value: Value, reader: IndexReader) -> Reading | None:
        if not is_countable(value.type) or kind in ("or", "xor"):
            return None
        if kind in _LINEAR:
            return _linear(kind, op, reader)
        if kind in ("min", "max"):
            return _extreme(kind, is_signed, op, reader)
        return _mask(op, reader) if kind == "and" else _division(kind, is_signed, op, reader)

    return read


def resizing(is_signed: bool) -> Indexing:
    def read(op: Operation, value: Value, reader: IndexReader) -> Reading | None:
        if not is_countable(op.operands[0].type):
            return None
        source, most = reader.exact(op.operands[0]), highest(op.operands[0].type)
        low, high = (source.low, source.high) if is_signed or source.low >= 0 else (0, 2 * most + 1)
        fits = ~highest(value.type) <= low and high <= highest(value.type)
        return within(value, low, high) if fits else None

    return read


def patterns(kind: str) -> list[CanonicalPattern]:
    def shorten(s: Simplifier, op: Operation) -> bool:
        """Compute the value from its atoms, if that spares an op or a division."""
        if not is_countable(op.result.type):
            return False
        index, is_exact = s.indices.read(op.result)
        atoms = [atom.name for atom in index.terms]
        if op.result in atoms or (kind not in DIVISIONS and _cost(index) > 1):
            return False
        if kind in _LINEAR and _cost(index) == 1 and all(x in op.operands for x in atoms):
            return False
        numbers = (index.constant, *index.terms.values())
        fits = all(abs(each) <= highest(op.result.type) for each in numbers)
        keeps_promise = is_exact and fits and _never_wraps(op) and _cost(index) == 1
        return s.replace(op, [_build(s, index, op.result.type, keeps_promise)])

    if kind in _BITWISE:
        return [constant_last, _join_masks, shorten]
    return [constant_last, shorten] if kind in _COMMUTATIVE else [shorten]


def _join_masks(s: Simplifier, op: Operation) -> bool:
    """Two equal bitwise ops in a row, each with a constant."""
    inner, second = op.operands[0].made_by(op.name), op.operands[1]
    if inner is None or None in (integer_of(constant_of(x)) for x in (inner.operands[1], second)):
        return False
    return s.replace(op, [s(op.name, inner.operands[0], s(op.name, inner.operands[1], second))])


def constant_last(s: Simplifier, op: Operation) -> bool:
    lhs, rhs = (value.op is not None and value.op.has("constant") for value in op.operands)
    if not lhs or rhs:
        return False
    op.set_operands(op.operands[::-1])
    return s.changed(op)


def _cost(index: Index) -> int:
    """How many ops `_build` makes."""
    factors = list(index.terms.values())
    starts_negated = bool(factors) and not index.constant and max(factors) < 0
    sums = max(0, len(factors) + bool(index.constant) - 1)
    if starts_negated and len(factors) == 1:
        return 1
    return sums + starts_negated + sum(abs(factor) != 1 for factor in factors)


def _build(s: Simplifier, index: Index, type: Type, never_wraps: bool) -> Value:
    flags = {"overflowFlags": frozenset({"nsw"})} if never_wraps else {}

    def apply(mnemonic: str, lhs: Value, rhs: Value) -> Value:
        return s(f"arith.{mnemonic}", lhs, rhs, **flags)

    def scaled(value: object, factor: int) -> Value:
        assert isinstance(value, Value)
        return value if factor == 1 else apply("muli", value, s.constant(factor, type))

    terms = sorted(index.terms.items(), key=lambda term: term[1] < 0)
    constant = index.constant
    if terms and (terms[0][1] > 0 or not constant):
        atom, factor = terms.pop(0)
        total = scaled(atom.name, factor)
    else:
        total, constant = s.constant(constant, type), 0
    for atom, factor in terms:
        total = apply("addi" if factor > 0 else "subi", total, scaled(atom.name, abs(factor)))
    return apply("addi", total, s.constant(constant, type)) if constant else total


def decide_comparison(property: str) -> CanonicalPattern:
    def decide(s: Simplifier, op: Operation) -> bool:
        if not is_countable(op.operands[0].type):
            return False
        predicate, (a, b) = op[property], map(s.indices.exact, op.operands)
        if predicate[0] == "u" and min(a.low, b.low) < 0:
            return False
        gap = a - b
        signs = {"lt": gap.low < 0, "eq": gap.low <= 0 <= gap.high, "gt": gap.high > 0}
        outcomes = {sign in _TRUE_FOR[predicate[-2:]] for sign, may in signs.items() if may}
        return len(outcomes) == 1 and s.replace(op, [s.constant(outcomes.pop(), op.result.type)])

    return decide


_TRUE_FOR = {"eq": "eq", "ne": "lt gt", "lt": "lt", "le": "lt eq", "gt": "gt", "ge": "gt eq"}


def join_resizes(s: Simplifier, op: Operation) -> bool:
    """Two casts between fixed widths, or through an index, as one or none."""
    first = op.operands[0].made_by(
        "arith.extsi", "arith.extui", "arith.trunci", "arith.index_cast", "arith.index_castui"
    )
    if first is None:
        return False
    source, type = first.operands[0], op.result.type
    before, after = t.bit_width(source.type), t.bit_width(type)
    if "index" in first.name + op.name:
        # A pipeline may give an index 32 bits, and none gives it more than 64.
        is_index = t.scalar_of(type) is t.index
        is_lossless = t.bit_width(first.result.type) >= 64 if is_index else before <= 32
        return source.type is type and is_lossless and s.replace(op, [source])
    if op.name != "arith.trunci":
        is_same_extension = first.name in (op.name, "arith.extui")
        return is_same_extension and s.replace(op, [s(first.name, source, to=type)])
    name = op.name if after < before else first.name
    return s.replace(op, [source if after == before else s(name, source, to=type)])


def select_as_condition(s: Simplifier, op: Operation) -> bool:
    """`select %c, true, false`"""
    condition, *sides = op.operands
    is_itself = condition.type is op.result.type and list(map(known_integer, sides)) == [1, 0]
    return is_itself and s.replace(op, [condition])
