"""Simplifying branches and loops. One that does nothing at all is dead, like any other op."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.ir import types as t
from mlirun.ir.core import Operation, Region, Value
from mlirun.ir.folding import constant_of, integer_of
from mlirun.ir.index_reader import highest, is_countable
from mlirun.ir.worklist import Simplifier


def _number(value: Value) -> int | None:
    return integer_of(constant_of(value))


def _take(s: Simplifier, op: Operation, region: Region, arguments: Sequence[Value] = ()) -> bool:
    return s.replace(op, s.inline(op, region.blocks[0], arguments) if region.blocks else [])


def take_known_side(s: Simplifier, op: Operation) -> bool:
    condition = _number(op.operands[0])
    return condition is not None and _take(s, op, op.regions[not condition])


def take_known_case(s: Simplifier, op: Operation) -> bool:
    selector = _number(op.operands[0])
    if selector is None:
        return False
    return _take(
        s, op, op.regions[op["cases"].index(selector) + 1 if selector in op["cases"] else 0]
    )


def inline_region(s: Simplifier, op: Operation) -> bool:
    [entry, *others] = op.regions[0].blocks
    is_straight = not others and entry.terminator.name == "scf.yield"
    return is_straight and not op["no_inline"] and _take(s, op, op.regions[0])


def drop_results(s: Simplifier, op: Operation) -> bool:
    """Those of a branch that nobody uses, or that are known without it."""
    exits = [region.blocks[0].terminator for region in op.regions if region.blocks]
    kept = []
    for at, result in enumerate(op.results):
        yielded = [exit.operands[at] for exit in exits]
        if len(set(yielded)) == 1 and not op.defines(yielded[0]):
            s.substitute(result, yielded[0])
        elif result.type is op.operands[0].type is t.i1 and list(map(_number, yielded)) == [1, 0]:
            s.substitute(result, op.operands[0])
        elif result.users:
            kept.append(at)
    if len(kept) == len(op.results):
        return False
    op.results = [op.results[at] for at in kept]
    for exit in exits:
        s.set_group(exit, "values", [exit.operands[at] for at in kept])
    return s.changed(op)


def drop_empty_else(s: Simplifier, op: Operation) -> bool:
    otherwise = op.regions[1].blocks
    if op.results or not otherwise or otherwise[0].first is not otherwise[0].last:
        return False
    op.regions[1].take_blocks()
    return s.changed(op)


def unroll_short_loop(s: Simplifier, op: Operation) -> bool:
    """An `scf.for` that runs once or never."""
    if not is_countable(op.operands[0].type):
        return False
    lower, upper, step = map(s.indices.exact, op.operands[:3])
    if op["unsignedCmp"] and min(lower.low, upper.low) < 0:
        return False
    span = upper - lower
    if span.high <= 0:
        return s.replace(op, op.group("inits"))
    may_wrap = (lower + step).high > highest(op.operands[0].type)
    is_once = span.low > 0 and (span - step).high <= 0 and not may_wrap
    return is_once and _take(s, op, op.regions[0], [op.operands[0], *op.group("inits")])


def drop_carried_values(s: Simplifier, op: Operation) -> bool:
    """Those of an `scf.for` that never change, or that nobody uses."""
    exit, inits, carried = op.body.terminator, op.group("inits"), op.body.args[1:]
    kept = []
    for at, (init, inside, result) in enumerate(zip(inits, carried, op.results, strict=True)):
        if exit.operands[at] in (init, inside):
            s.substitute(inside, init)
            s.substitute(result, init)
        elif inside.users or result.users:
            kept.append(at)
    if len(kept) == len(inits):
        return False
    op.results = [op.results[at] for at in kept]
    op.body.args[1:] = [carried[at] for at in kept]
    s.set_group(exit, "values", [exit.operands[at] for at in kept])
    return s.set_group(op, "inits", [inits[at] for at in kept])


def skip_while(s: Simplifier, op: Operation) -> bool:
    """An `scf.while` whose condition is false runs only its first region."""
    is_false = _number(op.body.terminator.operands[0]) == 0
    return is_false and s.replace(op, s.inline(op, op.body, op.operands)[1:])


def drop_empty_nest(s: Simplifier, op: Operation) -> bool:
    """An `scf.parallel` without iterations."""
    pairs = zip(op.group("lower"), op.group("upper"), strict=True)
    is_empty = any((s.indices.exact(y) - s.indices.exact(x)).high <= 0 for x, y in pairs)
    return is_empty and s.replace(op, op.group("inits"))
