"""The pipelines for AMD's cards."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.passes.control.scf_to_cf import ScfToCf
from mlirun.passes.expand.passes import ExpandStridedMetadata, LowerAffine
from mlirun.passes.kernels.bare_pointers import PassBarePointers
from mlirun.passes.kernels.binary import ModuleToBinary
from mlirun.passes.kernels.helpers import DropKernelHelpers
from mlirun.passes.kernels.outline import OutlineKernels
from mlirun.passes.manager.base import Nested, Pipeline, Step
from mlirun.passes.pipelines.device_steps import DeviceSteps
from mlirun.passes.simplify.canonicalize import Canonicalize
from mlirun.passes.simplify.cleanup import CSE, ReconcileCasts
from mlirun.passes.to_llvm.host import GpuToLLVM
from mlirun.passes.to_rocdl.conversion import AMDGPUToROCDL, AttachROCDLTarget, GpuToROCDL
from mlirun.targets.target import DEFAULT, Target


def device_steps(target: Target, optimizes: bool) -> DeviceSteps:
    # ROCm 5 loads no object of version 6, and later releases load version 5 too.
    attach = AttachROCDLTarget(chip=target.chip, O=3, abi="500")
    return DeviceSteps(
        [GpuToROCDL(target.chip, runtime="HIP"), attach], [PassBarePointers()], format="bin"
    )


@dataclass(frozen=True)
class LowerToROCDL(Pipeline):
    """Lower a whole program for ROCm."""

    name = "gpu-lower-to-rocdl-pipeline"

    triple: str = AttachROCDLTarget.triple
    chip: str = AttachROCDLTarget.chip
    features: str = AttachROCDLTarget.features
    abi: str = AttachROCDLTarget.abi
    wave64: bool = True
    binary_format: str = "fatbin"
    opt_level: int = 2
    index_bitwidth: int = 64
    host_bare_ptr_calling_convention: bool = False
    kernel_bare_ptr_calling_convention: bool = False

    def __post_init__(self) -> None:
        self.steps(DEFAULT)  # Each pass checks its options.

    def steps(self, target: Target) -> list[Step]:
        bare = self.kernel_bare_ptr_calling_convention
        kernels = GpuToROCDL(self.chip, self.index_bitwidth, bare, "HIP")
        return [
            AMDGPUToROCDL(self.chip),
            OutlineKernels(),
            DropKernelHelpers(),
            ScfToCf(),
            ExpandStridedMetadata(),
            AttachROCDLTarget(
                triple=self.triple,
                chip=self.chip,
                features=self.features,
                abi=self.abi,
                O=self.opt_level,
                wave64=self.wave64,
            ),
            LowerAffine(),
            Canonicalize(),
            Nested("gpu.module", [kernels, ReconcileCasts()]),
            GpuToLLVM(self.host_bare_ptr_calling_convention, bare),
            ModuleToBinary(self.binary_format),
            Canonicalize(),
            CSE(),
            ReconcileCasts(),
        ]
