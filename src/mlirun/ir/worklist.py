"""The driver that applies folds and the dialects' canonical patterns until none applies."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeAlias

from mlirun.ir.attributes import from_pattern
from mlirun.ir.base import Attribute, Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.effects import behind_views, is_dead
from mlirun.ir.folding import constant_of
from mlirun.ir.index_reader import IndexReader
from mlirun.ir.types import is_tensor

# It builds in front of its op, changes the IR only through the driver, and says whether it did.
# Each change must make the program simpler in a way that no other pattern undoes.
CanonicalPattern: TypeAlias = Callable[["Simplifier", Operation], bool]


class Simplifier(Builder):
    """Visits each op in order, and again whenever something that it depends on has changed."""

    def __init__(self, root: Operation, only_folds_values: bool = False) -> None:
        """With `only_folds_values`, pure ops skip their patterns, which saves much time."""
        super().__init__(root.loc, Block())
        self._only_folds_values = only_folds_values
        self.indices = IndexReader()
        self._root = root
        self._pending: deque[Operation] = deque()
        self._is_pending: set[Operation] = set()
        # To look at such an op again takes long, so that waits until the others have settled.
        self._holders: dict[Operation, None] = {}
        self._constants: dict[Hashable, Operation] = {}

    def run(self) -> None:
        pending, is_pending = self._pending, self._is_pending
        pending += self._root.walk()[1:]
        is_pending.update(pending)
        while pending or self._holders:
            if not pending:
                self._revisit(self._holders)
                self._holders = {}
            op = pending.popleft()
            is_pending.discard(op)
            if op.block is not None and op is not self._root:
                self._visit(op, op.block)

    def _visit(self, op: Operation, block: Block) -> None:
        definition = op.definition
        if is_dead(op):
            self.erase(op)
        elif "constant" in definition.traits:
            self._share(op)
        elif "elementwise" in definition.traits and is_tensor(op.result.type):
            return  # Its folds and patterns are for numbers and vectors.
        elif definition.fold or definition.patterns:
            if (parent := block.parent) and parent.has("fixed_body"):
                return
            self.loc, self.block, self.anchor = op.loc, block, op
            if not self._fold(op) and not (self._only_folds_values and op.has("pure")):
                for pattern in definition.patterns:
                    if pattern(self, op):
                        return

    def _fold(self, op: Operation) -> bool:
        fold = op.definition.fold
        folded = fold(op, [constant_of(value) for value in op.operands]) if fold else None
        if folded is None or folded is op.result:
            return False
        if not isinstance(folded, Value):
            name = "llvm.mlir.constant" if op.name.startswith("llvm.") else "arith.constant"
            folded = self(name, to=op.result.type, value=folded)
        return self.replace(op, [folded])

    def _share(self, constant: Operation) -> None:
        """Keep one of each constant, at the start of the function or kernel."""
        block = constant.block
        while block and (owner := block.parent) and owner is not self._root:
            if owner.has("isolated") or owner.has("outlined"):
                break
            block = owner.block
        if not (block and block.region and block.parent) or block.parent.has("symbol_table"):
            return
        entry = block.region.blocks[0]
        key = (entry, constant.name, constant["value"], constant.result.type)
        earlier = self._constants.get(key)
        if earlier and earlier is not constant and earlier.block is entry:
            self.replace(constant, earlier.results)
            return
        self._constants[key] = constant
        before = constant.previous
        if constant.block is not entry or (before and not self._is_shared(before)):
            self._revisit_around(constant)
            entry.insert(constant, entry.first)

    def _is_shared(self, op: Operation) -> bool:
        if not op.has("constant"):
            return False
        return self._constants.get((op.block, op.name, op["value"], op.result.type)) is op

    def _revisit(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if op not in self._is_pending:
                self._is_pending.add(op)
                self._pending.append(op)

    def _revisit_around(self, op: Operation) -> None:
        for holder in op.ancestors():
            if holder in self._holders:
                break
            self._holders[holder] = None

    def _revisit_makers(self, values: Iterable[Value]) -> None:
        """They have lost a user."""
        for value in values:
            makers = (value, behind_views(value)) if value.type.holds_memory else (value,)
            for op in (each.op for each in makers if each.op):
                if op.regions or (op.definition.patterns and value.type.holds_memory):
                    self._holders[op] = None
                else:
                    self._revisit([op])

    # What patterns may do. Each gives True, for them to return.

    def insert(self, op: Operation) -> Operation:
        self._revisit([op])
        return super().insert(op)

    def constant(self, value: int | Attribute, type: Type) -> Value:
        attribute = from_pattern(value, type) if isinstance(value, int) else value
        return self("arith.constant", value=attribute)

    def substitute(self, old: Value, new: Value) -> bool:
        for user in self.indices.forget(old):
            self._revisit([user])
            if user.has("terminator"):
                self._revisit_around(user)
        old.replace_uses(new)
        return True

    def replace(self, op: Operation, values: Sequence[Value]) -> bool:
        for result, value in zip(op.results, values, strict=True):
            self.substitute(result, value)
        return self.erase(op)

    def erase(self, op: Operation) -> bool:
        self._revisit_around(op)
        used = [value for each in op.walk() for value in each.operands]
        op.erase()
        self._revisit_makers(used)
        return True

    def set_group(self, op: Operation, group: str, values: Sequence[Value]) -> bool:
        self._revisit_makers(op.group(group))
        op.set_group(group, values)
        return self.changed(op)

    def changed(self, op: Operation) -> bool:
        """After a change in place that keeps the values of the results."""
        self._revisit([op])
        self._revisit_around(op)
        for result in op.results:
            self._revisit(self.indices.forget(result))
        return True

    def inline(self, op: Operation, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Move a block of `op` in front of it, and give what the block's terminator passes on."""
        for old, new in zip(block.args, arguments, strict=True):
            self.substitute(old, new)
        *body, exit = block.ops()
        assert op.block is not None
        for each in body:
            op.block.insert(each, op)
        return list(exit.operands)
