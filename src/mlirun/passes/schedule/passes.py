"""The pass of `mlirun run`. A program without parallel work does not load the rest."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.ir.core import Operation
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.schedule.eligibility import is_parallel_work


@dataclass(frozen=True)
class OffloadLoops(Pass):
    """Turn the host's parallel loops, linalg ops and copies into launches."""

    name = "mlirun-offload-loops"
    anchor = "builtin.module"

    optimize: bool = True
    check: bool = False  # The checker follows a copy better as the op that it is.

    def run(self, op: Operation, context: Context) -> None:
        if any(is_parallel_work(x) or x.name == "memref.copy" for x in op.walk("gpu.module")):
            from mlirun.passes.schedule.offload import offload

            offload(op, context.target.planned_for, self.optimize, self.check)
