"""The ways in which a block multiplies the two tiles that it has staged."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product
from math import prod
from typing import NamedTuple

from mlirun.dialects.gpu import matrices
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.base import Type
from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter import memory, vectors
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.tiles import Output
from mlirun.passes.schedule.nests.sizes import Size, divided
from mlirun.passes.schedule.plans.model import Tiles

_PADDING = 16  # In bytes. It spreads a column over the banks.
_WARP, _SIDE = 32, 16


class Layout(NamedTuple):
    """Of a factor's tile within a stage."""

    start: int
    pitch: int
    along_depth: bool  # Whether its rows do.
    skew: int = 0  # More padding after each eight steps of the depth, which share banks otherwise.

    def place(self, own: Size, deep: Size) -> Size:
        if self.along_depth:
            return self.start + own * self.pitch + deep
        return self.start + deep * self.pitch + deep // 8 * self.skew + own


class Unit:
    def __init__(
        self,
        code: Code,
        plan: Tiles,
        element: Type,
        sum: Type,
        directions: Sequence[bool],
        thread: Size,
    ) -> None:
        """`directions` say whether each factor runs along the depth in memory."""
        self.code, self.plan, self.element, self.sum, self.thread = code, plan, element, sum, thread
        self.layouts: list[Layout] = []
        self.stage_size, padding = 0, _PADDING // t.byte_size(element)
        for extent, direction in zip((plan.rows, plan.columns), directions, strict=True):
            along_depth = self._stages_along_depth(direction)
            count, length = (extent, plan.depth) if along_depth else (plan.depth, extent)
            skew = 2 * padding if direction and not along_depth else 0
            self.layouts.append(Layout(self.stage_size, length + padding, along_depth, skew))
            self.stage_size += count * (length + padding) + count // 8 * skew
        self.buffer = self._allocate()

    def _stages_along_depth(self, runs_along_depth: bool) -> bool:
        return False

    def _allocate(self) -> Value:
        return self.code.shared(self.plan.stages * self.stage_size, self.element)

    def zeros(self) -> Values:
        raise NotImplementedError

    def multiply(self, sums: Values, stage: Size) -> Values:
        raise NotImplementedError

    def finish(self, sums: Values, output: Output) -> None:
        raise NotImplementedError


class _Threads(Unit):
    """A thread's share is squares of one vector's width, which lie apart so that loads spread."""

    def _places(self, side: int) -> tuple[list[Size], int]:
        """Where each of this thread's vectors of rows, or of columns, starts; and their width."""
        teams, share = self.plan.teams, self.plan.share[side]
        width = min(share, _PADDING // t.byte_size(self.element))
        # A warp is 4 by 8 threads where it can be, and then loads each element only once.
        across = min(teams[1], 8)
        rest, lane = self.thread // across, self.thread % across
        row, column = rest % teams[0], rest // teams[0] * across + lane
        first = (row, column)[side] * width
        return [first + at * teams[side] for at in range(0, share, width)], width

    def zeros(self) -> Values:
        rows, columns = self.plan.share
        return [vectors.zero(self.code, vectors.of(self.sum, columns))] * rows

    def multiply(self, sums: Values, stage: Size) -> Values:
        code, columns = self.code, self.plan.share[1]

        def load(side: int, deep: Size) -> list[Value]:
            places, width = self._places(side)
            indices = (stage + self.layouts[side].place(place, deep) for place in places)
            return [memory.read(code, self.buffer, index, width) for index in indices]

        def step(deep: Size, sums: Values) -> Values:
            second = vectors.joined(code, load(1, deep))
            firsts = [
                vectors.picked(code, [lane] * columns, each)
                for each in load(0, deep)
                for lane in range(vectors.width_of(each))
            ]
            pairs = zip(firsts, sums, strict=True)
            return [vectors.multiply_add(code, first, second, sum) for first, sum in pairs]

        # Written out in full, the largest share runs 7% faster, but takes twice as long to compile.
        unroll = self.plan.depth if prod(self.plan.share) <= 64 else 4
        return code.loop(0, self.plan.depth, step, sums, unroll)

    def finish(self, sums: Values, output: Output) -> None:
        """In a loop whose sums move up each round, since written out it takes long to compile."""
        code, ((top, *_), height), (lefts, width) = self.code, self._places(0), self._places(1)
        together = height if output.is_static else 1

        def some(number: Size, sums: Values) -> Values:
            group, within = divided(number * together, height)
            first = top + group * height * self.plan.teams[0] + within
            output.take(
                [
                    (
                        first + row,
                        left,
                        vectors.picked(code, range(at * width, (at + 1) * width), sum),
                    )
                    for row, sum in enumerate(sums[:together])
                    for at, left in enumerate(lefts)
                ]
            )
            return [*sums[together:], *sums[-together:]]

        code.loop(0, len(sums) // together, some, sums, unroll=1)


class _Warps(Unit):
    """A warp's share is squares of 16. Their sums leave through the stages' memory, by bands."""

    def _stages_along_depth(self, runs_along_depth: bool) -> bool:
        return runs_along_depth or t.byte_size(self.element) == 1  # Bytes cannot be transposed.

    def _allocate(self) -> Value:
        code, plan, warp = self.code, self.plan, self.thread // _WARP
        self.lane, self.pitch = self.thread % _WARP, plan.share[1] + 8
        self.corner = warp // plan.teams[1] * plan.share[0], warp % plan.teams[1] * plan.share[1]
        self.tops, self.lefts = (
            [start + at for at in range(0, share, _SIDE)]
            for start, share in zip(self.corner, plan.share, strict=True)
        )
        self.patch_start = warp * _SIDE * self.pitch
        staged, summed = plan.stages * self.stage_size, plan.threads // _WARP * _SIDE * self.pitch
        raw = code.shared(max(staged * t.byte_size(self.element), summed * 4), t.i8)
        self.patch = code.carved(raw, 0, [summed], self.sum)
        return code.carved(raw, 0, [staged], self.element)

    def _put(self, sums: Values) -> None:
        """Write a band of 16 rows to this warp's patch."""
        raise NotImplementedError

    def finish(self, sums: Values, output: Output) -> None:
        code, each = self.code, len(sums) // len(self.tops)

        def band(number: Size, _: Values) -> None:
            for at in range(len(self.tops)):
                code.when(code.equal(number, at), partial(self._put, sums[at * each :][:each]))
            code.barrier()
            corner = self.corner[0] + number * _SIDE, self.corner[1]
            shape, team = (_SIDE, self.plan.share[1]), (_WARP, self.lane)
            output.drain(self.patch, self.patch_start, shape, self.pitch, corner, team)
            code.barrier()

        code.loop(0, len(self.tops), band, unroll=1)


class _SubgroupMatrices(_Warps):
    """With the gpu dialect's matrices, which Vulkan has as cooperative matrices."""

    def _type(self, role: str) -> Type:
        return matrices.MatrixType(
            _SIDE, _SIDE, self.sum if role == "C" else self.element, role + "Op"
        )

    def zeros(self) -> Values:
        zero = self.code(matrices.CONSTANT, self.code.constant(0, self.sum), to=self._type("C"))
        return [zero] * (len(self.tops) * len(self.lefts))

    def multiply(self, sums: Values, stage: Size) -> Values:
        code = self.code

        def load(side: int, own: Size, deep: int) -> Value:
            layout = self.layouts[side]
            return code(
                matrices.LOAD,
                self.buffer,
                [code.value(stage + layout.place(own, deep))],
                to=self._type("AB"[side]),
                leadDimension=layout.pitch,
                transpose=layout.along_depth == bool(side),
            )

        for deep in range(0, self.plan.depth, _SIDE):
            pairs = product(
                [load(0, top, deep) for top in self.tops], [load(1, x, deep) for x in self.lefts]
            )
            sums = [code(matrices.COMPUTE, *x, sum) for x, sum in zip(pairs, sums, strict=True)]
        return sums

    def _put(self, sums: Values) -> None:
        for at, sum in enumerate(sums):
            index = self.code.value(self.patch_start + at * _SIDE)
            self.code.op(matrices.STORE, sum, self.patch, [index], leadDimension=self.pitch)


class _MmaSync(_Warps):
    """With `ldmatrix` and `mma.sync`, whose sums are 16 by 8."""

    def zeros(self) -> Values:
        zero = vectors.zero(self.code, t.VectorType((2, 2), self.sum))
        return [zero] * (len(self.tops) * len(self.lefts) * 2)

    def multiply(self, sums: Values, stage: Size) -> Values:
        code, (first, second) = self.code, self.layouts
        tiles = Fragments(code, self.buffer, stage, self.lane)
        for deep in range(0, self.plan.depth, 32 // t.byte_size(self.element)):
            firsts = [tiles.first(first, top, deep) for top in self.tops]
            seconds = [x for left in self.lefts for x in tiles.seconds(second, left, deep)]
            pairs = zip(product(firsts, seconds), sums, strict=True)
            sums = [multiply_fragments(code, *pair, sum) for pair, sum in pairs]
        return sums

    def _put(self, sums: Values) -> None:
        for at, sum in enumerate(sums):
            four = self.code("vector.shape_cast", sum, to=t.VectorType((4,), self.sum))
            put_fragment(
                self.code, four, self.patch, self.patch_start + at * 8, self.pitch, self.lane
            )


class Fragments(NamedTuple):
    """Loads the factors of `mma.sync` from the stage that lies at `start` in a buffer."""

    code: Code
    buffer: Value
    start: Size
    lane: Size

    def first(self, layout: Layout, top: Size, deep: int) -> Value:
        return self._load(0, layout, top, deep)

    def seconds(self, layout: Layout, left: Size, deep: int) -> list[Value]:
        """For 16 columns, which are two instructions' worth."""
        both = self._load(1, layout, left, deep)
        type = t.as_vector(both.type)
        half = t.VectorType((2, type.shape[1]), type.element)
        return [self.code("vector.shuffle", both, both, mask=x, to=half) for x in ((0, 1), (2, 3))]

    def _load(self, side: int, layout: Layout, own: Size, deep: int) -> Value:
        """Four tiles of 8 rows of 16 bytes. Each lane names one of those rows."""
        element = t.as_memref(self.buffer.type).element
        size, row = t.byte_size(element), self.lane % 8
        quarters = self.lane // 8 % 2, self.lane // 16
        own, far = own + quarters[side] * 8, deep + quarters[1 - side] * (16 // size)
        index = layout.place(own + row, far) if layout.along_depth else layout.place(own, far + row)
        return self.code(
            "nvgpu.ldmatrix",
            self.buffer,
            [self.code.value(self.start + index)],
            to=t.VectorType((4, 4 // size), element),
            transpose=not layout.along_depth,
            numTiles=4,
        )


def multiply_fragments(code: Code, first: Value, second: Value, sum: Value) -> Value:
    from mlirun.dialects.nvgpu.matrices import WRAPS

    shape = 16, 8, 32 // t.byte_size(t.scalar_of(first.type))
    return code("nvgpu.mma.sync", first, second, sum, mmaShape=shape, attrs={WRAPS: UNIT})


def put_fragment(
    code: Code, sums: Value, patch: Value, start: Size, pitch: int, lane: Size
) -> None:
    """Write a lane's four sums of 16 by 8: two neighbours in a row, and two more 8 rows down."""
    start += lane // 4 * pitch + lane % 4 * 2
    for half in (0, 1):
        pair = vectors.picked(code, (2 * half, 2 * half + 1), sums)
        memory.write(code, pair, patch, start + half * 8 * pitch)


UNITS: dict[str, type[Unit]] = {
    "threads": _Threads,
    "subgroup_mma": _SubgroupMatrices,
    "mma.sync": _MmaSync,
}
