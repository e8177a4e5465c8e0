"""Finding ops by their symbol names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from mlirun.ir.attributes import ArrayAttr, DictAttr, StringAttr, SymbolRefAttr
from mlirun.ir.core import Operation
from mlirun.support.errors import CompileError, suggestion

_LINKABLE = re.compile("[^\0\1\ud800-\udfff]+")


def symbol_name(op: Operation) -> str | None:
    name: str | None = op.props.get("sym_name")
    if name is None and op.attrs and isinstance(attribute := op.attrs.get("sym_name"), StringAttr):
        return attribute.value  # gpu.func keeps its name among the discardable attributes.
    return name


def name_of(op: Operation) -> str:
    name = symbol_name(op)
    assert name is not None, op
    return name


def scope_of(op: Operation) -> Operation:
    """The nearest symbol table around `op`."""
    return next(outer for outer in op.ancestors() if outer.has("symbol_table"))


def function_of(op: Operation) -> Operation:
    """The nearest function around `op`."""
    return next(outer for outer in op.ancestors() if outer.has("function"))


def is_private(op: Operation) -> bool:
    return op.props.get("sym_visibility") == "private"


def own_references(op: Operation) -> Iterator[str]:
    """The names that one op refers to, in the symbol table around it."""
    for key in op.definition.references:
        value = op.props.get(key)
        if value:
            yield from [value] if isinstance(value, str) else value
    if op.attrs:
        yield from _names(op.attrs.values())


def _names(items: Iterable[object]) -> Iterator[str]:
    for item in items:
        if isinstance(item, SymbolRefAttr):
            yield item.path[0]
        elif isinstance(item, tuple | ArrayAttr | DictAttr):
            yield from _names(item if isinstance(item, tuple) else item.items)


def references(op: Operation) -> Iterator[str]:
    """Those of `op` and of all inside it."""
    for each in [op] if op.has("symbol_table") else op.walk():
        if each.definition.references or each.attrs:
            yield from own_references(each)


def rename_references(ops: Iterable[Operation], renamed: Mapping[str, str]) -> None:
    for op in ops:
        for key in op.definition.references:
            value = op.props.get(key)
            if isinstance(value, str):
                op.props[key] = renamed.get(value, value)
            elif value:
                op.props[key] = tuple(renamed.get(name, name) for name in value)


class SymbolTable:
    """The symbols of one module. Symbols added behind its back are not seen."""

    def __init__(self, module: Operation) -> None:
        self.module = module
        self._ops: dict[str, Operation] = {}
        self._next_suffix: dict[str, int] = {}
        for op in module.body.ops():
            name = symbol_name(op)
            if name is not None and not _LINKABLE.fullmatch(name) and op.name != "builtin.module":
                rule = "must be UTF-8, not empty, and without the bytes \\00 and \\01"
                raise CompileError(f"a symbol's name {rule}", op.loc)
            if name is not None and (earlier := self._ops.setdefault(name, op)) is not op:
                error = CompileError(f"redefinition of symbol '@{name}'", op.loc)
                raise error.note("first defined here", earlier.loc)

    def __iter__(self) -> Iterator[str]:
        return iter(self._ops)

    def get(self, name: str) -> Operation | None:
        return self._ops.get(name)

    def record(self, op: Operation) -> Operation:
        """Note a symbol that was added to the module, or that replaces its namesake."""
        self._ops[name_of(op)] = op
        return op

    def fresh_name(self, stem: str) -> str:
        name = stem
        while name in self._ops:
            suffix = self._next_suffix.get(stem, 0)
            self._next_suffix[stem] = suffix + 1
            name = f"{stem}_{suffix}"
        return name


class Symbols:
    """Symbol tables, each built on first use."""

    def __init__(self) -> None:
        self._tables: dict[Operation, SymbolTable] = {}

    def table(self, module: Operation) -> SymbolTable:
        if module not in self._tables:
            self._tables[module] = SymbolTable(module)
        return self._tables[module]

    def around(self, op: Operation) -> SymbolTable:
        return self.table(scope_of(op))

    def resolve(
        self, user: Operation, name: str, *kinds: str, within: Operation | None = None
    ) -> Operation:
        """The symbol that `user` refers to, which must be one of the ops named in `kinds`."""
        table = self.table(within) if within else self.around(user)
        found = table.get(name)
        if found is None:
            raise user.error(f"refers to undefined symbol '@{name}'{suggestion(name, table, '@')}")
        if found.name not in kinds:
            error = user.error(f"needs a {' or '.join(kinds)}, but '@{name}' is a {found.name}")
            raise error.note("defined here", found.loc)
        return found
