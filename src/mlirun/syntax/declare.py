"""`define`, the one call that declares an op."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import cast

import mlirun.syntax.directives  # noqa: F401  Registers the shared directives.
from mlirun.ir.core import Operation
from mlirun.ir.definition import REGISTRY, Fold, Infer, OpDefinition, Trait
from mlirun.ir.signature import parse_signature
from mlirun.ir.symbols import Symbols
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
) -> None:
    """Declare one op, or several of one shape.

    `signature` is explained in `ir.signature`, and `format` in `syntax.format`. The lists
    `traits`, `regions` and `parents` are separated by spaces; a region that ends in `?` may be
    empty. `infer` gives result types that the signature cannot, or raises ValueError.
    """
    operands, results = parse_signature(signature)
    kinds = dict(props or {})
    defaults = {name: kind.default for name, kind in kinds.items() if kind.default is not REQUIRED}
    required = tuple(name for name in kinds if name not in defaults)
    for name in [names] if isinstance(names, str) else names:
        definition = REGISTRY.ops[name] = OpDefinition(
            name, operands, results, frozenset(cast("list[Trait]", traits.split())), defaults,
            tuple(regions.split()), successors, tuple(parents.split()), ends_with,
            verify, verify_symbols, infer, fold,
        )  # fmt: skip
        SYNTAX[name] = OpSyntax(
            definition, kinds, required, implicit_terminator, _on_first_use(name, format)
        )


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
