"""The numbers and byte strings that bytecode is made of."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from operator import length_hint

from mlirun.support.errors import CompileError

_ENDS_EARLY = "the data ends too early"
_PADDING = 0xCB
_LARGEST_ALIGNMENT = 1 << 31


class Unreadable(CompileError):
    """The fault is the whole file's, and has no place in the program."""


class Cursor:
    """A place in a part of a file. `data` ends with that part, but starts where the file does."""

    __slots__ = ("at", "data", "name")

    def __init__(self, name: str, data: memoryview, at: int) -> None:
        self.name, self.data, self.at = name, data, at

    def damaged(self, what: str) -> Unreadable:
        return Unreadable(
            f"'{self.name}' is MLIR bytecode that is cut short or damaged:"
            f" {what}, near byte {self.at:,}; write or copy it again"
        )

    @property
    def left(self) -> int:
        return len(self.data) - self.at

    def finish(self) -> None:
        if self.at != len(self.data):
            raise self.damaged("bytes are left over")

    def byte(self) -> int:
        return self.take(1)[0]

    def take(self, size: int) -> memoryview:
        start = self.at
        if start + size > len(self.data):
            raise self.damaged(_ENDS_EARLY)
        self.at = start + size
        return self.data[start : start + size]

    def part(self, size: int) -> Cursor:
        start = self.at
        self.take(size)
        return Cursor(self.name, self.data[: self.at], start)

    def number(self) -> int:
        """Its first byte has a trailing zero bit for each byte that follows."""
        data, at = self.data, self.at
        try:
            first = data[at]
            if first & 1:
                self.at = at + 1
                return first >> 1
            if first & 2:
                self.at = at + 2
                return first >> 2 | data[at + 1] << 6
        except IndexError:
            raise self.damaged(_ENDS_EARLY) from None
        size = (first & -first).bit_length() or 9
        return int.from_bytes(self.take(size), "little") >> min(size, 8)

    def signed(self) -> int:
        number = self.number()
        return number >> 1 ^ -(number & 1)

    def flagged(self) -> tuple[int, int]:
        """A number, and the flag in its lowest bit."""
        return divmod(self.number(), 2)

    def items(self) -> range:
        """The length of a list. No item is empty, which bounds the work on a damaged one."""
        count = self.number()
        if count > len(self.data) - self.at:
            raise self.damaged(f"a list cannot have {count:,} items")
        return range(count)

    def below(self, count: int, what: str) -> int:
        return self.checked(self.number(), count, what)

    def checked(self, index: int, count: int, what: str) -> int:
        if index >= count:
            raise self.damaged(f"there is no {what} {index:,}")
        return index

    def align(self, alignment: int) -> None:
        if alignment.bit_count() != 1 or alignment > _LARGEST_ALIGNMENT:
            raise self.damaged(f"{alignment:,} is no alignment")
        if set(self.take(-self.at % alignment)) - {_PADDING}:
            raise self.damaged("the padding holds other bytes")

    def section(self) -> tuple[int, Cursor]:
        """Its kind, and its content."""
        is_aligned, kind = divmod(self.byte(), 128)
        size = self.number()
        if is_aligned:
            self.align(self.number())
        return kind, self.part(size)


class Stream(Cursor):
    """Reads a long run of numbers and bytes in half the time, but cannot give parts."""

    def __init__(self, start: Cursor) -> None:
        self.name, self.data, self._rest = (
            start.name,
            start.data,
            iter(bytes(start.take(start.left))),
        )
        each = chain(self._rest, iter(self._fail, None))
        self.byte, self.number = each.__next__, _numbers(each).__next__  # type: ignore[method-assign]

    @property
    def at(self) -> int:  # type: ignore[override]
        return len(self.data) - length_hint(self._rest)

    def _fail(self) -> int:
        raise self.damaged(_ENDS_EARLY)


def _numbers(each: Iterator[int]) -> Iterator[int]:
    for first in each:
        if first & 1:
            yield first >> 1
        elif first & 2:
            yield first >> 2 | next(each) << 6
        elif first & 4:
            yield first >> 3 | next(each) << 5 | next(each) << 13
        else:
            size = (first & -first).bit_length() or 9
            yield int.from_bytes([first, *islice(each, size - 1)], "little") >> min(size, 8)
