"""The pipeline of `--check`: that of the CPU device, with checks and without optimisations."""

from __future__ import annotations

from mlirun.passes.check.order import CheckOrder
from mlirun.passes.check.passes import CheckOps, CheckValues, RefuseLoweredCode
from mlirun.passes.expand.stages import ExpandRareOps
from mlirun.passes.host.entries import DescribeArguments
from mlirun.passes.host.queueing import QueueOps
from mlirun.passes.kernels.binary import ModuleToBinary
from mlirun.passes.kernels.helpers import DropKernelHelpers, InlineThreadHelpers
from mlirun.passes.kernels.launches import PrepareLaunches, SpecializeKernels
from mlirun.passes.kernels.merge_modules import MergeKernelModules
from mlirun.passes.kernels.outline import OutlineKernels
from mlirun.passes.kernels.output import RecordKernelOutput
from mlirun.passes.manager.base import Step
from mlirun.passes.schedule.passes import OffloadLoops
from mlirun.passes.simplify.cleanup import ReconcileCasts
from mlirun.passes.to_cpu.conversion import GpuToCPU
from mlirun.passes.to_llvm.guards import GuardDivisions
from mlirun.passes.to_llvm.runtime_calls import HostToLLVM
from mlirun.passes.to_llvm.tasks.run import FunctionsAsTasks, LowerTasks
from mlirun.passes.to_nvvm.passes import RefuseCudaOps


def steps(subgroup_size: int) -> list[Step]:
    return [
        RefuseLoweredCode(),
        FunctionsAsTasks(),
        OffloadLoops(),
        CheckOrder(),
        PrepareLaunches(),
        OutlineKernels(),
        DropKernelHelpers(),
        ExpandRareOps(),
        MergeKernelModules(),
        InlineThreadHelpers(),
        RefuseCudaOps(),
        SpecializeKernels(),
        DescribeArguments(),
        CheckOps(subgroup_size),
        RecordKernelOutput(),
        QueueOps(is_immediate=True),
        GpuToCPU(subgroup_size),
        LowerTasks(),
        HostToLLVM(),
        ReconcileCasts(),
        CheckValues(),
        GuardDivisions(),
        ModuleToBinary(),
    ]
