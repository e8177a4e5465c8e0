"""`define`, the one call that declares an op."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import cast, get_args

import mlirun.syntax.directives  # noqa: F401  Registers the shared directives.
from mlirun.ir.core import Operation
from mlirun.ir.definition import REGISTRY, Fold, Infer, OpDefinition, Trait
from mlirun.ir.index_reader import Indexing
from mlirun.ir.interfaces import NO_EFFECTS, Call, Effects, Flow, Updates
from mlirun.ir.signature import Slot, parse_signature
from mlirun.ir.symbols import Symbols
from mlirun.ir.worklist import CanonicalPattern
from mlirun.syntax.format import compile_format
from mlirun.syntax.op_syntax import SYNTAX, OpSyntax, Read, Write
from mlirun.syntax.properties import REQUIRED, Property


def define(
    names: str | Iterable[str],
    signature: str = "",
    format: str | tuple[Read, Write] | None = None,
    *,
    props: Mapping[str, Property] | None = None,
    traits: str = "",
    regions: str = "",
    successors: int | None = 0,
    parents: str = "",
    ends_with: str | None = None,
    implicit_terminator: bool = False,
    verify: Callable[[Operation], None] | None = None,
    verify_symbols: Callable[[Operation, Symbols], None] | None = None,
    infer: Infer | None = None,
    fold: Fold | None = None,
    effects: Effects | Callable[[Operation], Effects] | None = None,
    flow: Flow | None = None,
    call: Call | None = None,
    updates: Updates | None = None,
    indexing: Indexing | None = None,
    patterns: Sequence[CanonicalPattern] = (),
) -> None:
    """Declare one op, or several of one shape.

    `signature` is explained in `ir.signature`, and `format` in `syntax.format`. The lists
    `traits`, `regions` and `parents` are separated by spaces; a region that ends in `?` may be
    empty. `infer` gives result types that the signature cannot, or raises ValueError.
    `ir.interfaces` explains `effects`, `flow`, `call` and `updates`. A pure op has no effects but
    those given.
    """
    operands, results = parse_signature(signature)
    listed = _checked_traits(traits)
    if effects is None and "pure" in listed:
        effects = NO_EFFECTS
    elif isinstance(effects, Effects):
        _check_effects(effects, operands, listed)
    kinds = dict(props or {})
    defaults = {name: kind.default for name, kind in kinds.items() if kind.default is not REQUIRED}
    required = tuple(name for name in kinds if name not in defaults)
    references = tuple(name for name in kinds if verify_symbols and kinds[name].names_symbols)
    for name in [names] if isinstance(names, str) else names:
        definition = REGISTRY.ops[name] = OpDefinition(
            name, operands, results, listed, frozenset(kinds), defaults, tuple(regions.split()),
            successors, tuple(parents.split()), ends_with, verify, verify_symbols, infer, fold,
            effects, flow, call, indexing, patterns, references, updates,
        )  # fmt: skip
        SYNTAX[name] = OpSyntax(
            definition, kinds, required, implicit_terminator, _on_first_use(name, format)
        )


@cache
def _checked_traits(text: str) -> frozenset[Trait]:
    for trait in set(text.split()).difference(get_args(Trait)):
        raise ValueError(f"unknown trait '{trait}'")
    return frozenset(cast("list[Trait]", text.split()))


def _check_effects(effects: Effects, operands: Sequence[Slot], traits: frozenset[Trait]) -> None:
    named = {name for each in effects.operands if isinstance(each, str) for name in each.split()}
    for name in named.difference(slot.name for slot in operands):
        raise ValueError(f"the effects name the unknown operand '{name}'")
    if "pure" in traits and (effects.reads or effects.regions or not effects.is_passive):
        raise ValueError("a pure op cannot have such effects")


def family(dialect: str, mnemonics: str) -> list[str]:
    return [f"{dialect}.{mnemonic}" for mnemonic in mnemonics.split()]


def _on_first_use(
    name: str, format: str | tuple[Read, Write] | None
) -> Callable[[], tuple[Read, Write]] | None:
    if format is None:
        return None
    return cache(
        lambda: compile_format(format, SYNTAX[name]) if isinstance(format, str) else format
    )
