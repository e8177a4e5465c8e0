"""The pass of `mlirun run`. A program without parallel work does not load the rest."""

from __future__ import annotations

from mlirun.ir.core import Operation
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.schedule.eligibility import is_parallel_work


class OffloadLoops(Pass):
    """Turn the host's parallel loops and linalg ops into launches."""

    name = "mlirun-offload-loops"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        if any(map(is_parallel_work, op.walk("gpu.module"))):
            from mlirun.passes.schedule.offload import offload

            offload(op)
