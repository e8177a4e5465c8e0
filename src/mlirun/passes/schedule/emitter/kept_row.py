"""Costly values of a row, which a block of one thread keeps from one sweep to the next."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from mlirun.ir import types as t
from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter import memory
from mlirun.passes.schedule.emitter.formulas import Condition
from mlirun.passes.schedule.emitter.spaces import Point
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.sizes import Size, highest, least

_COSTLY_OPS = 12
_MOST_BYTES = 256 << 10  # A row that is longer is computed again.


class KeptRow:
    def __init__(self, values: Evaluator, steps: Size, each: int, width: int) -> None:
        """A row has so many steps of `each` element, and is computed `width` at a time."""
        self.values, self.code = values, values.code
        self.length, self.each, self.width = steps * each, each, width
        self._buffers: dict[Value, tuple[int, Value]] = {}  # With the sweep that fills each.

    def choose(self) -> None:
        nest, body = self.values.nest, self.values.body
        sweeps = [[x for each in round for x in each.terms] for round in nest.rounds]
        sweeps.append([value for _, value in nest.inner_writes])
        for number, terms in enumerate(sweeps[:-1]):
            now = set(body.behind(terms, until=self._buffers.get))
            later = [value for each in sweeps[number + 1 :] for value in each]
            above = body.behind(later, until=now.__contains__)
            edge = [*later, *(x for each in above if each.op for x in body.inputs(each.op))]
            for value in [x for x in edge if x in now and self._is_costly(x)][:1]:
                most = _MOST_BYTES // len(nest.rounds) // t.byte_size(value.type)
                count = highest(least(self.length, most)) + self.width
                self._buffers[value] = number, self.code.shared(count, value.type)

    def _is_costly(self, value: Value) -> bool:
        nest, body = self.values.nest, self.values.body
        every = {*nest.parallel, *nest.inner}
        ops = [x.op for x in body.behind([value], self._buffers.get) if body.axes(x) == every]
        costs = (_COSTLY_OPS if op.name.startswith("math.") else 1 for op in ops if op)
        return sum(costs) >= _COSTLY_OPS

    def _fits(self, buffer: Value) -> Condition:
        return self.code.less(self.length + self.width - 1, t.as_memref(buffer.type).count or 0)

    def keep(self, sweep: int, point: Point, position: Size) -> None:
        for value, (first, buffer) in self._buffers.items():
            if first == sweep:
                vector, index = self.values.wide(value, point), position * self.each
                self.code.when(
                    self._fits(buffer), partial(memory.write, self.code, vector, buffer, index)
                )

    def recall(self, sweep: int, wanted: Sequence[Value], point: Point, position: Size) -> None:
        for value, (first, buffer) in self._buffers.items():
            if first < sweep and value in self.values.body.behind(wanted):
                self._recall(value, buffer, point, position * self.each)

    def _recall(self, value: Value, buffer: Value, point: Point, index: Size) -> None:
        found = self.code.when(
            self._fits(buffer),
            lambda: [memory.read(self.code, buffer, index, self.width)],
            lambda: [self.values.wide(value, point)],
        )
        self.values.bind([value], point, found)
