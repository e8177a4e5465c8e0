"""The steps that `mlirun run` adds for a known OpenCL device. They go where Vulkan's go."""

from __future__ import annotations

from mlirun.passes.base import Step
from mlirun.passes.pipelines import vulkan
from mlirun.passes.to_spirv.general import KernelsToSpirv, target_for
from mlirun.targets.spirv.interface import Features


def preparation(features: Features) -> list[Step]:
    return vulkan.preparation(features)


def kernel_steps(features: Features) -> list[Step]:
    return [KernelsToSpirv(target_for(features, is_kernel_flavour=True))]
