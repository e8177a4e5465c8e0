"""Reading the ops of a file, with their regions and values."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mlirun.ir.attributes import DictAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.definition import REGISTRY, OpDefinition
from mlirun.ir.types import NoneType
from mlirun.support.errors import CompileError
from mlirun.support.interpreter import tuned_for_ir
from mlirun.support.limits import DEEPEST_NESTING
from mlirun.support.location import UNKNOWN_ORIGIN, Location, Origin, Source
from mlirun.syntax.bytecode import container as c
from mlirun.syntax.bytecode.cursor import Stream, Unreadable
from mlirun.syntax.bytecode.entries import Entries
from mlirun.syntax.bytecode.kinds import Kind, Kinds
from mlirun.syntax.op_syntax import TOUCH_UPS, Upgrade
from mlirun.syntax.parser import Parser

# The bits that say which parts an op has.
_ATTRIBUTES, _RESULTS, _OPERANDS, _SUCCESSORS, _REGIONS, _USE_ORDERS, _PROPERTIES = (
    1 << bit for bit in range(7)
)
_SKIPPED = OpDefinition("skipped", (), (), frozenset(), frozenset(), {})
_new_tuple = tuple.__new__  # A named tuple's own constructor takes twice as long.


def read_module(source: Source, allows_unknown: bool = False, skipped: str = "") -> Operation:
    """As `parse_module` does for text. The ops of the dialect `skipped` are left out unread."""
    assert source.bytecode is not None
    container = c.Container(source.name, source.bytecode)
    for dialect in REGISTRY.loaders.keys() & container.names.newer:
        raise container.refusal(f"it has a newer version of the '{dialect}' dialect")
    with tuned_for_ir():
        return _Reader(source, container, allows_unknown, skipped).module()


class _Reader:
    def __init__(
        self, source: Source, container: c.Container, allows_unknown: bool, skipped: str
    ) -> None:
        self._source, self._version, self._names = source, container.version, container.names.ops
        parser = Parser(source, allows_unknown)  # It has no text until an entry gives it some.
        self._entries = entries = Entries(container, source.blobs, parser)
        self._kinds = Kinds(entries, parser)
        self._in = Stream(container.section(c.Section.IR))
        self._table = entries.fields(self._in)
        source.find_place = entries.position
        self._known: dict[tuple[int, int | None, int | None, int], Kind] = {}
        self._skipped, self._is_skipping = (f"{skipped}.",) if skipped else (), False
        self._types: dict[int, Type] = {}
        self._mended: list[tuple[Operation, Upgrade | None]] = []
        # Values are numbered from the nearest isolated op. A region reserves numbers for all its
        # own, and `_next` is the first of those that is not defined yet.
        self._values: list[Value | None] = []
        self._next = self._depth = 0
        self._unreserved = self._in.left  # Each value and block takes at least a byte.
        self._loc = Location(source, 0, UNKNOWN_ORIGIN)  # Of the op that was begun last.

    def module(self) -> Operation:
        block = Block()
        try:
            self._block(block, ())
        except CompileError as error:
            if not isinstance(error, Unreadable):
                error.where = self._loc
            raise
        self._in.finish()
        for op, upgrade in self._mended:  # Last, since a value has no type before its definition.
            self._mend(op, upgrade)
        if block.first and block.first is block.last and block.first.name == "builtin.module":
            module = block.first
        else:
            builder = Builder(Location(self._source, 0, UNKNOWN_ORIGIN), Block())
            module = builder.op("builtin.module", regions=[Region([block])])
        module = self._without_emptied(module)
        module.detach()
        return module

    def _without_emptied(self, module: Operation) -> Operation:
        """Skipped ops often have a module of their own, marked by an attribute of their dialect."""
        members = [op for region in module.regions for block in region.blocks for op in block.ops()]
        marked = (op for op in members if any(name.startswith(self._skipped) for name in op.attrs))
        for op in [op for op in marked if op.name == module.name and len(op.walk()) == 1]:
            op.detach()
            members.remove(op)
            if len(members) == 1 and members[0].name == module.name:
                return members[0]
        return module

    @staticmethod
    def _mend(op: Operation, upgrade: Upgrade | None) -> None:
        if op.name in TOUCH_UPS:
            TOUCH_UPS[op.name](op)
        if upgrade:
            results = upgrade(Builder.before(op), op)
            if len(results) < len(op.results):
                raise op.error("has too many results")
            op.replace_with(results[: len(op.results)])

    def _op(self, blocks: Sequence[Block]) -> Operation | None:
        f, number = self._in, self._in.number
        name, parts, place = number(), f.byte(), number()
        # Nearly every op has a plain place of its own, and few of those are ever asked for.
        origin = None if self._entries.is_place(place) else self._table.of_kind(Origin, place)
        loc = self._loc = _new_tuple(Location, (self._source, place, origin))
        attributes = number() if parts & _ATTRIBUTES else None
        properties = number() if parts & _PROPERTIES else None
        types, operands, values = [], [], self._values
        if parts & _RESULTS:
            for _ in range(number()):
                types.append(self._types.get(index := number()) or self._type(index))
        if parts & _OPERANDS:
            for _ in range(number()):
                index = number()
                operands.append((index < len(values) and values[index]) or self._early_use(index))
        successors: Sequence[Block] = ()
        if parts & _SUCCESSORS:
            successors = [blocks[f.below(len(blocks), "block")] for _ in f.items()]
        if parts & _USE_ORDERS:
            self._skip_use_orders(len(types))
        key = name, properties, attributes, len(operands)
        definition, segments, props, attrs, upgrade = self._known.get(key) or self._kind(*key)
        op = Operation(
            definition, loc, operands, segments, types, props.copy(), attrs.copy(), (), successors
        )
        self._define(op.results)
        if parts & _REGIONS:
            op.regions = self._regions(op)
        if definition is _SKIPPED or self._is_skipping:
            op.set_operands([])
            return None
        if upgrade or op.name in TOUCH_UPS:
            self._mended.append((op, upgrade))
        return op

    def _kind(
        self, name: int, properties: int | None, attributes: int | None, operands: int
    ) -> Kind:
        op_name = self._names[self._in.checked(name, len(self._names), "op")]
        if self._is_skipping or op_name.text.startswith(self._skipped):
            return Kind(_SKIPPED, None, {}, {}, None)
        given = {} if attributes is None else dict(self._table.of_kind(DictAttr, attributes).items)
        kind = self._kinds.find(op_name, properties, given, operands)
        self._known[name, properties, attributes, operands] = kind
        return kind

    def _type(self, index: int) -> Type:
        return self._types.get(index) or self._types.setdefault(index, self._table.type_at(index))

    def _skip_use_orders(self, values: int) -> None:
        """No pass here depends on the order of a value's uses."""
        f = self._in
        for _ in f.items() if values > 1 else range(1):
            if values > 1:
                f.number()
            for _ in range(f.flagged()[0]):
                f.number()

    # Values

    def _early_use(self, index: int) -> Value:
        """A stand-in, until the definition follows."""
        self._in.checked(index, len(self._values), "value")
        value = self._values[index] = Value(NoneType())
        return value

    def _define(self, defined: Iterable[Value]) -> None:
        values = self._values
        for value in defined:
            if self._next == len(values):
                raise self._in.damaged("a region has more values than it declares")
            if early := values[self._next]:
                early.replace_uses(value)
            values[self._next] = value
            self._next += 1

    # Regions

    def _regions(self, op: Operation) -> list[Region]:
        f, outer = self._in, (self._values, self._next, self._depth, self._is_skipping)
        self._is_skipping |= op.definition is _SKIPPED
        count, is_isolated = f.flagged()
        self._depth += 1
        if self._depth > DEEPEST_NESTING + 1:  # Text may leave the outermost module out.
            raise op.error(f"is nested deeper than the limit of {DEEPEST_NESTING} levels")
        if is_isolated:
            self._values = []
            if self._version >= c.LAZY_REGIONS:  # A section's head, so that a reader could skip it.
                f.byte()
                f.number()
        regions = [self._region() for _ in range(count)]
        for region in regions:
            region.op = op
        self._values, self._next, self._depth, self._is_skipping = outer
        return regions

    def _region(self) -> Region:
        f, values = self._in, self._values
        blocks = [Block() for _ in range(self._reserved())]
        if blocks:
            first = self._next = len(values)
            values += [None] * self._reserved()
            for block in blocks:
                self._block(block, blocks)
            if self._next != len(values):
                raise f.damaged("a region has fewer values than it declares")
            del values[first:]
        return Region(blocks)

    def _reserved(self) -> int:
        count = self._in.number()
        self._unreserved -= count
        if self._unreserved < 0:
            raise self._in.damaged("a region declares more than the file holds")
        return count

    def _block(self, block: Block, blocks: Sequence[Block]) -> None:
        f = self._in
        ops, has_arguments = f.flagged()
        if has_arguments:
            for _ in f.items():
                is_flagged = self._version >= c.ELIDED_LOCATIONS
                type, has_location = f.flagged() if is_flagged else (f.number(), 1)
                block.add_argument(self._type(type))
                if has_location:
                    f.number()  # Arguments keep none.
            self._define(block.args)
            if self._version >= c.USE_ORDERS and f.byte():
                self._skip_use_orders(len(block.args))
        for _ in range(ops):
            if op := self._op(blocks):
                block.insert(op)
