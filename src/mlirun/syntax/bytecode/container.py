"""The sections of a file, and the lists of names that they refer to by number."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from mlirun.support.blobs import Blob
from mlirun.support.location import BYTECODE_MAGIC
from mlirun.support.text import from_bytes
from mlirun.syntax.bytecode.cursor import Cursor, Unreadable

_LONGEST_PRODUCER = 1024
_BLOB = 0  # The other kinds of resource are booleans and strings.
_NEWEST_DIALECT_VERSION = 1
_NO_BLOB = Blob(0, b"")

# The versions of the format that first have each of these.
DIALECT_VERSIONS, LAZY_REGIONS, USE_ORDERS, ELIDED_LOCATIONS, PROPERTIES, PACKED_SEGMENTS = range(
    1, 7
)
_NEWEST = PACKED_SEGMENTS


class Section:
    STRINGS, DIALECTS, ENTRIES, ENTRY_SIZES, IR = range(5)
    RESOURCES, RESOURCE_SIZES, DIALECT_VERSION, PROPERTIES, COUNT = range(5, 10)


class OpName(NamedTuple):
    text: str
    was_known: bool  # To the producer, which then stored its properties in the op's own layout.


class Names(NamedTuple):
    dialects: list[str]
    ops: list[OpName]
    newer: list[str]  # The dialects that are marked with a version that is not known.


class Container:
    def __init__(self, name: str, data: memoryview) -> None:
        self.name, self.size = name, len(data)
        self._file = file = Cursor(name, data, len(BYTECODE_MAGIC))
        self.version = file.number()
        producer = bytes(data[file.at : file.at + _LONGEST_PRODUCER]).partition(b"\0")[0]
        file.take(len(producer))
        if file.byte():
            raise file.damaged("the producer's name has no end")
        self.producer = ascii(producer.decode("latin-1"))[1:-1]
        if self.version > _NEWEST:
            raise self.refusal(f"it has version {self.version}, and the newest known is {_NEWEST}")
        self._sections: dict[int, Cursor] = {}
        while file.left:
            kind, content = file.section()
            if file.checked(kind, Section.COUNT, "kind of section") in self._sections:
                raise file.damaged("a section comes twice")
            self._sections[kind] = content

    def refusal(self, why: str) -> Unreadable:
        return Unreadable(
            f"cannot read the MLIR bytecode that '{self.producer}' wrote in '{self.name}': {why};"
            " print it as text with the 'mlir-opt' or the Python bindings of that producer"
        )

    def section(self, kind: int) -> Cursor:
        if kind not in self._sections:
            raise self._file.damaged(f"section {kind} is missing")
        content = self._sections[kind]
        return Cursor(self.name, content.data, content.at)

    @cached_property
    def strings(self) -> list[str]:
        content = self.section(Section.STRINGS)
        sizes = [content.number() for _ in content.items()]
        strings = [from_bytes(bytes(content.take(size)[:-1])) for size in reversed(sizes)]
        content.finish()
        return strings

    def string(self, cursor: Cursor, index: int) -> str:
        return self.strings[cursor.checked(index, len(self.strings), "string")]

    @cached_property
    def names(self) -> Names:
        content, names = self.section(Section.DIALECTS), Names([], [], [])
        for _ in content.items():
            is_flagged = self.version >= DIALECT_VERSIONS
            index, has_version = content.flagged() if is_flagged else (content.number(), 0)
            names.dialects.append(self.string(content, index))
            if has_version and content.section()[1].number() > _NEWEST_DIALECT_VERSION:
                names.newer.append(names.dialects[-1])
        if self.version >= ELIDED_LOCATIONS:
            content.number()  # How many ops follow.
        while content.left:
            dialect = names.dialects[content.below(len(names.dialects), "dialect")]
            for _ in content.items():
                is_flagged = self.version >= PROPERTIES
                index, was_known = content.flagged() if is_flagged else (content.number(), 0)
                names.ops.append(
                    OpName(f"{dialect}.{self.string(content, index)}", bool(was_known))
                )
        return names

    @cached_property
    def resources(self) -> list[tuple[str, Blob]]:
        """Those of dialects, as attributes number them. Each blob is a view of the file."""
        if not self._sections.keys() & {Section.RESOURCES, Section.RESOURCE_SIZES}:
            return []
        sizes, contents = self.section(Section.RESOURCE_SIZES), self.section(Section.RESOURCES)

        def resource() -> tuple[str, Blob]:
            name, content = self.string(sizes, sizes.number()), contents.part(sizes.number())
            if sizes.byte() != _BLOB or not content.left:
                return name, _NO_BLOB
            alignment, size = content.number(), content.number()
            content.align(alignment)
            return name, Blob(alignment, content.take(size))

        def group() -> list[tuple[str, Blob]]:
            sizes.number()  # Its owner.
            return [resource() for _ in sizes.items()]

        for _ in sizes.items():
            group()  # Those of tools, such as the pipeline in a crash's reproducer.
        found = []
        while sizes.left:
            found += group()
        return found
