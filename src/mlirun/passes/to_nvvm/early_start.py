"""Letting a kernel start while the one before it still runs, and wait for that on the card.

In a graph, that hides most of the time between two kernels. Elsewhere it changes nothing.
"""

from __future__ import annotations

from mlirun.dialects.mlirun import OPS
from mlirun.ir.attributes import StringAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.symbols import name_of
from mlirun.passes.manager.base import Context, Pass
from mlirun.targets import EARLY_PREFIX

_OLDEST_CHIP = 90
_WAIT_AND_LET_GO = "griddepcontrol.wait; griddepcontrol.launch_dependents;"


class StartKernelsEarly(Pass):
    """Let the compiler's own kernels start early. A prefix of their names tells the runtime."""

    name = "mlirun-start-kernels-early"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        if not context.target.is_cuda_from(_OLDEST_CHIP):
            return
        changed = set()
        for module in op.find("gpu.module"):
            for kernel in (x for x in module.body.ops() if x.name == "gpu.func" and OPS in x.attrs):
                changed.add((name_of(module), name_of(kernel)))
                kernel.attrs["sym_name"] = StringAttr(EARLY_PREFIX + name_of(kernel))
                Builder.at_start(kernel.body, kernel.loc).op(
                    "llvm.inline_asm",
                    to=(),
                    asm_string=_WAIT_AND_LET_GO,
                    constraints="~{memory}",
                    has_side_effects=True,
                )
        for call in (each for each in op.find("gpu.launch_func") if each["kernel"] in changed):
            call.props["kernel"] = call["kernel"][0], EARLY_PREFIX + call["kernel"][1]
