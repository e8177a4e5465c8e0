"""The loops of a stored op, which are split wherever that keeps an index linear."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mlirun.ir import types as t
from mlirun.ir.indexing import Atom, Division, Index, Variable

_LONGEST = 1 << 40  # What a dynamic size is taken to be.


class Part(NamedTuple):
    """A part of a loop. Its counter counts `stride` steps of that."""

    loop: int
    stride: int
    size: t.Extent

    @property
    def counter(self) -> Index:
        return Index.of(Variable(self, 0, (self.size or _LONGEST) - 1))


def part_of(atom: Atom) -> Part:
    assert isinstance(atom.name, Part)
    return atom.name


class SplitLoops:
    def __init__(self, shape: Sequence[t.Extent], may_split: bool) -> None:
        self.may_split = may_split
        self.parts = [[Part(loop, 1, size)] for loop, size in enumerate(shape)]  # Coarsest first.

    def counter(self, loop: int) -> Index:
        return sum((part.counter * part.stride for part in self.parts[loop]), Index())

    def current(self, index: Index) -> Index:
        """An index in the parts that the loops have now."""
        total = Index(index.constant)
        for atom, factor in index.terms.items():
            loop, stride, size = part_of(atom)
            for part in self.parts[loop]:
                if part.stride >= stride and (size is None or part.stride < stride * size):
                    total += part.counter * (factor * part.stride // stride)
        return total

    def split(self, loop: int, stride: int) -> bool:
        """The caller knows that the stride divides a dynamic loop."""
        parts = self.parts[loop]
        at = next(at for at, part in enumerate(parts) if part.stride <= stride)
        (inner, rest), size = divmod(stride, parts[at].stride), parts[at].size
        if not self.may_split or rest or inner == 1 or (size and (size % inner or size == inner)):
            return False
        parts[at : at + 1] = (
            Part(loop, stride, size and size // inner),
            parts[at]._replace(size=inner),
        )
        return True

    def divided(self, index: Index, by: int, splits: bool = True) -> tuple[Index, Index] | None:
        """The quotient and the remainder, if both can be made linear."""
        while True:
            index = self.current(index)
            quotient = index // by
            if not any(isinstance(atom, Division) for atom in quotient.terms):
                return quotient, index - quotient * by
            fitting = ((part_of(x), by // step) for x, step in index.terms.items() if not by % step)
            wanted = (
                (part.loop, part.stride * steps)
                for part, steps in fitting
                if 1 < steps < (part.size or _LONGEST)
            )
            if not splits or not any(self.split(*each) for each in wanted):
                return None


def covering(index: Index, size: t.Extent) -> list[Part] | None:
    """The parts, finest first, if the index counts once through a whole dimension."""
    parts, reach = list[Part](), 1
    for atom, factor in sorted(index.terms.items(), key=lambda term: term[1]):
        if factor != reach:
            return None
        parts.append(part_of(atom))
        reach *= parts[-1].size or 0
    return parts if not index.constant and reach == (size or 0) else None
