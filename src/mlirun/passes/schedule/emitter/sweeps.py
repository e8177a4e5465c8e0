"""The kernel of a `Sweep`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.folds import Folds
from mlirun.passes.schedule.emitter.kept_row import KeptRow
from mlirun.passes.schedule.emitter.sharing import Partials, across_threads
from mlirun.passes.schedule.emitter.spaces import Bound, Point, Space
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.model import Nest, runs_of
from mlirun.passes.schedule.nests.sizes import Size, divides, least, most, parts
from mlirun.passes.schedule.plans.model import Sweep

_Steps: TypeAlias = Sequence[tuple[Size, Point]]  # Along the inner axes, with their positions.
_Visit: TypeAlias = Callable[[_Steps, Values], "Values | None"]

_BESIDE_THE_ROW = 8  # Elements of an operand that the last sweep loads at once.


class Sweeper:
    def __init__(self, code: Code, nest: Nest, plan: Sweep, partials: Partials) -> None:
        self.code, self.nest, self.plan, self.partials = code, nest, plan, partials
        self.values = Evaluator(code, nest)
        widths = (1, plan.width) if plan.along_inner else (plan.width, 1)
        inner = nest.reductions[0].axes if plan.is_literal and nest.reductions else nest.inner
        self.outer, self.inner = (
            Space(runs_of(axes, nest.sizes, nest.accesses), width)
            for axes, width in zip((nest.parallel, inner), widths, strict=True)
        )
        if plan.has_whole_vectors:
            self.inner = self.inner.in_whole_vectors(plan.width)
        self.stacked = self.outer.runs[-2] if plan.is_stacked else None
        if self.stacked:
            *others, _, last = self.outer.runs
            stacks = self.stacked._replace(size=parts(self.stacked.size, plan.repeat))
            self.outer = replace(self.outer, runs=[*others, stacks, last])
        self.spread = 1 if plan.is_stacked else plan.repeat
        self.lane: Size = 0
        self.thread: Size = 0
        self.part: Size = 0
        self.kept = KeptRow(self.values, self.inner.count, self.outer.granule, plan.width)

    def launch(self) -> None:
        plan, outer = self.plan, self.outer
        side = plan.threads // plan.lanes
        taken = side * self.spread * plan.serial * outer.granule
        blocks = parts(outer.count, taken)

        def kernel(block: Size, thread: Size) -> None:
            self.thread = thread
            self.code.fit_together(plan.blocks_together)
            if plan.parts != 1:
                self.part, block = block // blocks, block % blocks
            if plan.along_inner:
                place, self.lane = thread // plan.lanes, thread % plan.lanes
            else:
                self.lane, place = (
                    (thread // side, thread % side) if plan.lanes != 1 else (0, thread)
                )
            first, width = block * taken, outer.granule
            if plan.threads == plan.repeat == plan.unroll == 1:  # It never steps beyond a row.
                self.kept.choose()
            if plan.threads == self.spread == 1:
                end = least(first + taken, outer.count)
                outer.walk(self.code, first, end, width, lambda _, point, __: self._at([point]))
                return

            def batch(number: Size, _: Values) -> None:
                places = ((number * self.spread + at) * side + place for at in range(self.spread))
                self._at([outer.point(first + each * width, width) for each in places])

            self.code.loop(0, plan.serial, batch)

        self.code.launch(blocks * plan.parts, plan.threads, plan, kernel)

    def _stack(self, point: Point) -> Iterator[Point]:
        run, height = self.stacked, self.plan.repeat
        if run is None:
            yield point
            return
        for counter in (point.counters[run.axis] * height + at for at in range(height)):
            edge = Bound(frozenset(run.axes), counter, run.size)
            yield point | Point({run.axis: counter}, () if divides(height, run.size) else (edge,))

    def _at(self, points: Sequence[Point]) -> None:
        """All the work for some points of the parallel axes."""
        code, nest, values = self.code, self.nest, self.values
        points = [each for point in points for each in self._stack(point)]
        if not nest.inner:
            values.preload([value for _, value in nest.writes], points)
            for point in points:
                self._guarded(point, partial(self._write_elements, point))
            return
        is_leader = code.equal(self.lane, 0)
        for number, round in enumerate(nest.rounds):
            folds = Folds(values, round, self.plan.is_literal)
            for point, state in zip(points, self._reduce(folds, points, number), strict=True):
                if nest.sweeps > 1:
                    folds.finish(state, point)
                else:
                    finish = partial(self.partials.finish, folds, [(state, point)], self.part)
                    code.when(code.all([is_leader, point.exists(code)]), finish)
        if nest.sweeps == 1 and nest.rounds:
            return
        self._write_rows(points)
        if self.plan.lanes != 1 and nest.outer_writes:
            code.barrier()  # All threads may have read what one now writes.
        for point in points:
            code.when(is_leader, partial(values.store, nest.outer_writes, point))

    def _guarded(self, point: Point, work: Callable[[], None]) -> None:
        """Only ops that work on lanes may run at a point that does not exist."""
        self.code.when(self.nest.has_lanes or point.exists(self.code), work)

    def _write_elements(self, point: Point) -> None:
        self.values.run_effects(point)
        self.values.store(self.nest.writes, point)

    def _reduce(self, folds: Folds, points: Sequence[Point], number: int) -> list[Values]:
        plan, values = self.plan, self.values
        starts = [folds.start(point, plan.width) for point in points]
        size = len(starts[0])

        def split(state: Values) -> list[Values]:
            return [state[at : at + size] for at in range(0, len(state), size)]

        def visit(steps: _Steps, carried: Values) -> Values:
            states = split(carried)
            self._fetch(folds.terms, points, steps, number)
            for position, inner in steps:
                pairs = zip(states, points, strict=True)
                states = [folds.step(state, point, inner) for state, point in pairs]
                self.kept.keep(number, points[0] | inner, position)
            return [value for state in states for value in state]

        for point in points:
            values.hoist(folds.terms, point, self.nest.inner)
        states = split(self._sweep(visit, [value for state in starts for value in state]))
        if plan.along_inner:
            states = list(map(folds.across_lanes, states))
        if plan.lanes != 1:
            states = [across_threads(folds, state, plan, self.thread) for state in states]
        return states

    def _write_rows(self, points: Sequence[Point]) -> None:
        writes = self.nest.inner_writes
        written = [value for _, value in writes]

        def visit(steps: _Steps, _: Values) -> None:
            together = max(_BESIDE_THE_ROW // self.plan.width, 1)
            for some in (steps[at : at + together] for at in range(0, len(steps), together)):
                self._fetch(written, points, some, len(self.nest.rounds))
                for point in (outer | inner for outer in points for _, inner in some):
                    self.values.store(writes, point)

        if writes:
            for point in points:
                self.values.hoist(written, point, self.nest.inner)
            self._sweep(visit, ())

    def _fetch(
        self, wanted: Sequence[Value], points: Sequence[Point], steps: _Steps, sweep: int
    ) -> None:
        for position, inner in steps:
            self.kept.recall(sweep, wanted, points[0] | inner, position)
        self.values.preload(wanted, [outer | inner for outer in points for _, inner in steps])

    def _sweep(self, visit: _Visit, carried: Values) -> Values:
        """Along this thread's share of the inner axes."""
        code, plan, inner, width = self.code, self.plan, self.inner, self.inner.granule
        stride = plan.lanes * plan.unroll * width
        trips = parts(parts(inner.count, stride), plan.parts)
        first = self.part * trips * stride
        if plan.lanes == 1 and plan.unroll == 1:
            end = inner.count if plan.parts == 1 else least(first + trips * stride, inner.count)
            return inner.walk(code, first, end, width, lambda *x: visit([x[:2]], x[2]), carried)

        def trip(start: Size, unroll: int, carried: Values) -> Values:
            places = (at * plan.lanes + self.lane for at in range(unroll))
            positions = [start + place * width for place in places]
            return visit([(each, inner.point(each, width)) for each in positions], carried) or ()

        if self.nest.sweeps == 1:
            return code.loop(
                0, trips, lambda at, x: trip(first + at * stride, plan.unroll, x), carried, unroll=1
            )
        # What the first trip computes stays in registers for the later sweeps.
        carried = trip(0, plan.unroll, carried)
        unroll = plan.unroll if isinstance(trips, int) else min(plan.unroll, 2)
        step = plan.lanes * unroll * width
        rest = parts(most(inner.count - stride, 0), step)
        return code.loop(0, rest, lambda at, x: trip(stride + at * step, unroll, x), carried, 1)
