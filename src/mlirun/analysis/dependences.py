"""Which iterations of affine loops may touch the same element, and so must keep their order.

As in upstream's affine passes, an outside caller is trusted to pass buffers that do not overlap.
Views, and the calls in the program itself, are followed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations, product
from typing import NamedTuple

from mlirun.analysis.aliases import CALLER, Aliases, Node, aliases_around
from mlirun.analysis.calls import defined_callee, is_plain_call
from mlirun.analysis.effects import effects_within
from mlirun.analysis.inequalities import Row, added, may_hold
from mlirun.dialects.affine.patterns import indices_of, unbounded
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import allocation_kind, behind_views, effects_of, memory_holders
from mlirun.ir.folding import known_integer
from mlirun.ir.indexing import Division, Index
from mlirun.ir.interfaces import selected
from mlirun.ir.symbols import Symbols

_DEEPEST_READING = 8


class Access(NamedTuple):
    op: Operation
    memref: Value
    writes: bool


def accesses_in(loop: Operation) -> list[Access] | None:
    """Those to memory that outlasts an iteration. None if the body does more than such accesses."""
    found = []
    for op in loop.walk()[1:]:
        effects = effects_of(op)
        if is_plain_call(op) and _only_computes(op):
            continue
        if effects is None or effects._replace(stops=False).orders or effects.exposes:
            return None
        changed = [*selected(op, effects.writes), *selected(op, effects.frees)]
        touched = dict.fromkeys([*selected(op, effects.reads), *changed])
        found += [Access(op, value, value in changed) for value in touched]
    return [each for each in found if not _is_local(loop, behind_views(each.memref))]


def _only_computes(call: Operation) -> bool:
    """Whether the callee, and all that it calls, is known and has nothing to do with memory."""
    callee = defined_callee(call, Symbols())
    return callee is not None and all(
        effects and effects.is_passive and not memory_holders(op.operands + op.results)
        for op, effects in effects_within(callee)
    )


def _is_local(loop: Operation, buffer: Value) -> bool:
    return allocation_kind(buffer) in ("heap", "stack") and loop.defines(buffer)


class _Iteration:
    """One of two that are compared. The values inside `loop` are variables of its own."""

    def __init__(self, loop: Operation, zeros: list[Row], non_negatives: list[Row]) -> None:
        self._loop, self._zeros, self._non_negatives = loop, zeros, non_negatives
        self._known: dict[Value, Index] = {}
        self._depth = 0

    def _variable(self, value: Value, *role: str) -> Index:
        return unbounded((value, *role, self if self._loop.defines(value) else None))

    def _results(self, map: AffineMap, inputs: Sequence[Value]) -> list[Index]:
        return indices_of(map, inputs, lambda value, _: self.index(value))

    def index(self, value: Value) -> Index:
        if value not in self._known:
            self._known[value] = self._variable(value)
            self._depth += 1
            if self._depth <= _DEEPEST_READING:
                self._known[value] = self._explained(value) or self._known[value]
            self._depth -= 1
        return self._known[value]

    def _explained(self, value: Value) -> Index | None:
        if (number := known_integer(value)) is not None:
            return Index(number)
        if op := value.made_by("affine.apply"):
            return self._results(op["map"], op.operands)[0]
        if op := value.made_by("arith.addi", "arith.subi", "arith.muli"):
            lhs, rhs = map(self.index, op.operands)
            if op.name != "arith.muli":
                return lhs + rhs if op.name == "arith.addi" else lhs - rhs
            if not (lhs.terms and rhs.terms):
                return lhs * rhs.constant if lhs.terms else rhs * lhs.constant
        loop = value.block.parent if value.block else None
        if loop and loop.name == "affine.for" and value is loop.body.args[0]:
            self._bound(loop, value)
        return None

    def _bound(self, loop: Operation, value: Value) -> None:
        counter = self._known[value]
        lower, upper = (
            self._results(loop[f"{x}BoundMap"], loop.group(x)) for x in ("lower", "upper")
        )
        self._non_negatives += [self.row(counter - each) for each in lower]
        self._non_negatives += [self.row(each - counter - 1) for each in upper]
        if len(lower) == 1 and loop["step"] > 1:
            trip = self._variable(value, "trip")
            self._zeros.append(self.row(lower[0] + trip * loop["step"] - counter))

    def row(self, index: Index) -> Row:
        row: Row = {None: index.constant}
        for atom, factor in index.terms.items():
            term: Row = {atom: 1}
            if isinstance(atom, Division):
                quotient: Row = {Division(atom.of, atom.by, is_remainder=False): 1}
                rest = added(self.row(atom.of), 1, quotient, -atom.by)
                self._non_negatives += [rest, added({None: atom.by - 1}, 1, rest, -1)]
                term = rest if atom.is_remainder else quotient
            row = added(row, 1, term, factor)
        return row

    def element(self, op: Operation) -> list[Index]:
        """The indices of any one element that it reaches. None are given if it may reach all."""
        if op.name in ("memref.load", "memref.store", "memref.atomic_rmw"):
            return list(map(self.index, op.group("indices")))
        if op.name in ("affine.load", "affine.store"):
            return self._results(op["map"], op.group("inputs"))
        if op.name not in ("affine.vector_load", "affine.vector_store"):
            return []
        shape = t.as_vector((op.results or op.operands)[0].type).shape
        indices = self._results(op["map"], op.group("inputs"))
        for dim in range(-1, -1 - min(len(shape), len(indices)), -1):
            lane = unbounded((self, op, dim))
            self._non_negatives += [self.row(lane), self.row(lane * -1 + (shape[dim] - 1))]
            indices[dim] += lane
        return indices


class Dependences:
    def __init__(self, root: Operation, known: dict[Operation, Aliases]) -> None:
        self.aliases = partial(aliases_around, root, known)
        self._origins: dict[Value, set[Node]] = {}

    def may_overlap(self, first: Value, second: Value) -> bool:
        for value in (first, second):
            if value not in self._origins:
                self._origins[value] = self.aliases().origins([value]) - {CALLER}
        return not self._origins[first].isdisjoint(self._origins[second])

    def is_parallel(self, loop: Operation) -> bool:
        """Whether the iterations of an `affine.for` may run at once, as far as memory goes."""
        return not self._may_conflict([loop], lambda moved: [([], [moved[0] - 1])])

    def may_interchange(self, band: Sequence[Operation]) -> bool:
        """Whether a perfect nest allows any order of its loops, and so may be cut into tiles."""

        def backwards(moved: list[Index]) -> Iterator[tuple[list[Index], list[Index]]]:
            for outer, inner in combinations(range(len(band)), 2):
                yield moved[:outer], [moved[outer] - 1, moved[inner] * -1 - 1]

        return len(band) < 2 or not self._may_conflict(band, backwards)

    def _may_conflict(
        self,
        band: Sequence[Operation],
        cases: Callable[[list[Index]], Iterable[tuple[list[Index], list[Index]]]],
    ) -> bool:
        """From how far each counter has moved, `cases` gives what is zero and what not negative."""
        accesses = accesses_in(band[0])
        if accesses is None:
            return True
        for first, second in product(accesses, repeat=2):
            if not (first.writes or second.writes) or not self.may_overlap(
                first.memref, second.memref
            ):
                continue
            zeros, non_negatives = list[Row](), list[Row]()
            early, late = (_Iteration(band[0], zeros, non_negatives) for _ in range(2))
            if first.memref is second.memref and _names_elements(band[0], first.memref):
                pairs = zip(early.element(first.op), late.element(second.op), strict=False)
                zeros += [early.row(x - y) for x, y in pairs]
            counters = [loop.body.args[0] for loop in band]
            for equal, ordered in cases([late.index(x) - early.index(x) for x in counters]):
                own = [list(map(early.row, each)) for each in (equal, ordered)]
                if may_hold(zeros + own[0], non_negatives + own[1]):
                    return True
        return False


def _names_elements(loop: Operation, memref: Value) -> bool:
    """Whether other indices mean another element, in all iterations."""
    layout = getattr(memref.type, "strided", None)
    if layout is None or loop.defines(memref):
        return False
    pairs = zip(layout.strides, t.as_memref(memref.type).shape, strict=True)
    span = 1
    for stride, size in sorted(
        (abs(x), size or 2) for x, size in pairs if x is not None and size != 1
    ):
        if stride < span:
            return False
        span += stride * (size - 1)
    return True
