"""Choosing the kernels that are worth widening."""

from __future__ import annotations

from mlirun.dialects.gpu.kernels import is_kernel, known_size
from mlirun.ir.core import Operation
from mlirun.ir.symbols import Symbols
from mlirun.passes.kernels.output import PRINTS
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import keep_only_reachable
from mlirun.targets.cpu import EMULATES


class WidenKernels(Pass):
    """Let one processor run many threads of a block at once, in vectors."""

    name = "mlirun-widen-kernels"
    anchor = "gpu.module"

    def run(self, op: Operation, context: Context) -> None:
        kernels = [each for each in op.body.ops() if each.name == "gpu.func" and is_kernel(each)]
        # Lines come out in the order of the threads only if those run one by one.
        silent = (each for each in kernels if PRINTS not in each.attrs)
        fit = (x for x in silent if EMULATES not in x.attrs and not x.find("mlirun.pause"))
        chosen = [each for each in fit if known_size(each, "block") != (1, 1, 1)]
        if chosen:
            from mlirun.passes.simd.kernels import widen

            symbols = Symbols()
            symbols.table(op)  # Before a kernel and its copy share a name.
            for kernel in chosen:
                widen(kernel, symbols, context.target)
            keep_only_reachable(op, list(filter(is_kernel, op.body.ops())))
