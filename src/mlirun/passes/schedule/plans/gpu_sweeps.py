"""Choosing the plan of elementwise work or of reductions on a GPU."""

from __future__ import annotations

from dataclasses import replace

from mlirun.builders.launches import BLOCK
from mlirun.passes.schedule.nests.model import Nest, Run
from mlirun.passes.schedule.nests.sizes import (
    Size,
    clamped,
    divides,
    guess,
    highest,
    least,
    most,
    parts,
    power_of_two,
)
from mlirun.passes.schedule.plans.model import Choice, Sweep, Turn
from mlirun.passes.schedule.plans.shapes import SHORT, Shape, vectors_in
from mlirun.targets.target import Target

_BLOCKS_ON_EACH = 8  # So many fill a multiprocessor.
_IN_FLIGHT = 4  # Vectors, for each thread.
_MOST_WRITTEN_OUT = 36  # Steps of windows.
_LARGE = 1 << 20  # Elements.


def plan(nest: Nest, target: Target) -> Sweep | Turn | Choice:
    shape = Shape(nest)
    if turned := shape.turned:
        return _turn(shape, turned, target)
    width = _width(shape, target)
    if nest.inner:
        return (_rows if shape.along_inner else _columns)(shape, width, target)
    is_large = nest.has_lanes and guess(nest.count(nest.parallel), _LARGE) >= _LARGE
    repeat = target.vector_bytes // (width * shape.element_bytes) if is_large else 1
    return Sweep(BLOCK, width, repeat=min(max(repeat, 1), _IN_FLIGHT))


def _turn(shape: Shape, turned: Run, target: Target) -> Turn:
    sides = turned, shape.outer[-1]
    dense = [(x, run) for run in sides for x in shape.accesses if x.strides.get(run.axis) == 1]
    aligned = min(access.aligned_width(run, 8) for access, run in dense)
    width = min(target.vector_bytes // shape.element_bytes, max(aligned, 4))
    down, across = (guess(power_of_two(parts(run.size, width))) for run in sides)
    across = min(across, 32 if down < 4 else 8)  # Eight vectors fill a cache line.
    return Turn(turned.axis, width, (BLOCK // across, across), BLOCK)


def _width(shape: Shape, target: Target) -> int:
    if not shape.nest.has_lanes or not shape.runs or (shape.chooses and not shape.along_inner):
        return 1
    last = shape.runs[-1]
    windows = (each for x in shape.accesses for each in x.dimensions if each.is_window)
    if any(last.axis in dict(each.factors) for each in windows):  # They are seldom aligned.
        return max(4 // shape.element_bytes, 1)
    widest = min(target.vector_bytes // shape.element_bytes, guess(power_of_two(last.size)))
    widest = min(widest, 4) if shape.is_window else widest
    return shape.leader.aligned_width(last, widest)


def _parts(shape: Shape, blocks: Size, trips: Size, target: Target) -> Size:
    """Enough to fill the device, while each is still worth a second launch."""
    filling = target.processors * _BLOCKS_ON_EACH
    return most(least(filling // blocks, trips // 4), 1) if shape.can_split else 1


def _rows(shape: Shape, width: int, target: Target) -> Sweep | Choice:
    """Rows that are no whole vectors are misaligned, and their masks take registers."""
    nest, length = shape.nest, shape.inner[-1].size
    is_one_row = len(shape.inner) == 1 and not shape.outer
    loses_little = is_one_row or shape.element_bytes < 4 or bool(nest.replaced)
    vectors, scalars = (_rows_of_width(shape, each, target) for each in (width, 1))
    if divides(width, length) or (nest.sweeps == 1 and loses_little):
        return vectors
    if isinstance(length, int):
        return scalars
    whole, scalars = replace(vectors, has_whole_vectors=True), replace(scalars, parts=vectors.parts)
    return Choice(width - length % width, width, whole, scalars)


def _rows_of_width(shape: Shape, width: int, target: Target) -> Sweep:
    nest, count = shape.nest, vectors_in(shape.inner, width)
    unroll = _IN_FLIGHT * (2 if width == 1 else 1) if nest.has_lanes else 1
    fewest, most_lanes, together = 8, BLOCK, 1  # Fewer lanes waste much of each cache line.
    if nest.sweeps > 1 and target.most_threads > BLOCK:
        most_lanes = 2 * BLOCK  # Then longer rows stay in registers.
    if nest.sweeps > 1 and not isinstance(count, int):
        unroll, together = 2 * unroll, 2  # More work for each thread pays for its arithmetic.
        if width > 1:
            fewest, most_lanes = 2, BLOCK
            together += sum(map(nest.is_inner, shape.accesses)) <= 2
    lanes = power_of_two(parts(count, unroll))
    lanes = clamped(lanes, least(power_of_two(count), fewest), most_lanes)
    if isinstance(count, int):
        unroll = min(guess(parts(count, lanes)), unroll * (2 if nest.sweeps > 1 else 1))
    threads = max(highest(lanes), BLOCK // 2)
    blocks = parts(nest.count(nest.parallel), threads // lanes)
    split = _parts(shape, blocks, count // (lanes * unroll), target)
    return Sweep(
        threads, width, True, lanes=lanes, unroll=unroll, parts=split, blocks_together=together
    )


def _columns(shape: Shape, width: int, target: Target) -> Sweep:
    nest, count = shape.nest, vectors_in(shape.outer, width)
    unroll = _IN_FLIGHT if nest.has_lanes else 1
    if guess(shape.steps) < SHORT or (shape.is_window and len(shape.inner) > 1):
        return _windows(shape, width)
    if nest.is_ordered:
        return Sweep(BLOCK // 4, width, unroll=unroll)
    filling = target.processors * _BLOCKS_ON_EACH * BLOCK // 2
    wanted = clamped(power_of_two(filling // count), 1, 8)
    spare = BLOCK // least(power_of_two(count), BLOCK)
    lanes = least(most(wanted, spare), power_of_two(shape.steps // _IN_FLIGHT))
    split = _parts(shape, parts(count, BLOCK // lanes), shape.steps // (lanes * unroll), target)
    return Sweep(BLOCK, width, lanes=lanes, unroll=unroll, parts=split)


def _windows(shape: Shape, width: int) -> Sweep:
    """Small ones are written out, for several outputs that share their loads."""
    steps = guess(shape.steps)
    if not shape.is_window or not shape.nest.has_lanes or steps > _MOST_WRITTEN_OUT:
        return Sweep(BLOCK, width)
    rows = guess(shape.outer[-2].size) if len(shape.outer) > 1 else 1
    fitting = (
        x
        for x in (4, 2)
        if x * steps * max(width // 2, 1) <= _MOST_WRITTEN_OUT and -rows % x * 6 < rows
    )
    height = next(fitting, 1)
    return Sweep(BLOCK, width, repeat=height, unroll=steps, is_stacked=height > 1)
