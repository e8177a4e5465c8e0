"""Choosing the plan of elementwise work or of reductions."""

from __future__ import annotations

from dataclasses import replace

from mlirun.builders.launches import BLOCK
from mlirun.ir import types as t
from mlirun.passes.schedule.nests.model import Access, Choosing, Nest, Run, runs_of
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
from mlirun.targets.target import Target

_SHORT = 16  # A reduction of fewer steps stays with one thread.
_BLOCKS_ON_EACH = 8  # So many fill a GPU's multiprocessor.
_IN_FLIGHT = 4
_MOST_WRITTEN_OUT = 36  # Steps.
_CORE_SHARE = 1 << 15  # Elements that are worth handing to another core.
_MOST_CORE_PARTS = 64


def literal(nest: Nest) -> Sweep:
    """A thread for each output, which reduces as the op is written; many for a lone output."""
    if nest.parallel or nest.is_ordered or not nest.inner or nest.sweeps > 1:
        return Sweep(BLOCK, is_literal=not nest.replaced)
    count = clamped(nest.count(nest.inner) // (BLOCK * BLOCK), 1, 1024)
    return Sweep(BLOCK, along_inner=True, lanes=BLOCK, parts=1 if nest.replaced else count)


class _Shape:
    """What the heuristics of all devices look at."""

    def __init__(self, nest: Nest) -> None:
        self.nest = nest
        self.accesses = [each for each in nest.accesses if each.memref]
        every = (*nest.parallel, *nest.inner)
        blank = Access(None, 0, {})
        self.leader = max(self.accesses, key=lambda x: len(x.strides.keys() & every), default=blank)
        self.outer = runs_of(nest.parallel, nest.sizes, nest.accesses)
        self.inner = runs_of(nest.inner, nest.sizes, nest.accesses)
        self.steps = nest.count(nest.inner)
        self.is_window = any(each.is_window for each in self.accesses)
        self.chooses = any(isinstance(each, Choosing) for each in nest.reductions)
        self.can_split = nest.sweeps == 1 and bool(nest.rounds) and not nest.replaced
        self.along_inner = self._is_along_inner()
        self.runs = self.inner if self.along_inner else self.outer

    def _is_along_inner(self) -> bool:
        nest, leader = self.nest, self.leader
        if not nest.inner or nest.is_ordered or guess(self.steps) < _SHORT:
            return False
        if guess(nest.count(nest.parallel)) < _SHORT // 2:
            return True
        inner, outer = (leader.distance(x[-1]) or 1 << 62 for x in (nest.inner, nest.parallel))
        return inner <= outer and not self.is_window

    def element_bytes(self) -> int:
        axis = self.runs[-1].axis
        moving = (each for each in self.accesses if axis in each.strides)
        return max((t.byte_size(each.element) for each in moving), default=4)

    def vectors(self, runs: list[Run], width: int) -> Size:
        return self.nest.count(axis for run in runs[:-1] for axis in run.axes) * (
            parts(runs[-1].size, width) if runs else 1
        )

    def turned_axis(self) -> int | None:
        """The axis along which an input runs, if the output runs along another."""
        last = self.outer[-1]
        for run in self.outer[:-1] if not self.nest.inner and self.nest.has_lanes else ():
            is_wide = min(guess(run.size), guess(last.size)) >= 3
            if is_wide and any(x.is_turned(run.axis, last.axis) for x in self.accesses):
                return run.axis
        return None


def on_gpu(nest: Nest, target: Target) -> Sweep | Turn | Choice:
    shape = _Shape(nest)
    if not nest.parallel and not nest.inner:
        return Sweep(1)
    if shape.outer and (axis := shape.turned_axis()) is not None:
        sides = [run for run in shape.outer if run.axis == axis] + shape.outer[-1:]
        dense = [(x, run) for run in sides for x in shape.accesses if x.strides.get(run.axis) == 1]
        aligned = min(access.aligned_width(run, 8) for access, run in dense)
        width = min(16 // shape.element_bytes(), max(aligned, 4))
        across = guess(power_of_two(least(parts(shape.outer[-1].size, width), 8)))
        down = guess(power_of_two(parts(nest.count([axis]), width)))
        across = max(across, min(BLOCK // down, 32)) if across == 8 and down < 4 else across
        return Turn(axis, width, (BLOCK // across, across), BLOCK)
    width = _gpu_width(shape)
    if not nest.inner:
        is_large = nest.has_lanes and guess(nest.count(nest.parallel), 1 << 30) >= 1 << 20
        in_flight = 16 // (width * shape.element_bytes()) if is_large else 1
        return Sweep(BLOCK, width, repeat=max(min(in_flight, _IN_FLIGHT), 1))
    return (_rows_on_gpu if shape.along_inner else _columns_on_gpu)(shape, width, target)


def _gpu_width(shape: _Shape) -> int:
    nest = shape.nest
    if not nest.has_lanes or not shape.runs or (shape.chooses and not shape.along_inner):
        return 1
    last, size = shape.runs[-1], shape.element_bytes()
    if shape.is_window:
        return max(4 // size, 1)
    return shape.leader.aligned_width(last, min(16 // size, guess(power_of_two(last.size))))


def _parts(shape: _Shape, blocks: Size, trips: Size, target: Target) -> Size:
    """Enough to fill the device, while each is still worth a second launch."""
    filling = target.processors * _BLOCKS_ON_EACH
    return most(least(filling // blocks, trips // 4), 1) if shape.can_split else 1


def _rows_on_gpu(shape: _Shape, width: int, target: Target) -> Sweep | Choice:
    length = shape.inner[-1].size
    is_narrow = shape.element_bytes() < 4 or bool(shape.nest.replaced)
    if divides(width, length) or (
        shape.nest.sweeps == 1 and (is_narrow or (len(shape.inner) == 1 and not shape.outer))
    ):
        return _rows_of_width(shape, width, target)
    scalars = _rows_of_width(shape, 1, target)
    if isinstance(length, int):
        return scalars
    # Masks within vectors would take the registers that the row needs.
    vectors = replace(_rows_of_width(shape, width, target), has_whole_vectors=True)
    return Choice(width - length % width, width, vectors, replace(scalars, parts=vectors.parts))


def _rows_of_width(shape: _Shape, width: int, target: Target) -> Sweep:
    nest, count = shape.nest, shape.vectors(shape.inner, width)
    unroll = _IN_FLIGHT * (2 if width == 1 else 1) if nest.has_lanes else 1
    is_open = nest.sweeps > 1 and not isinstance(count, int)
    unroll *= 2 if is_open else 1  # More work for each thread pays for its arithmetic.
    is_roomy = nest.sweeps > 1 and not (is_open and width > 1) and target.most_threads > BLOCK
    most_lanes = 2 * BLOCK if is_roomy else BLOCK
    fewest = 2 if is_open and width > 1 else 8  # Fewer would waste much of each cache line.
    lanes = clamped(
        power_of_two(parts(count, unroll)), least(power_of_two(count), fewest), most_lanes
    )
    if isinstance(count, int):
        unroll = max(min(guess(parts(count, lanes)), 2 * unroll if nest.sweeps > 1 else unroll), 1)
    threads = max(highest(lanes), BLOCK // 2)
    blocks = parts(nest.count(nest.parallel), threads // lanes)
    split = _parts(shape, blocks, count // (lanes * unroll), target)
    together = (3 if width > 1 else 2) if is_open else 1
    return Sweep(
        threads, width, True, lanes=lanes, unroll=unroll, parts=split, blocks_together=together
    )


def _stacked(shape: _Shape, plan: Sweep) -> Sweep:
    """With small windows written out, and several outputs that share their loads."""
    steps = shape.steps
    if not shape.is_window or not isinstance(steps, int) or not shape.nest.has_lanes:
        return plan
    heights = [x for x in (4, 2) if x * steps <= _MOST_WRITTEN_OUT and len(shape.outer) > 1]
    height = next(
        (x for x in heights if -guess(shape.outer[-2].size) % x * 6 < guess(shape.outer[-2].size)),
        1,
    )
    unroll = steps if 0 < steps <= _MOST_WRITTEN_OUT else 1
    return replace(plan, repeat=height, is_stacked=height > 1, unroll=unroll)


def _columns_on_gpu(shape: _Shape, width: int, target: Target) -> Sweep:
    nest, count = shape.nest, shape.vectors(shape.outer, width)
    is_short = guess(shape.steps) < _SHORT or (shape.is_window and len(shape.inner) > 1)
    if nest.is_ordered or is_short:
        unroll = _IN_FLIGHT if nest.has_lanes and not is_short else 1
        return _stacked(shape, Sweep(BLOCK if is_short else BLOCK // 4, width, unroll=unroll))
    wanted = clamped(power_of_two(target.processors * _BLOCKS_ON_EACH * BLOCK // 2 // count), 1, 8)
    spare = power_of_two(BLOCK // least(power_of_two(count), BLOCK))
    lanes = least(most(wanted, spare), power_of_two(shape.steps // _IN_FLIGHT))
    unroll = _IN_FLIGHT if nest.has_lanes else 1
    split = _parts(shape, parts(count, BLOCK // lanes), shape.steps // (lanes * unroll), target)
    return Sweep(BLOCK, width, lanes=lanes, unroll=unroll, parts=split)


def on_cpu(nest: Nest, target: Target) -> Sweep | Turn:
    shape = _Shape(nest)
    if not nest.parallel and not nest.inner:
        return Sweep(1)
    if not nest.has_lanes or not shape.runs or guess(shape.runs[-1].size) < 3:
        return literal(nest)  # The CPU's fast path finds lanes across threads.
    native = target.vector_bytes // max(shape.element_bytes(), 4)
    if shape.outer and (axis := shape.turned_axis()) is not None:
        return Turn(axis, min(native, 8), (4, 16), 1)
    length = guess(shape.runs[-1].size)
    # Several vectors of a reduction hide the latency of each.
    width = native * (
        1 if not nest.inner else 4 if shape.along_inner else 2 if shape.is_window else 8
    )
    while width > native and (length < width or (length < 8 * width and length % width)):
        width //= 2
    width = min(width, guess(power_of_two(length)))
    is_literal = shape.chooses and not shape.along_inner
    if is_literal and nest.replaced:
        return Sweep(1)
    each = shape.steps * (1 if shape.along_inner else width)
    serial = most(_CORE_SHARE // each, 1)
    blocks = parts(shape.vectors(shape.outer, 1 if shape.along_inner else width), serial)
    split: Size = 1
    if shape.can_split and not nest.is_ordered and not is_literal and not shape.is_window:
        split = most(least(_MOST_CORE_PARTS // blocks, each // _CORE_SHARE), 1)
    return Sweep(1, width, shape.along_inner, serial=serial, parts=split, is_literal=is_literal)
