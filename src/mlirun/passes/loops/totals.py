"""Linalg ops that reduce everything to one element, as a tree over many threads."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.ir.core import Operation, Value
from mlirun.passes import emit
from mlirun.passes.loops import grids
from mlirun.passes.loops.linalg import Structured
from mlirun.passes.loops.nests import Range

_ANY_ORDER = frozenset(
    {"complex.add"}
    | {f"arith.{name}" for name in ("addi", "muli", "andi", "ori", "xori", "addf", "mulf")}
    | {f"arith.{end}{kind}" for end in ("min", "max") for kind in ("si", "ui", "imumf", "numf")}
)


def _combiner(total: Value, yielded: Value) -> Operation | None:
    """The op that alone joins a term to the total, if its order may change."""
    op = yielded.op
    is_alone = op and list(total.users) == [op] and op.operands.count(total) == 1
    return op if op and is_alone and op.name in _ANY_ORDER and len(yielded.users) == 1 else None


def offload_total(loops: Structured) -> bool:
    b, op = loops.b, loops.op
    body = op.body
    pairs = zip(body.args[loops.inputs :], body.terminator.operands, strict=True)
    joins = [join for pair in pairs if (join := _combiner(*pair))]
    if not loops.serial or not loops.can_accumulate or len(joins) < len(loops.outputs):
        return False
    ranges = [Range(0, extent) for extent in loops.extents()]
    space = grids.Space(b, ranges, range(len(ranges)))
    totals = body.args[loops.inputs :]
    body.terminator.set_operands([x for join in joins for x in join.operands if x not in totals])
    for join in joins:
        join.erase()

    def terms(number: Value) -> list[Value]:
        copy = b.insert(op.clone({}))
        values = Structured(b, copy).compute(space.counters(number))
        copy.erase()
        return values

    def combine(sums: Sequence[Value], values: Sequence[Value]) -> list[Value]:
        triples = zip(joins, sums, values, strict=True)
        return [b(join.name, *pair, **join.props) for join, *pair in triples]

    types = [total.type for total in totals]
    buffers, count = grids.reduce_on_device(b, space.count, types, terms, combine)
    last = grids.launch(b, (), ()).body
    with b.at(last, last.first):
        place = [emit.constant(b, 0)] * len(ranges)
        starts = [loops.load(at, place) for at in loops.outputs]
        loops.store_all(place, grids.fold_partials(b, buffers, count, combine, starts))
    grids.free(b, buffers)
    op.erase()
    return True
