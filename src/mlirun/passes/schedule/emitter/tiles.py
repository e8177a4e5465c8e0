"""What the kernels of products share: which tile is a block's, and where its sums go."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from mlirun.ir import types as t
from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter import memory, vectors
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.folds import Folds
from mlirun.passes.schedule.emitter.sharing import Partials
from mlirun.passes.schedule.emitter.spaces import Point, Space
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.model import Nest, Run
from mlirun.passes.schedule.nests.products import Factor, Product
from mlirun.passes.schedule.nests.sizes import (
    Size,
    clamped,
    divided,
    divides,
    highest,
    least,
    parts,
)

# Neighbours in a row of a tile: their row, their first column, and their sums.
Sums: TypeAlias = tuple[Size, Size, Value]
Locate: TypeAlias = Callable[[Size, Size, int], Point]  # From a row, a column and a width.

_IN_FLIGHT = 4
_BAND = 16


class Tile(NamedTuple):
    """Numbers of tiles, and of the part of the depth."""

    batch: Point
    row: Size
    column: Size
    part: Size


class Grid:
    def __init__(self, product: Product, rows: Size, columns: Size, parts: Size) -> None:
        self.batches, self.rows, self.columns = Space(product.batch_runs), rows, columns
        self.parts, self.blocks = parts, self.batches.count * rows * columns * parts

    def tile(self, block: Size) -> Tile:
        rest, number = divided(block, self.rows * self.columns)
        batch = self.batches.point(rest // self.parts, is_inside=True)
        return Tile(batch, *self._row_and_column(number), rest % self.parts)

    def _row_and_column(self, number: Size) -> tuple[Size, Size]:
        """Blocks go down a band of rows, so that those which run together share their factors."""
        rows, columns = self.rows, self.columns
        if min(highest(rows), highest(columns)) <= _BAND // 2:  # The short side is the band.
            if highest(rows) < highest(columns):
                return divided(number, rows)[::-1]
            return divided(number, columns)
        band, number = divided(number, _BAND * columns)
        height = _BAND if divides(_BAND, rows) else clamped(rows - band * _BAND, 1, _BAND)
        column, row = divided(number, height)
        return least(row + band * _BAND, rows - 1), least(column, columns - 1)


class Output:
    """It takes a tile's sums through the rest of the nest, and stores the results."""

    def __init__(
        self, values: Evaluator, partials: Partials, tile: Tile, locate: Locate, widest: int
    ) -> None:
        self.code, self.partials, self.tile, self.locate = values.code, partials, tile, locate
        self.folds, self.widest = Folds(values, values.nest.reductions), widest
        self.is_static = isinstance(values.nest.count(values.nest.parallel), int)
        self.element = max(t.byte_size(access.element) for access, _ in values.nest.writes)

    def take(self, sums: Sequence[Sums]) -> None:
        states: list[tuple[Values, Point]] = []
        for row, column, vector in sums:
            whole = vectors.width_of(vector)
            width = min(whole, self.widest)
            for at in range(0, whole, width):
                piece = vectors.picked(self.code, range(at, at + width), vector)
                states.append(([piece], self.tile.batch | self.locate(row, column + at, width)))
        for at in range(0, len(states), _IN_FLIGHT):
            self.partials.finish(self.folds, states[at : at + _IN_FLIGHT], self.tile.part)

    def drain(
        self,
        patch: Value,
        start: Size,
        shape: tuple[int, int],
        pitch: int,
        corner: tuple[Size, Size],
        team: tuple[int, Size],
    ) -> None:
        """Take sums from workgroup memory. `team` is how many threads do, and this one's number."""
        code, (rows, columns), (threads, thread) = self.code, shape, team
        width = min(self.widest, max(16 // self.element, 4), 8, rows * columns // threads)
        rounds = rows * columns // width // threads
        together = min(rounds, _IN_FLIGHT)

        def some(number: Size, _: Values) -> None:
            sums = []
            for at in range(together):
                place = ((number * together + at) * threads + thread) * width
                row, column = place // columns, place % columns
                vector = memory.read(code, patch, start + row * pitch + column, width)
                sums.append((corner[0] + row, corner[1] + column, vector))
            self.take(sums)

        code.loop(0, parts(rounds, together), some, unroll=1)


def stored_width(nest: Nest, columns: Sequence[Run]) -> int:
    """The widest vector of results that is likely to be aligned."""
    last = columns[-1]
    widest = 8 if isinstance(last.size, int) or len(columns) == 1 else 2
    return min(access.aligned_width(last, widest) for access, _ in nest.writes)


def spaces_of(product: Product, width: int, most_waste: float) -> list[Space]:
    """Rows, columns and depth. Short rows of several runs are padded to whole vectors."""
    spaces = []
    for runs in (product.rows.runs, product.columns.runs, product.depth_runs):
        last = runs[-1].size
        is_cheap = not isinstance(last, int) or -last % width <= most_waste * last
        spaces.append(Space(runs, width if is_cheap and len(runs) > 1 else 1))
    return spaces


def is_zero_beyond(factor: Factor, depth: Point) -> bool:
    """Whether it is a plain load that fills up with zeros. A gather repeats a neighbour instead."""
    if factor.load is None or depth.room is None or depth.axis is None:
        return factor.load is not None
    return factor.load.strides.get(depth.axis) == 1


def factor_at(values: Evaluator, value: Value, point: Point, depth: Point, is_zero: bool) -> Value:
    """A factor, which is 0 beyond the depth. With `is_zero`, it is so by itself."""
    code: Code = values.code
    vector, counts = values.wide(value, point), depth.exists(code)
    if is_zero:
        return vector
    if depth.room is not None:
        counts = vectors.mask(code, counts, depth.room, depth.width)
    if isinstance(counts, bool):
        return vector if counts else vectors.zero(code, vector.type)
    return code("arith.select", counts, vector, vectors.zero(code, vector.type))
