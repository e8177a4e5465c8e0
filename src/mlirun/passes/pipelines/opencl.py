"""The pipeline of `mlirun run` for a known OpenCL device."""

from __future__ import annotations

from mlirun.passes.manager.base import Step
from mlirun.passes.pipelines.device import run_pipeline
from mlirun.passes.pipelines.vulkan import preparation
from mlirun.passes.to_spirv.for_device import KernelsToSpirv, target_for
from mlirun.passes.workarounds.pocl import PlainKernelNames
from mlirun.targets.spirv.interface import Features

# For compiling without a device.
TYPICAL = Features(version=(1, 2), capabilities=("Float64", "Int64Atomics"))


def kernel_steps(features: Features) -> list[Step]:
    return [KernelsToSpirv(target_for(features, is_kernel_flavour=True))]


def steps(features: Features = TYPICAL) -> list[Step]:
    return run_pipeline(
        kernel_steps(features), before_output=[PlainKernelNames(), *preparation(features)]
    )
