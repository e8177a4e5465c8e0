"""Upstream's pipeline that runs SPIR-V on the CPU."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.passes.manager.base import Nested, Pipeline, Step
from mlirun.passes.manager.text import make_step
from mlirun.targets.target import Target


class SpirvCpuPipeline(Pipeline):
    """Lower a program to the llvm dialect by way of SPIR-V, for --link-nested-modules."""

    name = "test-spirv-cpu-runner-pipeline"

    def steps(self, target: Target) -> Sequence[Step]:
        finishing = [make_step("spirv-lower-abi-attrs"), make_step("spirv-update-vce")]
        return [
            make_step("gpu-kernel-outlining"),
            make_step("convert-gpu-to-spirv"),
            Nested("spirv.module", finishing),
            make_step("lower-host-to-llvm"),
            make_step("convert-spirv-to-llvm"),
        ]
