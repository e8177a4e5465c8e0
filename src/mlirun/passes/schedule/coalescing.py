"""Choosing the order of a loop's counters, so that neighbouring threads touch neighbours."""

from __future__ import annotations

from mlirun.analysis.strides import Strides, is_indexed_access
from mlirun.ir.core import Operation

_NEAR = 8  # In elements.


def coalescing_order(loop: Operation) -> list[int]:
    """A loop's counters, with those last that move its accesses by the shortest distances."""
    accesses = list(filter(is_indexed_access, loop.walk()))

    def votes(at: int) -> int:
        strides = Strides(loop, [loop.body.args[at]])
        return sum(_weight(op, loop) for op in accesses if 0 < strides.of_access(op) <= _NEAR)

    return sorted(range(len(loop.body.args)), key=votes)


def _weight(access: Operation, loop: Operation) -> int:
    is_repeated = access.enclosing("scf.for", loop.name) is not loop
    return (2 if access.results else 3) * (1 + is_repeated)
