"""Recognising, by what a body does, the reductions that have no order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import and_, eq, ge, gt, le, lt, ne, or_, xor

from mlirun.builders import emit
from mlirun.builders.combiners import COMBINING_OPS
from mlirun.ir import types as t
from mlirun.ir.attributes import FloatAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Value
from mlirun.ir.folding import constant_of, known_integer
from mlirun.ir.numbers import bits_to_float
from mlirun.passes.schedule.nests.model import Body, Choosing, Combining, Reduction

_RELATIONS = {"eq": eq, "ne": ne, "gt": gt, "ge": ge, "lt": lt, "le": le}
_LOGIC = {"arith.andi": and_, "arith.ori": or_, "arith.xori": xor}
# For an op that keeps the better of two keys, the predicate that says which that is.
_BETTER = {
    "maximumf": "ogt", "maxnumf": "ogt", "minimumf": "olt", "minnumf": "olt",
    "maxsi": "sgt", "minsi": "slt", "maxui": "ugt", "minui": "ult",
}  # fmt: skip


def without_order(
    body: Body, whole: Reduction, position: Callable[[], Value]
) -> tuple[list[Reduction], list[Value]] | None:
    """Reductions that do the work of one, and what stands for each of its totals."""
    if any(isinstance(value.type, t.VectorType) for value in whole.carried):
        return None
    reductions: list[Reduction] = []
    totals, others = list(whole.totals), []
    for at, (carried, step) in enumerate(zip(whole.carried, whole.steps, strict=True)):
        term = _term(body, whole, carried, step)
        if term is None:
            others.append(at)
        elif isinstance(step.type, t.ComplexType):
            halves = [_part_sum(body, whole, x, whole.starts[at], term) for x in ("re", "im")]
            reductions += halves
            totals[at] = body.b("complex.create", *(x.totals[0] for x in halves), to=step.type)
        else:
            reductions.append(_combining(body, whole, at, term))
    if others:
        choosing = _choosing(body, whole, others, position)
        if choosing is None:
            return None
        reductions.insert(0, choosing)  # A total that is also combined is taken from there.
    return reductions, totals


def _is_term(body: Body, whole: Reduction, value: Value) -> bool:
    return set(whole.carried).isdisjoint(body.behind([value]))


def _term(body: Body, whole: Reduction, carried: Value, step: Value) -> Value | None:
    op = step.made_by(*COMBINING_OPS) if body.owns(step) else None
    if op is None or carried not in op.operands:
        return None
    term = op.operands[op.operands[0] is carried]
    return term if _is_term(body, whole, term) else None


def _part_sum(body: Body, whole: Reduction, part: str, start: Value, term: Value) -> Combining:
    assert isinstance(start.type, t.ComplexType)
    type = start.type.part
    start, term = (body.b(f"complex.{part}", each, to=type) for each in (start, term))
    carried = body.unknown(type, body.axes(whole.carried[0]))
    total = body.unknown(type, body.axes(whole.totals[0]))
    step = emit.arith(body.b, "addf", carried, term)
    return Combining(whole.axes, [start], [carried], [step], [total], "addf", term, None)


def _combining(body: Body, whole: Reduction, at: int, term: Value) -> Combining:
    step, factors, scales = whole.steps[at], None, list[Value]()
    assert step.op is not None
    mnemonic = step.op.name.removeprefix("arith.")
    source = unwidened(body, term) if mnemonic == "addf" else term
    product = source.made_by("arith.mulf", "arith.muli") if body.owns(source) else None
    if product and mnemonic.startswith("add") and term.type is not t.i1:
        wide = _sum_type(term.type)
        operands, scales = _without_scales(body, product.operands)
        first, second = (emit.widen(body.b, each, wide) for each in operands)
        factors, term = (first, second), body.b(product.name, first, second)
    own = ([each[at]] for each in (whole.starts, whole.carried, whole.steps, whole.totals))
    starts, carried, steps, totals = own
    return Combining(whole.axes, starts, carried, steps, totals, mnemonic, term, factors, scales)


def _without_scales(body: Body, factors: list[Value]) -> tuple[list[Value], list[Value]]:
    """Factors that were widened only to be scaled, as attention's are, then suit tensor cores."""
    bare, scales = [], []
    for value in factors:
        op = value.made_by("arith.mulf") if body.owns(value) and value.type is t.f32 else None
        source, scale = sorted(op.operands, key=_is_mild_scale) if op else (value, value)
        is_scaled = _is_mild_scale(scale) and source is not scale
        bare.append(source if is_scaled else value)
        scales += [scale] if is_scaled else []
    are_narrow = all(unwidened(body, each).type in (t.f16, t.bf16, *t.FLOAT8) for each in bare)
    return (bare, scales) if are_narrow else (factors, [])


def _is_mild_scale(value: Value) -> bool:
    known = constant_of(value)
    return (
        isinstance(known, FloatAttr) and 2**-16 < abs(bits_to_float(known.bits, known.type)) < 2**16
    )


def _sum_type(type: Type) -> Type:
    if t.bit_width(type) >= 32:
        return type
    return t.f32 if t.is_float_like(type) else t.i32


def unwidened(body: Body, value: Value) -> Value:
    """The narrowest value of the body that is the same number."""
    while body.owns(value) and (op := value.made_by("arith.extf", "arith.extsi")):
        value = op.operands[0]
    return value


def _choosing(
    body: Body, whole: Reduction, places: Sequence[int], position: Callable[[], Value]
) -> Choosing | None:
    """Each of these steps must take something new if a key beats the best one, and else stay."""
    comparisons = [
        op
        for value in body.behind(whole.steps[at] for at in places)
        if (op := value.made_by("arith.cmpf", "arith.cmpi")) and not _is_term(body, whole, value)
    ]
    test = next((op for op in comparisons if op.operands[0] is not op.operands[1]), None)
    best = next((x for x in test.operands if x in whole.carried), None) if test else None
    if test is None or best is None:
        return None
    key, own = test.operands[test.operands[0] is best], whole.carried.index(best)
    family = "o" if test.name == "arith.cmpf" else test["predicate"][0]
    if not _is_term(body, whole, key) or family not in "osu" or key.type is t.i1:
        return None

    def holds(value: Value, difference: int) -> bool | None:
        """Whether a condition holds where the key less the best has this sign, and is no NaN."""
        op, numbers = value.op, {key: difference, best: 0}
        if op and op.has("constant"):
            return bool(known_integer(value))
        if op and op.name in _LOGIC:
            first, second = (holds(x, difference) for x in op.operands)
            return None if first is None or second is None else _LOGIC[op.name](first, second)
        if op is None or op.name != test.name or not set(op.operands) <= set(numbers):
            return None
        predicate = op["predicate"]
        if predicate[-2:] not in _RELATIONS:
            return predicate in ("ord", "true")
        if family != "o" and predicate[:-2] not in ("", family):
            return None
        return bool(_RELATIONS[predicate[-2:]](*(numbers[x] for x in op.operands)))

    def taking(at: int) -> tuple[Value, tuple[bool, ...]] | None:
        """What a step may take, and whether it does for a lower, an equal and a higher key."""
        select = whole.steps[at].made_by("arith.select")
        if select is None or whole.carried[at] not in select.operands[1:]:
            return None
        stays_if_true = select.operands[1] is whole.carried[at]
        new, cases = select.operands[1 + stays_if_true], (-1, 0, 1)
        outcomes = [holds(select.operands[0], difference) for difference in cases]
        is_plain = None not in outcomes and _is_term(body, whole, new)
        return (new, tuple(x != stays_if_true for x in outcomes)) if is_plain else None

    taken = {at: found for at in places if (found := taking(at))}
    patterns = {pattern for _, pattern in taken.values()}
    if len(taken) < len(places) or len(patterns) > 1:
        return None
    lower, equal, higher = patterns.pop()
    predicate, update = family + ("gt" if higher else "lt"), whole.steps[own].op
    if own in taken:
        keeps_best = taken[own][0] is key
    else:
        assert update is not None
        keeps_best = key in update.operands and _BETTER.get(update.name[6:]) == predicate
    if lower == higher or not keeps_best:
        return None
    order = [own, *(at for at in places if at != own)]
    lists = (whole.starts, whole.carried, whole.steps, whole.totals)
    starts, carried, steps, totals = ([each[at] for at in order] for each in lists)
    return Choosing(whole.axes, starts, carried, steps, totals, key, position(), predicate, equal)
