"""Pipelines for Vulkan: upstream's, and that of `mlirun run` for a known device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mlirun.passes.expand.maths.functions import ACCURATE_IN_F32, FORMULAS
from mlirun.passes.kernels.helpers import InlineThreadHelpers
from mlirun.passes.manager.base import Nested, Pipeline, Step
from mlirun.passes.manager.text import make_step
from mlirun.passes.pipelines.device_steps import DeviceSteps
from mlirun.passes.to_spirv.for_device import GlobalsToArguments, KernelsToSpirv
from mlirun.passes.to_spirv.guards import GuardKernels
from mlirun.passes.to_spirv.matrices import ExpandOtherMatrices
from mlirun.passes.variants.passes import TuneKernels
from mlirun.targets.target import Target

_LONG_OPS = tuple(f"math.{name}" for name in FORMULAS if name not in (*ACCURATE_IN_F32, "erf"))

SPIRV_PREPARATION = (
    InlineThreadHelpers(everything=True),
    ExpandOtherMatrices(),
    GlobalsToArguments(),
    GuardKernels(),
)


@dataclass(frozen=True)
class VulkanRunnerPipeline(Pipeline):
    """Lower a program to the llvm dialect and SPIR-V binaries, with buffers at set 0."""

    name = "test-vulkan-runner-pipeline"

    spirv_webgpu_prepare: bool = False

    def steps(self, target: Target) -> Sequence[Step]:
        finishing = ["spirv-lower-abi-attrs", "spirv-update-vce"]
        finishing += ["spirv-webgpu-prepare"] * self.spirv_webgpu_prepare
        return [
            make_step("gpu-kernel-outlining"),
            make_step("fold-memref-alias-ops"),
            make_step(
                "spirv-attach-target", "caps=Shader exts=SPV_KHR_storage_buffer_storage_class"
            ),
            make_step("test-convert-to-spirv", "convert-gpu-modules nest-in-gpu-module"),
            Nested("gpu.module", [Nested("spirv.module", [make_step(name) for name in finishing])]),
            make_step("gpu-module-to-binary"),
            make_step("finalize-memref-to-llvm"),
            Nested("func.func", [make_step("llvm-request-c-wrappers")]),
            make_step("gpu-to-llvm", "use-bare-pointers-for-kernels intersperse-sizes-for-kernels"),
            make_step("reconcile-unrealized-casts"),
        ]


def device_steps(target: Target, optimizes: bool) -> DeviceSteps:
    # Where loops are cut short, their iterations have been counted and must stay as they are.
    tuning = [] if target.most_iterations else [TuneKernels(long_ops=_LONG_OPS)]
    return DeviceSteps([KernelsToSpirv(optimizes)], tuning, preparation=SPIRV_PREPARATION)
