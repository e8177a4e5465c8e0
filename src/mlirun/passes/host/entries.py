"""Passes about the functions that a caller can enter."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass

from mlirun.analysis.aliases import CALLER, Aliases
from mlirun.analysis.effects import Use
from mlirun.ir.attributes import ArrayAttr, StringAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import behind_views, effects_of, memrefs
from mlirun.ir.interfaces import selected
from mlirun.ir.symbols import is_private, symbol_name
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import keep_only_reachable
from mlirun.syntax.functions import has_body

EFFECTS = "mlirun.effects"


@dataclass(frozen=True)
class KeepEntries(Pass):
    """Make all other functions private, and drop whatever the entries do not need."""

    name = "mlirun-keep-entries"
    anchor = "builtin.module"

    entries: tuple[str, ...] = ()

    def run(self, op: Operation, context: Context) -> None:
        members, entries = op.body.ops(), set(self.entries)
        for member in members:
            if member.name == "func.func" and has_body(member):
                member.props["sym_visibility"] = (
                    None if member["sym_name"] in entries else "private"
                )
        keep_only_reachable(
            op, [x for x in members if symbol_name(x) in entries or not symbol_name(x)]
        )


class DescribeArguments(Pass):
    """Note on each public function whether each parameter is written, freed or touched.

    Where only the running program knows whether it frees a caller's array, that is asserted.
    """

    name = "mlirun-describe-arguments"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        entries = [
            each
            for each in op.body.ops()
            if each.name == "func.func" and not is_private(each)
            if has_body(each) and memrefs(each.body.args)
        ]
        if entries:
            aliases = Aliases(op)
            frees = _frees_among(op, aliases.derived([CALLER]))
            surely_freed = {behind_views(memref) for _, memref in frees}
            for function in entries:
                usages = (
                    aliases.usage(x) & ~(Use.NONE if x in surely_freed else Use.FREED)
                    for x in function.body.args
                )
                function.attrs[EFFECTS] = ArrayAttr(tuple(StringAttr(_words(x)) for x in usages))
            for free, memref in frees:
                b = Builder.before(free)
                message = "the program frees an array that its caller owns"
                b.op("cf.assert", b("mlirun.may_free", memref), msg=message)


def _frees_among(module: Operation, memory: Container[object]) -> list[tuple[Operation, Value]]:
    return [
        (op, memref)
        for op in module.walk("gpu.module")
        if (effects := effects_of(op)) and effects.frees
        for memref in memrefs(selected(op, effects.frees))
        if memref in memory
    ]


def _words(usage: Use) -> str:
    words = {Use.FREED: "freed", Use.TOUCHED: "touched", Use.WRITTEN: "written"}
    return " ".join(word for use, word in words.items() if use in usage)
