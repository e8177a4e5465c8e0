"""How often a loop runs, and what its counter can be."""

from __future__ import annotations

from math import gcd

from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import known_integer
from mlirun.ir.index_reader import IndexReader, Reading, highest, is_countable, within
from mlirun.ir.indexing import Index


def trips_between(*bounds: Value | int) -> int | None:
    """For a signed lower bound, upper bound and step. None unless all three are known."""
    lower, upper, step = (known_integer(x) if isinstance(x, Value) else x for x in bounds)
    if lower is None or upper is None or step is None or step <= 0:
        return None
    return max(0, -((lower - upper) // step))


def trip_count(loop: Operation) -> int | None:
    """That of an `scf.for`. None for other loops."""
    is_counted = loop.name == "scf.for" and is_countable(loop.operands[0].type)
    if not is_counted or (loop["unsignedCmp"] and not _are_natural(loop.operands[:2])):
        return None
    return trips_between(*loop.operands[:3])


def _are_natural(values: list[Value]) -> bool:
    return all(x is not None and x >= 0 for x in map(known_integer, values))


def _between(counter: Value, lower: Index, upper: Index, step: Index) -> Reading | None:
    may_wrap = upper.high - 1 + step.high > highest(counter.type)
    if step.low <= 0 or may_wrap or lower.low >= upper.high:
        return None
    divisor = gcd(lower.divisor, step.divisor)
    return within(counter, lower.low, (upper.high - 1) // divisor * divisor, divisor)


def counter_range(op: Operation, value: Value, reader: IndexReader) -> Reading | None:
    """For `scf.for` and `scf.parallel`."""
    counters = op.body.args[: len(op.group("lower"))]
    if value not in counters or not is_countable(value.type):
        return None
    at = counters.index(value)
    lower, upper, step = (reader.exact(op.group(x)[at]) for x in ("lower", "upper", "step"))
    if op.props.get("unsignedCmp") and min(lower.low, upper.low) < 0:
        return None
    return _between(value, lower, upper, step)
