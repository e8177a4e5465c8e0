"""The one driver that applies tables of patterns, converting types on the way if asked to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, Literal, TypeAlias, TypeVar

from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value, tensors
from mlirun.ir.symbols import Symbols
from mlirun.ir.types import is_tensor

CAST = "builtin.unrealized_conversion_cast"
KEEP: Final = "keep"

# What replaces the op's results; None if it has none; KEEP to leave the op where it is.
Replacement: TypeAlias = Value | Sequence[Value] | Literal["keep"] | None
Pattern: TypeAlias = Callable[[Any, Operation], Replacement]
_P = TypeVar("_P", bound=Pattern)


class Patterns(dict[str, Pattern]):
    """Patterns by op name. Calling the table gives a decorator that adds to it."""

    def __call__(self, *names: str) -> Callable[[_P], _P]:
        def add(pattern: _P) -> _P:
            self.update(dict.fromkeys(names, pattern))
            return pattern

        return add


def computes_on_tensors(op: Operation) -> bool:
    """Whether it is an op that may take other types too, in its form for tensors."""
    if op.definition.updates:
        return bool(tensors(op.operands))
    return bool(op.results) and is_tensor(op.result.type) and op.has("pure")


class Rewriter(Builder):
    """Visits ops in order; a pattern builds in front of its op and returns the replacement.

    Ops that a pattern creates are visited next, so one may expand into others that have patterns.

    A subclass converts types by overriding `convert`. An op's operands keep their old types until
    its pattern asks for `converted` ones. Where converted and unconverted ops meet, a cast is left.
    """

    takes_tensors = False  # Otherwise an op that computes on tensors is left as it is.

    def __init__(self, root: Operation) -> None:
        super().__init__(root.loc, Block())
        self.root = root
        self.symbols = Symbols()
        self._created: list[Operation] = []
        self._converted: dict[Value, Value] = {}

    def convert(self, type: Type) -> Type:
        return type

    def insert(self, op: Operation) -> Operation:
        self._created.append(op)
        return self.block.insert(op, self.anchor)

    def revisit(self, op: Operation) -> None:
        """Treat an op that came into being some other way, such as by cloning, as created."""
        self._created.append(op)

    def copy(self, op: Operation, mapping: dict[Value, Value]) -> Operation:
        copy = super().copy(op, mapping)
        self._created += copy.walk()[1:]
        return copy

    def converted(self, value: Value) -> Value:
        """`value` in its converted type."""
        type = self.convert(value.type)
        while value.type is not type:
            if value in self._converted:
                value = self._converted[value]
            elif (cast := value.made_by(CAST)) and [v.type for v in cast.operands] == [type]:
                value = cast.operands[0]
            else:
                value = self(CAST, [value], to=type)
        return value

    def all_converted(self, values: Sequence[Value]) -> list[Value]:
        return [self.converted(value) for value in values]

    def substitute(self, old: Value, new: Value) -> None:
        """Let `new` stand for `old`, whether or not their types agree."""
        if old.type is new.type:
            old.replace_uses(new)
        self._converted[old] = new

    def convert_arguments(self, block: Block) -> None:
        for position, old in enumerate(block.args):
            if (type := self.convert(old.type)) is not old.type:
                block.args[position] = Value(type, block=block)
                self.substitute(old, block.args[position])

    def run(
        self,
        patterns: Mapping[str, Pattern],
        for_created: Mapping[str, Pattern] | None = None,
        skip: str | None = None,
        backwards: bool = False,
        only: Callable[[Operation], bool] | None = None,
    ) -> None:
        """Rewrite all inside the root that `only` admits, except inside ops named `skip`.

        `for_created` serves the ops that patterns create; by default `patterns` does.
        Patterns that split blocks should run `backwards`, which keeps each moved tail short.
        """
        followers = patterns if for_created is None else for_created
        pending = [(x, patterns[x.name]) for x in self.root.walk(skip)[1:] if x.name in patterns]
        if not self.takes_tensors:
            pending = [entry for entry in pending if not computes_on_tensors(entry[0])]
        if only:
            pending = [entry for entry in pending if only(entry[0])]
        if not backwards:
            pending.reverse()
        while pending:
            op, pattern = pending.pop()
            if op.block is None:
                continue
            self.loc, self.block, self.anchor = op.loc, op.block, op
            replacement = pattern(self, op)
            if not isinstance(replacement, str):
                values = [replacement] if isinstance(replacement, Value) else replacement or ()
                for result, value in zip(op.results, values, strict=True):
                    self.substitute(result, value)
                op.erase()
            created, self._created = self._created, []
            pending += [
                (new, followers[new.name]) for new in created[::-1] if new.name in followers
            ]
        self._cast_for_remaining_users()

    def _cast_for_remaining_users(self) -> None:
        for old in list(self._converted):
            new = old
            while new in self._converted:
                new = self._converted[new]
            for user in list(old.users):
                if user.name == CAST and [result.type for result in user.results] == [new.type]:
                    self.substitute(user.result, new)
                    user.erase()
            if old.users and new.type is not old.type:
                assert new.home is not None
                builder = Builder.after(new.op) if new.op else Builder.at_start(new.home, self.loc)
                builder.loc = old.op.loc if old.op else next(iter(old.users)).loc
                new = builder(CAST, [new], to=old.type)
            old.replace_uses(new)
        self._converted.clear()
