"""Passes about the functions that a caller can enter."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.analysis.aliases import effects, memrefs
from mlirun.ir.attributes import ArrayAttr, StringAttr
from mlirun.ir.core import Operation
from mlirun.ir.symbols import Symbols, symbol_name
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


@dataclass(frozen=True)
class DescribeArguments(Pass):
    """Note on each public function, for each parameter, the words of `aliases.effects`."""

    name = "mlirun-describe-arguments"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        symbols = Symbols()
        for function in op.body.ops():
            is_entry = function.name == "func.func" and function["sym_visibility"] != "private"
            if is_entry and has_body(function) and memrefs(function.body.args):
                found = (effects(x, symbols) if memrefs([x]) else () for x in function.body.args)
                texts = tuple(StringAttr(" ".join(sorted(words))) for words in found)
                function.attrs[EFFECTS] = ArrayAttr(texts)
