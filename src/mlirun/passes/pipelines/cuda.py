"""The pipelines for NVIDIA's cards."""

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
from mlirun.passes.to_nvvm.conversion import AttachNVVMTarget, GpuToNVVM
from mlirun.passes.to_nvvm.early_start import StartKernelsEarly
from mlirun.passes.to_nvvm.passes import (
    NvgpuToNVVM,
    NVVMToLLVM,
    RefuseClusters,
    RefuseCudaOpsOnTheHost,
)
from mlirun.passes.to_nvvm.tensor_maps import HoistTensorMaps, SinkTensorMaps
from mlirun.passes.variants.passes import TuneKernels
from mlirun.targets.target import DEFAULT, Target


def device_steps(target: Target, optimizes: bool) -> DeviceSteps:
    return DeviceSteps(
        [NvgpuToNVVM(), GpuToNVVM(), AttachNVVMTarget(chip=target.chip, O=3)],
        tuning=[TuneKernels(), StartKernelsEarly(), PassBarePointers()],
        own_dialects=[RefuseCudaOpsOnTheHost(), RefuseClusters(), NVVMToLLVM(), SinkTensorMaps()],
        final_arguments=[HoistTensorMaps()],
        format="isa",
    )


@dataclass(frozen=True)
class LowerToNVVM(Pipeline):
    """Lower a whole program for CUDA."""

    name = "gpu-lower-to-nvvm-pipeline"

    cubin_triple: str = AttachNVVMTarget.triple
    cubin_chip: str = AttachNVVMTarget.chip
    cubin_features: str = AttachNVVMTarget.features
    cubin_format: str = "fatbin"
    opt_level: int = 2
    index_bitwidth: int = 64
    ptxas_cmd_options: str = ""
    host_bare_ptr_calling_convention: bool = False
    kernel_bare_ptr_calling_convention: bool = False
    allow_pattern_rollback: bool = True  # How upstream's driver works; the result is the same.

    def __post_init__(self) -> None:
        self.steps(DEFAULT)  # Each pass checks its options.

    def steps(self, target: Target) -> list[Step]:
        bare = self.kernel_bare_ptr_calling_convention
        return [
            OutlineKernels(),
            DropKernelHelpers(),
            NvgpuToNVVM(self.index_bitwidth),
            NVVMToLLVM(),
            ScfToCf(),
            ExpandStridedMetadata(),
            AttachNVVMTarget(
                triple=self.cubin_triple,
                chip=self.cubin_chip,
                features=self.cubin_features,
                O=self.opt_level,
                ptxas_cmd_options=self.ptxas_cmd_options,
            ),
            LowerAffine(),
            Canonicalize(),
            Nested("gpu.module", [GpuToNVVM(self.index_bitwidth, bare), ReconcileCasts()]),
            GpuToLLVM(self.host_bare_ptr_calling_convention, bare),
            ModuleToBinary(self.cubin_format),
            Canonicalize(),
            CSE(),
            ReconcileCasts(),
        ]
