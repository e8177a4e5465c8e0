"""How a Hopper card's copy engine (TMA) sees a product's factors: as boxes of strided arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from mlirun.ir import types as t
from mlirun.passes.schedule.nests.model import Run
from mlirun.passes.schedule.nests.products import Factor, Product
from mlirun.passes.schedule.nests.sizes import guess, highest, lowest

PANEL_ROWS, PANEL_BYTES = 64, 128  # What one copy moves. A row is as wide as the swizzle.

LONGEST = 1 << 31

_MOST_OWN_RUNS = 3  # A tensor map has five dimensions: these, the depth, and one for all else.
_USUAL_SIDE = 56  # Of an image whose size is dynamic.


def depth_of(product: Product) -> int:
    return PANEL_BYTES // t.byte_size(product.narrow_type)


def _used(size: int, side: int) -> float:
    return size / (size + -size % side) if size else 0


def depth_runs(product: Product) -> list[Run]:
    """A panel goes along only the last, so that is the one that fills panels best."""

    def merit(run: Run) -> tuple[float, int]:
        used = _used(guess(run.size), depth_of(product))
        return round(used * 2), -min(factor.distance(run.axis) for factor in product.factors)

    best = max(product.depth_runs, key=merit)
    return [*(run for run in product.depth_runs if run is not best), best]


def suits(product: Product) -> bool:
    runs, nest = depth_runs(product), product.nest
    counts = (nest.count([*product.batch, *x.axes, *product.depth]) for x in product.factors)
    sizes = [run.size for run in (*runs, *product.rows.runs, *product.columns.runs)]
    return (
        all(len(factor.runs) <= _MOST_OWN_RUNS for factor in product.factors)
        and all(lowest(size) < LONGEST and highest(size) > 0 for size in sizes)
        and all(lowest(count) < 4 * LONGEST for count in counts)
        and (len(runs) == 1 or _used(guess(runs[-1].size), depth_of(product)) >= 0.45)
    )


def along_depth(product: Product, factor: Factor) -> bool:
    """Whether the rows of its panels do. The tensor cores transpose only elements of 16 bits."""
    own, deep = factor.runs[-1], depth_runs(product)[-1]
    return (
        t.byte_size(product.narrow_type) != 2
        or factor.distance(deep.axis) <= factor.distance(own.axis)
        or any(access.is_window for access in factor.accesses)
        or (len(factor.runs) > 1 and _used(guess(own.size), PANEL_ROWS) < 0.7)
    )


def _factorings(count: int, places: int) -> Iterator[tuple[int, ...]]:
    if places == 1:
        yield (count,)
        return
    for side in (1 << at for at in range(count.bit_length())):
        yield from ((*rest, side) for rest in _factorings(count // side, places - 1))


def _sizes(factor: Factor) -> Sequence[int]:
    *outer, last = factor.runs
    if not outer:
        return [guess(last.size)]
    return [guess(outer[0].size, 1), *(guess(run.size, _USUAL_SIDE) for run in factor.runs[1:])]


def tile_sides(product: Product, factor: Factor, extent: int) -> tuple[int, ...]:
    """For each of a factor's own runs, that of a tile with so many rows."""
    sizes, narrowest = _sizes(factor), 1 if along_depth(product, factor) else PANEL_ROWS

    def merit(box: tuple[int, ...]) -> tuple[float, tuple[int, ...]]:
        used = prod(map(_used, sizes, box))
        # Short rows of the output waste stores.
        stored = min(box[-1], 32) ** 0.15 if factor is product.columns else 1
        return used * stored, box[::-1]

    return max((x for x in _factorings(extent, len(sizes)) if x[-1] >= narrowest), key=merit)
