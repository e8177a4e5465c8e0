"""A file's table of attributes and types. Each is decoded when something first names it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias, TypeVar

from mlirun.ir.base import Attribute, Type
from mlirun.support.blobs import Blob
from mlirun.support.errors import CompileError
from mlirun.support.limits import DEEPEST_NESTING
from mlirun.support.location import Origin, Position
from mlirun.support.text import from_bytes
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.bytecode import builtin
from mlirun.syntax.bytecode.container import Container, Section
from mlirun.syntax.bytecode.cursor import Cursor, Stream

_T = TypeVar("_T")

Entry: TypeAlias = Attribute | Origin

_LONGEST_CHAIN = 10 * DEEPEST_NESTING  # Call sites do not count as nesting, and go deeper.
# Entries that share entries can stand for far more text than the file has bytes.
_MOST_TEXT, _MOST_TEXT_A_BYTE = 64 << 20, 256
_TOO_MUCH_TEXT = "the attributes and types of this bytecode expand to too much text"


class Entries:
    def __init__(
        self, container: Container, blobs: Sequence[Blob], parser: AttributeParser
    ) -> None:
        self.container, self.blobs, self.parser = container, blobs, parser
        sizes = Stream(container.section(Section.ENTRY_SIZES))
        self._content = container.section(Section.ENTRIES)
        self.attribute_count, self.type_count = sizes.number(), sizes.number()
        # Attributes, then types: where each ends, doubled, and 1 if its dialect encoded it.
        self._ends, self._dialects = [2 * self._content.at], list[str]()
        dialects, number, end = container.names.dialects, sizes.number, self._ends[0]
        while sizes.left:
            dialect, items = dialects[sizes.below(len(dialects), "dialect")], sizes.items()
            self._ends += [end := (end & ~1) + number() for _ in items]
            self._dialects += [dialect] * len(items)
        is_whole = len(self._dialects) == self.attribute_count + self.type_count
        if not is_whole or end // 2 != len(self._content.data):
            raise sizes.damaged("the attributes and types do not fill their section")
        # With each entry, how long it is with all that it names spelt out, and how deep.
        self.known: dict[int, tuple[Entry, int, int]] = {}
        self._pending: set[int] = set()
        self._lock = threading.Lock()  # Any thread may ask for a position later.
        self._most_text = self._text_left = _MOST_TEXT + _MOST_TEXT_A_BYTE * container.size

    def fields(self, cursor: Cursor) -> Fields:
        return Fields(self, cursor.data, cursor.at)

    def is_place(self, index: int) -> bool:
        """Whether an attribute is a plain file, line and column."""
        return (
            index < self.attribute_count
            and self._dialects[index] == "builtin"
            and self._ends[index + 1] - self._ends[index] > 2
            and self._content.data[self._ends[index] >> 1] == builtin.PLACE << 1 | 1
        )

    def position(self, index: int) -> Position | None:
        """Of a plain place. It changes no meaning, so one that is damaged is merely unknown."""
        with self._lock, suppress(CompileError):
            origin = self.fields(self._content).entry(index)
            return origin.position if isinstance(origin, Origin) else None
        return None

    def decode(self, index: int) -> tuple[Entry, int, int]:
        start, end, pending = self._ends[index] >> 1, self._ends[index + 1], self._pending
        fields = Fields(self, self._content.data[: end >> 1], start)
        if index in pending or len(pending) > _LONGEST_CHAIN:
            raise fields.damaged("an attribute or type has no end")
        pending.add(index)
        fields.index, is_type = index, index >= self.attribute_count
        if end & 1:
            value = self._decoder(self._dialects[index], is_type, fields.number())(fields)
        else:  # Most dialects have no encoding, and store their text.
            value = fields.parsed(from_bytes(bytes(fields.take(fields.left)[:-1])), is_type)
        pending.remove(index)
        fields.finish()
        length = fields.length + fields.at - start
        depth = 0 if isinstance(value, Origin) else fields.depth + 1
        if depth > DEEPEST_NESTING:
            raise CompileError(f"nesting is deeper than the limit of {DEEPEST_NESTING} levels")
        if length > self._most_text:
            raise CompileError(_TOO_MUCH_TEXT)
        found = self.known[index] = value, length, depth
        return found

    def _decoder(self, dialect: str, is_type: bool, code: int) -> Callable[[Fields], Entry]:
        decode: Callable[[Fields], Entry] | None = None
        if dialect == "builtin":
            decode = (builtin.TYPES if is_type else builtin.ATTRIBUTES).get(code)
        elif dialect == "llvm" and not is_type:
            from mlirun.syntax.bytecode import llvm

            decode = llvm.decoder(self.container.producer, code)
        if decode is None:
            what = f"{'type' if is_type else 'attribute'} {code} of the {dialect!r} dialect"
            raise self.container.refusal(f"the encoding of {what} is not known")
        return decode

    def spend(self, length: int) -> None:
        self._text_left -= length
        if self._text_left < 0:
            raise CompileError(_TOO_MUCH_TEXT)


class Fields(Cursor):
    """Reads data that names entries, and adds up how long and deep those are."""

    __slots__ = ("depth", "entries", "index", "length")

    def __init__(self, entries: Entries, data: memoryview, at: int) -> None:
        self.name, self.data, self.at, self.entries = entries.container.name, data, at, entries
        self.length = self.depth = 0
        self.index: int = 0  # Of the entry that is being read.

    def entry(self, index: int, is_type: bool = False) -> Entry:
        entries = self.entries
        if index >= (entries.type_count if is_type else entries.attribute_count):
            raise self.damaged(f"there is no {'type' if is_type else 'attribute'} {index:,}")
        if is_type:
            index += entries.attribute_count
        value, length, depth = entries.known.get(index) or entries.decode(index)
        self.length += length
        if depth > self.depth:
            self.depth = depth
        return value

    def attribute_at(self, index: int) -> Attribute:
        return builtin.as_attribute(self.entry(index))

    def attribute(self) -> Attribute:
        return self.attribute_at(self.number())

    def of_kind(self, kind: type[_T], index: int) -> _T:
        value = self.entry(index)
        if not isinstance(value, kind):
            raise self.damaged("an attribute is of the wrong kind")
        return value

    def one(self, kind: type[_T]) -> _T:
        return self.of_kind(kind, self.number())

    def type_at(self, index: int) -> Type:
        value = self.entry(index, is_type=True)
        assert isinstance(value, Type)
        return value

    def type(self) -> Type:
        return self.type_at(self.number())

    def string(self) -> str:
        text = self.entries.container.string(self, self.number())
        self.length += len(text)
        return text

    def will_spell(self) -> None:
        """Call this before making text of the entries that have been read."""
        self.entries.spend(self.length)

    def parsed(self, text: str, is_type: bool = False) -> Attribute:
        """So that what is valid, and within the limits, is decided in one place."""
        parser = self.entries.parser
        parser.text, parser.deepest = text, 0
        parser.seek(0)
        value = parser.type() if is_type else parser.attribute()
        if parser.token:
            raise parser.unexpected(f"the end of {'a type' if is_type else 'an attribute'}")
        self.depth = max(self.depth, parser.deepest - 1)
        return value
