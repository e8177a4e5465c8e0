"""The mark by which a linalg op's results are recognised after fusion and bufferisation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from mlirun.ir.base import Attribute, quoted
from mlirun.ir.core import Operation
from mlirun.support.watching import UserOp, Written

WATCHED = "mlirun.watched"


@dataclass(frozen=True, eq=False, repr=False)
class Watched(Attribute):
    """Like a location, it tells no two ops apart, so that it changes no kernel."""

    ops: tuple[UserOp, ...]
    outputs: Sequence[Written | None]  # None for one that the user's file does not name.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Watched)

    def __hash__(self) -> int:
        return 0

    def __str__(self) -> str:
        return quoted(", ".join(f"{op.name} at {op.at}" for op in self.ops))


def mark_of(op: Operation) -> Watched | None:
    mark = op.attrs.get(WATCHED)
    return mark if isinstance(mark, Watched) else None


def user_ops(ops: Iterable[Operation]) -> tuple[UserOp, ...]:
    marks = filter(None, map(mark_of, ops))
    return tuple(dict.fromkeys(each for mark in marks for each in mark.ops))


def mark_fused(
    fused: Operation, ops: Sequence[Operation], layouts: Mapping[int, tuple[tuple[int, int], ...]]
) -> None:
    """It computes `ops`, and stores those outputs of the last that `layouts` has."""
    if mark := mark_of(ops[-1]):
        pairs = ((mark.outputs[at], layout) for at, layout in layouts.items())
        outputs = [each and each._replace(layout=layout) for each, layout in pairs]
        fused.attrs[WATCHED] = Watched(user_ops(ops), outputs)
