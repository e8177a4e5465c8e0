"""Upstream's way from `scf.parallel` to `gpu.launch`: tile, map to processors, convert."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mlirun.builders import emit, launches
from mlirun.builders.blocks import move_body
from mlirun.builders.emit import Size
from mlirun.builders.nests import Range, for_nest, parallel, ranges_of, settled
from mlirun.ir.affine import Dim, Symbol
from mlirun.ir.attributes import ArrayAttr, DialectAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.passes.manager.base import Context, Pass

_MAPPING = "mapping"
_PROCESSORS = [f"{level}_{axis}" for level in ("block", "thread") for axis in "xyz"]
_IDENTITY = "(d0) -> (d0)"
_ENTRY = re.compile(r"processor\s*=\s*(\w+)\s*,\s*map\s*=(.*),\s*bound\s*=(.*)", re.DOTALL)
_IS_IDENTITY = re.compile(r"\((\w+)\)->\(\1\)")


@dataclass(frozen=True)
class TileParallelLoops(Pass):
    """Split each innermost scf.parallel into a loop over tiles and a loop inside a tile."""

    name = "scf-parallel-loop-tiling"

    parallel_loop_tile_sizes: tuple[int, ...] = ()
    no_min_max_bounds: bool = False

    def __post_init__(self) -> None:
        if min(self.parallel_loop_tile_sizes, default=1) < 1:
            raise ValueError("needs positive tile sizes")

    def run(self, op: Operation, context: Context) -> None:
        loops = op.find("scf.parallel")
        outer = {each.enclosing("scf.parallel") for each in loops}
        for loop in loops:
            if loop not in outer and not loop.results:
                self._tile(Builder.before(loop), loop)

    def _tile(self, b: Builder, loop: Operation) -> None:
        ranges = ranges_of(loop)
        sizes = [*self.parallel_loop_tile_sizes, *[1] * len(ranges)][: len(ranges)]
        spans = [emit.multiply(b, settled(x.step), n) for x, n in zip(ranges, sizes, strict=True)]
        trips = [each.trips(b) for each in ranges]
        ragged = [
            at for at, (n, size) in enumerate(zip(trips, sizes, strict=True))
            if size > 1 and (isinstance(n, Value) or n % size)
        ]  # fmt: skip

        def tile(starts: list[Value]) -> Sequence[Value]:
            lengths = list(spans)
            for at in () if self.no_min_max_bounds else ragged:
                left = emit.arith(b, "subi", ranges[at].upper, starts[at])
                lengths[at] = emit.arith(b, "minsi", spans[at], left)

            def point(offsets: list[Value]) -> Sequence[Value]:
                counters = [emit.arith(b, "addi", *x) for x in zip(starts, offsets, strict=True)]
                with b.at(b.block, b.anchor):
                    for at in ragged if self.no_min_max_bounds else ():
                        _enter_if(b, emit.compare(b, "slt", counters[at], ranges[at].upper))
                    move_body(b, loop.body, counters)
                return ()

            parallel(b, [Range(0, n, x.step) for n, x in zip(lengths, ranges, strict=True)], point)
            return ()

        parallel(b, [x._replace(step=span) for x, span in zip(ranges, spans, strict=True)], tile)
        loop.erase()


def _enter_if(b: Builder, condition: Value) -> None:
    """Go on building inside a new `scf.if`."""
    emit.if_(b, condition, lambda: None)
    made = b.anchor.previous if b.anchor else b.block.last
    assert made is not None
    b.block, b.anchor = made.body, made.body.first


@dataclass(frozen=True)
class MapParallelLoops(Pass):
    """Assign outermost parallel loops to blocks, and those inside them to threads."""

    name = "gpu-map-parallel-loops"

    mapping_policy: str = "outermost-first"

    def __post_init__(self) -> None:
        if self.mapping_policy not in ("outermost-first", "innermost-first"):
            raise ValueError("needs a mapping-policy of outermost-first or innermost-first")

    def run(self, op: Operation, context: Context) -> None:
        levels: dict[Operation | None, int] = {}
        for loop in op.find("scf.parallel"):
            is_reached = loop.parent in levels or not loop.enclosing("scf.parallel")
            if is_reached and _MAPPING not in loop.attrs:
                level = levels[loop] = levels.get(loop.parent, -1) + 1
                axes = range(len(loop.body.args))
                order = axes if self.mapping_policy == "outermost-first" else reversed(axes)
                loop.attrs[_MAPPING] = ArrayAttr(tuple(_entry(level, axis) for axis in order))


def _entry(level: int, axis: int) -> DialectAttr:
    processor = _PROCESSORS[3 * level + axis] if level < 2 and axis < 3 else "sequential"
    body = f"processor = {processor}, map = {_IDENTITY}, bound = {_IDENTITY}"
    return DialectAttr("gpu.loop_dim_map", body)


def _processors(loop: Operation) -> list[int | None]:
    """For each counter, the place of its id among a launch's; None if it is sequential."""
    entries = getattr(loop.attrs[_MAPPING], "items", ())
    matches = [_ENTRY.fullmatch(getattr(entry, "body", None) or "") for entry in entries]
    names = [match[1] for match in matches if match and match[1] in (*_PROCESSORS, "sequential")]
    if not len(names) == len(entries) == len(loop.body.args):
        raise loop.error("needs one #gpu.loop_dim_map for each counter")
    for match in filter(None, matches):
        if not all(_IS_IDENTITY.fullmatch("".join(match[at].split())) for at in (2, 3)):
            raise loop.error("has a mapping whose map or bound is not the identity: not supported")
    return [_PROCESSORS.index(name) if name in _PROCESSORS else None for name in names]


class ParallelLoopsToGpu(Pass):
    """Turn mapped scf.parallel ops into gpu.launch ops."""

    name = "convert-parallel-loops-to-gpu"

    def run(self, op: Operation, context: Context) -> None:
        for loop in op.find("scf.parallel"):
            is_free = loop.block and not loop.enclosing("gpu.launch", "gpu.module")
            if is_free and _MAPPING in loop.attrs and not loop.results:
                _convert(loop)


def _nest(root: Operation) -> list[Operation]:
    """The mapped loops from `root` inwards, as far as only pure ops stand beside them."""
    nest = [root]
    while True:
        *ops, _ = nest[-1].body.ops()
        busy = [op for op in ops if not op.has("pure")]
        inner = busy[0] if len(busy) == 1 else None
        if not inner or inner.name != root.name or _MAPPING not in inner.attrs or inner.results:
            return nest
        nest.append(inner)


def _outside(root: Operation, size: Size, is_upper: bool) -> Size | None:
    """A bound as the host knows it. For an upper one, a larger value will do."""
    size = settled(size)
    if isinstance(size, int) or not root.defines(size):
        return size
    limits: list[Size | None] = []
    if is_upper and (least := size.made_by("arith.minsi")):
        limits += [_outside(root, value, True) for value in least.operands]
    elif is_upper and (least := size.made_by("affine.min")):
        for expr in least["map"].results:
            if isinstance(expr, Dim | Symbol):
                place = expr.position + least["map"].dims * isinstance(expr, Symbol)
                limits.append(_outside(root, least.operands[place], True))
            elif isinstance(expr, int):
                limits.append(expr)
    return next((limit for limit in limits if limit is not None), None)


def _convert(root: Operation) -> None:
    b = Builder.before(root)
    sizes: dict[int, Size] = {}
    plans = []
    for loop in _nest(root):
        places = _processors(loop)
        for at, (place, bounds) in enumerate(zip(places, ranges_of(loop), strict=True)):
            known = [_outside(root, bound, part == 1) for part, bound in enumerate(bounds)]
            parts = [part for part in known if part is not None]
            if place in sizes or len(parts) < 3:
                places[at] = None
            elif place is not None:
                sizes[place] = launches.parts_of(b, Range(*parts).trips(b), 1)
        plans.append((loop, places))
    extents = [sizes.get(place, 1) for place in range(6)]
    body = launches.launch(b, extents[:3], extents[3:]).body
    body.insert(root, body.first)
    for loop, places in plans:
        _distribute(loop, [None if place is None else body.args[place] for place in places])


def _distribute(loop: Operation, ids: list[Value | None]) -> None:
    b, ranges = Builder.before(loop), ranges_of(loop)
    counters = {at: ranges[at].counter(b, id) for at, id in enumerate(ids) if id}
    for at, counter in counters.items():
        bounds = [settled(bound) for bound in ranges[at]]
        is_static = all(isinstance(bound, int) for bound in bounds)
        if not is_static or not ranges[at].trips(b):
            _enter_if(b, emit.compare(b, "slt", counter, ranges[at].upper))
    serial = [at for at, id in enumerate(ids) if id is None]

    def step(values: list[Value], _: list[Value]) -> Sequence[Value]:
        counters.update(zip(serial, values, strict=True))
        return move_body(b, loop.body, [counters[at] for at in range(len(ids))])

    for_nest(b, [ranges[at] for at in serial], step)
    loop.erase()
