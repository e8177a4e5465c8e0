"""The pass of `mlirun run`. A program without tensors does not load the rest."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.ir.core import Operation
from mlirun.ir.types import FunctionType, is_tensor
from mlirun.passes.manager.base import Context, Pass, run_steps

# These are lowered by way of tensors, even where they have none.
_PREFIXES = ("tm_tensor.", "ml_program.", "linalg.softmax", "linalg.pack", "linalg.unpack")


@dataclass(frozen=True)
class LowerTensors(Pass):
    """Expand, bufferise and free, if the program has tensors."""

    name = "mlirun-lower-tensors"
    anchor = "builtin.module"

    optimize: bool = True
    fuse: bool = True

    def run(self, op: Operation, context: Context) -> None:
        ops, fuses = op.walk(), self.optimize and self.fuse
        names = {each.name for each in ops}
        if fuses and "memref.alloc" in names and any(x.startswith("linalg.") for x in names):
            from mlirun.passes.tensors.raising import RaiseTemporaries

            run_steps([RaiseTemporaries()], op, context)
            ops = op.walk()
        types = {value.type for each in ops for value in each.results}
        types.update(each.props["function_type"] for each in ops if each.name == "func.func")
        types.update(*(x.inputs + x.results for x in types if isinstance(x, FunctionType)))
        if any(map(is_tensor, types)) or any(x.startswith(_PREFIXES) for x in names):
            from mlirun.passes.tensors.steps import steps

            run_steps(steps(self.optimize, fuses), op, context)
