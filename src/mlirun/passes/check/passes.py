"""The passes that instrument a program: as it is written, before it is lowered, and after."""

from __future__ import annotations

from mlirun.dialects.gpu import launch
from mlirun.ir.core import Operation, types_of
from mlirun.ir.rewrite import Rewriter
from mlirun.ir.symbols import Symbols, name_of, references, symbol_name
from mlirun.passes.check import (
    accesses,
    boundaries,
    buffers,
    conditions,
    emulated,
    messages,
    overlaps,
    poison,
    threads,
)
from mlirun.passes.check.instrumenter import Sites
from mlirun.passes.check.origins import track_origins
from mlirun.passes.expand import arith, memref
from mlirun.passes.manager.base import Context, Pass
from mlirun.syntax.functions import has_body

_EXPANSIONS = {**arith.AFFINE, "memref.reshape": memref.VIEWS["memref.reshape"]}


class RefuseLoweredCode(Pass):
    """Lowered code has no memrefs left, so a check of it would pass whatever it does."""

    name = "mlirun-refuse-lowered-code"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        advice = "cannot be checked; check the program before it is lowered"
        members, symbols = op.body.ops(), Symbols()
        used = {name for each in members for name in references(each) if name != symbol_name(each)}
        for each in members:
            is_entry = each.name == "llvm.func" and has_body(each) and name_of(each) not in used
            if is_entry or each.name == "gpu.binary":
                raise each.error(advice)
        for call in op.find("gpu.launch_func"):
            kernel = launch.launched(call, symbols)
            if kernel is None or kernel.name != "gpu.func":
                raise (kernel or call).error(advice)
            if types_of(call.group("args")) != kernel["function_type"].inputs:
                raise call.error(advice)


class MarkFaults(Pass):
    """Mark the faults that only the program's own ops can have, before any is rewritten."""

    name = "mlirun-mark-faults"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        overlaps.mark(op)
        poison.mark(op)


class CheckOps(Pass):
    """Check each buffer and access. It runs once rare ops are expanded, before any is dropped."""

    name = "mlirun-check-ops"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        sites = Sites()
        releases = any(each.result.users for each in op.find(*accesses.ATOMICS))
        Rewriter(op).run(_EXPANSIONS, for_created={})
        for module in (*op.find("gpu.module"), op):
            boundaries.instrument(module, sites)
            if module is op:
                _check_memory(module, sites, releases)
            else:
                conditions.instrument_matrices(module, sites)
                strict = threads.expand_meetings(module, sites, context.target.subgroup_size)
                abilities = threads.abilities(module, releases)
                _check_memory(module, sites, releases)
                threads.instrument(module, sites, strict, abilities)
        boundaries.wrap_entries(op, sites)


def _check_memory(module: Operation, sites: Sites, releases: bool) -> None:
    buffers.instrument(module, sites)
    conditions.instrument(module, sites)
    poison.instrument(module, sites)
    overlaps.instrument(module, sites)
    messages.instrument(module, sites)
    emulated.instrument(module, sites)
    accesses.instrument(module, sites, releases)


class CheckValues(Pass):
    """Follow undefined values to their uses, in the llvm dialect."""

    name = "mlirun-check-values"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        for module in op.find("gpu.module"):
            threads.follow_switches(module)
        track_origins(op)
