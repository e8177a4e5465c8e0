"""Text as bytes, and lists as text."""

from __future__ import annotations

from collections.abc import Iterable

ESCAPE = "surrogateescape"


def joined(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def to_bytes(text: str) -> bytes:
    """MLIR strings hold any bytes; those that are not UTF-8 travel as surrogates."""
    return text.encode("utf-8", ESCAPE)


def from_bytes(data: bytes | bytearray) -> str:
    return data.decode("utf-8", ESCAPE)
