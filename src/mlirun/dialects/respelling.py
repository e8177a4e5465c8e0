"""Declaring another release's spelling of an op, which parses into today's ops.

The parser tries such a declaration only where today's does not exist or does not fit. Its upgrade
then builds today's ops in its place.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import mlirun.syntax.directives  # noqa: F401  Registers the shared directives.
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Region, Value, types_of
from mlirun.ir.definition import REGISTRY, OpDefinition
from mlirun.ir.signature import parse_signature
from mlirun.ir.verifier import check_signature
from mlirun.syntax import properties as p
from mlirun.syntax.format import compile_format
from mlirun.syntax.op_syntax import (
    RETIRED_SPELLINGS,
    SYNTAX,
    OpSyntax,
    Retired,
    Upgrade,
)


def retired(
    names: str, signature: str, format: str, **props: p.Property
) -> Callable[[Upgrade], Upgrade]:
    def declare(name: str, upgrade: Upgrade) -> Retired:
        defaults = {
            key: kind.default for key, kind in props.items() if kind.default is not p.REQUIRED
        }
        operands, results = parse_signature(signature)
        definition = OpDefinition(name, operands, results, frozenset(), frozenset(props), defaults)
        syntax = OpSyntax(definition, props, tuple(props.keys() - defaults), False, None)
        syntax.compile = cache(lambda: compile_format(format, syntax))

        def checked(b: Builder, op: Operation) -> Sequence[Value]:
            check_signature(op)
            return upgrade(b, op)

        return Retired(syntax, checked)

    def register(upgrade: Upgrade) -> Upgrade:
        for name in names.split():
            RETIRED_SPELLINGS[name] = cache(partial(declare, name, upgrade))
        return upgrade

    return register


def variant(
    old: str,
    new: str,
    change: Callable[[Operation], object] = lambda op: None,
    format: str = "",
    **props: p.Property,
) -> None:
    """An op that was today's `new`, but for its name, some properties, and what `change` mends."""

    def upgrade(b: Builder, op: Operation) -> Sequence[Value]:
        change(op)
        regions = [Region(region.take_blocks()) for region in op.regions]
        options = {"to": types_of(op.results), "regions": regions, "attrs": op.attrs, **op.props}
        return b.op(new, *op.groups(), **options).results

    def declare() -> Retired:
        definition = replace(REGISTRY[new], name=old)
        optional = {key for key, kind in props.items() if kind.default is not p.REQUIRED}
        syntax = replace(
            SYNTAX[new],
            definition=definition,
            properties=SYNTAX[new].properties | props,
            required=tuple(key for key in SYNTAX[new].required if key not in optional),
        )
        if format:
            syntax.compile = cache(lambda: compile_format(format, syntax))
        return Retired(syntax, upgrade)

    RETIRED_SPELLINGS[old] = cache(declare)
