"""Arithmetic across a gang, which keeps track of integers that rise evenly from lane to lane.

Ramps make accesses contiguous and conditions uniform. One that survives an op only if nothing
wraps, or if a bound falls outside the gang, gets that as a scalar condition.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from mlirun.builders import emit
from mlirun.builders.emit import arith, compare
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Value
from mlirun.ir.folding import known_integer
from mlirun.passes.simd.gang import Gang, Lanes, Ramp

_STEEPEST = 1 << 20
DIVISIONS = ("arith.divui", "arith.divsi", "arith.remui", "arith.remsi")
_PROMISES = ("overflowFlags", "isExact")  # An inactive lane may break them.

# The result's stride and a further condition, or None if it is no ramp.
Outcome: TypeAlias = tuple[int, Value | None] | None
Rule: TypeAlias = Callable[[Gang, "_Call"], Outcome]


class _Call:
    def __init__(self, name: str, ramps: list[Ramp], type: Type, props: dict[str, Any]) -> None:
        self.name, self.ramps, self.type, self.props = name, ramps, type, props
        self.is_signed = name.endswith(("si", "_cast")) or props.get("predicate", "")[:1] == "s"


def apply(g: Gang, name: str, operands: Sequence[Lanes], type: Type, **props: Any) -> Lanes:
    """An elementwise op of the arith or math dialect, with a result of the scalar `type`."""
    props = {key: value for key, value in props.items() if key not in _PROMISES}
    wide = g.wide(type)

    def vector() -> Value:
        vectors = list(map(g.vector, operands))
        if name in DIVISIONS and g.mask and not operands[1].uniform:
            vectors[1] = emit.select(g, g.mask, vectors[1], 1)
        return g(name, *vectors, to=wide, **props)

    ramps = [each.ramp for each in operands if each.ramp]
    outcome: Outcome = None
    if len(ramps) == len(operands) and not t.is_float_like(type):
        if not any(ramp.stride for ramp in ramps):
            outcome = 0, None
        elif name in _RULES:
            outcome = _RULES[name](g, _Call(name, ramps, type, props))
    if outcome is None or not _is_gentle(g, outcome[0], type):
        return Lanes.of(vector())
    base = g(name, *(ramp.base for ramp in ramps), to=type, **props)
    ramp = Ramp(base, outcome[0], g.all_of(*(each.holds for each in ramps), outcome[1]))
    if name in DIVISIONS and ramp.holds:  # Too slow to repeat for each use.
        [result] = emit.if_(g, ramp.holds, lambda: [g.spread(ramp)], lambda: [vector()])
        return Lanes.of(result, ramp)
    return g.derived(ramp, vector, operands)


def _is_gentle(g: Gang, stride: int, type: Type) -> bool:
    """Whether the distance from the first lane to the last fits the type."""
    return abs(stride) <= _STEEPEST and abs(stride) * g.width < 1 << t.bit_width(type) - 1


def _last(g: Gang, ramp: Ramp) -> Value:
    return emit.constant(g, emit.add(g, ramp.base, ramp.stride * (g.width - 1)))


def _keeps_order(g: Gang, ramp: Ramp, is_signed: bool) -> Value | None:
    """Whether nothing wraps between the first lane and the last."""
    if not ramp.stride:
        return None
    relation = ("s" if is_signed else "u") + ("gt" if ramp.stride > 0 else "lt")
    return compare(g, relation, _last(g, ramp), ramp.base)


def _constant(ramp: Ramp) -> int | None:
    return None if ramp.stride else known_integer(ramp.base)


def _sum(g: Gang, call: _Call) -> Outcome:
    lhs, rhs = call.ramps
    return lhs.stride + (rhs.stride if call.name == "arith.addi" else -rhs.stride), None


def _product(g: Gang, call: _Call) -> Outcome:
    for ramp, other in (call.ramps, call.ramps[::-1]):
        if (factor := _constant(other)) is not None:
            return ramp.stride * factor, None
    return None


def _left_shift(g: Gang, call: _Call) -> Outcome:
    count = _constant(call.ramps[1])
    return (call.ramps[0].stride << count, None) if count in range(32) and count else None


def _resize(g: Gang, call: _Call) -> Outcome:
    [ramp] = call.ramps
    is_wider = t.bit_width(call.type) > t.bit_width(ramp.base.type)
    return ramp.stride, _keeps_order(g, ramp, call.is_signed) if is_wider else None


def _is_decided(g: Gang, predicate: str, lhs: Ramp, rhs: Ramp) -> Value | None:
    """Whether an order between two ramps is the same in all lanes."""
    first = compare(g, predicate, lhs.base, rhs.base)
    last = compare(g, predicate, _last(g, lhs), _last(g, rhs))
    orders = (_keeps_order(g, each, predicate[0] == "s") for each in (lhs, rhs))
    return g.all_of(compare(g, "eq", first, last), *orders)


def _comparison(g: Gang, call: _Call) -> Outcome:
    (lhs, rhs), predicate = call.ramps, call.props["predicate"]
    if predicate not in ("eq", "ne"):
        return 0, _is_decided(g, predicate, lhs, rhs)
    if lhs.stride == rhs.stride:
        return 0, None
    if lhs.stride < rhs.stride:
        lhs, rhs = rhs, lhs
    span = (lhs.stride - rhs.stride) * (g.width - 1)
    return 0, compare(g, "ugt", arith(g, "subi", rhs.base, lhs.base), span)


def _extreme(g: Gang, call: _Call) -> Outcome:
    """A minimum or maximum of a ramp and a bound is the ramp, if no lane passes the bound."""
    ramp, bound = sorted(call.ramps, key=lambda each: not each.stride)
    predicate = ("s" if call.is_signed else "u") + ("le" if "min" in call.name else "ge")
    wins = compare(g, predicate, ramp.base, bound.base)
    return ramp.stride, g.all_of(wins, _is_decided(g, predicate, ramp, bound))


def _selection(g: Gang, call: _Call) -> Outcome:
    """Of a ramp and a scalar, the ramp is expected to be chosen."""
    condition, if_true, if_false = call.ramps
    if if_true.stride == if_false.stride:
        return if_true.stride, None
    if if_true.stride:
        return if_true.stride, condition.base
    return if_false.stride, arith(g, "xori", condition.base, 1)


def _one_quotient(g: Gang, ramp: Ramp, divisor: Value, is_signed: bool) -> Value | None:
    """Whether all lanes of a rising ramp lie between two multiples of `divisor`."""
    rest, span = arith(g, "remui", ramp.base, divisor), ramp.stride * (g.width - 1)
    room = arith(g, "subi", divisor, rest)
    checks = [compare(g, "ugt", room, span), _keeps_order(g, ramp, is_signed)]
    if is_signed:
        checks += [compare(g, "sge", each, 0) for each in (ramp.base, divisor)]
    return g.all_of(*checks)


def _division(g: Gang, call: _Call) -> Outcome:
    ramp, other = call.ramps
    divisor, known = other.base, _constant(other)
    if call.name == "arith.andi" and other.stride:
        (other, ramp), known = call.ramps, _constant(ramp)
    if other.stride or ramp.stride < 0:
        return None
    if call.name not in DIVISIONS:
        if known is None or known < 0:
            return None
        is_shift = call.name != "arith.andi"
        known = 1 << min(known, 64) if is_shift else known + 1
        if known.bit_count() != 1 or known >> t.bit_width(call.type) - 1:
            return None
        divisor = emit.constant(g, known, call.type)
    if known is not None and known <= ramp.stride * (g.width - 1):
        return None
    is_remainder = call.name in ("arith.remui", "arith.remsi", "arith.andi")
    return ramp.stride * is_remainder, _one_quotient(g, ramp, divisor, call.is_signed)


_RULES: dict[str, Rule] = {
    f"arith.{mnemonic}": rule
    for mnemonics, rule in (
        ("addi subi", _sum),
        ("muli", _product),
        ("shli", _left_shift),
        ("extsi extui trunci index_cast index_castui", _resize),
        ("cmpi", _comparison),
        ("minsi minui maxsi maxui", _extreme),
        ("select", _selection),
        ("divui divsi remui remsi shrui shrsi andi", _division),
    )
    for mnemonic in mnemonics.split()
}
