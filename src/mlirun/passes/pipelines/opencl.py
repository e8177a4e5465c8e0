"""The pipeline of `mlirun run` for a known OpenCL device."""

from __future__ import annotations

from mlirun.passes.pipelines.device_steps import DeviceSteps
from mlirun.passes.pipelines.vulkan import SPIRV_PREPARATION
from mlirun.passes.to_spirv.for_device import KernelsToSpirv
from mlirun.passes.workarounds.pocl import PlainKernelNames
from mlirun.targets.target import Target


def device_steps(target: Target, optimizes: bool) -> DeviceSteps:
    renaming = [PlainKernelNames()] if "names_files_after_kernels" in target.quirks else []
    return DeviceSteps([KernelsToSpirv(optimizes)], preparation=[*renaming, *SPIRV_PREPARATION])
