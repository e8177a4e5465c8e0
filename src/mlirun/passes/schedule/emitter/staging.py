"""Moving a tile of a factor into workgroup memory, with all threads of a block."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from mlirun.ir import types as t
from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter import memory, vectors
from mlirun.passes.schedule.emitter.spaces import Bound, Point, Space
from mlirun.passes.schedule.emitter.tiles import (
    factor_at,
    is_zero_beyond,
)
from mlirun.passes.schedule.emitter.units import Layout
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.products import Factor
from mlirun.passes.schedule.nests.sizes import Size
from mlirun.passes.schedule.plans.model import Tiles


class Piece(NamedTuple):
    """What one thread moves with one load: where that lies in the tile, and in the nest."""

    number: Size
    own: Size
    deep: Size
    point: Point
    depth: Point


class Stager:
    def __init__(
        self,
        values: Evaluator,
        factor: Factor,
        plan: Tiles,
        extent: int,
        spaces: Sequence[Space],
        along_depth: bool,
    ) -> None:
        """The tile has `extent` of the first of the spaces, and the plan's depth of the second."""
        self.values, self.code, self.factor, self.plan = values, values.code, factor, plan
        self.extent, self.along_depth = extent, along_depth
        self.space, self.depth = (each.seen_by(factor.accesses) for each in spaces)
        self.value = factor.value if plan.unit == "threads" else factor.narrow
        along = self.depth if self.along_depth else self.space
        sizes = [t.byte_size(each.element) for each in factor.accesses if each.memref]
        width = along.widest(16 // max([*sizes, t.byte_size(self.value.type)]))
        width = min(width, plan.depth if self.along_depth else self.extent, plan.widest)
        self.width = min(each.aligned_width(along.runs[-1], width) for each in factor.accesses)
        self.count = self.extent * plan.depth // self.width

    def pieces(self, batch: Point, tile: Size, step: Size, thread: Size) -> list[Piece]:
        plan, width, found = self.plan, self.width, []
        for number in (at + thread for at in range(0, self.count, plan.threads)):
            if self.along_depth:
                own, deep = number * width // plan.depth, number * width % plan.depth
            else:
                deep, own = number * width // self.extent, number * width % self.extent
            widths = (1, width) if self.along_depth else (width, 1)
            depth = self.depth.point(step * plan.depth + deep, widths[1])
            point = batch | self.space.point(tile * self.extent + own, widths[0]) | depth
            point |= Point({}, (Bound(self.depth.axes, number, self.count),))
            found.append(Piece(number, own, deep, point, depth))
        return found

    def stage(self, pieces: Sequence[Piece], buffer: Value, start: Size, layout: Layout) -> None:
        for piece in pieces:
            is_zero = is_zero_beyond(self.factor, piece.depth)
            vector = factor_at(self.values, self.value, piece.point, piece.depth, is_zero)
            write = partial(self._write, vector, piece, buffer, start, layout)
            self.code.when(self.code.less(piece.number, self.count), write)

    def _write(
        self, vector: Value, piece: Piece, buffer: Value, start: Size, layout: Layout
    ) -> None:
        index = start + layout.place(piece.own, piece.deep)
        if self.width == 1 or layout.along_depth == self.along_depth:
            memory.write(self.code, vector, buffer, index)
            return
        for lane in range(self.width):
            element = vectors.picked(self.code, [lane], vector)
            step = layout.place(0, lane) if self.along_depth else layout.place(lane, 0)
            memory.write(self.code, element, buffer, index + step - layout.start)
