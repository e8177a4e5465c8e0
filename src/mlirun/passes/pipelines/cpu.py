"""The pipeline for the CPU device."""

from __future__ import annotations

from mlirun.passes.manager.base import Step
from mlirun.passes.pipelines.device import run_pipeline
from mlirun.passes.simd.passes import WidenKernels
from mlirun.passes.to_cpu.conversion import GpuToCPU
from mlirun.targets.cpu import LANES


def steps(subgroup_size: int = LANES) -> list[Step]:
    if subgroup_size != LANES:  # The fast path knows only the usual size.
        return run_pipeline([GpuToCPU(subgroup_size)], shares_memory=True)
    return run_pipeline([WidenKernels(), GpuToCPU()], shares_memory=True)
