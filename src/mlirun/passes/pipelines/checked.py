"""The pipeline of `--check`: that of the CPU device, with checks and without optimisations."""

from __future__ import annotations

from mlirun.passes.base import Step
from mlirun.passes.binary import ModuleToBinary
from mlirun.passes.check.order import CheckOrder
from mlirun.passes.check.passes import CheckOps, CheckValues, RefuseLoweredCode
from mlirun.passes.cleanup import ReconcileCasts
from mlirun.passes.entries import DescribeArguments
from mlirun.passes.expand.rare import ExpandRareOps, OffloadLoops
from mlirun.passes.inline import InlineThreadHelpers
from mlirun.passes.kernel_helpers import DropKernelHelpers
from mlirun.passes.kernel_output import RecordKernelOutput
from mlirun.passes.launches import PrepareLaunches, SpecializeKernels
from mlirun.passes.merge_modules import MergeKernelModules
from mlirun.passes.outline import OutlineKernels
from mlirun.passes.queueing import QueueOps
from mlirun.passes.tasks.run import FunctionsAsTasks, LowerTasks
from mlirun.passes.to_llvm.cpu import GpuToCPU
from mlirun.passes.to_llvm.guards import GuardDivisions
from mlirun.passes.to_llvm.runtime_calls import HostToLLVM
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
