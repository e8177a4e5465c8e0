"""How each op is written, and what a parser gathers before it makes one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from mlirun.ir.base import Attribute, Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.definition import REGISTRY, OpDefinition, Trait
from mlirun.ir.signature import parse_signature
from mlirun.syntax.properties import Property

if TYPE_CHECKING:
    from mlirun.syntax.parser import Parser
    from mlirun.syntax.printer import Printer

SEGMENTS = "operandSegmentSizes"
OPAQUE_PROPERTIES = "<properties>"  # Of an op that is not known.
# Upstream gives these dialects' ops many more properties, which are kept as plain attributes.
PARTLY_DECLARED = ("llvm.", "nvvm.", "rocdl.")


class Name(NamedTuple):
    """A value's name where it stands in the text."""

    text: str
    offset: int


Argument: TypeAlias = tuple[Name, Type]


class Draft:
    """An op being parsed. Operands and types are kept by the name of their group."""

    __slots__ = (
        "arguments", "attrs", "operands", "props", "regions", "results", "successors", "syntax",
        "types",
    )  # fmt: skip

    def __init__(self, syntax: OpSyntax) -> None:
        self.syntax = syntax
        self.operands: dict[str, list[Name]] = {}
        self.types: dict[str, list[Type]] = {}
        self.results: list[Type] | None = None  # All result types, if they are written together.
        self.props: dict[str, Any] = {}
        self.attrs: dict[str, Attribute] = {}
        self.arguments: Sequence[Argument] = ()  # Named in a header, for the region that follows.
        self.regions: list[Region] = []
        self.successors: list[Block] = []


Read: TypeAlias = Callable[["Parser", Draft], None]
Write: TypeAlias = Callable[["Printer", Operation], None]


@dataclass(eq=False, slots=True)
class OpSyntax:
    definition: OpDefinition
    properties: dict[str, Property]
    required: tuple[str, ...]
    implicit_terminator: bool
    # Gives the custom form's reader and writer. Ops without one have only the generic form.
    compile: Callable[[], tuple[Read, Write]] | None


SYNTAX: dict[str, OpSyntax] = {}


def declare_unknown(name: str) -> None:
    """An op of a dialect that is not known. It has only the generic form."""
    operands, results = parse_signature("operands*: any -> results*: any")
    traits: frozenset[Trait] = frozenset({"unknown", "no_terminator"})
    definition = REGISTRY.ops[name] = OpDefinition(
        name, operands, results, traits, frozenset({OPAQUE_PROPERTIES}), {}, ("regions?*",), None
    )
    SYNTAX[name] = OpSyntax(definition, {}, (), False, None)


# Builds today's ops in the place of a retired one, and gives what stands for its results.
Upgrade: TypeAlias = Callable[[Builder, Operation], Sequence[Value]]


class Retired(NamedTuple):
    """A spelling that upstream has dropped."""

    syntax: OpSyntax
    upgrade: Upgrade


RETIRED_SPELLINGS: dict[str, Callable[[], Retired]] = {}
# These mend ops that parse under today's syntax, but are as an earlier release had them.
TOUCH_UPS: dict[str, Callable[[Operation], None]] = {}


class NewerProperty(NamedTuple):
    """One that a later release has added or changed. `adopt` says whether it can be obeyed."""

    kind: Property
    adopt: Callable[[Draft, str, Any], bool]


# By op, and then by name.
NEWER_PROPERTIES: dict[str, dict[str, NewerProperty]] = {}
# The words by which later releases name properties in custom forms, other than their names.
PROPERTY_WORDS: dict[str, tuple[str, ...]] = {}
# The groups of operands, from their number, where another producer's generic form gives none.
IMPLIED_SEGMENTS: dict[str, Callable[[int], tuple[int, ...]]] = {}
