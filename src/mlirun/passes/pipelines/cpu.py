"""The pipeline for the CPU device."""

from __future__ import annotations

from mlirun.passes.kernels.bare_pointers import PassBarePointers
from mlirun.passes.pipelines.device_steps import DeviceSteps
from mlirun.passes.simd.passes import WidenKernels
from mlirun.passes.to_cpu.conversion import GpuToCPU
from mlirun.targets.cpu import LANES
from mlirun.targets.target import Target


def device_steps(target: Target, optimizes: bool) -> DeviceSteps:
    # Widening knows only the usual size of a subgroup.
    widening = [WidenKernels()] if target.subgroup_size == LANES else []
    return DeviceSteps([GpuToCPU()], [*widening, PassBarePointers()])
