"""The steps of `mlirun run` that every device shares."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.passes.expand.stages import ExpandRareOps
from mlirun.passes.host.accesses import TrackHostAccesses
from mlirun.passes.host.entries import DescribeArguments
from mlirun.passes.host.queueing import QueueOps
from mlirun.passes.kernels.binary import ModuleToBinary
from mlirun.passes.kernels.helpers import DropKernelHelpers, InlineThreadHelpers
from mlirun.passes.kernels.launches import PrepareLaunches, SpecializeKernels
from mlirun.passes.kernels.lowered import AdoptLoweredKernels
from mlirun.passes.kernels.merge_modules import MergeKernelModules
from mlirun.passes.kernels.outline import OutlineKernels
from mlirun.passes.kernels.output import RecordKernelOutput
from mlirun.passes.kernels.private_memory import LimitPrivateMemory
from mlirun.passes.manager.base import Step
from mlirun.passes.schedule.passes import OffloadLoops
from mlirun.passes.simplify.canonicalize import Canonicalize
from mlirun.passes.simplify.cleanup import ReconcileCasts
from mlirun.passes.to_llvm.guards import GuardDivisions
from mlirun.passes.to_llvm.runtime_calls import HostToLLVM
from mlirun.passes.to_llvm.tasks.run import FunctionsAsTasks, LowerTasks
from mlirun.passes.to_nvvm.passes import RefuseCudaOps
from mlirun.passes.to_spirv.given_modules import SerializeSpirvModules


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
        SerializeSpirvModules(),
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
