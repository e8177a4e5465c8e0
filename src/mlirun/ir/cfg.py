"""Control-flow graphs: edges, block order and dominance."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from mlirun.ir.core import Block, Operation, Region, Value

Edge: TypeAlias = tuple[Block, list[Value]]
Following: TypeAlias = Callable[[Block], Iterable[Block]]


def edges(op: Operation) -> list[Edge]:
    """Each successor of a branch with the values passed to it: its variadic operand groups."""
    if not op.successors:
        return []
    passed = [op.group(slot.name) for slot in op.definition.operands if slot.arity == "*"]
    if "case_operand_segments" in op.props:
        values = iter(passed.pop())
        passed += [[next(values) for _ in range(size)] for size in op["case_operand_segments"]]
    return list(zip(op.successors, passed or [[] for _ in op.successors], strict=True))


def set_edges(op: Operation, new: Sequence[Edge]) -> None:
    passed = [values for _, values in new]
    if "case_operand_segments" in op.props:
        op.props["case_operand_segments"] = tuple(map(len, passed[1:]))
        passed[1:] = [[value for values in passed[1:] for value in values]]
    slots = [slot for slot in op.definition.operands if slot.arity == "*"]
    for slot, values in zip(slots, passed if slots else (), strict=True):
        op.set_group(slot.name, values)
    op.successors = [block for block, _ in new]


def successors(block: Block) -> Sequence[Block]:
    return block.last.successors if block.last else ()


def predecessors(
    blocks: Iterable[Block], following: Following = successors
) -> dict[Block, list[Block]]:
    found: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in list(found):
        for successor in following(block):
            found.setdefault(successor, []).append(block)
    return found


def reverse_postorder(roots: Iterable[Block], following: Following = successors) -> list[Block]:
    """The blocks reachable from `roots`, each before its successors except along back edges."""
    order: list[Block] = []
    seen: set[Block] = set()
    stack: list[tuple[Block | None, list[Block]]] = [(None, list(roots))]
    while stack:
        block, unvisited = stack[-1]
        if not unvisited:
            stack.pop()
            if block is not None:
                order.append(block)
        elif (successor := unvisited.pop()) not in seen:
            seen.add(successor)
            stack.append((successor, list(following(successor))))
    return order[::-1]


def components(blocks: Sequence[Block], following: Following = successors) -> list[list[Block]]:
    """The strongly connected parts of the graph among `blocks`, in topological order.

    Each part starts with a block through which it is entered.
    """
    inside = set(blocks)
    order = reverse_postorder(blocks[::-1], lambda b: (s for s in following(b) if s in inside))
    before = predecessors(blocks, following)
    rank = {block: position for position, block in enumerate(blocks)}
    parts = []
    for block in order:
        if block in inside:
            part = reverse_postorder([block], lambda b: (p for p in before[b] if p in inside))
            inside.difference_update(part)
            parts.append(sorted(part, key=rank.__getitem__))
    return parts


class DominatorTree:
    """Dominance among a region's reachable blocks, by Cooper, Harvey and Kennedy's iteration."""

    def __init__(self, region: Region) -> None:
        self.order = order = reverse_postorder(region.blocks[:1])
        rank = {block: position for position, block in enumerate(order)}
        before = predecessors(order)
        parent = [0] + [-1] * (len(order) - 1)
        changed = True
        while changed:
            changed = False
            for position, block in enumerate(order[1:], 1):
                known = [rank[other] for other in before[block] if parent[rank[other]] >= 0]
                common, *others = sorted(known, reverse=True)  # So the climbs do not overlap.
                for other in others:
                    while common != other:
                        common, other = min(common, other), parent[max(common, other)]
                changed |= parent[position] != common
                parent[position] = common
        self.children: dict[Block, list[Block]] = {block: [] for block in order}
        for position, block in enumerate(order[1:], 1):
            self.children[order[parent[position]]].append(block)

    def traverse(self) -> Iterable[tuple[Block, bool]]:
        """Each block twice: with True before the blocks it dominates, and with False after."""
        pending = [(block, True) for block in self.order[:1]]
        while pending:
            block, entering = pending.pop()
            yield block, entering
            if entering:
                pending.append((block, False))
                pending += [(child, True) for child in reversed(self.children[block])]
