"""Scans, sorts, top-k and scatters on memrefs, as parallel loops over their rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from mlirun.builders import emit, tensors
from mlirun.builders.blocks import copy_body
from mlirun.builders.buffers import plain_type
from mlirun.builders.emit import Size
from mlirun.builders.formula import Term, where
from mlirun.builders.nests import Range, for_nest, parallel
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.passes.tensors.expand import expect_equal
from mlirun.passes.tensors.temporaries import temporary_like

PATTERNS = Patterns()

_Visit: TypeAlias = Callable[[list[Value]], object]


def _in_parallel(b: Builder, extents: Sequence[Size], visit: _Visit) -> None:
    """Even a single visit is a parallel loop, so that it runs where the data is."""

    def body(counters: list[Value]) -> Sequence[Value]:
        visit(counters[: len(extents)])
        return ()

    parallel(b, [Range(0, extent) for extent in extents or [1]], body)


class _Row:
    """The elements along an op's dimension, at some indices of the others."""

    def __init__(self, b: Builder, op: Operation, others: list[Value]) -> None:
        self._b, self._dim, self.others = b, op["dimension"], others

    def _indices(self, at: Size) -> list[Value]:
        return [*self.others[: self._dim], emit.constant(self._b, at), *self.others[self._dim :]]

    def load(self, memref: Value, at: Size) -> Value:
        return self._b("memref.load", memref, self._indices(at))

    def store(self, value: Value, memref: Value, at: Size) -> None:
        self._b.op("memref.store", value, memref, self._indices(at))


def _other_sizes(b: Builder, op: Operation, memref: Value) -> list[Size]:
    return [size for dim, size in enumerate(tensors.sizes(b, memref)) if dim != op["dimension"]]


def _expect_sizes(b: Builder, op: Operation, given: Sequence[Size], wanted: Sequence[Size]) -> None:
    for pair in zip(given, wanted, strict=True):
        expect_equal(b, op, *pair, "operands whose sizes agree")


@PATTERNS("tm_tensor.scan")
def _scan(rw: Rewriter, op: Operation) -> None:
    source, output, totals = op.operands
    length, others = tensors.size(rw, source, op["dimension"]), _other_sizes(rw, op, source)
    _expect_sizes(rw, op, tensors.sizes(rw, output), tensors.sizes(rw, source))
    _expect_sizes(rw, op, tensors.sizes(rw, totals), others)

    def scan(row: _Row) -> None:
        def step(at: Value, total: Value) -> list[Value]:
            term = row.load(source, at if op["inclusive"] else emit.add(rw, at, -1))
            [total] = copy_body(rw, op.body, [total, term])
            row.store(total, output, at)
            return [total]

        first = row.load(source, 0) if op["inclusive"] else rw("memref.load", totals, row.others)
        row.store(first, output, 0)
        rw.op("memref.store", emit.for_(rw, 1, length, step, [first])[0], totals, row.others)

    has_elements = emit.compare(rw, "ne", length, 0)
    emit.if_(rw, has_elements, lambda: _in_parallel(rw, others, lambda at: scan(_Row(rw, op, at))))


def _comes_first(b: Builder, op: Operation, lhs: Sequence[Value], rhs: Sequence[Value]) -> Term:
    arguments = [value for pair in zip(lhs, rhs, strict=True) for value in pair]
    return Term(b, copy_body(b, op.body, arguments)[0])


@PATTERNS("tm_tensor.sort")
def _sort(rw: Rewriter, op: Operation) -> None:
    """A stable merge sort. Each round merges runs into scratch buffers, and longer runs back."""
    for other in op.operands[1:]:
        _expect_sizes(rw, op, tensors.sizes(rw, other), tensors.sizes(rw, op.operands[0]))
    length = emit.constant(rw, tensors.size(rw, op.operands[0], op["dimension"]))
    scratch = [temporary_like(rw, each, plain_type(each.type)) for each in op.operands]

    def merge_round(run: Value) -> list[Value]:
        for sources, targets in ((op.operands, scratch), (scratch, op.operands)):
            _merge_runs(rw, op, sources, targets, Term(rw, run), Term(rw, length))
            run = emit.arith(rw, "muli", run, 2)
        return [run]

    one = emit.constant(rw, 1)
    emit.while_(rw, [one], lambda run: emit.compare(rw, "ult", run, length), merge_round)


def _merge_runs(
    b: Builder, op: Operation, sources: list[Value], targets: list[Value], run: Term, length: Term
) -> None:
    def merge(counters: list[Value]) -> None:
        row, start = _Row(b, op, counters[:-1]), Term(b, counters[-1]) * run * 2
        middle, end = ((start + run * runs).apply("arith.minui", length) for runs in (1, 2))

        def step(at: Value, *heads: Value) -> list[Value]:
            i, j = (Term(b, head) for head in heads)
            left, right = (
                [row.load(each, head.apply("arith.minui", end - 1).value) for each in sources]
                for head in (i, j)
            )
            keeps_order = _comes_first(b, op, left, right) | ~_comes_first(b, op, right, left)
            takes_left = (j >= end) | ((i < middle) & keeps_order)
            for first, second, target in zip(left, right, targets, strict=True):
                row.store(emit.select(b, takes_left.value, first, second), target, at)
            return [where(takes_left, i + 1, i).value, where(takes_left, j, j + 1).value]

        emit.for_(b, start.value, end.value, step, [start.value, middle.value])

    pairs = length.apply("arith.ceildivui", run * 2).value
    _in_parallel(b, [*_other_sizes(b, op, sources[0]), pairs], merge)


@PATTERNS("tm_tensor.topk")
def _topk(rw: Rewriter, op: Operation) -> None:
    """Each element sinks through those that are kept. Of equal ones, the lower index stays."""
    (source, *given), (values, indices) = op.groups()
    others, index_type = _other_sizes(rw, op, source), t.element_of(indices.type)
    length, kept = (tensors.size(rw, each, op["dimension"]) for each in (source, values))
    _expect_sizes(rw, op, _other_sizes(rw, op, values), others)
    for first, second in ((indices, values), *((each, source) for each in given)):
        _expect_sizes(rw, op, tensors.sizes(rw, first), tensors.sizes(rw, second))

    def offer(row: _Row, at: Value) -> None:
        def sink(place: Value, value: Value, index: Value) -> list[Value]:
            old_value, old_index = row.load(values, place), row.load(indices, place)
            wins = _comes_first(rw, op, [value], [old_value])
            is_tie = wins.equals(_comes_first(rw, op, [old_value], [value]))
            index_wins = wins | (is_tie & (Term(rw, index) < Term(rw, old_index)))
            losers = []
            for choice, new, old, memref in (
                (wins, value, old_value, values),
                (index_wins, index, old_index, indices),
            ):
                row.store(emit.select(rw, choice.value, new, old), memref, place)
                losers.append(emit.select(rw, choice.value, old, new))
            return losers

        index = row.load(given[0], at) if given else emit.resize(rw, at, index_type)
        emit.for_(rw, 0, kept, sink, [row.load(source, at), index])

    _in_parallel(
        rw, others, lambda at: emit.for_(rw, 0, length, lambda x: offer(_Row(rw, op, at), x))
    )


@PATTERNS("tm_tensor.scatter")
def _scatter(rw: Rewriter, op: Operation) -> None:
    updates, indices, whole = op.operands
    extents, limits = tensors.sizes(rw, updates), tensors.sizes(rw, whole)
    expect_equal(rw, op, tensors.size(rw, indices, 0), extents[0], "indices for each update")
    walked = range(len(limits) - len(extents) + 1, len(limits))  # By the loops after the first.
    # Updates that may meet are applied in order. So are loops that an index shifts.
    shifted = [loop for loop, dim in enumerate(walked, 1) if dim in op["dimension_map"]]
    serial = [] if op["unique_indices"] else [0, *shifted]
    spread = [loop for loop in range(len(extents)) if loop not in serial]

    def update(counters: list[Value]) -> Sequence[Value]:
        by_loop = dict(zip(spread + serial, counters, strict=True))
        at = [by_loop[loop] for loop in range(len(extents))]
        place: list[Size] = [*[0] * walked.start, *at[1:]]
        for number, dim in enumerate(op["dimension_map"]):
            index = rw("memref.load", indices, [at[0], emit.constant(rw, number)])
            place[dim] = emit.add(rw, place[dim], emit.resize(rw, index, t.index, signed=True))
        target = [emit.constant(rw, each) for each in place]
        for dim, pair in enumerate(zip(target, limits, strict=True)):
            message = f"'{op.name}' has an index outside dimension {dim}"
            rw.op("cf.assert", emit.compare(rw, "ult", *pair), msg=message)
        pair_of_values = [rw("memref.load", updates, at), rw("memref.load", whole, target)]
        rw.op("memref.store", copy_body(rw, op.body, pair_of_values)[0], whole, target)
        return ()

    inner = [Range(0, extents[loop]) for loop in serial]
    _in_parallel(
        rw,
        [extents[loop] for loop in spread],
        lambda outer: for_nest(rw, inner, lambda at, _: update(outer + at)),
    )
