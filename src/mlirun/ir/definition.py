"""What is known about each kind of op, and the registry that finds it by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from mlirun.ir.base import Attribute, Type
from mlirun.ir.interfaces import Call, Effects, Flow, Updates
from mlirun.ir.signature import Slot

if TYPE_CHECKING:
    from mlirun.ir.core import Operation, Value
    from mlirun.ir.index_reader import Indexing
    from mlirun.ir.symbols import Symbols
    from mlirun.ir.worklist import CanonicalPattern

Trait: TypeAlias = Literal[
    "pure",  # It only computes its results, from its operands and from where it runs.
    "elementwise",  # Given tensors of one shape, it works on each of their elements.
    "divides",  # By its last operand, so it is undefined for some values of that.
    "per_thread",  # Its result differs from thread to thread.
    "constant",  # Its result is its `value` property.
    "terminator",
    "function",  # Calls enter its region, and its exits return to them.
    "isolated",  # Its regions use no value from outside.
    "outlined",  # Each value that its regions use from outside will become an argument.
    "allocation_scope",  # What is put on the stack inside it lasts until it ends.
    "fixed_body",  # No op in its regions may be replaced.
    "single_block",
    "no_terminator",
    "symbol_table",
    "unknown",  # Of a dialect that is not declared. It may do anything, and end a block.
    "loop",  # May run its regions more than once.
]

# Given each operand's constant value or None, a fold gives the single result, or None.
Fold: TypeAlias = Callable[["Operation", Sequence[Attribute | None]], "Value | Attribute | None"]
Infer: TypeAlias = Callable[[Sequence["Value"], Mapping[str, Any]], Sequence[Type]]


@dataclass(eq=False, slots=True)
class OpDefinition:
    name: str
    operands: tuple[Slot, ...]
    results: tuple[Slot, ...]
    traits: frozenset[Trait]
    properties: frozenset[str]
    defaults: dict[str, Any]  # For each property that may be left out.
    regions: tuple[str, ...] = ()  # A trailing `*` on the last name makes it variadic.
    successors: int | None = 0  # None if their number varies.
    parents: tuple[str, ...] = ()  # The only ops that may hold this one, if any are named.
    ends_with: str | None = None  # The op that leaves this one's regions.
    verify: Callable[[Operation], None] | None = None
    verify_symbols: Callable[[Operation, Symbols], None] | None = None
    infer: Infer | None = None
    fold: Fold | None = None
    effects: Effects | Callable[[Operation], Effects] | None = None
    flow: Flow | None = None
    call: Call | None = None
    indexing: Indexing | None = None
    patterns: Sequence[CanonicalPattern] = ()
    references: tuple[str, ...] = ()  # The properties that name symbols.
    updates: Updates | None = None
    positions: dict[str, int] = field(init=False)
    variadics: int = field(init=False)
    binders: list[tuple[str, str]] = field(init=False)  # Slots that fix a type variable.

    def __post_init__(self) -> None:
        self.positions = {slot.name: at for at, slot in enumerate(self.operands)}
        self.variadics = sum(bool(slot.arity) for slot in self.operands)
        slots = self.operands + self.results
        self.binders = [(x.name, x.variable) for x in slots if x.variable and not x.function]


class Registry:
    """Op definitions by name. A dialect is loaded when something first mentions it."""

    def __init__(self) -> None:
        self.ops: dict[str, OpDefinition] = {}
        self.loaders: dict[str, Callable[[], object]] = {}

    def load(self, dialect: str) -> bool:
        loader = self.loaders.get(dialect)
        if loader:
            loader()
        return loader is not None

    def find(self, name: str) -> OpDefinition | None:
        if name not in self.ops:
            self.load(name.partition(".")[0])
        return self.ops.get(name)

    def __getitem__(self, name: str) -> OpDefinition:
        definition = self.ops.get(name) or self.find(name)
        if definition is None:
            raise KeyError(name)
        return definition


REGISTRY = Registry()
