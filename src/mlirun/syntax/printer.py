"""Printing operations in custom or generic form."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from math import inf

from mlirun.ir.attributes import DictAttr
from mlirun.ir.base import Attribute, quoted
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.types import FunctionType
from mlirun.support.text import joined
from mlirun.syntax.op_syntax import OPAQUE_PROPERTIES, SEGMENTS, SYNTAX
from mlirun.syntax.properties import I32S
from mlirun.syntax.resources import write_section

_SHORT_NAMES = {"func.return": "return", "func.call": "call", "builtin.module": "module"}
_spelt = cache(str)  # For types, which last for ever anyway.


def print_module(
    module: Operation,
    *,
    generic: bool = False,
    locations: bool = False,
    longest_resource: float = inf,
) -> str:
    printer = Printer(generic, locations)
    printer.operation(module)
    if longest_resource and module.loc.source.blobs:
        write_section(module, printer.parts.append, longest_resource)
    return "".join([*printer.parts, "\n"])


def _is_bare(op: Operation) -> bool:
    return not (op.operands or op.attrs or (op.regions and op.body.first))


class Printer:
    def __init__(self, generic: bool, locations: bool) -> None:
        self.parts: list[str] = []
        self._generic, self._locations = generic, locations
        self._indent = 0
        self._glued = True
        self._names: dict[Value | Block, str] = {}
        self._without_values: set[Operation] = set()  # Modules that hold only symbols.

    # Words

    def write(self, text: str) -> None:
        """Add text, after a space unless the punctuation on either side forbids one."""
        if not text:
            return
        self.parts.append(text if self._glued or text[0] in ",)]>" else " " + text)
        self._glued = text[-1] in "([<"

    def glue(self) -> None:
        self._glued = True

    def newline(self, extra_indent: int = 0) -> None:
        self.parts.append("\n" + "  " * (self._indent + extra_indent))
        self._glued = True

    def name(self, named: Value | Block) -> str:
        return self._names.get(named, "%<<unknown>>")

    def names(self, values: Iterable[Value]) -> str:
        return ", ".join([self.name(value) for value in values])

    def types(self, values: Iterable[Value]) -> str:
        return ", ".join([_spelt(value.type) for value in values])

    def typed_name(self, value: Value) -> str:
        return f"{self.name(value)}: {value.type}"

    def successor(self, block: Block, values: Sequence[Value]) -> str:
        passed = f"({self.names(values)} : {self.types(values)})" if values else ""
        return self.name(block) + passed

    def signature(self, op: Operation) -> None:
        self.write(str(FunctionType(types_of(op.operands), types_of(op.results))))

    def attributes(self, op: Operation, shown: Collection[str] = (), keyword: bool = False) -> None:
        """The attributes and properties that the custom form has not `shown` elsewhere."""
        kinds = SYNTAX[op.name].properties
        entries = {name: value for name, value in op.attrs.items() if name not in shown}
        for name, value in op.props.items():
            if name not in shown and value is not None and value != kinds[name].default:
                entries[name] = kinds[name].encode(value)
        if entries:
            self.write(("attributes " if keyword else "") + str(DictAttr.of(entries)))

    # Structure

    def operation(self, op: Operation) -> None:
        if op.regions and (not self._indent or self._starts_its_own_count(op)):
            self._number(op)
        head = ""
        if results := op.results:
            name = self.name(results[0])
            head = f"{name} = " if len(results) == 1 else f"{name[:-2]}:{len(results)} = "
        compile = SYNTAX[op.name].compile
        if self._generic or compile is None:
            self.write(f"{head}{quoted(op.name)}({self.names(op.operands)})")
            self._rest_of_generic_form(op)
        else:
            self.write(head + (self._spelling(op) if op.name in _SHORT_NAMES else op.name))
            compile()[1](self, op)
        if self._locations:
            position = op.loc.written_at
            written = f"{quoted(position.file)}:{position.line}:{position.column}"
            self.write(f"loc({op.loc.origin.text if op.loc.origin else written})")

    @staticmethod
    def _spelling(op: Operation) -> str:
        is_short = op.name == "builtin.module" or (op.parent and op.parent.name == "func.func")
        return _SHORT_NAMES[op.name] if is_short else op.name

    def _rest_of_generic_form(self, op: Operation) -> None:
        if op.successors:
            self.glue()
            self.write(f"[{joined(map(self.name, op.successors))}]")
        properties: dict[str, Attribute] = {}
        for name, kind in SYNTAX[op.name].properties.items():
            value = op[name]
            if value is not None and (value is not False or kind.default is not False):
                properties[name] = kind.encode(value)
        if op.segments is not None and op.definition.variadics > 1:
            properties[SEGMENTS] = I32S.encode(op.segments)
        if properties or OPAQUE_PROPERTIES in op.props:
            self.write(f"<{op.props.get(OPAQUE_PROPERTIES) or DictAttr.of(properties)}>")
        for position, region in enumerate(op.regions):
            self.write("," if position else "(")
            self.region(region)
        if op.regions:
            self.write(")")
        if op.attrs:
            self.write(str(DictAttr.of(op.attrs)))
        self.write(":")
        self.signature(op)

    def region(self, region: Region, entry_arguments: bool = True) -> None:
        """Leave `entry_arguments` out if the op's own syntax has named them."""
        assert region.op is not None
        implicit = SYNTAX[region.op.name].implicit_terminator and not self._generic
        self.write("{")
        for position, block in enumerate(region.blocks):
            is_empty = self._generic and block.first is None
            if position or is_empty or (entry_arguments and block.args):
                arguments = f"({joined(map(self.typed_name, block.args))})" if block.args else ""
                self.newline()
                self.write(f"{self.name(block)}{arguments}:")
            self._indent += 1
            for op in block.ops():
                if not (implicit and op.has("terminator") and _is_bare(op)):
                    self.newline()
                    self.operation(op)
            self._indent -= 1
        self.newline()
        self.write("}")

    def _starts_its_own_count(self, op: Operation) -> bool:
        """A parser still sees the names around an isolated op, so there must be none."""
        return op.has("isolated") and op.parent in self._without_values

    def _number(self, root: Operation) -> None:
        """Name the values and blocks inside a module or function."""
        if root.has("symbol_table") and not any(op.results for op in root.body.ops()):
            self._without_values.add(root)
        results = arguments = 0
        pending: list[Operation | Block] = []

        def enter(op: Operation) -> None:
            for region in reversed(op.regions):
                self._names.update((block, f"^bb{at}") for at, block in enumerate(region.blocks))
                pending.extend(reversed(region.blocks))

        enter(root)
        while pending:
            item = pending.pop()
            if isinstance(item, Block):
                is_entry = item.region is not None and item is item.region.blocks[0]
                for argument in item.args:
                    self._names[argument] = f"%arg{arguments}" if is_entry else f"%{results}"
                    arguments, results = arguments + is_entry, results + (not is_entry)
                pending += reversed(item.ops())
                continue
            if len(item.results) == 1:
                self._names[item.results[0]] = f"%{results}"
            else:
                self._names.update((x, f"%{results}#{at}") for at, x in enumerate(item.results))
            results += bool(item.results)
            if item.regions and not self._starts_its_own_count(item):
                enter(item)
