"""Choosing the plan of elementwise work or of reductions on the CPU."""

from __future__ import annotations

from mlirun.passes.schedule.nests.model import Nest
from mlirun.passes.schedule.nests.sizes import Size, guess, least, most, parts, power_of_two
from mlirun.passes.schedule.plans.model import Sweep, Turn
from mlirun.passes.schedule.plans.shapes import Shape, literal, vectors_in
from mlirun.targets.target import Target

_SHARE = 1 << 15  # Elements that are worth handing to another core.
_MOST_PARTS = 64  # It does not depend on the cores, so neither do the sums.
_FEW = 1 << 12  # Elements that are not worth the time to compile for lanes.
_SQUARES = 4, 16


def plan(nest: Nest, target: Target) -> Sweep | Turn:
    shape = Shape(nest)
    if not nest.has_lanes or not shape.runs or guess(shape.runs[-1].size) < 3:
        count = nest.count([*nest.parallel, *nest.inner])
        if isinstance(count, int) and count <= _FEW and not nest.inner:
            return Sweep(1, serial=max(count, 1), is_literal=True)
        return literal(nest)  # The CPU's fast path finds lanes across threads.
    native = target.vector_bytes // max(shape.element_bytes, 4)
    if turned := shape.turned:
        return Turn(turned.axis, min(native, 8), _SQUARES, 1)
    is_literal = shape.chooses and not shape.along_inner
    if is_literal and nest.replaced:
        return literal(nest)
    width = _width(shape, native)
    across = 1 if shape.along_inner else width
    serial = most(_SHARE // (shape.steps * across), 1)
    split: Size = 1
    if shape.can_split and not (nest.is_ordered or is_literal or shape.is_window):
        blocks = parts(vectors_in(shape.outer, across), serial)
        split = most(least(_MOST_PARTS // blocks, shape.steps * across // _SHARE), 1)
    return Sweep(1, width, shape.along_inner, serial=serial, parts=split, is_literal=is_literal)


def _width(shape: Shape, native: int) -> int:
    """A reduction takes several of the processor's vectors, which hide each other's latency."""
    length = guess(shape.runs[-1].size)
    several = 4 if shape.along_inner else 2 if shape.is_window else 8
    width = native * (several if shape.nest.inner else 1)
    while width > native and length < 8 * width and length % width:
        width //= 2
    return min(width, guess(power_of_two(length)))
