"""The functions that kernels call."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.dialects.gpu.device import THREAD_OPS
from mlirun.dialects.gpu.matrices import MATRIX_OPS
from mlirun.ir.core import Operation
from mlirun.ir.symbols import name_of, symbol_name
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import keep_only_reachable
from mlirun.passes.simplify.direct_calls import make_calls_direct
from mlirun.passes.simplify.inline import CallGraph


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


@dataclass(frozen=True)
class InlineThreadHelpers(Pass):
    """Inline the helpers that must know their thread, so that only kernels hold such ops."""

    name = "mlirun-inline-thread-helpers"
    anchor = "gpu.module"

    everything: bool = False  # For devices that have no calls worth keeping.

    def run(self, op: Operation, context: Context) -> None:
        make_calls_direct(op)
        graph = CallGraph(op)
        chosen = graph.callers_of(
            [each for each in graph.calls if self.everything or any(map(_is_bound, each.walk()))]
        )
        for function in chosen & graph.recursive():
            why = "this device has no stack" if self.everything else "it uses gpu ops or assertions"
            raise function.error(f"'@{name_of(function)}' cannot be recursive, since {why}")
        kernels = [each for each in op.body.ops() if "gpu.kernel" in each.attrs]
        graph.inline_within(kernels, chosen)
        keep_only_reachable(op, kernels)


def _is_bound(op: Operation) -> bool:
    is_shared = op.name == "memref.get_global" and is_workgroup(op.result.type)
    return op.name in THREAD_OPS or op.name in MATRIX_OPS or op.name == "cf.assert" or is_shared
