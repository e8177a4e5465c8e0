"""How values depend on each other in a kernel whose control flow is all structured."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from mlirun.analysis.graphs import reachable
from mlirun.ir.core import Operation, Value
from mlirun.ir.interfaces import exits


def controls(op: Operation) -> Sequence[Value]:
    """The values that decide how often an op's regions run; for other ops, the operands."""
    return op.definition.flow.controls(op) if op.definition.flow else op.operands


def _dependences(op: Operation) -> Iterator[tuple[Value, Value]]:
    made, flow = op.own_values(), op.definition.flow
    yield from product(controls(op), made)
    if flow is None:
        yield from product((value for exit in exits(op) for value in exit.operands), made)
    for sources, targets in flow.links(op) if flow else ():
        yield from zip(sources, targets, strict=True)


def _closure(start: Iterable[Value], edges: Iterable[tuple[Value, Value]]) -> set[Value]:
    following: dict[Value, list[Value]] = defaultdict(list)
    for source, target in edges:
        following[source].append(target)
    return set(reachable(start, following))


def affected_by(kernel: Operation, values: Iterable[Value]) -> set[Value]:
    """These values, and all that are computed from them."""
    return _closure(values, (pair for op in kernel.walk()[1:] for pair in _dependences(op)))


def needed_for(kernel: Operation, values: Iterable[Value]) -> set[Value]:
    """These values, and all that they are computed from."""
    return _closure(values, ((b, a) for op in kernel.walk()[1:] for a, b in _dependences(op)))
