"""The passes that lower NVIDIA's own dialects, and the one that refuses them elsewhere."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.ir.core import Operation
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_llvm.passes import check_index_width
from mlirun.targets.nvptx import chips


def _ops_of(root: Operation, *dialects: str) -> list[Operation]:
    prefixes = tuple(f"{dialect}." for dialect in dialects)
    return [op for op in root.walk() if op.name.startswith(prefixes)]


@dataclass(frozen=True)
class NvgpuToNVVM(Pass):
    """Convert the nvgpu dialect to nvvm."""

    name = "convert-nvgpu-to-nvvm"

    index_bitwidth: int = 0

    def __post_init__(self) -> None:
        check_index_width(self.index_bitwidth)

    def run(self, op: Operation, context: Context) -> None:
        if _ops_of(op, "nvgpu"):
            from mlirun.passes.to_nvvm import converter, copies, products

            patterns = copies.PATTERNS | products.PATTERNS
            converter.NvgpuConverter(op, self.index_bitwidth).run(patterns)


class NVVMToLLVM(Pass):
    """Write as inline PTX the nvvm ops for which LLVM has no intrinsic."""

    name = "convert-nvvm-to-llvm"

    def run(self, op: Operation, context: Context) -> None:
        if ops := _ops_of(op, "nvvm"):
            from mlirun.targets.nvptx.inlining import inline, lacks_intrinsic

            inline(filter(lacks_intrinsic, ops))


class RefuseCudaOps(Pass):
    """Refuse the ops that need an NVIDIA card, or the CPU's emulation of one."""

    name = "mlirun-refuse-cuda-ops"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        for each in _ops_of(op, "nvgpu", "nvvm"):
            raise each.error("is one of NVIDIA's ops: only the devices 'cuda' and 'cpu' can run it")


class RefuseCudaOpsOnTheHost(Pass):
    """Refuse NVIDIA's kernel ops outside of kernels."""

    name = "mlirun-refuse-cuda-ops-on-the-host"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        for each in op.walk("gpu.module"):
            if each.name.startswith("nvvm."):
                raise each.error("must stand inside a kernel")


class RefuseClusters(Pass):
    """Refuse the ops of clusters on a chip that has none."""

    name = "mlirun-refuse-clusters"

    def run(self, op: Operation, context: Context) -> None:
        chip = context.target.chip
        for each in op.walk() if context.target.kind == "cuda" and chips.number(chip) < 90 else ():
            if each.name.startswith("gpu.cluster"):
                raise each.error(f"needs sm_90 or later, but the chip is {chip}")
            if each.name == "gpu.launch_func" and each.group("clusterX"):
                raise each.error(f"with clusters needs sm_90 or later, but the chip is {chip}")
