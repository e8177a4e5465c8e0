"""What the heuristics for elementwise work and reductions look at, on every device."""

from __future__ import annotations

from mlirun.builders.launches import BLOCK
from mlirun.ir import types as t
from mlirun.passes.schedule.nests.model import Access, Choosing, Nest, Run, runs_of
from mlirun.passes.schedule.nests.sizes import Size, clamped, guess, parts, total
from mlirun.passes.schedule.plans.model import Sweep

SHORT = 16  # A reduction of fewer steps stays with one thread.

_FEW_OUTPUTS, _FAR = 8, 1 << 62


class Shape:
    def __init__(self, nest: Nest) -> None:
        self.nest = nest
        self.accesses = [each for each in nest.accesses if each.memref]
        every = {*nest.parallel, *nest.inner}
        # The access that moves the most data.
        self.leader = max(
            self.accesses, key=lambda x: len(every & x.strides.keys()), default=Access(None, 0, {})
        )
        self.outer = runs_of(nest.parallel, nest.sizes, nest.accesses)
        self.inner = runs_of(nest.inner, nest.sizes, nest.accesses)
        self.steps = nest.count(nest.inner)
        self.is_window = any(each.is_window for each in self.accesses)
        self.chooses = any(isinstance(each, Choosing) for each in nest.reductions)
        self.can_split = nest.sweeps == 1 and bool(nest.rounds) and not nest.replaced
        self.along_inner = self._is_along_inner()
        self.runs = self.inner if self.along_inner else self.outer  # Where vectors lie.

    def _is_along_inner(self) -> bool:
        nest = self.nest
        if not nest.inner or nest.is_ordered or guess(self.steps) < SHORT:
            return False
        if guess(nest.count(nest.parallel)) < _FEW_OUTPUTS:
            return True
        inner, outer = (self.leader.distance(x[-1]) or _FAR for x in (nest.inner, nest.parallel))
        return inner <= outer and not self.is_window

    @property
    def element_bytes(self) -> int:
        """Of the widest elements that form vectors."""
        moving = (x for x in self.accesses for run in self.runs[-1:] if run.axis in x.strides)
        return max((t.byte_size(each.element) for each in moving), default=4)

    @property
    def turned(self) -> Run | None:
        """The run along which an input lies, if the output lies along another."""
        if self.nest.inner or not self.nest.has_lanes or not self.outer:
            return None
        *others, last = self.outer
        wide = (run for run in others if min(guess(run.size), guess(last.size)) >= 3)
        turned = (x for x in wide if any(y.is_turned(x.axis, last.axis) for y in self.accesses))
        return next(turned, None)


def vectors_in(runs: list[Run], width: int) -> Size:
    return total(parts(run.size, width if run is runs[-1] else 1) for run in runs)


def literal(nest: Nest) -> Sweep:
    """A thread for each output, which reduces as the op is written; many for a lone output."""
    if nest.parallel or nest.is_ordered or not nest.inner or nest.sweeps > 1:
        return Sweep(BLOCK, is_literal=not nest.replaced)
    count = clamped(nest.count(nest.inner) // (BLOCK * BLOCK), 1, 1024)
    return Sweep(BLOCK, along_inner=True, lanes=BLOCK, parts=1 if nest.replaced else count)
