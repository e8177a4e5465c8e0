"""The pass. A program that needs none of it does not load the rest."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.analysis.atomics import sees_atomically
from mlirun.ir.core import Operation
from mlirun.passes.expand.stages import expand_rare_ops
from mlirun.passes.kernels.helpers import InlineThreadHelpers, is_nvidias
from mlirun.passes.manager.base import Context, Pass
from mlirun.targets.cpu import LANES


@dataclass(frozen=True)
class EmulateNvidiaOps(Pass):
    """Rewrite nvgpu and nvvm ops for the CPU, and let a thread that polls give way to others."""

    name = "mlirun-emulate-nvidia-ops"
    anchor = "builtin.module"

    check: bool = False  # Tell the checker what these ops order, and what they need.

    def run(self, op: Operation, context: Context) -> None:
        ops = op.walk()
        first = next(filter(is_nvidias, ops), None)
        watches_every_loop = self.check or first is not None
        if not watches_every_loop and not any(map(sees_atomically, ops)):
            return
        from mlirun.passes.emulate.polls import Polls

        for module in op.find("gpu.module"):
            Polls(module, self.check, watches_every_loop).add_pauses()
            InlineThreadHelpers().run(module, context)
        if first:
            from mlirun.passes.emulate.rewrite import emulate

            if (lanes := context.target.subgroup_size) != LANES:
                raise first.error(f"needs subgroups of {LANES} lanes, not of {lanes}")
            emulate(op, self.check)
            expand_rare_ops(op, ["vector"])
