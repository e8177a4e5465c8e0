"""The one search that the analyses' graphs share."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

_Node = TypeVar("_Node", bound=Hashable)


def reachable(start: Iterable[_Node], *graphs: Mapping[_Node, Iterable[_Node]]) -> list[_Node]:
    """These nodes first, and then all to which edges of any of the graphs lead from them."""
    found = dict.fromkeys(start)
    pending = list(found)
    while pending:
        node = pending.pop()
        for other in (each for graph in graphs for each in graph.get(node, ())):
            if other not in found:
                found[other] = None
                pending.append(other)
    return list(found)
