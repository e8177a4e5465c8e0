"""Affine loops, conditions and accesses as scf, memref and vector ops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from mlirun.builders import emit
from mlirun.builders.blocks import move_body, replace_with_yield
from mlirun.builders.combiners import combine, neutral
from mlirun.builders.emit import evaluate
from mlirun.builders.nests import Range, combiner, parallel
from mlirun.dialects.affine.control import bound_inputs, by_dimension
from mlirun.dialects.affine.memory import dma_parts
from mlirun.ir.affine import AffineMap
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Region, Value, types_of
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.syntax.directives import mixed

PATTERNS = Patterns()

_ACCESSES = {
    "affine.load": "memref.load",
    "affine.store": "memref.store",
    "affine.vector_load": "vector.load",
    "affine.vector_store": "vector.store",
    "affine.prefetch": "memref.prefetch",
}


def _results(b: Builder, map: AffineMap, inputs: Sequence[Value]) -> list[Value]:
    return [evaluate(b, expr, inputs[: map.dims], inputs[map.dims :]) for expr in map.results]


def _tightest(b: Builder, end: str, bounds: Sequence[Value]) -> Value:
    return reduce(partial(emit.arith, b, "maxsi" if end == "lower" else "minsi"), bounds)


def _taken_regions(op: Operation) -> list[Region]:
    regions = [Region(region.take_blocks()) for region in op.regions]
    for exit in [block.terminator for region in regions for block in region.blocks]:
        replace_with_yield(exit)
    return regions


@PATTERNS("affine.for")
def _for(rw: Rewriter, op: Operation) -> list[Value]:
    lower, upper = (
        _tightest(rw, end, _results(rw, op[f"{end}BoundMap"], op.group(end)))
        for end in ("lower", "upper")
    )
    operands = lower, upper, emit.constant(rw, op["step"]), op.group("inits")
    return rw.op("scf.for", *operands, to=types_of(op.results), regions=_taken_regions(op)).results


@PATTERNS("affine.if")
def _if(rw: Rewriter, op: Operation) -> list[Value]:
    dims = op["condition"].dims
    tests = [
        emit.compare(
            rw,
            "eq" if is_equality else "sge",
            evaluate(rw, expr, op.operands[:dims], op.operands[dims:]),
            0,
        )
        for expr, is_equality in op["condition"].constraints
    ]
    holds = emit.all_of(rw, tests)
    return rw.op("scf.if", holds, to=types_of(op.results), regions=_taken_regions(op)).results


@PATTERNS("affine.parallel")
def _parallel(rw: Rewriter, op: Operation) -> list[Value]:
    def bounds(end: str) -> list[Value]:
        values = _results(rw, op[f"{end}BoundsMap"], bound_inputs(op, end))
        return [_tightest(rw, end, group) for group in by_dimension(op, end, values)]

    def terms(counters: list[Value]) -> list[Value]:
        return move_body(rw, op.body, counters[: len(op.body.args)])

    ranges = list(map(Range, bounds("lower"), bounds("upper"), op["steps"])) or [Range(0, 1)]
    pairs = list(zip(op["reductions"], types_of(op.results), strict=True))
    inits = [neutral(rw, kind, type) for kind, type in pairs]
    combiners = [combiner(rw, type, partial(combine, rw, kind)) for kind, type in pairs]
    return parallel(rw, ranges, terms, inits, combiners).results


@PATTERNS(*_ACCESSES)
def _access(rw: Rewriter, op: Operation) -> list[Value]:
    indices = _results(rw, op["map"], op.group("inputs"))
    props = {name: value for name, value in op.props.items() if name != "map"}
    groups = *op.groups()[:-1], indices
    return rw.op(_ACCESSES[op.name], *groups, to=types_of(op.results), **props).results


@PATTERNS("affine.dma_start", "affine.dma_wait")
def _dma(rw: Rewriter, op: Operation) -> None:
    places, (count, *strides) = dma_parts(op)
    groups = [[memref, *_results(rw, map, inputs)] for memref, map, inputs in places]
    groups.insert(2, [count])
    rw.op(op.name.replace("affine", "memref"), [x for group in groups for x in group] + strides)


@PATTERNS("affine.linearize_index")
def _linearize(rw: Rewriter, op: Operation) -> Value:
    indices, basis = op.group("indices"), mixed(op, "dynamic_basis", "static_basis")
    sizes: list[emit.Size] = [1, *basis]  # The outermost size may be left out, and never matters.
    return emit.constant(rw, emit.row_major(rw, indices, sizes[-len(indices) :]))


@PATTERNS("affine.delinearize_index")
def _delinearize(rw: Rewriter, op: Operation) -> list[Value]:
    rest, indices = op.operands[0], []
    for size in mixed(op, "dynamic_basis", "static_basis")[::-1][: len(op.results) - 1]:
        above = emit.arith(rw, "floordivsi", rest, size)
        indices.append(emit.arith(rw, "subi", rest, emit.arith(rw, "muli", above, size)))
        rest = above
    return [rest, *reversed(indices)]
