"""How values depend on each other in a kernel whose control flow is all scf."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from mlirun.ir.core import Operation, Value


def controls(op: Operation) -> list[Value]:
    """The values that decide how often an op's regions run; for other ops, the operands."""
    if op.name == "scf.while":
        return op.body.terminator.operands[:1]
    return op.operands[:3] if op.name == "scf.for" else op.operands


def _dependences(op: Operation) -> Iterator[tuple[Value, Value]]:
    blocks = [block for region in op.regions for block in region.blocks]
    made = op.results + [argument for block in blocks for argument in block.args]
    yield from ((source, value) for source in controls(op) for value in made)
    ends = [block.terminator.operands for block in blocks]
    lists = [(end, op.results) for end in ends] if op.name == "scf.if" else []
    if op.name == "scf.for":
        carried = op.body.args[1:]
        lists = [(op.operands[3:], carried), (ends[0], carried), (carried, op.results)]
    elif op.name == "scf.while":
        before, after = (block.args for block in blocks)
        lists = [
            (op.operands, before),
            (ends[1], before),
            (ends[0][1:], after),
            (after, op.results),
        ]
    for sources, targets in lists:
        yield from zip(sources, targets, strict=True)


def _closure(start: Iterable[Value], edges: Iterable[tuple[Value, Value]]) -> set[Value]:
    following: dict[Value, list[Value]] = defaultdict(list)
    for source, target in edges:
        following[source].append(target)
    found = set(start)
    pending = list(found)
    while pending:
        fresh = set(following[pending.pop()]) - found
        found |= fresh
        pending += fresh
    return found


def affected_by(kernel: Operation, values: Iterable[Value]) -> set[Value]:
    """These values, and all that are computed from them."""
    return _closure(values, (pair for op in kernel.walk()[1:] for pair in _dependences(op)))


def needed_for(kernel: Operation, values: Iterable[Value]) -> set[Value]:
    """These values, and all that they are computed from."""
    return _closure(values, ((b, a) for op in kernel.walk()[1:] for a, b in _dependences(op)))
