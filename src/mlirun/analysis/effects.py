"""What an op does with one value, and what it does together with all that it runs."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Flag, auto
from functools import cache, reduce
from operator import or_

from mlirun.analysis.calls import arguments_of, defined_callee, is_plain_call, named_callee
from mlirun.ir.attributes import StringAttr
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import effects_of
from mlirun.ir.interfaces import Effects, Selector, selected
from mlirun.ir.symbols import Symbols

# On a function without a body: it "reads", or also "writes", its arguments and keeps none.
ACCESS = "mlirun.access"


class Use(Flag):
    """What may happen to some memory."""

    NONE = 0
    READ = auto()
    WRITTEN = auto()
    FREED = auto()
    WIDENED = auto()  # An op reaches past the value's own elements, into its allocation.
    KEPT = auto()  # It goes where it cannot be followed.
    TOUCHED = auto()  # The host itself reads or writes it.

    ANY = READ | WRITTEN | KEPT


def declared_access(call: Operation, symbols: Symbols) -> Use | None:
    """What a call of an outside function does with its arguments, if that is known."""
    callee = named_callee(call, symbols)
    access = callee.attrs.get(ACCESS) if callee else None
    if not isinstance(access, StringAttr):
        return None
    return Use.READ if access.value == "reads" else Use.READ | Use.WRITTEN


def is_unknown(op: Operation, symbols: Symbols) -> bool:
    """Whether it may read, write and keep all the memory that it can reach."""
    if op.definition.effects is not None:
        return False
    is_seen = is_plain_call(op) and defined_callee(op, symbols) is not None
    return not is_seen and declared_access(op, symbols) is None


def followed_callee(call: Operation, symbols: Symbols) -> Operation | None:
    """The callee, if its parameters are the call's arguments. A lowered kernel's are not."""
    callee = defined_callee(call, symbols)
    if callee is None:
        return None
    given = tuple(value.type for value in arguments_of(call))
    return callee if given == tuple(callee["function_type"].inputs) else None


def own_use(op: Operation, value: Value, symbols: Symbols) -> Use:
    """What an op does with an operand, apart from passing it on to values that can be followed."""
    if op.definition.call and value in arguments_of(op):
        if followed_callee(op, symbols):
            return Use.NONE
        return declared_access(op, symbols) or Use.ANY
    effects = effects_of(op)
    if effects is None:
        return Use.ANY
    uses = [use for selector, use in _declared_uses(effects) if value in selected(op, selector)]
    if not uses:
        return Use.NONE if _is_passed_on(op, value) else Use.ANY
    return reduce(or_, uses)


@cache
def _declared_uses(effects: Effects) -> list[tuple[Selector, Use]]:
    beyond = Use.WIDENED if effects.reaches_beyond else Use.NONE
    pairs = [
        (effects.reads, Use.READ | beyond),
        (effects.writes, Use.WRITTEN | beyond),
        (effects.frees, Use.FREED | beyond),
        (effects.inspects, beyond),
        (effects.views, beyond),
        (effects.keeps, Use.ANY),
        (effects.exposes, Use.ANY),
    ]
    return [(selector, use) for selector, use in pairs if selector]


def _is_passed_on(op: Operation, value: Value) -> bool:
    holder = op.parent if op.has("terminator") else op
    if op.successors or holder is None or holder.has("function"):
        return True
    flow = holder.definition.flow
    return flow is not None and any(value in sources for sources, _ in flow.links(holder))


def effects_within(root: Operation) -> Iterator[tuple[Operation, Effects | None]]:
    """Those of each op inside `root`, and in the functions that it calls."""
    symbols, seen, pending = Symbols(), {root}, [root]
    while pending:
        for op in pending.pop().walk()[1:]:
            callee = defined_callee(op, symbols) if is_plain_call(op) else None
            if callee is None:
                yield op, effects_of(op)
            elif callee not in seen:
                seen.add(callee)
                pending.append(callee)
