"""Reductions as running states. Those of a reduction without order can be combined."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.builders import combiners, emit
from mlirun.ir import types as t
from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter import vectors
from mlirun.passes.schedule.emitter.code import Values
from mlirun.passes.schedule.emitter.spaces import Point, Space
from mlirun.passes.schedule.emitter.values import Evaluator
from mlirun.passes.schedule.nests.model import Choosing, Combining, Reduction, Run
from mlirun.passes.schedule.nests.sizes import Size, highest, least, symbol


class Fold:
    """A reduction just as it is written."""

    def __init__(self, values: Evaluator, reduction: Reduction) -> None:
        self.values, self.code, self.reduction = values, values.code, reduction
        self.terms = reduction.steps
        self.size = len(reduction.steps)  # Of its state.

    def start(self, outer: Point, width: int) -> list[Value]:
        return [self.values.wide(start, outer) for start in self.reduction.starts]

    def step(self, state: Values, point: Point) -> list[Value]:
        self.values.bind(self.reduction.carried, point, state)
        self.values.run_effects(point)
        return [self.values.wide(step, point) for step in self.reduction.steps]

    def combine(self, first: Values, second: Values) -> list[Value]:
        raise NotImplementedError

    def totals(self, state: Values, outer: Point) -> Values:
        return state


class _Combining(Fold):
    reduction: Combining

    def __init__(self, values: Evaluator, reduction: Combining) -> None:
        super().__init__(values, reduction)
        self.terms = reduction.terms

    def start(self, outer: Point, width: int) -> list[Value]:
        kind, type = combiners.KINDS[self.reduction.mnemonic], self.reduction.term.type
        return [combiners.exact_neutral(self.code, kind, vectors.of(type, width))]

    def step(self, state: Values, point: Point) -> list[Value]:
        terms = [self.values.wide(term, point) for term in self.terms]
        if len(terms) == 2:
            return [vectors.multiply_add(self.code, terms[0], terms[1], state[0])]
        return self.combine(state, terms)

    def combine(self, first: Values, second: Values) -> list[Value]:
        return [emit.arith(self.code, self.reduction.mnemonic, first[0], second[0])]

    def totals(self, state: Values, outer: Point) -> Values:
        code, start = self.code, self.values.wide(self.reduction.starts[0], outer)
        for scale in self.reduction.scales:
            state = [emit.arith(code, "mulf", state[0], self.values.wide(scale, outer))]
        [total] = self.combine([emit.widen(code, start, self.reduction.term.type)], state)
        if total.type is start.type:
            return [total]
        name = "arith.truncf" if t.is_float_like(total.type) else "arith.trunci"
        return [code(name, total, to=start.type)]


class _Choosing(Fold):
    """Its state is the best key and where that is. A NaN beats all."""

    reduction: Choosing

    def __init__(self, values: Evaluator, reduction: Choosing) -> None:
        super().__init__(values, reduction)
        self.terms, self.size = reduction.terms, 2

    def start(self, outer: Point, width: int) -> list[Value]:
        key, position = (vectors.of(term.type, width) for term in self.terms)
        family, wants_more = self.reduction.predicate[0], self.reduction.predicate[1] == "g"
        kind = ("max" if wants_more else "min") + ("imumf" if family == "o" else f"{family}i")
        return [combiners.neutral(self.code, kind, key), self.code.constant(0, position)]

    def step(self, state: Values, point: Point) -> list[Value]:
        return self.combine(state, [self.values.wide(term, point) for term in self.terms])

    def combine(self, first: Values, second: Values) -> list[Value]:
        code, predicate = self.code, self.reduction.predicate
        (best, place), (key, position) = first, second
        is_tie = emit.compare(code, "oeq" if predicate[0] == "o" else "eq", key, best)
        wins_tie = emit.compare(
            code, "sgt" if self.reduction.takes_last else "slt", position, place
        )
        wins = emit.compare(code, predicate, key, best)
        wins = emit.arith(code, "ori", wins, emit.arith(code, "andi", is_tie, wins_tie))
        if predicate[0] == "o":
            wins = emit.arith(code, "ori", wins, emit.compare(code, "uno", key, key))
        return [emit.select(code, wins, key, best), emit.select(code, wins, position, place)]

    def totals(self, state: Values, outer: Point) -> Values:
        """The body runs for the winner alone. With a NaN the order shows, so it runs for all."""
        code, nest, literal = self.code, self.values.nest, Fold(self.values, self.reduction)
        space = Space([Run((axis,), nest.sizes[axis]) for axis in self.reduction.axes])
        starts, most = literal.start(outer, 1), max(highest(space.count), 1)
        first = emit.resize(code, state[1], t.index)
        end = code.value(least(symbol(first, 0, most) + 1, space.count))
        if t.is_float_like(state[0].type):
            has_nan = emit.compare(code, "uno", state[0], starts[0])
            first = emit.select(code, has_nan, 0, first)
            end = emit.select(code, has_nan, code.value(space.count), end)

        def step(position: Size, carried: Values) -> Values:
            return literal.step(carried, outer | space.point(position, is_inside=True))

        self.values.hoist(literal.terms, outer, self.reduction.axes)
        return code.loop(symbol(first, 0, most), symbol(end, 0, most), step, starts, unroll=1)


class Folds:
    """Several that go along together. Their states stand in one list."""

    def __init__(
        self, values: Evaluator, reductions: Sequence[Reduction], is_literal: bool = False
    ) -> None:
        self.values, self.code = values, values.code
        self.each = [_fold(values, reduction, is_literal) for reduction in reductions]
        self.terms = [term for fold in self.each for term in fold.terms]

    def _split(self, state: Values) -> list[Values]:
        rest = iter(state)
        return [[next(rest) for _ in range(fold.size)] for fold in self.each]

    def start(self, outer: Point, width: int) -> list[Value]:
        return [value for fold in self.each for value in fold.start(outer, width)]

    def step(self, state: Values, outer: Point, inner: Point) -> Values:
        """Lanes that lie beyond the inner axes keep their state."""
        code, point = self.code, outer | inner

        def advanced(point: Point) -> list[Value]:
            pairs = zip(self.each, self._split(state), strict=True)
            return [value for fold, own in pairs for value in fold.step(own, point)]

        if not self.values.nest.has_lanes:
            return code.when(point.exists(code), lambda: advanced(point), lambda: state)
        counts = inner.exists(code)
        if inner.room is not None:
            counts = vectors.mask(code, counts, inner.room, inner.width)
        if isinstance(counts, bool):
            return advanced(point) if counts else state
        return [emit.select(code, counts, *x) for x in zip(advanced(point), state, strict=True)]

    def combine(self, first: Values, second: Values) -> list[Value]:
        rows = zip(self.each, self._split(first), self._split(second), strict=True)
        return [value for fold, *pair in rows for value in fold.combine(*pair)]

    def across_lanes(self, state: Values) -> Values:
        while (half := vectors.width_of(state[0]) // 2) > 0:
            sides = (range(start, start + half) for start in (0, half))
            state = self.combine(*([vectors.picked(self.code, x, y) for y in state] for x in sides))
        return state

    def finish(self, state: Values, outer: Point) -> None:
        """Make the totals known at a point."""
        for fold, own in zip(self.each, self._split(state), strict=True):
            self.values.bind(fold.reduction.totals, outer, fold.totals(own, outer))


def _fold(values: Evaluator, reduction: Reduction, is_literal: bool) -> Fold:
    if isinstance(reduction, Combining) and not is_literal:
        return _Combining(values, reduction)
    if isinstance(reduction, Choosing) and not is_literal:
        return _Choosing(values, reduction)
    return Fold(values, reduction)
