"""Parallel loops as `scf.for`."""

from __future__ import annotations

from mlirun.builders.blocks import move_body
from mlirun.builders.nests import for_nest, ranges_of
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter

SEQUENTIAL = Patterns()  # To `scf.for`.


@SEQUENTIAL("scf.parallel", "scf.forall")
def _sequential(rw: Rewriter, op: Operation) -> list[Value]:
    def step(counters: list[Value], totals: list[Value]) -> list[Value]:
        terms, combiners = move_body(rw, op.body, counters), op.body.terminator.regions
        return [
            move_body(rw, region.blocks[0], [total, term])[0]
            for total, term, region in zip(totals, terms, combiners, strict=False)
        ]

    return for_nest(rw, ranges_of(op), step, op.group("inits") if op.results else ())
