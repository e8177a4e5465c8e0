"""Assertions for what a device would otherwise get wrong in silence."""

from __future__ import annotations

from math import inf

from mlirun.builders import emit
from mlirun.dialects.gpu.device import MOST_THREADS
from mlirun.dialects.scf.trips import trip_count
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.folding import known_integer
from mlirun.passes.control.structurize import structurize
from mlirun.passes.manager.base import Context, Pass

# Ops that are or may become loops, with the most iterations that they take for a scalar.
_ITERATIONS = {
    "gpu.all_reduce": 2 * MOST_THREADS,
    "gpu.subgroup_reduce": 128,
    "arith.remf": 256,
    "math.ipowi": 128,
    "math.fpowi": 128,
    **dict.fromkeys(("scf.for", "scf.while", "memref.copy"), inf),
    **dict.fromkeys(("memref.atomic_rmw", "memref.generic_atomic_rmw"), inf),
}


class GuardKernels(Pass):
    """Assert that shuffles fit a subgroup, and that the driver has cut no loop short."""

    name = "mlirun-guard-kernels"
    anchor = "gpu.module"

    def run(self, op: Operation, context: Context) -> None:
        for shuffle in op.find("gpu.shuffle"):
            if known_integer(width := shuffle.operand("width")) is None:
                b = Builder.before(shuffle)
                lanes = emit.resize(b, b("gpu.subgroup_size"), t.i32)
                message = "'gpu.shuffle' is wider than a subgroup of this device"
                b.op("cf.assert", emit.compare(b, "sle", width, lanes), msg=message)
        limit = context.target.most_iterations or 0
        for kernel in op.find("gpu.func") if limit else ():
            structurize(kernel)
            if _most_iterations(kernel) >= limit:
                for loop in kernel.find(*_ITERATIONS):
                    if _own_iterations(loop) and not loop.enclosing(*_ITERATIONS):
                        self._check_loops_still_run(loop, limit)

    def _check_loops_still_run(self, loop: Operation, limit: int) -> None:
        """Once the limit is spent, every loop ends after one pass: even one that needs two."""
        b = Builder.after(loop)
        zero = b("mlirun.hidden_zero")  # It keeps the driver from unrolling the loop.
        last = emit.for_(b, 0, emit.arith(b, "addi", zero, 2), lambda at, _: [at], [zero])[0]
        message = f"the driver cut this loop short, after {limit} iterations of all loops"
        b.op("cf.assert", emit.compare(b, "eq", last, 1), msg=message)


def _own_iterations(op: Operation) -> float:
    """An upper bound that counts the pass which leaves the loop; zero if `op` is no loop."""
    if (trips := trip_count(op)) is not None:
        return trips + 2
    type = op.result.type if op.results else None
    if op.name == "memref.atomic_rmw" and op["kind"] != "muli" and type in (t.i32, t.i64):
        return 0
    return _ITERATIONS.get(op.name, 0) * (type.count if isinstance(type, t.VectorType) else 1)


def _most_iterations(op: Operation) -> float:
    ops = (each for region in op.regions for block in region.blocks for each in block.ops())
    own, inner = _own_iterations(op), sum(map(_most_iterations, ops))
    return own * (1 + inner) if own else inner
