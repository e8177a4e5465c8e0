"""The functions that kernels call."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.ir.core import Operation
from mlirun.ir.symbols import Symbols, is_private, name_of, symbol_name
from mlirun.passes.kernels.globals import gets_host_global
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import keep_only_reachable
from mlirun.passes.simplify.direct_calls import make_calls_direct
from mlirun.passes.simplify.inline import Inliner


class DropKernelHelpers(Pass):
    """Drop the private functions that only kernels call, which may use ops that the host lacks."""

    name = "mlirun-drop-kernel-helpers"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        members = op.body.ops()
        modules = (each for each in members if each.name == "gpu.module")
        copied = {symbol_name(x) for m in modules for x in m.body.ops() if x.name == "func.func"}
        helpers = {each for each in members if symbol_name(each) in copied and is_private(each)}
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
        graph = Inliner(op)
        functions = [each for each in graph.calls if each.name != "llvm.func"]
        if not self.everything:
            functions = [f for f in functions if any(_is_bound(x, graph.symbols) for x in f.walk())]
        chosen = graph.callers_of(functions)
        for function in chosen & graph.recursive():
            needs = "it uses gpu ops, assertions or the host's globals"
            why = "this device has no stack" if self.everything else needs
            raise function.error(f"'@{name_of(function)}' cannot be recursive, since {why}")
        kernels = [each for each in op.body.ops() if "gpu.kernel" in each.attrs]
        graph.inline_within(kernels, chosen)
        keep_only_reachable(op, kernels)


def is_nvidias(op: Operation) -> bool:
    return op.name.startswith(("nvgpu.", "nvvm.")) or op.name == "mlirun.own_sums"


def _is_bound(op: Operation, symbols: Symbols) -> bool:
    """Whether it needs what only a kernel has: its thread, its block's memory or its arguments."""
    is_shared = op.name == "memref.get_global" and is_workgroup(op.result.type)
    is_of_thread = op.name.startswith("gpu.") and not (op.has("function") or op.has("terminator"))
    may_stop = op.name in ("cf.assert", "mlirun.not_finite", "mlirun.pause")
    return is_of_thread or is_shared or may_stop or is_nvidias(op) or gets_host_global(op, symbols)
