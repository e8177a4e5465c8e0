"""Dropping each `mlirun.host_access` that every path has announced since the last launch."""

from __future__ import annotations

from collections.abc import Set
from typing import TypeAlias

from mlirun.ir.cfg import predecessors, reverse_postorder
from mlirun.ir.core import Block, Operation, Region, Value

# The memrefs that the host has, or None for all, each with whether it may also write.
_Held: TypeAlias = set[tuple[Value | None, bool]]

_MOST_PASSED_ON = 64  # From block to block. More would take time in the square of their number.


def drop_repeated_accesses(module: Operation, holds_launch: Set[Operation]) -> None:
    """During the ops in `holds_launch`, the device may take any buffer back."""
    _sweep(module.regions[0], set(), holds_launch)


def _sweep(region: Region, at_entry: _Held, holds_launch: Set[Operation]) -> None:
    blocks = reverse_postorder(region.blocks[:1])
    before, at_end = predecessors(blocks), dict[Block, _Held]()
    for block in blocks:
        # A back edge comes from a block that has not been seen, so it brings nothing.
        arriving = [at_end.get(each, set()) for each in before[block]] or [at_entry]
        held = set.intersection(*map(_passed_on, arriving))
        for op in block.ops():
            if op.name == "mlirun.host_access" and not op["queued"]:
                memref = op.optional("buffer")
                if (memref, op["writes"]) in held:
                    op.erase()
                held |= {(memref, False), (memref, op["writes"])}
            elif op in holds_launch:
                held = set()
            if op.name != "gpu.module":
                for inner in op.regions:
                    _sweep(inner, held, holds_launch)
        at_end[block] = held


def _passed_on(held: _Held) -> _Held:
    return held if len(held) <= _MOST_PASSED_ON else set()
