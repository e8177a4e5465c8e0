"""Index expressions in one normal form, with their ranges and divisibility.

An `Index` is a sum of atoms times numbers, plus a number. An atom is a variable, or the quotient or
remainder of an index by a positive number. The arithmetic is exact: nothing wraps. So for
`0 <= j < 4`, `(4 * i + j) // 4` is `i`, and `(4 * i + j) % 4` is `j`.
"""

from __future__ import annotations

from collections.abc import Hashable
from math import gcd
from typing import NamedTuple, TypeAlias


class Variable(NamedTuple):
    name: Hashable
    low: int
    high: int
    divisor: int = 1  # It is a multiple of this.


class Division:
    """A quotient that is rounded down, or the remainder of that."""

    __slots__ = ("by", "divisor", "high", "is_remainder", "low", "name", "of")

    def __init__(self, of: Index, by: int, is_remainder: bool, name: Hashable = None) -> None:
        self.of, self.by, self.is_remainder = of, by, is_remainder
        self.name = name  # Of something that is known to hold it. Equality ignores this.
        self.divisor = gcd(of.divisor, by) if is_remainder else 1
        self.low, self.high = (
            (0, by - self.divisor) if is_remainder else (of.low // by, of.high // by)
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Division) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[int, bool, Index]:
        return self.by, self.is_remainder, self.of


Atom: TypeAlias = Variable | Division


class Index:
    """Immutable. It lies from `low` to `high`, and is a multiple of `divisor`."""

    __slots__ = ("_hash", "constant", "high", "low", "terms")
    low: int
    high: int

    def __init__(self, constant: int = 0, terms: dict[Atom, int] | None = None) -> None:
        self.terms = terms or {}  # No factor is 0.
        self.constant = low = high = constant
        for atom, factor in self.terms.items():
            low += factor * (atom.low if factor > 0 else atom.high)
            high += factor * (atom.high if factor > 0 else atom.low)
        self.low, self.high = low, high
        self._hash: int | None = None

    @staticmethod
    def of(atom: Atom) -> Index:
        return Index(atom.low) if atom.low == atom.high else Index(0, {atom: 1})

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index):
            return False
        return self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.constant, frozenset(self.terms.items())))
        return self._hash

    @property
    def divisor(self) -> int:
        """0 for the number 0, which is a multiple of all."""
        return gcd(self.constant, *(atom.divisor * factor for atom, factor in self.terms.items()))

    @property
    def number(self) -> int | None:
        return None if self.terms else self.constant

    @property
    def atom(self) -> Atom | None:
        """The atom that is the whole index, if one is."""
        is_bare = not self.constant and list(self.terms.values()) == [1]
        return next(iter(self.terms)) if is_bare else None

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.constant + other, self.terms)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            if total := terms.get(atom, 0) + factor:
                terms[atom] = total
            else:
                del terms[atom]
        return _rejoined(self.constant + other.constant, terms)

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, factor: int) -> Index:
        terms = {atom: own * factor for atom, own in self.terms.items()} if factor else None
        return Index(self.constant * factor, terms)

    def _split(self, by: int) -> tuple[Index, Index]:
        """Two indices with `self == by * first + second`. The first takes all whole terms."""
        whole = {atom: factor // by for atom, factor in self.terms.items() if not factor % by}
        rest = {atom: factor for atom, factor in self.terms.items() if factor % by}
        return Index(self.constant // by, whole), Index(self.constant % by, rest)

    def _in_steps(self, by: int) -> tuple[int, Index, Index] | None:
        """A factor of `by`, and what `_split` gives for it, where the second is less than that."""
        for step in sorted({gcd(by, factor) for factor in self.terms.values()} - {1}, reverse=True):
            coarse, fine = self._split(step)
            if fine.low >= 0 and fine.high < step:
                return step, coarse, fine
        return None

    def __floordiv__(self, by: int) -> Index:
        whole, rest = self._split(by)
        if rest.low // by == rest.high // by:
            return whole + rest.low // by
        if found := rest._in_steps(by):
            return whole + found[1] // (by // found[0])
        if isinstance(inner := rest.atom, Division) and not inner.is_remainder:
            return whole + inner.of // (inner.by * by)
        return whole + Index.of(Division(rest, by, is_remainder=False))

    def __mod__(self, by: int) -> Index:
        _, rest = self._split(by)
        for atom, factor in rest.terms.items():
            if atom.divisor * factor % by == 0:
                return (rest - Index(0, {atom: factor})) % by
        if rest.low // by == rest.high // by:
            return rest - rest.low // by * by
        if found := rest._in_steps(by):
            step, coarse, fine = found
            return coarse % (by // step) * step + fine
        if isinstance(inner := rest.atom, Division) and inner.is_remainder and not inner.by % by:
            return inner.of % by
        return Index.of(Division(rest, by, is_remainder=True))

    def ceil_divided(self, by: int) -> Index:
        return (self + (by - 1)) // by


def _rejoined(constant: int, terms: dict[Atom, int]) -> Index:
    """The sum, with each `n * (x // n) + x % n` as `x`."""
    for atom, factor in terms.items():
        if isinstance(atom, Division) and atom.is_remainder:
            quotient = Division(atom.of, atom.by, is_remainder=False)
            if terms.get(quotient) == factor * atom.by:
                del terms[atom], terms[quotient]
                return Index(constant, terms) + atom.of * factor
    return Index(constant, terms)
