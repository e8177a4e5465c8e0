"""Operations, values, blocks and regions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from mlirun.ir.base import Attribute, Type
from mlirun.ir.definition import OpDefinition
from mlirun.ir.types import is_tensor
from mlirun.support.errors import CompileError
from mlirun.support.location import Location


class Value:
    """A result of `op`, or else an argument of `block`."""

    __slots__ = ("block", "op", "type", "users")

    def __init__(self, type: Type, op: Operation | None = None, block: Block | None = None) -> None:
        self.type = type
        self.op = op
        self.block = block
        self.users: dict[Operation, None] = {}  # An ordered set.

    @property
    def home(self) -> Block | None:
        """The block that defines this value."""
        return self.op.block if self.op else self.block

    @property
    def owner(self) -> Operation | None:
        """The op that has it as a result, or as an argument in one of its regions."""
        return self.op or (self.block.parent if self.block else None)

    def made_by(self, *names: str) -> Operation | None:
        return self.op if self.op and self.op.name in names else None

    def replace_uses(self, new: Value, where: Callable[[Operation], bool] | None = None) -> None:
        if new is self:
            return
        for user in list(self.users):
            if where is None or where(user):
                user.operands = [new if value is self else value for value in user.operands]
                del self.users[user]
                new.users[user] = None


class Operation:
    """One op. `props` holds its declared attributes as Python values; `attrs` holds any others."""

    __slots__ = (
        "attrs", "block", "definition", "loc", "name", "next", "operands", "previous", "props",
        "regions", "results", "segments", "successors",
    )  # fmt: skip

    def __init__(
        self,
        definition: OpDefinition,
        loc: Location,
        operands: list[Value],
        segments: tuple[int, ...] | None,
        result_types: Iterable[Type],
        props: dict[str, Any],
        attrs: dict[str, Attribute],
        regions: Sequence[Region] = (),
        successors: Sequence[Block] = (),
    ) -> None:
        self.definition = definition
        self.name = definition.name
        self.loc = loc
        self.operands = operands
        self.segments = segments  # The size of each operand group; None if none varies.
        self.results = [Value(type, self) for type in result_types]
        self.props = props
        self.attrs = attrs
        self.regions = regions
        self.successors = successors
        self.block: Block | None = None
        self.previous: Operation | None = None
        self.next: Operation | None = None
        for value in operands:
            value.users[self] = None
        for region in regions:
            region.op = self

    def __repr__(self) -> str:
        return f"<{self.name} at {self.loc.written_at}>"

    def __getitem__(self, name: str) -> Any:
        """A property's value, or its default."""
        props = self.props
        return props[name] if name in props else self.definition.defaults[name]

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def body(self) -> Block:
        return self.regions[0].blocks[0]

    @property
    def parent(self) -> Operation | None:
        return self.block.parent if self.block else None

    def has(self, trait: str) -> bool:
        return trait in self.definition.traits

    def error(self, message: str) -> CompileError:
        return CompileError(f"'{self.name}' {message}", self.loc)

    def _span(self, name: str) -> slice:
        position = self.definition.positions[name]
        if self.segments is None:
            return slice(position, position + 1)
        start = sum(self.segments[:position])
        return slice(start, start + self.segments[position])

    def places(self, name: str) -> range:
        """Those of a group among the operands."""
        return range(len(self.operands))[self._span(name)]

    def group(self, name: str) -> list[Value]:
        if self.segments is None:
            return [self.operands[self.definition.positions[name]]]
        return self.operands[self._span(name)]

    def operand(self, name: str) -> Value:
        return self.group(name)[0]

    def optional(self, name: str) -> Value | None:
        group = self.group(name)
        return group[0] if group else None

    def groups(self) -> list[list[Value]]:
        return [self.group(slot.name) for slot in self.definition.operands]

    def set_group(self, name: str, values: Sequence[Value]) -> None:
        operands = self.operands.copy()
        operands[self._span(name)] = values
        if self.segments is not None:
            at = self.definition.positions[name]
            self.segments = (*self.segments[:at], len(values), *self.segments[at + 1 :])
        self.set_operands(operands)

    def set_operands(self, values: list[Value]) -> None:
        self._stop_using_operands()
        self.operands = values
        for value in values:
            value.users[self] = None

    def remap_operands(self, mapping: Mapping[Value, Value]) -> None:
        self.set_operands([mapping.get(value, value) for value in self.operands])

    def _stop_using_operands(self) -> None:
        for value in self.operands:
            value.users.pop(self, None)

    def ancestors(self) -> Iterator[Operation]:
        op = self.parent
        while op is not None:
            yield op
            op = op.parent

    def enclosing(self, *names: str) -> Operation | None:
        return next((op for op in self.ancestors() if op.name in names), None)

    def defines(self, value: Value) -> bool:
        """Whether `value` is defined somewhere inside this op's regions."""
        owner = value.home.parent if value.home else None
        return owner is not None and (owner is self or self in owner.ancestors())

    def own_values(self) -> list[Value]:
        """Its results, and the arguments of its regions' blocks."""
        return self.results + [x for r in self.regions for block in r.blocks for x in block.args]

    def walk(self, skip: str | None = None) -> list[Operation]:
        """This op and all inside it, parents first. Nested ops named `skip` are not entered."""
        found = [self]
        pending = self._first_ops()  # Each stands for itself and the rest of its block.
        while pending:
            op = pending.pop()
            while op is not None:
                found.append(op)
                if op.regions and op.name != skip:
                    pending += [op.next, *op._first_ops()]
                    break
                op = op.next
        return found

    def _first_ops(self) -> list[Operation | None]:
        if len(self.regions) == 1 and len(blocks := self.regions[0].blocks) == 1:
            return [blocks[0].first]
        return [block.first for region in self.regions for block in region.blocks][::-1]

    def find(self, *names: str) -> list[Operation]:
        return [op for op in self.walk() if op.name in names]

    def detach(self) -> None:
        block = self.block
        if block is None:
            return
        if self.previous:
            self.previous.next = self.next
        else:
            block.first = self.next
        if self.next:
            self.next.previous = self.previous
        else:
            block.last = self.previous
        self.block = self.previous = self.next = None

    def erase(self) -> None:
        """Remove this op and all inside it. It stays readable, but no longer counts as a user."""
        for op in self.walk() if self.regions else (self,):
            op._stop_using_operands()
            op.detach()

    def replace_with(self, values: Sequence[Value]) -> None:
        for result, value in zip(self.results, values, strict=True):
            result.replace_uses(value)
        self.erase()

    def clone(self, mapping: dict[Value, Value]) -> Operation:
        """A detached deep copy. `mapping` substitutes operands, and gains the copied values."""
        copy = Operation(
            self.definition,
            self.loc,
            [mapping.get(value, value) for value in self.operands],
            self.segments,
            [result.type for result in self.results],
            self.props.copy(),
            self.attrs.copy(),
            [region.clone(mapping) for region in self.regions],
            self.successors,
        )
        mapping.update(zip(self.results, copy.results, strict=True))
        return copy


class Block:
    """Arguments, and a doubly linked list of ops."""

    __slots__ = ("args", "first", "last", "region")

    def __init__(self, types: Iterable[Type] = ()) -> None:
        self.args = [Value(type, block=self) for type in types]
        self.first: Operation | None = None
        self.last: Operation | None = None
        self.region: Region | None = None

    @property
    def parent(self) -> Operation | None:
        return self.region.op if self.region else None

    @property
    def terminator(self) -> Operation:
        assert self.last is not None
        return self.last

    def ops(self) -> list[Operation]:
        """A snapshot, so the block may change while it is iterated."""
        ops = []
        op = self.first
        while op is not None:
            ops.append(op)
            op = op.next
        return ops

    def add_argument(self, type: Type, position: int | None = None) -> Value:
        value = Value(type, block=self)
        self.args.insert(len(self.args) if position is None else position, value)
        return value

    def insert(self, op: Operation, before: Operation | None = None) -> Operation:
        """Move `op` here: in front of `before`, or else to the end."""
        if op is before:
            return op
        if op.block is not None:
            op.detach()
        previous = before.previous if before else self.last
        op.block, op.previous, op.next = self, previous, before
        if previous:
            previous.next = op
        else:
            self.first = op
        if before:
            before.previous = op
        else:
            self.last = op
        return op

    def split_before(self, op: Operation) -> Block:
        """Move `op` and all after it to a new block, which the caller places."""
        tail = Block()
        current: Operation | None = op
        while current is not None:
            following = current.next
            tail.insert(current)
            current = following
        return tail


class Region:
    __slots__ = ("blocks", "op")

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self.op: Operation | None = None
        self.blocks: list[Block] = []
        self.insert(blocks)

    def insert(self, blocks: Iterable[Block], after: Block | None = None) -> None:
        """Adopt `blocks`, placing them behind `after`, or else at the end."""
        blocks = list(blocks)
        for block in blocks:
            block.region = self
        at_end = after is None or after is self.blocks[-1]
        position = len(self.blocks) if at_end or after is None else self.blocks.index(after) + 1
        self.blocks[position:position] = blocks

    def take_blocks(self) -> list[Block]:
        blocks, self.blocks = self.blocks, []
        return blocks

    def clone(self, mapping: dict[Value, Value]) -> Region:
        copies = {block: Block(arg.type for arg in block.args) for block in self.blocks}
        for block, copy in copies.items():
            mapping.update(zip(block.args, copy.args, strict=True))
        for block, copy in copies.items():
            for op in block.ops():
                cloned = copy.insert(op.clone(mapping))
                cloned.successors = [copies[successor] for successor in op.successors]
        if len(copies) > 1:  # A block may use values of one that is written after it.
            for copy in copies.values():
                for op in (inner for outer in copy.ops() for inner in outer.walk()):
                    op.remap_operands(mapping)
        return Region(copies.values())


def types_of(values: Iterable[Value]) -> tuple[Type, ...]:
    return tuple([value.type for value in values])


def tensors(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if is_tensor(value.type)]
