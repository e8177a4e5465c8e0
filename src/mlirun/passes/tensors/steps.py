"""The steps that take a program from tensors to memrefs in `mlirun run`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from mlirun.ir.core import Operation
from mlirun.passes.manager.base import Context, Pass, Step
from mlirun.passes.simplify.canonicalize import Canonicalize
from mlirun.passes.tensors import compound, expand
from mlirun.passes.tensors.bufferize import bufferize
from mlirun.passes.tensors.bufferizer import Options
from mlirun.passes.tensors.deallocate import free_temporaries
from mlirun.passes.tensors.empties import eliminate_empty_tensors, repeat_fills
from mlirun.passes.tensors.fusion.passes import FuseTensors
from mlirun.passes.tensors.globals import lower_globals
from mlirun.passes.tensors.shapes import assert_shapes


def expand_tensor_ops(module: Operation, only: Callable[[Operation], bool] | None = None) -> None:
    lower_globals(module)
    patterns = expand.PATTERNS | compound.PATTERNS | expand.elementwise_patterns()
    expand.TensorRewriter(module).run(patterns, only=only)


class ExpandTensorOps(Pass):
    """Leave only linalg ops, slices, reshapes and elements, and assert that their sizes agree."""

    name = "mlirun-expand-tensor-ops"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        expand_tensor_ops(op)
        assert_shapes(op)


class EliminateEmptyTensors(Pass):
    """Compute a tensor in the slice that it is inserted into."""

    name = "eliminate-empty-tensors"

    def run(self, op: Operation, context: Context) -> None:
        eliminate_empty_tensors(op)


class RepeatFills(Pass):
    """Fill a tensor again for each op that updates it."""

    name = "mlirun-repeat-fills"

    def run(self, op: Operation, context: Context) -> None:
        repeat_fills(op)


@dataclass(frozen=True)
class Bufferize(Pass):
    """Give each tensor a buffer. No public function changes its arguments."""

    name = "mlirun-bufferize"
    anchor = "builtin.module"

    in_place: bool = True

    def run(self, op: Operation, context: Context) -> None:
        expand.fill_splats(op)
        bufferize(op, Options(self.in_place))


class FreeTemporaries(Pass):
    """Free each buffer of `mlirun-bufferize` after its last use."""

    name = "mlirun-free-temporaries"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        free_temporaries(op)


def steps(optimizes: bool, fuses: bool) -> list[Step]:
    if not optimizes:
        return [ExpandTensorOps(), Bufferize(in_place=False), FreeTemporaries()]
    on_tensors: list[Step] = [
        ExpandTensorOps(),
        Canonicalize(),
        *([FuseTensors()] if fuses else []),
        RepeatFills(),
        EliminateEmptyTensors(),
    ]
    return [*on_tensors, Bufferize(), Canonicalize(), FreeTemporaries()]
