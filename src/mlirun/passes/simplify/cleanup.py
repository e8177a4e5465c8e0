"""Passes that only remove things."""

from __future__ import annotations

from collections.abc import Hashable

from mlirun.dialects.builtin import cast_sources
from mlirun.ir.cfg import DominatorTree
from mlirun.ir.core import Block, Operation, Region, types_of
from mlirun.ir.effects import is_dead
from mlirun.ir.rewrite import CAST
from mlirun.ir.symbols import is_private, references, symbol_name
from mlirun.passes.manager.base import Context, Pass
from mlirun.support.location import UNKNOWN_ORIGIN


def remove_dead_ops(root: Operation) -> None:
    pending = root.walk()[1:]
    while pending:
        op = pending.pop()
        if op.block is not None and is_dead(op):
            op.erase()
            pending += [value.op for value in op.operands if value.op]


class CSE(Pass):
    """Merge equal pure ops."""

    name = "cse"

    def run(self, op: Operation, context: Context) -> None:
        for region in op.regions:
            _merge_in_region(region, {})
        remove_dead_ops(op)


def _merge_in_region(region: Region, known: dict[Hashable, Operation]) -> None:
    if len(region.blocks) == 1:
        for key in _merge_in_block(region.blocks[0], known):
            del known[key]
        return
    added: list[list[Hashable]] = []
    for block, is_entering in DominatorTree(region).traverse():
        if is_entering:
            added.append(_merge_in_block(block, known))
        else:
            for key in added.pop():
                del known[key]


def _merge_in_block(block: Block, known: dict[Hashable, Operation]) -> list[Hashable]:
    added: list[Hashable] = []
    for op in block.ops():
        for region in op.regions:
            is_closed = op.has("isolated") or op.has("outlined") or op.has("fixed_body")
            _merge_in_region(region, {} if is_closed else known)
        if not op.regions and op.has("pure"):
            described = (*op.props.items(), *op.attrs.items(), op.segments)
            key = (op.name, *op.operands, types_of(op.results), described)
            earlier = known.setdefault(key, op)
            if earlier is op:
                added.append(key)
            else:
                op.replace_with(earlier.results)
    return added


class ReconcileCasts(Pass):
    """Remove chains of conversion casts that lead back to the type they began with."""

    name = "reconcile-unrealized-casts"

    def run(self, op: Operation, context: Context) -> None:
        casts = op.find(CAST)
        for cast in casts:
            for result, source in zip(cast.results, cast_sources(cast) or (), strict=False):
                result.replace_uses(source)
        while casts:
            cast = casts.pop()
            if cast.block is not None and is_dead(cast):
                cast.erase()
                casts += [value.op for value in cast.operands if value.op and value.op.name == CAST]


class StripDebugInfo(Pass):
    """Forget locations."""

    name = "strip-debuginfo"

    def run(self, op: Operation, context: Context) -> None:
        for each in op.walk():
            each.loc = each.loc._replace(origin=UNKNOWN_ORIGIN)


class SymbolDCE(Pass):
    """Remove private symbols that nothing refers to."""

    name = "symbol-dce"

    def run(self, op: Operation, context: Context) -> None:
        for module in op.walk():
            if module.has("symbol_table"):
                members = module.body.ops()
                public = [each for each in members if not is_private(each)]
                keep_only_reachable(module, public)


def keep_only_reachable(module: Operation, roots: list[Operation]) -> None:
    """Erase each symbol of `module` that no chain of references from `roots` leads to."""
    unreached = {name: each for each in module.body.ops() if (name := symbol_name(each))}
    for root in roots:
        unreached.pop(symbol_name(root) or "", None)
    pending = list(roots)
    while pending:
        pending += [unreached.pop(name) for name in references(pending.pop()) if name in unreached]
    for each in unreached.values():
        each.erase()
