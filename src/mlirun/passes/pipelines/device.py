"""The steps of `mlirun run` that every device shares."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.passes.base import Step
from mlirun.passes.binary import ModuleToBinary
from mlirun.passes.canonicalize import Canonicalize
from mlirun.passes.cleanup import ReconcileCasts
from mlirun.passes.entries import DescribeArguments
from mlirun.passes.expand.rare import ExpandRareOps, OffloadLoops
from mlirun.passes.host_access import TrackHostAccesses
from mlirun.passes.inline import InlineThreadHelpers
from mlirun.passes.kernel_helpers import DropKernelHelpers
from mlirun.passes.kernel_output import RecordKernelOutput
from mlirun.passes.launches import PrepareLaunches, SpecializeKernels
from mlirun.passes.lowered_kernels import AdoptLoweredKernels
from mlirun.passes.merge_modules import MergeKernelModules
from mlirun.passes.outline import OutlineKernels
from mlirun.passes.private_memory import LimitPrivateMemory
from mlirun.passes.queueing import QueueOps
from mlirun.passes.tasks.run import FunctionsAsTasks, LowerTasks
from mlirun.passes.to_llvm.guards import GuardDivisions
from mlirun.passes.to_llvm.runtime_calls import HostToLLVM
from mlirun.passes.to_nvvm.passes import RefuseCudaOps


def run_pipeline(
    kernel_steps: Sequence[Step],
    format: str = "fatbin",
    before_output: Sequence[Step] = (),
    shares_memory: bool = False,
    cuda_steps: Sequence[Step] = (RefuseCudaOps(),),
) -> list[Step]:
    """From any mix of gpu ops to host code in the llvm dialect and binaries.

    `kernel_steps` convert each `gpu.module` and give it its target. `before_output` may add
    assertions to kernels. A device that `shares_memory` with the host must run each op at once.
    `cuda_steps` deal with the nvgpu and nvvm dialects before anything is analysed.
    """
    return [
        FunctionsAsTasks(),
        OffloadLoops(),
        PrepareLaunches(),
        OutlineKernels(),
        DropKernelHelpers(),
        ExpandRareOps(),
        AdoptLoweredKernels(),
        MergeKernelModules(),
        InlineThreadHelpers(),
        *cuda_steps,
        SpecializeKernels(),
        Canonicalize(),
        LimitPrivateMemory(),
        DescribeArguments(),
        *before_output,
        *([] if shares_memory else [TrackHostAccesses()]),
        RecordKernelOutput(),
        QueueOps(is_immediate=shares_memory),
        *kernel_steps,
        LowerTasks(),
        HostToLLVM(),
        ReconcileCasts(),
        GuardDivisions(),
        ModuleToBinary(format),
    ]
