"""Letting the runtime hold launches back, so that it can replay a run of them that it has seen."""

from __future__ import annotations

from mlirun.analysis.calls import CallGraph, is_defined
from mlirun.dialects.gpu.launch import launched
from mlirun.dialects.mlirun import DEFERRED, OPS
from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.symbols import is_private
from mlirun.passes.host.at_load import AT_LOAD
from mlirun.passes.host.mirrors import uses_mirrors
from mlirun.passes.kernels.output import PRINTS
from mlirun.passes.manager.base import Context, Pass

AWAITS_REPORTS = "mlirun.awaits_reports"  # On a function that leaves no failed assertion unseen.


class DeferLaunches(Pass):
    """Let the runtime hold launches back until the host needs the device.

    The host also starts them before a loop or copy of its own, so that both work at once.
    """

    name = "mlirun-defer-launches"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        ops = op.walk("gpu.module")
        launches = [each for each in ops if uses_mirrors(each) and _is_on_main_queue(each)]
        if not launches or any(each.name == "gpu.set_default_device" for each in ops):
            return
        graph, holders = CallGraph(op), {x for each in launches for x in each.ancestors()}
        starting = graph.callers_of(each for each in holders if each.has("function"))
        calls = (call for pairs in graph.calls.values() for call, to in pairs if to in starting)
        holders.update(x for call in calls for x in call.ancestors())
        for each in launches:
            each.attrs[DEFERRED] = UNIT
        for each in ops:
            is_long = each.has("loop") or each.name == "memref.copy"
            around = (x for x in each.ancestors() if x.has("loop"))
            if is_long and each not in holders and all(x in holders for x in around):
                Builder.before(each).op("mlirun.flush")


def _is_on_main_queue(launch: Operation) -> bool:
    after = launch.group("after")
    is_main = bool(after) and all(token.made_by("mlirun.main_queue") for token in after)
    return is_main and not launch.group("clusterX")


class AwaitReports(Pass):
    """Let a function wait only for its kernels that have assertions, and not for those after them.

    A model checks its indices first, and may then return while its layers still run.
    """

    name = "mlirun-await-reports"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        if not op.find("mlirun.output_buffer"):
            return
        graph = CallGraph(op)
        reporting = graph.callers_of(x for x in graph.calls if x.find("mlirun.output_buffer"))
        for function, calls in graph.calls.items():
            is_entry = function.name == "func.func" and not is_private(function)
            if not (is_entry and is_defined(function) and len(function.regions[0].blocks) == 1):
                continue
            launches = [x for x in function.find("gpu.launch_func") if _reports(x)]
            kernels = (launched(each, graph.symbols) for each in launches)
            are_own = all(x and OPS in x.attrs and PRINTS not in x.attrs for x in kernels)
            if are_own and all(to not in reporting or AT_LOAD in to.attrs for _, to in calls):
                function.attrs[AWAITS_REPORTS] = UNIT
                for last in launches[-1:]:
                    top = next(x for x in (last, *last.ancestors()) if x.block is function.body)
                    Builder.after(top).op("mlirun.mark_reports")
                    Builder.before(function.body.terminator).op("mlirun.await_reports")


def _reports(launch: Operation) -> bool:
    return any(value.made_by("mlirun.output_buffer") for value in launch.operands)
