"""Applying the patterns, and refusing the ops that have none."""

from __future__ import annotations

from mlirun.dialects.nvgpu.copies import CREATE_MAP
from mlirun.ir.attributes import UNIT
from mlirun.ir.core import Operation
from mlirun.ir.rewrite import Patterns
from mlirun.passes.emulate import barriers, copies, fragments, tensor_maps, warpgroups, warps
from mlirun.passes.emulate.emulator import Emulator
from mlirun.passes.kernels.helpers import is_nvidias
from mlirun.targets.cpu import EMULATES

PATTERNS = Patterns()
for _part in (barriers, copies, fragments, tensor_maps, warpgroups, warps):
    PATTERNS.update(_part.PATTERNS)


def emulate(root: Operation, checks: bool) -> None:
    for op in filter(is_nvidias, root.walk()):
        if op.name not in PATTERNS:
            raise op.error("cannot run on the CPU device; only the device 'cuda' can run it")
        if kernel := op.enclosing("gpu.func"):
            kernel.attrs[EMULATES] = UNIT
        elif op.name != CREATE_MAP:
            raise op.error("must stand inside a 'gpu.launch' or 'gpu.func'")
    Emulator(root, checks).run(PATTERNS, for_created={})
