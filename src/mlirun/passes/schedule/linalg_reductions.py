"""Linalg ops that reduce everything to one element."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.builders import emit, launches
from mlirun.builders.combiners import COMBINING_OPS
from mlirun.builders.nests import Range
from mlirun.ir.core import Operation, Value
from mlirun.passes.expand.linalg import Structured
from mlirun.passes.schedule.reductions import fold_partials, free, reduce_on_device


def _combiner(total: Value, yielded: Value) -> Operation | None:
    """The op that alone joins a term to the total, if its order may change."""
    op = yielded.op
    is_alone = op and list(total.users) == [op] and op.operands.count(total) == 1
    return op if op and is_alone and op.name in COMBINING_OPS and len(yielded.users) == 1 else None


def offload_full_reduction(loops: Structured) -> bool:
    b, op = loops.b, loops.op
    body = op.body
    pairs = zip(body.args[loops.inputs :], body.terminator.operands, strict=True)
    joins = [join for pair in pairs if (join := _combiner(*pair))]
    if not loops.serial or not loops.can_accumulate or len(joins) < len(loops.outputs):
        return False
    ranges = [Range(0, extent) for extent in loops.extents()]
    space = launches.Space(b, ranges, range(len(ranges)))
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
    buffers, count = reduce_on_device(b, space.count, types, terms, combine)
    last = launches.launch(b, (), ()).body
    with b.at(last, last.first):
        place = [emit.constant(b, 0)] * len(ranges)
        starts = [loops.load(at, place) for at in loops.outputs]
        loops.store_all(place, fold_partials(b, buffers, count, combine, starts))
    free(b, buffers)
    op.erase()
    return True
