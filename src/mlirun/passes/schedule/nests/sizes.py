"""Sizes and indices as formulas, which are plain numbers wherever they are known.

So one heuristic, and one emitter, serves static and dynamic shapes. A formula knows its range and
a divisor, which removes the masks that cannot matter. `emitter/formulas.py` turns it into IR.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import reduce
from math import gcd
from operator import mul
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from mlirun.ir.core import Value
from mlirun.ir.indexing import Atom, Index, Variable

HIGHEST = 1 << 62

Size: TypeAlias = "int | Formula"


class Part(NamedTuple):
    """Of a memref: its offset, then its sizes, then its strides."""

    memref: Value
    position: int


@dataclass(frozen=True, eq=False)
class Applied:
    """Equal ones are the same object, since comparing nested formulas takes exponential time."""

    mnemonic: str  # Of an op in the arith dialect, or "power_of_two".
    operands: tuple[Size, ...]
    is_power_of_two: bool  # Or 0.


_APPLIED: WeakValueDictionary[Hashable, Applied] = WeakValueDictionary()


def applied(mnemonic: str, *operands: Size) -> Applied:
    keeps_powers = mnemonic in ("minsi", "maxsi", "divui") and all(map(is_power_of_two, operands))
    made = Applied(mnemonic, operands, keeps_powers or mnemonic == "power_of_two")
    return _APPLIED.setdefault((mnemonic, operands), made)


class Factors(tuple[Atom, ...]):
    """A product. Their order does not count."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Factors) and Counter(self) == Counter(other)

    def __hash__(self) -> int:
        return sum(map(hash, self))


@dataclass(frozen=True, slots=True)
class Formula:
    """Only what is not negative may be divided. Dividing by 0 is dividing by 1."""

    form: Index

    def __str__(self) -> str:
        return "?"

    def __add__(self, other: Size) -> Size:
        return of(self.form + (other if isinstance(other, int) else other.form))

    __radd__ = __add__

    def __sub__(self, other: Size) -> Size:
        return self + other * -1

    def __rsub__(self, other: int) -> Size:
        return self * -1 + other

    def __mul__(self, other: Size) -> Size:
        if isinstance(other, int):
            return of(self.form * other)
        mine, theirs = self.form, other.form
        total = mine * theirs.constant + Index(0, theirs.terms) * mine.constant
        for first, factor in mine.terms.items():
            for second, other_factor in theirs.terms.items():
                total += Index(0, {_times(first, second): factor * other_factor})
        return of(total)

    __rmul__ = __mul__

    def __floordiv__(self, by: Size) -> Size:
        return of(self.form // max(by, 1)) if isinstance(by, int) else _quotient(self, by)

    def __rfloordiv__(self, number: int) -> Size:
        return _quotient(number, self)

    def __mod__(self, by: Size) -> Size:
        return of(self.form % max(by, 1)) if isinstance(by, int) else _remainder(self, by)

    def __rmod__(self, number: int) -> Size:
        return _remainder(number, self)


def of(form: Index) -> Size:
    return Formula(form) if form.terms else form.constant


def symbol(name: Hashable, low: int = 0, high: int = HIGHEST, divisor: int = 1) -> Size:
    """`name` is an index value, a `Part` or an `Applied`."""
    return of(Index.of(Variable(name, low, high, divisor)))


def lowest(size: Size) -> int:
    return size if isinstance(size, int) else size.form.low


def highest(size: Size) -> int:
    return size if isinstance(size, int) else size.form.high


def _divisor(size: Size) -> int:
    return size if isinstance(size, int) else size.form.divisor


def divides(number: Size, size: Size) -> bool:
    """Whether it surely does."""
    return isinstance(number, int) and number > 0 and _divisor(size) % number == 0


def guess(size: Size, usual: int = 4096) -> int:
    """A number for heuristics to go by."""
    return size if isinstance(size, int) else min(usual, highest(size))


def total(sizes: Iterable[Size]) -> Size:
    return reduce(mul, sizes, 1)


def parts(size: Size, part: Size) -> Size:
    """How many parts cover a size."""
    return size if part == 1 else (size + part - 1) // most(part, 1)


def divided(size: Size, by: Size) -> tuple[Size, Size]:
    return size // by, size % by


def rounded_up(size: Size, part: int) -> Size:
    return parts(size, part) * part


def least(first: Size, second: Size) -> Size:
    if highest(first - second) <= 0 or lowest(first - second) >= 0:
        return first if highest(first - second) <= 0 else second
    return _either("minsi", min, first, second)


def most(first: Size, second: Size) -> Size:
    if highest(first - second) <= 0 or lowest(first - second) >= 0:
        return second if highest(first - second) <= 0 else first
    return _either("maxsi", max, first, second)


def _either(mnemonic: str, pick: Callable[[int, int], int], first: Size, second: Size) -> Size:
    low, high = (pick(end(first), end(second)) for end in (lowest, highest))
    return symbol(
        applied(mnemonic, first, second), low, high, gcd(_divisor(first), _divisor(second))
    )


def clamped(size: Size, low: Size, high: Size) -> Size:
    return most(least(size, high), low)


def power_of_two(size: Size) -> Size:
    """The least that is no smaller."""
    low, high = (1 << max(end(size) - 1, 0).bit_length() for end in (lowest, highest))
    return symbol(applied("power_of_two", most(size, 1)), low, high, low)


def is_power_of_two(size: Size) -> bool:
    """Whether it surely is one, or else 0."""
    if isinstance(size, int):
        return size.bit_count() == 1
    name = size.form.atom.name if size.form.atom else None
    return isinstance(name, Applied) and name.is_power_of_two


def _times(first: Atom, second: Atom) -> Variable:
    atoms = (
        each
        for atom in (first, second)
        for each in (atom.name if isinstance(atom.name, Factors) else (atom,))
    )
    ends = [x * y for x in (first.low, first.high) for y in (second.low, second.high)]
    return Variable(Factors(atoms), min(ends), max(ends), first.divisor * second.divisor)


def _quotient(size: Size, by: Size) -> Size:
    by = most(by, 1)
    low = max(lowest(size), 0) // highest(by)
    return symbol(applied("divui", size, by), low, highest(size) // lowest(by))


def _remainder(size: Size, by: Size) -> Size:
    by = most(by, 1)
    if highest(size) < lowest(by):
        return size
    return symbol(applied("remui", size, by), 0, min(highest(size), highest(by) - 1))
