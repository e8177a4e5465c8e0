"""Products on a Hopper card.

One thread has the copy engine fill a ring of stages, while warpgroups multiply 64 rows each. A
stage has two mbarriers: `full` opens when its copies have landed, and `empty` once it is used.
A block takes many tiles, so the next one's copies are under way while it stores the last.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from mlirun.builders import emit
from mlirun.dialects.gpu.attributes import WORKGROUP
from mlirun.dialects.nvgpu import types as nvgpu
from mlirun.ir import types as t
from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter.borders import bordered
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.formulas import Condition
from mlirun.passes.schedule.emitter.memory import Place
from mlirun.passes.schedule.emitter.packing import Packer
from mlirun.passes.schedule.emitter.sharing import Partials
from mlirun.passes.schedule.emitter.spaces import Boxes, Point
from mlirun.passes.schedule.emitter.tiles import Grid, Output, Tile, stored_width
from mlirun.passes.schedule.emitter.units import put_fragment
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.model import Guard, Run
from mlirun.passes.schedule.nests.products import Factor, Product
from mlirun.passes.schedule.nests.sizes import Size, clamped, highest, least, parts, symbol
from mlirun.passes.schedule.plans.boxes import (
    LONGEST,
    PANEL_BYTES,
    PANEL_ROWS,
    along_depth,
    depth_of,
    depth_runs,
    tile_sides,
)
from mlirun.passes.schedule.plans.model import Tiles

_PANEL = PANEL_ROWS * PANEL_BYTES
_WARP, _WARPGROUP = 32, 128
_STRIP, _PITCH = 32, 40  # The columns of a patch, and with the padding that spreads it over banks.
_PATCH = 16 * _PITCH
_PATIENCE = 10_000_000  # Nanoseconds before a wait looks again.


class Source:
    """A factor with its tensor map."""

    def __init__(self, packer: Packer, product: Product, factor: Factor) -> None:
        self.code, self.product, self.factor = packer.code, product, factor
        self.along_depth, self.depth = along_depth(product, factor), depth_runs(product)
        fixed = [*product.batch_runs, *self.depth[:-1]]  # A panel lies at one place along these.
        load, self._guards = factor.load, dict[Run, Guard]()
        if load and load.guards and (found := bordered(load, factor.runs, fixed)):
            runs = self._arrange([run for run in fixed if run.axis not in found.absorbed])
            guards = found.guards
            runs = [x._replace(size=guards[x].limit) if x in guards else x for x in runs]
            if packer.is_fit(found.access, runs) is True:
                self._guards.update(guards)
                self.array, *self._steps = packer.view(found.access, runs, len(self.joined))
                return
        self.array, *self._steps = packer.array(factor, self._arrange(fixed), len(self.joined))

    def _arrange(self, fixed: list[Run]) -> list[Run]:
        """The runs in the order of the map's dimensions, of which the first may be several."""
        runs = [*fixed, *self.factor.runs]
        runs.insert(len(runs) - (not self.along_depth), self.depth[-1])
        self.joined = fixed if len(fixed) > 1 else []
        self.runs = runs[len(self.joined) :]
        return runs

    def corner(self, counters: Mapping[Run, Size]) -> list[Value]:
        """The coordinates of a panel, innermost first."""
        point = Point({run.axis: counter for run, counter in counters.items()})
        moved = {x: Place(self.code, y.number, point).index for x, y in self._guards.items()}
        corner = [moved.get(run, counters[run]) for run in self.runs[::-1]]
        if self.joined:
            pairs = zip(self.joined, self._steps, strict=True)
            corner.append(sum(counters[run] * symbol(step) for run, step in pairs))
        return list(map(self.code.value, corner))

    def boxes(self, extent: int) -> Boxes:
        return Boxes(self.factor.runs, tile_sides(self.product, self.factor, extent))

    def map(self, tiles: Boxes) -> Value:
        """Its box is a panel: the first 64 positions of a tile."""
        code, sides, left = self.code, {self.depth[-1]: depth_of(self.product)}, PANEL_ROWS
        for run, side in zip(tiles.runs[::-1], tiles.sides[::-1], strict=True):
            sides[run], left = min(side, left), left // min(side, left)
        shape = (1,) * bool(self.joined) + tuple(sides.get(run, 1) for run in self.runs)
        element = self.product.narrow_type
        panel = t.MemRefType(shape, element, None, WORKGROUP)
        type = nvgpu.TensorMap(panel, "swizzle_128b", "l2promo_128b", "zero", "none")
        array = code("memref.cast", self.array, to=t.UnrankedMemRefType(element, None))
        return code("nvgpu.tma.create.descriptor", array, list(map(code.constant, shape)), to=type)


class _Ring:
    """A turn goes twice round the ring, since a barrier's phase flips each time."""

    def __init__(
        self, code: Code, plan: Tiles, sources: Sequence[Source], maps: Sequence[Value]
    ) -> None:
        self.code, self.plan, self.sources, self.maps = code, plan, sources, maps
        self.product, self.stage_bytes = sources[0].product, _stage_bytes(plan)
        self.raw = code(
            "gpu.dynamic_shared_memory", to=t.MemRefType((None,), t.i8, None, WORKGROUP)
        )
        group = nvgpu.BarrierGroup(WORKGROUP, plan.stages)
        self.full, self.empty = (code("nvgpu.mbarrier.create", to=group) for _ in range(2))

    def prepare(self) -> None:
        code = self.code
        for map in self.maps:
            code.op("nvgpu.tma.prefetch.descriptor", map)
        for stage in (code.constant(at) for at in range(self.plan.stages)):
            code.op("nvgpu.mbarrier.init", self.full, code.constant(1), stage)
            code.op(
                "nvgpu.mbarrier.init", self.empty, code.constant(self.plan.threads // _WARP), stage
            )
        code.op("nvvm.fence.mbarrier.init")

    def _stage(self, turn: Value) -> Size:
        code, stages = self.code, self.plan.stages
        stage = emit.select(code, self._is_odd(turn), emit.arith(code, "subi", turn, stages), turn)
        return symbol(emit.resize(code, stage, t.index), 0, stages - 1)

    def _is_odd(self, turn: Value) -> Value:
        return emit.compare(self.code, "uge", turn, self.plan.stages)

    def _next(self, turn: Value) -> Value:
        is_last = emit.compare(self.code, "eq", turn, 2 * self.plan.stages - 1)
        return emit.select(self.code, is_last, 0, emit.arith(self.code, "addi", turn, 1))

    def _wait(self, barriers: Value, stage: Size, phase: Value) -> None:
        patience, at = self.code.constant(_PATIENCE), self.code.value(stage)
        self.code.op("nvgpu.mbarrier.try_wait.parity", barriers, phase, patience, at)

    def _release(self, stage: Value, is_used: Condition, lane: Size) -> None:
        def arrive() -> None:
            self.code.op("nvgpu.mbarrier.arrive", self.empty, stage, to=nvgpu.BARRIER_TOKEN)

        self.code.when(self.code.all([is_used, self.code.equal(lane, 0)]), arrive)

    def load(self, turn: Value, corners: Iterable[tuple[int, list[Value]]]) -> Value:
        """Fill a stage. Each corner is that of a panel of the first or the second factor."""
        code, stage = self.code, self._stage(turn)
        at, start = code.value(stage), stage * self.stage_bytes
        self._wait(self.empty, stage, emit.arith(code, "xori", self._is_odd(turn), 1))
        code.op("nvgpu.mbarrier.arrive.expect_tx", self.full, code.constant(self.stage_bytes), at)
        for number, (side, corner) in enumerate(corners):
            map = self.maps[side]
            assert isinstance(map.type, nvgpu.TensorMap)
            shape = [size or 0 for size in map.type.tensor.shape]
            panel = code.carved(self.raw, start + number * _PANEL, shape, self.product.narrow_type)
            code.op("nvgpu.tma.async.load", panel, self.full, map, corner, at)
        return self._next(turn)

    def multiply(self, turn: Value, steps: Size, thread: Size) -> tuple[Value, Value]:
        """Gives the sums, and the next turn."""
        code, plan, element = self.code, self.plan, self.product.narrow_type
        type = nvgpu.Accumulator(t.VectorType(plan.share, self.product.type))
        shapes = (plan.share[0], plan.depth), (plan.depth, plan.columns)
        starts = thread // _WARPGROUP * plan.share[0] * PANEL_BYTES, plan.rows * PANEL_BYTES
        first, second = (not source.along_depth for source in self.sources)

        def step(number: Size, carried: Values) -> Values:
            sums, turn, previous = carried
            stage, descriptors = self._stage(turn), []
            self._wait(self.full, stage, self._is_odd(turn))
            for start, shape, map in zip(starts, shapes, self.maps, strict=True):
                view = code.carved(self.raw, stage * self.stage_bytes + start, shape, element)
                tile = nvgpu.TileDescriptor(t.as_memref(view.type))
                descriptors.append(code("nvgpu.warpgroup.generate.descriptor", view, map, to=tile))
            # This product stays in flight. The one before it has ended, so its stage is free.
            options = {"waitGroup": 1, "transposeA": first, "transposeB": second}
            sums = code("nvgpu.warpgroup.mma", *descriptors, sums, **options)
            self._release(previous, code.less(0, number), thread % _WARP)
            return [sums, self._next(turn), code.value(stage)]

        zeros = code("nvgpu.warpgroup.mma.init.accumulator", to=type)
        sums, turn, last = code.loop(0, steps, step, [zeros, turn, code.constant(0)], unroll=1)
        code.op("nvvm.wgmma.wait.group.sync.aligned", group=0)
        self._release(last, code.less(0, steps), thread % _WARP)
        return sums, turn

    def store(self, sums: Value, thread: Size, output: Output) -> None:
        """A warp's 16 rows pass through its patch a strip at a time, to become vectors."""
        code, plan, type = self.code, self.plan, self.product.type
        warp, lane = thread // _WARP, thread % _WARP
        count = plan.threads // _WARP * _PATCH
        patch = code.carved(self.raw, plan.stages * self.stage_bytes, [count], type)

        def put(strip: int) -> None:
            for at in range(_STRIP // 8):
                first, four = (strip * _STRIP // 8 + at) * 4, t.VectorType((4,), type)
                own = code("mlirun.own_sums", sums, to=four, first=first)
                put_fragment(code, own, patch, warp * _PATCH + at * 8, _PITCH, lane)

        def strip(number: Size, _: Values) -> None:
            for at in range(plan.columns // _STRIP):
                code.when(code.equal(number, at), partial(put, at))
            code.op("nvvm.bar.warp.sync", code.constant(-1, t.i32))
            corner = warp * 16, number * _STRIP
            output.drain(patch, warp * _PATCH, (16, _STRIP), _PITCH, corner, (_WARP, lane))
            code.op("nvvm.bar.warp.sync", code.constant(-1, t.i32))

        code.loop(0, plan.columns // _STRIP, strip, unroll=1)


def _stage_bytes(plan: Tiles) -> int:
    return (plan.rows + plan.columns) * PANEL_BYTES


def launch_hopper(code: Code, sources: Sequence[Source], plan: Tiles, partials: Partials) -> None:
    product, runs = sources[0].product, sources[0].depth
    extents = plan.rows, plan.columns
    boxes = [source.boxes(extent) for source, extent in zip(sources, extents, strict=True)]
    depth = Boxes(runs, [1] * (len(runs) - 1) + [plan.depth])
    maps = [source.map(own) for source, own in zip(sources, boxes, strict=True)]
    grid = Grid(product, boxes[0].count // plan.rows, boxes[1].count // plan.columns, plan.parts)
    every_step = depth.count // plan.depth
    each = parts(every_step, plan.parts)
    blocks = least(grid.blocks, code.target.processors * plan.blocks_together)

    def corners(tile: Tile, step: Size) -> Iterator[tuple[int, list[Value]]]:
        known = {run: tile.batch.counters[run.axis] for run in product.batch_runs}
        known.update(zip(runs, depth.counters(tile.part * each + step, 0), strict=True))
        for side, box in enumerate((tile.row, tile.column)):
            for place in range(0, extents[side], PANEL_ROWS):
                known.update(zip(boxes[side].runs, boxes[side].counters(box, place), strict=True))
                yield side, sources[side].corner(known)

    def kernel(block: Size, thread: Size) -> None:
        code.fit_together(plan.blocks_together)
        ring, is_loader = _Ring(code, plan, sources, maps), code.equal(thread, plan.threads)
        code.when(is_loader, ring.prepare)
        code.barrier()

        def for_each_tile(work: Callable[[Tile, Value, Size], Value]) -> None:
            def one(round: Size, turn: Values) -> Values:
                number = code.value(block + round * blocks)
                tile = grid.tile(symbol(number, 0, min(highest(grid.blocks), LONGEST) - 1))
                steps = clamped(every_step - tile.part * each, 0, least(each, LONGEST // 2))
                return [work(tile, turn[0], steps)]

            code.loop(
                0, parts(grid.blocks - block, blocks), one, [code.constant(0, t.i32)], unroll=1
            )

        def multiply(tile: Tile, turn: Value, steps: Size) -> Value:
            def locate(row: Size, column: Size, width: int) -> Point:
                return boxes[0].point(tile.row, row) | boxes[1].point(tile.column, column, width)

            sums, turn = ring.multiply(turn, steps, worker)
            widest = min(boxes[1].sides[-1], stored_width(product.nest, boxes[1].runs))
            output = Output(Evaluator(code, product.nest), partials, tile, locate, widest)
            ring.store(sums, worker, output)
            return turn

        def load(tile: Tile, turn: Value, steps: Size) -> Value:
            def step(number: Size, turn: Values) -> Values:
                return [ring.load(turn[0], corners(tile, number))]

            return code.loop(0, steps, step, [turn], unroll=1)[0]

        worker = symbol(code.value(thread), 0, plan.threads - 1)
        code.when(
            code.less(thread, plan.threads),
            partial(for_each_tile, multiply),
            lambda: code.when(is_loader, partial(for_each_tile, load)),
        )

    shared = plan.stages * _stage_bytes(plan) + plan.threads // _WARP * _PATCH * 4
    code.launch(blocks, plan.threads + _WARP, plan, kernel, shared)
