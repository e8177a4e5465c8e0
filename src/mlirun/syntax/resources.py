"""The section `{-# … #-}` at the end of a file, which holds the data of each `dense_resource`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from mlirun.ir.attributes import ArrayAttr, DictAttr, ResourceAttr
from mlirun.ir.base import bare_or_quoted
from mlirun.ir.core import Operation
from mlirun.support import blobs
from mlirun.support.blobs import CLOSING, OPENING, Blob
from mlirun.support.location import Source
from mlirun.syntax.lexer import Lexer

ELIDED = "__elided__"


class Resources:
    """Attributes name them before the text gives them, so the sections are read first."""

    def __init__(self, source: Source) -> None:
        self._entries: dict[str, Blob] = {}
        self.ends: dict[int, int] = {}  # Of each section, by its start.
        text, lexer = source.text, Lexer(source)
        start = text.find(OPENING)
        while start >= 0:
            if blobs.is_code(text[text.rfind("\n", 0, start) + 1 : start]):
                self.ends[start] = self._read_section(lexer, start)
            start = text.find(OPENING, self.ends.get(start, start + 1))

    def _read_section(self, lexer: Lexer, start: int) -> int:
        def entry(*path: str) -> None:
            offset, name = lexer.start, read_name(lexer)
            lexer.expect(":")
            if len(path) < 2:
                lexer.bracketed("{}", lambda: entry(*path, name))
            elif path != ("dialect_resources", "builtin"):
                _skip_value(lexer)  # Such as the pipeline in a crash's reproducer.
            elif name in self._entries:
                raise lexer.error(f"redefinition of resource '{name}'", offset)
            else:
                self._entries[name] = _read_blob(lexer)

        lexer.seek(start + len(OPENING))
        if lexer.token != "#-":
            lexer.separated(entry)
        if not lexer.text.startswith(CLOSING, lexer.start):
            raise lexer.unexpected(f"'{CLOSING}'")
        return lexer.start + len(CLOSING)

    def find(self, lexer: Lexer, name: str, size: int, offset: int) -> Blob:
        """The blob of a name that stands at `offset`, where it must have `size` bytes."""
        blob = self._entries.get(name)
        if blob is None:
            what = "was elided" if name == ELIDED else f"'{name}' is missing or was elided"
            raise lexer.error(
                f"the resource {what}, so this constant has no data; print the program again"
                " without 'large_elements_limit', 'large_resource_limit' and '--mlir-elide-…'",
                offset,
            )
        if len(blob.data) != size:
            given = f"{len(blob.data):,} bytes"
            raise lexer.error(f"resource '{name}' has {given}, but this needs {size:,}", offset)
        return blob


def read_name(lexer: Lexer) -> str:
    return lexer.string() if lexer.at_string else lexer.keyword("the name of a resource")


def _skip_value(lexer: Lexer) -> None:
    if not (lexer.at_string or lexer.token in ("true", "false")):
        raise lexer.unexpected("a string, true or false")
    lexer.advance()


def _read_blob(lexer: Lexer) -> Blob:
    start, text, known = lexer.start, lexer.string(), lexer.source.blobs
    number = text.removeprefix(blobs.PLACEHOLDER)
    is_known = number.isdecimal() and len(number) < 10 and int(number) < len(known)
    if not is_known or known[int(number)].alignment.bit_count() != 1:
        raise lexer.error(
            'expected hexadecimal digits after "0x": an alignment of four bytes, and then the data',
            start,
        )
    return known[int(number)]


def write_section(module: Operation, write: Callable[[str], object], longest: float) -> None:
    """Resources whose text would be longer than `longest` are left out."""
    values = (x for op in module.walk() for each in (op.props, op.attrs) for x in each.values())
    used = {each.name: each for each in _resources_in(values) if _length(each) <= longest}
    for position, each in enumerate(used.values()):
        write("," if position else f"\n\n{OPENING}\n  dialect_resources: {{\n    builtin: {{")
        write(f'\n      {bare_or_quoted(each.name)}: "0x')
        for data in (each.alignment.to_bytes(4, "little"), each.data):
            write(data.hex().upper())
        write('"')
    if used:
        write(f"\n    }}\n  }}\n{CLOSING}")


def _length(resource: ResourceAttr) -> int:
    return len('"0x"') + 2 * (4 + len(resource.data))


def _resources_in(items: Iterable[object]) -> Iterator[ResourceAttr]:
    for item in items:
        if isinstance(item, ResourceAttr):
            yield item
        elif isinstance(item, tuple | ArrayAttr | DictAttr):
            yield from _resources_in(item if isinstance(item, tuple) else item.items)
