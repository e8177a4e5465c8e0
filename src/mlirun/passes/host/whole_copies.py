"""The plain way to share memory with a device, which needs to know nothing of the host's code."""

from __future__ import annotations

from mlirun.analysis.aliases import CALLER
from mlirun.analysis.calls import is_defined
from mlirun.analysis.effects import Use
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.effects import is_device_only, memrefs
from mlirun.passes.host.mirrors import Mirrors, has_mirrors
from mlirun.passes.manager.base import Context, Pass


class CopyAroundLaunches(Pass):
    """Copy the whole allocation of each argument to the device before a launch, and back after."""

    name = "mlirun-copy-around-launches"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        if has_mirrors(op):
            return
        mirrors = Mirrors(op)
        every = {value for each in mirrors.ops for value in memrefs(each.own_values())}
        mirrors.manage_storage(lambda value: not is_device_only(value), every)
        from_caller = mirrors.aliases.derived([CALLER])
        for launch, usages in mirrors.usages.items():
            arguments = launch.group("args")
            for at in usages:
                # A caller's array may be one that cannot be written.
                usages[at] |= Use.KEPT if arguments[at] in from_caller else Use.ANY
            mirrors.bring(launch, usages, blank=())
            after = Builder.after(launch)
            after.op("mlirun.host_access", writes=True)
            after.op("mlirun.release")
        for function in filter(is_defined, mirrors.ops):
            if from_caller.intersection(function.body.args):  # It may be on the device.
                Builder.at_start(function.body, function.loc).op("mlirun.host_access", writes=True)
