"""Products on a Hopper card.

One thread has the copy engine fill a ring of stages, while warpgroups multiply 64 rows each. A
stage has two mbarriers: `full` opens when its copies have landed, and `empty` once it is used.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from mlirun.dialects.gpu.attributes import WORKGROUP
from mlirun.dialects.nvgpu import types as nvgpu
from mlirun.ir import types as t
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.packing import Packer
from mlirun.passes.schedule.emitter.sharing import Partials
from mlirun.passes.schedule.emitter.spaces import Boxes, Point
from mlirun.passes.schedule.emitter.tiles import Grid, Output, Tile
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.model import Run
from mlirun.passes.schedule.nests.products import Factor, Product
from mlirun.passes.schedule.nests.sizes import Size, clamped, parts, symbol
from mlirun.passes.schedule.plans import boxes
from mlirun.passes.schedule.plans.boxes import PANEL_BYTES, PANEL_ROWS
from mlirun.passes.schedule.plans.model import Tiles

_PANEL = PANEL_ROWS * PANEL_BYTES
_WARP, _WARPGROUP = 32, 128
_PATIENCE = 10_000_000  # Nanoseconds before a wait looks again.


class Source:
    """A factor with its tensor map."""

    def __init__(self, packer: Packer, product: Product, factor: Factor) -> None:
        self.code, self.product, self.factor = packer.code, product, factor
        self.along_depth, self.depth = boxes.along_depth(product, factor), boxes.depth_runs(product)
        fixed = [*product.batch_runs, *self.depth[:-1]]  # A panel lies at one place along these.
        runs = [*fixed, *factor.runs]
        runs.insert(len(runs) - (not self.along_depth), self.depth[-1])
        self.joined = fixed if len(fixed) > 1 else []
        self.runs = runs[len(self.joined) :]
        self.array, *self._steps = packer.array(factor, runs, len(self.joined))

    def corner(self, counters: Mapping[Run, Size]) -> list[Value]:
        """The coordinates of a panel, innermost first."""
        corner = [counters[run] for run in self.runs[::-1]]
        if self.joined:
            pairs = zip(self.joined, self._steps, strict=True)
            corner.append(sum(counters[run] * symbol(step) for run, step in pairs))
        return list(map(self.code.value, corner))

    def boxes(self, extent: int) -> Boxes:
        return Boxes(self.factor.runs, boxes.sides(self.product, self.factor, extent))

    def map(self, tiles: Boxes) -> Value:
        """Its box is a panel: the first 64 positions of a tile."""
        code, sides, left = self.code, {self.depth[-1]: boxes.depth_of(self.product)}, PANEL_ROWS
        for run, side in zip(tiles.runs[::-1], tiles.sides[::-1], strict=True):
            sides[run], left = min(side, left), left // min(side, left)
        shape = (1,) * bool(self.joined) + tuple(sides.get(run, 1) for run in self.runs)
        element = self.product.narrow_type
        panel = t.MemRefType(shape, element, None, WORKGROUP)
        type = nvgpu.TensorMap(panel, "swizzle_128b", "l2promo_128b", "zero", "none")
        array = code("memref.cast", self.array, to=t.UnrankedMemRefType(element, None))
        return code("nvgpu.tma.create.descriptor", array, list(map(code.constant, shape)), to=type)


class _Block:
    def __init__(
        self, code: Code, plan: Tiles, sources: Sequence[Source], maps: Sequence[Value], steps: Size
    ) -> None:
        self.code, self.plan, self.sources, self.maps, self.steps = code, plan, sources, maps, steps
        self.product = sources[0].product
        self.stage_bytes = (plan.rows + plan.columns) * PANEL_BYTES
        self.raw = code(
            "gpu.dynamic_shared_memory", to=t.MemRefType((None,), t.i8, None, WORKGROUP)
        )
        group = nvgpu.BarrierGroup(WORKGROUP, plan.stages)
        self.full, self.empty = (code("nvgpu.mbarrier.create", to=group) for _ in range(2))

    def prepare(self) -> None:
        code = self.code
        for stage in map(code.constant, range(self.plan.stages)):
            code.op("nvgpu.mbarrier.init", self.full, code.constant(1), stage)
            code.op("nvgpu.mbarrier.init", self.empty, code.constant(self.plan.threads), stage)
        code.op("nvvm.fence.mbarrier.init")

    def _wait(self, barriers: Value, step: Size) -> None:
        """For a stage's barrier to open in this turn of the ring."""
        code, stages = self.code, self.plan.stages
        phase = code.pure("arith.index_castui", code.value(step // stages % 2), to=t.i1)
        patience, stage = code.constant(_PATIENCE), code.value(step % stages)
        code.op("nvgpu.mbarrier.try_wait.parity", barriers, phase, patience, stage)

    def load(self, tile: Tile, tiles: Sequence[Boxes], depth: Boxes, first: Size) -> None:
        code, plan = self.code, self.plan

        def step(number: Size, _: Values) -> None:
            stage, start = code.value(number % plan.stages), number % plan.stages * self.stage_bytes
            self._wait(self.empty, number + plan.stages)
            size = code.constant(self.stage_bytes)
            code.op("nvgpu.mbarrier.arrive.expect_tx", self.full, size, stage)
            known = {run: tile.batch.counters[run.axis] for run in self.product.batch_runs}
            known.update(zip(depth.runs, depth.counters(first + number, 0), strict=True))
            sides = (tile.row, plan.rows), (tile.column, plan.columns)
            for source, map, own, (box, extent) in zip(
                self.sources, self.maps, tiles, sides, strict=True
            ):
                assert isinstance(map.type, nvgpu.TensorMap)
                shape = [size or 0 for size in map.type.tensor.shape]
                for place in range(0, extent, PANEL_ROWS):
                    known.update(zip(own.runs, own.counters(box, place), strict=True))
                    corner = source.corner(known)
                    panel = code.carved(self.raw, start, shape, self.product.narrow_type)
                    code.op("nvgpu.tma.async.load", panel, self.full, map, corner, stage)
                    start += _PANEL

        code.loop(0, self.steps, step, unroll=1)

    def multiply(self, team: Size) -> Value:
        code, plan, element = self.code, self.plan, self.product.narrow_type
        type = nvgpu.Accumulator(t.VectorType(plan.share, self.product.type))
        shapes = (plan.share[0], plan.depth), (plan.depth, plan.columns)
        starts = team * plan.share[0] * PANEL_BYTES, plan.rows * PANEL_BYTES
        first, second = (not source.along_depth for source in self.sources)

        def step(number: Size, sums: Values) -> Values:
            self._wait(self.full, number)
            descriptors = []
            for start, shape, map in zip(starts, shapes, self.maps, strict=True):
                stage = number % plan.stages * self.stage_bytes
                view = code.carved(self.raw, stage + start, shape, element)
                described = nvgpu.TileDescriptor(t.as_memref(view.type))
                descriptors.append(
                    code("nvgpu.warpgroup.generate.descriptor", view, map, to=described)
                )
            # This product stays in flight. The one before it has ended, so its stage is free.
            options = {"waitGroup": 1, "transposeA": first, "transposeB": second}
            sum = code("nvgpu.warpgroup.mma", *descriptors, sums[0], **options)

            def release() -> None:
                stage = code.value((number + plan.stages - 1) % plan.stages)
                code.op("nvgpu.mbarrier.arrive", self.empty, stage, to=nvgpu.BARRIER_TOKEN)

            code.when(code.less(0, number), release)
            return [sum]

        zeros = code("nvgpu.warpgroup.mma.init.accumulator", to=type)
        [sums] = code.loop(0, self.steps, step, [zeros], unroll=1)
        code.op("nvvm.wgmma.wait.group.sync.aligned", group=0)
        return sums

    def store(self, sums: Value, thread: Size, output: Output) -> None:
        """The sums pass through the stages' memory, so that a warp writes whole rows."""
        code, plan, type = self.code, self.plan, self.product.type
        team, pitch, rows = thread // _WARPGROUP, _pitch(plan), plan.share[0]
        patch = code.carved(self.raw, team * rows * pitch * 4, [rows * pitch], type)
        everyone = code.constant(1, t.i32), code.constant(plan.threads, t.i32)
        code.op("nvvm.barrier", *everyone, to=())
        code.op("nvgpu.warpgroup.mma.store", sums, code.view(patch, 0, plan.share, (pitch, 1)))
        code.op("nvvm.barrier", *everyone, to=())
        output.drain(
            patch, 0, plan.share, pitch, (team * rows, 0), (_WARPGROUP, thread % _WARPGROUP)
        )


def _pitch(plan: Tiles) -> int:
    return plan.columns + 8


def launch_hopper(code: Code, sources: Sequence[Source], plan: Tiles, partials: Partials) -> None:
    product, runs = sources[0].product, sources[0].depth
    tiles = sources[0].boxes(plan.rows), sources[1].boxes(plan.columns)
    depth = Boxes(runs, [1] * (len(runs) - 1) + [plan.depth])
    maps = [source.map(own) for source, own in zip(sources, tiles, strict=True)]
    grid = Grid(product, tiles[0].count // plan.rows, tiles[1].count // plan.columns, plan.parts)
    every_step = depth.count // plan.depth
    each = parts(every_step, plan.parts)

    def kernel(number: Size, thread: Size) -> None:
        code.kernel.attrs["nvvm.minctasm"] = IntegerAttr(plan.blocks_together, t.i32)
        tile = grid.tile(number)
        steps = clamped(every_step - tile.part * each, 0, each)
        block, is_loader = (
            _Block(code, plan, sources, maps, steps),
            code.equal(thread, plan.threads),
        )
        code.when(is_loader, block.prepare)
        code.barrier()

        def locate(row: Size, column: Size, width: int) -> Point:
            return tiles[0].point(tile.row, row) | tiles[1].point(tile.column, column, width)

        def multiply() -> None:
            sums, values = block.multiply(thread // _WARPGROUP), Evaluator(code, product.nest)
            widest = min(tiles[1].sides[-1], 8)
            block.store(sums, thread, Output(values, partials, tile, locate, widest))

        def load() -> None:
            code.when(is_loader, lambda: block.load(tile, tiles, depth, tile.part * each))

        code.when(code.less(thread, plan.threads), multiply, load)

    ring = plan.stages * (plan.rows + plan.columns) * PANEL_BYTES
    shared = max(ring, plan.rows * _pitch(plan) * 4)
    code.launch(grid.blocks, plan.threads + _WARP, plan, kernel, shared)
