"""Choosing the order of a loop's counters, so that neighbouring threads touch neighbours."""

from __future__ import annotations

from collections import Counter

from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value


def coalescing_order(loop: Operation) -> list[int]:
    """A loop's counters, with those last that move its accesses by the shortest distances."""
    counters: dict[Value, frozenset[int]] = {
        value: frozenset({at}) for at, value in enumerate(loop.body.args)
    }
    votes = Counter[int]()
    for op in loop.walk()[1:]:
        if op.has("pure") and op.results:
            used = frozenset[int]().union(*(counters.get(value, ()) for value in op.operands))
            counters.update(dict.fromkeys(op.results, used))
        elif {"memref", "indices"} <= op.definition.positions.keys() and op.group("indices"):
            layout = t.as_memref(op.operand("memref").type).strided
            strides = layout.strides if layout else ()
            densest = max((at for at, stride in enumerate(strides) if stride == 1), default=-1)
            is_repeated = op.enclosing("scf.for", loop.name) is not loop
            for at in counters.get(op.group("indices")[densest], ()):
                votes[at] += (2 if op.results else 3) * (1 + is_repeated)
    return sorted(range(len(loop.body.args)), key=lambda at: (votes[at], at))
