"""The pipeline for the CPU device."""

from __future__ import annotations

from mlirun.passes.base import Step
from mlirun.passes.pipelines.device import run_pipeline
from mlirun.passes.to_llvm.cpu import GpuToCPU
from mlirun.passes.widen.passes import WidenKernels


def steps() -> list[Step]:
    return run_pipeline([GpuToCPU()], before_output=[WidenKernels()], shares_memory=True)
