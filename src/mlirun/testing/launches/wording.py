"""The words for launches and their buffers."""

from __future__ import annotations

from collections.abc import Iterable

from mlirun.support.location import Position
from mlirun.support.text import joined
from mlirun.support.watching import UserOp, Written


def buffer_text(written: Written) -> str:
    name, origin = written.buffer
    return joined(filter(None, (name, origin, written.type)))


def ops_text(ops: Iterable[UserOp]) -> str:
    """In the order of the file."""
    ordered = sorted({(Position.parse(op.at), op.name) for op in ops})
    return joined(f"{name} at line {at.line}" for at, name in ordered)
