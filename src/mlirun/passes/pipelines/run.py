"""The one pipeline of `mlirun run`: from any program to binaries and the llvm dialect."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple

from mlirun.passes.emulate.passes import EmulateNvidiaOps
from mlirun.passes.expand.sizes import CheckSizes
from mlirun.passes.expand.stages import ExpandRareOps
from mlirun.passes.host.accesses import TrackHostAccesses
from mlirun.passes.host.at_load import WorkAtLoad
from mlirun.passes.host.constants import ConstantsToDevice
from mlirun.passes.host.deferring import AwaitReports, DeferLaunches
from mlirun.passes.host.entries import DescribeArguments
from mlirun.passes.host.ownership import OwnAllocations
from mlirun.passes.host.queueing import QueueOps
from mlirun.passes.host.results import ResultsFromCaller
from mlirun.passes.host.stack import LargeAllocasToHeap
from mlirun.passes.host.temporaries import PlaceTemporaries
from mlirun.passes.host.whole_copies import CopyAroundLaunches
from mlirun.passes.kernels.binary import ModuleToBinary
from mlirun.passes.kernels.equal import ShareEqualKernels
from mlirun.passes.kernels.globals import ShareHostGlobals
from mlirun.passes.kernels.helpers import DropKernelHelpers, InlineThreadHelpers
from mlirun.passes.kernels.launches import PrepareLaunches, SpecializeKernels
from mlirun.passes.kernels.lowered import AdoptLoweredKernels
from mlirun.passes.kernels.merge_modules import MergeKernelModules
from mlirun.passes.kernels.outline import OutlineKernels
from mlirun.passes.kernels.output import RecordKernelOutput
from mlirun.passes.kernels.private_memory import LimitPrivateMemory
from mlirun.passes.kernels.unranked import RankKernelArguments
from mlirun.passes.manager.base import Pipeline, Step
from mlirun.passes.manager.text import make_step
from mlirun.passes.pipelines.device_steps import DeviceSteps
from mlirun.passes.schedule.passes import OffloadLoops
from mlirun.passes.simplify.canonicalize import Canonicalize
from mlirun.passes.simplify.cleanup import ReconcileCasts
from mlirun.passes.tensors.passes import LowerTensors
from mlirun.passes.to_llvm.guards import GuardDivisions
from mlirun.passes.to_llvm.runtime_calls import HostToLLVM
from mlirun.passes.to_llvm.tasks.run import FunctionsAsTasks, LowerTasks
from mlirun.passes.to_spirv.given_modules import NestSpirvModules, SerializeSpirvModules
from mlirun.support.errors import Error
from mlirun.targets.target import Target


@dataclass(frozen=True)
class RunPipeline(Pipeline):
    """All that `mlirun run` does to a program, for the target."""

    name = "mlirun-pipeline"

    check: bool = False
    optimize: bool = True
    format: str = ""  # Of the binaries; by default, what the device loads.
    check_nan: bool = False
    watch: bool = False  # Show the runtime what each launch has written.

    def __post_init__(self) -> None:
        if self.format:
            ModuleToBinary(self.format)  # It checks the name.

    def steps(self, target: Target) -> list[Step]:
        # A check must see each access, or each result, that the program's text has.
        optimizes = self.optimize and not self.check and not self.check_nan
        # But the plans for another chip are what is to be checked.
        plans = optimizes or (self.optimize and not self.check_nan and target.imitated is not None)
        kind = import_module(f"mlirun.passes.pipelines.{target.kind}")
        device: DeviceSteps = kind.device_steps(target, optimizes)
        check = _checker_steps(target) if self.check else _CheckerSteps()
        mirroring: list[Step] = (
            [ConstantsToDevice(), TrackHostAccesses()] if self.optimize else [CopyAroundLaunches()]
        )
        placing = [ResultsFromCaller(), WorkAtLoad(), PlaceTemporaries()]
        defers = optimizes and not target.shares_memory
        return [
            NestSpirvModules(),
            *check.first,
            *_named(self.watch, "mlirun-watch-launches"),
            LowerTensors(self.optimize and not self.check_nan, fuse=plans),
            *_named(self.check_nan, "mlirun-check-nan"),
            CheckSizes(),
            FunctionsAsTasks(),
            OffloadLoops(plans, self.check),
            *check.on_launches,
            PrepareLaunches(),
            OutlineKernels(),
            RankKernelArguments(),
            DropKernelHelpers(),
            *_named(self.watch, "mlirun-watch-allocations"),
            *check.on_loops,
            ExpandRareOps(),
            SerializeSpirvModules(),
            AdoptLoweredKernels(),
            MergeKernelModules(),
            *([ShareEqualKernels()] if optimizes else []),
            *([EmulateNvidiaOps(self.check)] if target.kind == "cpu" else []),
            InlineThreadHelpers(),
            ShareHostGlobals(),
            *device.own_dialects,
            SpecializeKernels(),
            *([Canonicalize(), *placing] if optimizes else []),
            LimitPrivateMemory(),
            *([] if self.check else [LargeAllocasToHeap()]),
            DescribeArguments(),
            *([] if self.check else [OwnAllocations()]),
            *device.preparation,
            *check.on_accesses,
            *([] if target.shares_memory else mirroring),
            RecordKernelOutput(),
            QueueOps(waits_for_each=self.check_nan or not self.optimize),
            *device.final_arguments,
            *(device.tuning if optimizes else []),
            *([AwaitReports(), DeferLaunches()] if defers else []),
            *device.conversion,
            LowerTasks(),
            HostToLLVM(),
            ReconcileCasts(),
            *check.on_values,
            GuardDivisions(),
            ModuleToBinary(self.format or device.format),
        ]


def _named(is_wanted: bool, name: str) -> list[Step]:
    """A step that is imported only if it is wanted."""
    return [make_step(name)] if is_wanted else []


class _CheckerSteps(NamedTuple):
    first: Sequence[Step] = ()
    on_launches: Sequence[Step] = ()
    on_loops: Sequence[Step] = ()
    on_accesses: Sequence[Step] = ()
    on_values: Sequence[Step] = ()


def _checker_steps(target: Target) -> _CheckerSteps:
    from mlirun.passes.check.iterations import CheckIterations
    from mlirun.passes.check.order import CheckOrder
    from mlirun.passes.check.passes import CheckOps, CheckValues, MarkFaults, RefuseLoweredCode

    if target.kind != "cpu":
        raise Error(f"checking needs the target cpu, not {target.kind}")
    first = [RefuseLoweredCode(), MarkFaults()]
    return _CheckerSteps(first, [CheckOrder()], [CheckIterations()], [CheckOps()], [CheckValues()])
