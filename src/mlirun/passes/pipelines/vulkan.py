"""Pipelines for Vulkan: upstream's, and that of `mlirun run` for a known device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mlirun.passes.expand.maths.functions import ACCURATE_IN_F32, FORMULAS
from mlirun.passes.kernels.helpers import InlineThreadHelpers
from mlirun.passes.manager.base import Nested, Pipeline, Step
from mlirun.passes.manager.text import make_step
from mlirun.passes.pipelines.device import run_pipeline
from mlirun.passes.to_spirv.for_device import GlobalsToArguments, KernelsToSpirv, target_for
from mlirun.passes.to_spirv.guards import GuardKernels
from mlirun.passes.to_spirv.matrices import ExpandOtherMatrices
from mlirun.passes.variants.passes import TuneKernels
from mlirun.targets.spirv.interface import Features

_TYPICAL_CAPABILITIES = (
    "PhysicalStorageBufferAddresses Int64 Float64 Int64Atomics StorageBuffer8BitAccess"
    " StorageBuffer16BitAccess GroupNonUniformBallot GroupNonUniformShuffle"
    " GroupNonUniformArithmetic SignedZeroInfNanPreserve"
)
_LONG_OPS = frozenset(f"math.{name}" for name in FORMULAS if name not in (*ACCURATE_IN_F32, "erf"))
# A desktop GPU, for compiling without a device.
TYPICAL = Features(capabilities=tuple(_TYPICAL_CAPABILITIES.split()))


@dataclass(frozen=True)
class VulkanRunnerPipeline(Pipeline):
    """Lower a program to the llvm dialect and SPIR-V binaries, with buffers at set 0."""

    name = "test-vulkan-runner-pipeline"

    spirv_webgpu_prepare: bool = False

    def steps(self) -> Sequence[Step]:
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


def preparation(features: Features) -> list[Step]:
    """Steps that add assertions and kernel arguments, so they precede the host's analyses."""
    guards = GuardKernels(features.loop_limit or 0)
    matrices = ExpandOtherMatrices(target_for(features, is_kernel_flavour=False))
    return [InlineThreadHelpers(everything=True), matrices, GlobalsToArguments(), guards]


def kernel_steps(features: Features) -> list[Step]:
    # Where loops are cut short, their iterations have been counted and must stay as they are.
    tuning = [] if features.loop_limit else [TuneKernels(long_ops=_LONG_OPS)]
    return [*tuning, KernelsToSpirv(target_for(features, is_kernel_flavour=False))]


def steps(features: Features = TYPICAL) -> list[Step]:
    """The whole pipeline of `mlirun run`."""
    return run_pipeline(kernel_steps(features), before_output=preparation(features))
