"""Integer values of the IR as index expressions, as far as their ops explain them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple, TypeAlias

from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import constant_of, integer_of
from mlirun.ir.indexing import Division, Index, Variable

_DEEPEST_READING, _MOST_TERMS = 12, 6


class Reading(NamedTuple):
    """A value, or each element of a vector, is `form` wrapped to its width."""

    form: Index
    is_exact: bool = False  # Its op promises that nothing wraps.


# Explains one of an op's results or block arguments. Each atom's name is the value that holds it.
Indexing: TypeAlias = Callable[[Operation, Value, "IndexReader"], "Reading | None"]


@cache
def is_countable(type: Type) -> bool:
    scalar = t.scalar_of(type)
    is_plain = isinstance(scalar, t.IntegerType) and not scalar.signedness
    return scalar is t.index or (is_plain and t.bit_width(scalar) > 1)


@cache
def highest(type: Type) -> int:
    return (1 << t.bit_width(type) - 1) - 1


def within(value: Value, low: int, high: int, divisor: int = 1) -> Reading:
    """A value of which nothing is known but its range as a signed number, and a divisor."""
    most = highest(value.type)
    return Reading(Index.of(Variable(value, max(low, ~most), min(high, most), divisor)), True)


class IndexReader:
    """It remembers what it has read, so it must be told what changes."""

    def __init__(self) -> None:
        self._known: dict[Value, Reading] = {}
        self._depth = 0

    def read(self, value: Value) -> Reading:
        reading = self._known.get(value)
        if reading is None:
            if self._depth >= _DEEPEST_READING:
                return _unexplained(value)
            self._depth += 1
            reading = self._known[value] = self._explain(value)
            self._depth -= 1
        return reading

    def exact(self, value: Value) -> Index:
        """An index that equals the value as a signed number."""
        index, is_exact = self.read(value)
        return index if is_exact else _unexplained(value).form

    def _explain(self, value: Value) -> Reading:
        if (number := integer_of(constant_of(value))) is not None:
            return Reading(Index(number), True)
        op = value.owner
        reading = op.definition.indexing(op, value, self) if op and op.definition.indexing else None
        if reading is None:
            return _unexplained(value)
        most = highest(value.type)
        # Wrapping its numbers keeps them from growing without end.
        index = reading.form if reading.is_exact else _wrapped(reading.form, most)
        is_exact = reading.is_exact or (~most <= index.low and index.high <= most)
        if is_exact and isinstance(atom := index.atom, Division) and atom.name is None:
            index = Index.of(Division(atom.of, atom.by, atom.is_remainder, value))
        if len(index.terms) > _MOST_TERMS or any(atom.name is None for atom in index.terms):
            if not is_exact:
                return _unexplained(value)
            return within(value, index.low, index.high, index.divisor)
        return Reading(index, is_exact)

    def forget(self, value: Value) -> Iterator[Operation]:
        """Drop all that was read through a value. Gives the ops that may now read differently."""
        pending = [value]
        self._known.pop(value, None)
        while pending:
            for user in pending.pop().users:
                yield user
                pending += [x for x in user.own_values() if self._known.pop(x, None) is not None]


def _unexplained(value: Value) -> Reading:
    return within(value, ~highest(value.type), highest(value.type))


def _wrapped(index: Index, most: int) -> Index:
    def wrap(number: int) -> int:
        return (number + most + 1) % (2 * most + 2) - most - 1

    terms = {atom: wrap(factor) for atom, factor in index.terms.items() if wrap(factor)}
    return Index(wrap(index.constant), terms)
