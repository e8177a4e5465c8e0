"""Simplifying `affine.apply`, `min`, `max` and `for`. Affine arithmetic does not overflow."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Binary, Dim, Expr, Symbol, combine, substituted
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import integer_of, known_integer
from mlirun.ir.index_reader import IndexReader, Reading, highest, within
from mlirun.ir.indexing import Atom, Division, Index, Variable
from mlirun.ir.worklist import Simplifier

_MOST = highest(t.index)
_LARGEST_COMPOSED = 48  # In nodes. Composing could double the size each time.

_Leaves: TypeAlias = Callable[[Value, bool], Index]  # Told whether the value is a symbol.


class _Input(NamedTuple):
    value: Value
    is_symbol: bool


class _SemiAffine(NamedTuple):
    operator: str
    lhs: Index
    rhs: Index


def unbounded(name: Hashable) -> Index:
    return Index.of(Variable(name, ~_MOST, _MOST))


def _indices(op: Operation, leaves: _Leaves) -> list[Index]:
    return indices_of(op["map"], op.operands, leaves)


def indices_of(map: AffineMap, inputs: Sequence[Value], leaves: _Leaves) -> list[Index]:
    """The results of a map. A product or quotient of two variables is a variable of its own."""

    def convert(expr: Expr) -> Index:
        if isinstance(expr, int):
            return Index(expr)
        if not isinstance(expr, Binary):
            is_symbol = isinstance(expr, Symbol)
            return leaves(inputs[expr.position + map.dims * is_symbol], is_symbol)
        lhs, rhs = convert(expr.lhs), convert(expr.rhs)
        if expr.operator == "+":
            return lhs + rhs
        if expr.operator == "*" and not (lhs.terms and rhs.terms):
            return rhs * lhs.constant if rhs.terms else lhs * rhs.constant
        if rhs.terms or rhs.constant <= 0:
            return unbounded(_SemiAffine(expr.operator, lhs, rhs))
        if expr.operator == "ceildiv":
            return lhs.ceil_divided(rhs.constant)
        return lhs % rhs.constant if expr.operator == "mod" else lhs // rhs.constant

    return [convert(expr) for expr in map.results]


def fold(op: Operation, constants: Sequence[Attribute | None]) -> Attribute | None:
    map, inputs = op["map"], [x for each in constants if (x := integer_of(each)) is not None]
    if len(inputs) < len(constants):
        return None
    results = [substituted(expr, inputs, inputs[map.dims :]) for expr in map.results]
    numbers = [each for each in results if isinstance(each, int) and abs(each) <= _MOST]
    choose = max if op.name == "affine.max" else min
    return IntegerAttr(choose(numbers), t.index) if numbers and numbers == results else None


def indexing(op: Operation, value: Value, reader: IndexReader) -> Reading | None:
    indices = _indices(op, lambda operand, _: reader.exact(operand))
    [index, *others] = indices
    if not others and not any(isinstance(atom.name, _SemiAffine) for atom in index.terms):
        return Reading(index, True)
    choose = max if op.name == "affine.max" else min
    return within(value, choose(x.low for x in indices), choose(x.high for x in indices))


class _MapBuilder:
    def __init__(self, indices: list[Index]) -> None:
        self._dims: dict[Value, int] = {}
        self._symbols: dict[Value, int] = {}
        results = tuple(map(self._sum, indices))
        self.map = AffineMap(len(self._dims), len(self._symbols), results)
        self.operands = [*self._dims, *self._symbols]

    def _sum(self, index: Index) -> Expr:
        terms = [
            self._atom(atom) if factor == 1 else combine("*", self._atom(atom), factor)
            for atom, factor in index.terms.items()
        ]
        terms += [index.constant] if index.constant or not terms else []
        return reduce(lambda lhs, rhs: combine("+", lhs, rhs), terms)

    def _atom(self, atom: Atom) -> Expr:
        if isinstance(atom, Division):
            return Binary("mod" if atom.is_remainder else "floordiv", self._sum(atom.of), atom.by)
        if isinstance(name := atom.name, _SemiAffine):
            return Binary(name.operator, self._sum(name.lhs), self._sum(name.rhs))
        assert isinstance(name, _Input)
        places, kind = (self._symbols, Symbol) if name.is_symbol else (self._dims, Dim)
        return kind(places.setdefault(name.value, len(places)))


def _nodes(expr: Expr) -> list[Expr]:
    return [expr, *_nodes(expr.lhs), *_nodes(expr.rhs)] if isinstance(expr, Binary) else [expr]


def _weight(map: AffineMap) -> int:
    nodes = [node for expr in map.results for node in _nodes(expr)]
    if any(isinstance(node, int) and abs(node) > _MOST for node in nodes):
        return _MOST
    return len(nodes) + sum(not isinstance(x, int | Binary) for x in nodes) + map.dims + map.symbols


def _without_losers(op: Operation, indices: list[Index]) -> list[Index]:
    """Leave out each operand of a minimum or maximum that another always beats."""
    sign, kept = -1 if op.name == "affine.max" else 1, list[Index]()
    for index in indices:
        if not any(((other - index) * sign).high <= 0 for other in kept):
            kept = [other for other in kept if ((index - other) * sign).high > 0] + [index]
    return kept


def simplify(s: Simplifier, op: Operation) -> bool:
    def plain(value: Value, is_symbol: bool) -> Index:
        known = s.indices.exact(value)
        return Index.of(Variable(_Input(value, is_symbol), known.low, known.high, known.divisor))

    def composed(value: Value, is_symbol: bool) -> Index:
        inner = value.made_by("affine.apply")
        if inner is None:
            return plain(value, is_symbol)
        return _indices(inner, lambda operand, is_own: plain(operand, is_symbol or is_own))[0]

    new = _MapBuilder(_without_losers(op, _indices(op, composed)))
    composes = any(value.made_by("affine.apply") for value in op.operands)
    if not composes or _weight(new.map) > _LARGEST_COMPOSED:
        new = _MapBuilder(_without_losers(op, _indices(op, plain))) if composes else new
        is_bare = len(new.map.results) == 1 and not isinstance(new.map.results[0], Binary)
        if _weight(new.map) >= (_MOST if is_bare else _weight(op["map"])):
            return False
    [first, *others] = new.map.results
    if others or isinstance(first, Binary):
        return s.replace(op, [s(op.name if others else "affine.apply", new.operands, map=new.map)])
    return s.replace(
        op, [s.constant(first, t.index) if isinstance(first, int) else new.operands[0]]
    )


def _constant_bounds(loop: Operation) -> tuple[int, int]:
    """Those of an `affine.for`, as far as they are numbers."""
    lower, upper = (loop[f"{end}BoundMap"].results for end in ("lower", "upper"))
    low = max((each for each in lower if isinstance(each, int)), default=~_MOST)
    return low, min((each for each in upper if isinstance(each, int)), default=_MOST)


def affine_trip_count(loop: Operation) -> int | None:
    """That of an `affine.for`, if it is the same wherever the loop runs."""

    def plain(value: Value, _: bool) -> Index:
        known = known_integer(value)
        return unbounded(value) if known is None else Index(known)

    lower, upper = (
        indices_of(loop[f"{x}BoundMap"], loop.group(x), plain) for x in ("lower", "upper")
    )
    spans = [high - low for high in upper for low in lower]
    if any(span.terms for span in spans):
        return None
    return max(0, -(-min(span.constant for span in spans) // loop["step"]))


def counter_range(op: Operation, value: Value, reader: IndexReader) -> Reading | None:
    low, end = _constant_bounds(op)
    return within(value, low, end - 1) if value is op.body.args[0] and low < end else None


def drop_empty_loop(s: Simplifier, op: Operation) -> bool:
    low, end = _constant_bounds(op)
    return low >= end and s.replace(op, op.group("inits"))
