"""The pipeline for the CPU device."""

from __future__ import annotations

from mlirun.passes.base import Step
from mlirun.passes.pipelines.device import run_pipeline
from mlirun.passes.to_llvm.cpu import GpuToCPU
from mlirun.passes.widen.passes import WidenKernels
from mlirun.targets.cpu import LANES


def steps(subgroup_size: int = LANES) -> list[Step]:
    if subgroup_size != LANES:  # The fast path knows only the usual size.
        return run_pipeline([GpuToCPU(subgroup_size)], shares_memory=True)
    return run_pipeline([WidenKernels(), GpuToCPU()], shares_memory=True)
