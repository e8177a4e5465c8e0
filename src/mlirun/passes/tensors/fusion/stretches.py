"""Cutting a block into stretches, within which nothing changes memory and ops may move."""

from __future__ import annotations

from collections.abc import Iterator

from mlirun.analysis.constants import is_worth_keeping, runs_for_each_call
from mlirun.ir.core import Block, Operation, Value, tensors, types_of
from mlirun.ir.effects import is_wholly_passive
from mlirun.ir.structure import outside_values
from mlirun.passes.tensors.fusion.computations import Computation, computation_of
from mlirun.passes.tensors.fusion.extents import Extents
from mlirun.passes.tensors.fusion.views import background_of, is_view

_HARMLESS = ("cf.assert", "memref.alloc")


class Stretch:
    def __init__(self, end: Operation) -> None:
        self.end = end  # The op that follows it.
        self.ops: list[Operation] = []
        self.computations: dict[Operation, Computation] = {}
        self.views: set[Operation] = set()
        self.backgrounds: dict[Operation, Operation] = {}  # For paddings and concatenations.
        self.constants: set[Operation] = set()  # The ops that can run once, at load.

    @property
    def leaving(self) -> list[Value]:
        """Its tensors that later ops use."""
        inside = {each for op in self.ops for each in (op.walk() if op.regions else [op])}
        results = tensors(value for op in self.ops for value in op.results)
        return [value for value in results if not inside.issuperset(value.users)]

    def find_constants(self) -> None:
        for op in self.ops:
            if all(x.op in self.constants for x in outside_values(op)):
                found = self.computations.get(op)
                sources = types_of(op.operands[: found.inputs]) if found else ()
                if not found or is_worth_keeping(types_of(op.results), sources):
                    self.constants.add(op)


def stretches_of(block: Block, extents: Extents, for_run: bool) -> Iterator[Stretch]:
    """Those with a computation. With `for_run`, the result may hold mlirun's own ops."""
    ops = block.ops()
    computations = {op: found for op in ops if (found := computation_of(op))}
    if not for_run:  # Later passes of a pipeline may look for a product or a convolution by name.
        computations = {
            x: y for x, y in computations.items() if "generic" in x.name or not y.reduced
        }
    for each in computations.values():  # This may add ops.
        for source in each.sources:
            extents.of(*source)
    views = {op for op in ops if is_view(op, extents)}
    backgrounds = {op: x for op in ops if for_run and (x := background_of(op, extents))}
    run: list[Operation] = []
    is_first = for_run and runs_for_each_call(block)
    for op in block.ops():
        may_move = op in computations or op.name in _HARMLESS or is_wholly_passive(op)
        if may_move and op is not block.last:
            run.append(op)
            continue
        stretch = Stretch(op)
        stretch.ops, stretch.views, stretch.backgrounds = run, views, backgrounds
        stretch.computations = {x: computations[x] for x in run if x in computations}
        if stretch.computations:
            if is_first:
                stretch.find_constants()
            yield stretch
        run, is_first = [], False
