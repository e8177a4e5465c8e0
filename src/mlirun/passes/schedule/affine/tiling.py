"""Cutting nests of affine loops into tiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mlirun.analysis.dependences import Dependences, accesses_in
from mlirun.dialects.affine.patterns import affine_trip_count
from mlirun.ir import types as t
from mlirun.ir.affine import Expr, IntegerSet, combine
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.schedule.affine.loops import Inputs, inside, rectangular_band, yielding

_UNLISTED_SIZE = 4  # Upstream's, for the loops that `tile-sizes` does not reach.
_LARGEST_SIZE = 256


@dataclass(frozen=True)
class TileLoops(Pass):
    """Tile the outer loops of each affine nest, as far as its dependences allow."""

    name = "affine-loop-tile"

    tile_size: int = 0
    tile_sizes: tuple[int, ...] = ()
    cache_size: int = 512  # In KiB. It decides the sizes if none is given.
    separate: bool = False  # Whether whole tiles get loops of their own, with fixed trips.

    def __post_init__(self) -> None:
        if self.tile_size < 0 or min(self.tile_sizes, default=1) < 1:
            raise ValueError("needs positive tile sizes")

    def run(self, op: Operation, context: Context) -> None:
        dependences, bands = Dependences(op, context.aliases), []
        for loop in op.find("affine.for"):
            band = [] if loop.enclosing("affine.for") else rectangular_band(loop)
            while not dependences.may_interchange(band):
                band.pop()
            bands += [band] * bool(band)
        for band in bands:
            _tile(band, self._sizes(band), self.separate)

    def _sizes(self, band: Sequence[Operation]) -> list[int]:
        if self.tile_sizes and not self.tile_size:
            return [*self.tile_sizes, *[_UNLISTED_SIZE] * len(band)][: len(band)]
        return [self.tile_size or self._size_for_cache(band)] * len(band)

    def _size_for_cache(self, band: Sequence[Operation]) -> int:
        """The largest power of two for which a tile of each memref fits."""
        types = {each.memref: each.memref.type for each in accesses_in(band[0]) or ()}.values()
        arrays = [x for x in types if isinstance(x, t.MemRefType) and t.is_number(x.element)]
        size = _LARGEST_SIZE
        while (
            size > 1
            and sum(t.byte_size(x.element) * size ** min(x.rank, len(band)) for x in arrays)
            > self.cache_size << 10
        ):
            size //= 2
        return size


def _tile(band: Sequence[Operation], sizes: Sequence[int], separate: bool) -> None:
    """The band's own loops become those inside a tile."""
    inputs, b = Inputs(), Builder.before(band[0])
    starts, ends, limits = list[Expr](), list[Expr](), list[list[Expr]]()
    for loop, size in zip(band, sizes, strict=True):
        upper, trips = inputs.bounds(loop, "upper"), affine_trip_count(loop)
        tiles = inputs.loop(b, inputs.bounds(loop, "lower"), upper, size * loop["step"])
        b = inside(tiles)
        starts.append(inputs.dim(tiles.body.args[0]))
        ends.append(combine("+", starts[-1], size * loop["step"]))
        limits.append([] if trips is not None and not trips % size else upper)
    b.insert(band[0])
    for loop, start, end, upper in zip(band, starts, ends, limits, strict=True):
        inputs.set_range(loop, [start], [end, *upper], loop["step"])
    slacks = [
        combine("+", x, combine("*", end, -1))
        for end, each in zip(ends, limits, strict=True)
        for x in each
    ]
    if separate and slacks:
        map, values = inputs.map(slacks)
        is_whole = IntegerSet(map.dims, map.symbols, tuple((x, False) for x in map.results))
        regions = [yielding(b), yielding(b)]
        choice = b.op("affine.if", values, to=(), regions=regions, condition=is_whole)
        whole = inside(choice).copy(band[0], {}).find("affine.for")
        for loop, start, end in zip(whole, starts, ends, strict=False):
            inputs.set_range(loop, [start], [end], loop["step"])
        Builder.before(regions[1].blocks[0].terminator).insert(band[0])
