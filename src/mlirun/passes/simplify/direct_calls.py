"""Indirect calls as choices among direct ones, for kernels, whose functions may have no address."""

from __future__ import annotations

from functools import partial

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of


def make_calls_direct(module: Operation) -> None:
    """Afterwards a function value is an index: its number among the functions of its type."""
    constants = module.find("func.constant")
    if not constants:
        return
    named: dict[Type, dict[str, int]] = {}
    numbers = {}
    for constant in constants:
        alike = named.setdefault(constant.result.type, {})
        numbers[constant] = alike.setdefault(constant["value"], len(alike))
    calls = {
        call: _callees(call.operands[0], named.get(call.operands[0].type, {}))
        for call in module.find("func.call_indirect")
    }
    _give_function_values_numbers(module)
    for call, callees in calls.items():
        if not callees:
            raise call.error("has a type that no 'func.constant' of its gpu.module gives")
        call.replace_with(_dispatch(call, callees, Builder.before(call)))
    for constant, number in numbers.items():
        constant.replace_with([emit.constant(Builder.before(constant), number)])


def _callees(function: Value, alike: dict[str, int]) -> list[tuple[str, int]]:
    """The functions that a value may name. A needless one could make a helper seem recursive."""
    names, seen, pending = set[str](), {function}, [function]
    while pending:
        op = pending.pop().op
        if op is None or op.name not in ("func.constant", "arith.select"):
            return list(alike.items())
        if op.name == "func.constant":
            names.add(op["value"])
        pending += set(op.operands[1:]) - seen
        seen.update(op.operands)
    return [(name, number) for name, number in alike.items() if name in names]


def _give_function_values_numbers(module: Operation) -> None:
    def numbered(type: Type) -> Type:
        return t.index if isinstance(type, t.FunctionType) else type

    for op in module.walk():
        for value in op.own_values():
            value.type = numbered(value.type)
        if isinstance(signature := op.props.get("function_type"), t.FunctionType):
            sides = signature.inputs, signature.results
            op.props["function_type"] = t.FunctionType(*(tuple(map(numbered, x)) for x in sides))


def _dispatch(call: Operation, callees: list[tuple[str, int]], b: Builder) -> list[Value]:
    which, *arguments = call.operands
    if len(callees) == 1:
        return b.op("func.call", arguments, to=types_of(call.results), callee=callees[0][0]).results
    half = len(callees) // 2
    is_low = emit.compare(b, "ult", which, callees[half][1])
    low, high = (partial(_dispatch, call, part, b) for part in (callees[:half], callees[half:]))
    return emit.if_(b, is_low, low, high)
