"""Removing the host's originals of the functions that outlining has copied to kernel modules."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.ir.core import Operation
from mlirun.ir.symbols import symbol_name
from mlirun.passes.base import Context, Pass
from mlirun.passes.cleanup import keep_only_reachable


@dataclass(frozen=True)
class DropKernelHelpers(Pass):
    """They may hold ops that the host cannot run. Those that it calls, and public ones, stay."""

    name = "mlirun-drop-kernel-helpers"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        members = op.body.ops()
        modules = (each for each in members if each.name == "gpu.module")
        copied = {symbol_name(x) for m in modules for x in m.body.ops() if x.name == "func.func"}
        helpers = {
            each
            for each in members
            if symbol_name(each) in copied and each.props.get("sym_visibility") == "private"
        }
        if helpers:
            keep_only_reachable(op, [each for each in members if each not in helpers])
