"""Indirect calls as choices among direct ones, for kernels, whose functions may have no address."""

from __future__ import annotations

from functools import partial

from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.passes import emit


def make_calls_direct(module: Operation) -> None:
    """Afterwards a function value is an index: the number of the function that it names."""
    constants = module.find("func.constant")
    if not constants:
        return
    numbers = {name: at for at, name in enumerate(dict.fromkeys(x["value"] for x in constants))}
    named: dict[Type, dict[str, int]] = {}
    for constant in constants:
        name = constant["value"]
        named.setdefault(constant.result.type, {})[name] = numbers[name]
    calls = {call: named.get(call.operands[0].type) for call in module.find("func.call_indirect")}
    _give_function_values_numbers(module)
    for call, callees in calls.items():
        if not callees:
            raise call.error("has a type that no 'func.constant' of its gpu.module gives")
        _replace(call, _dispatch(call, list(callees.items()), Builder.before(call)))
    for constant in constants:
        _replace(constant, [emit.constant(Builder.before(constant), numbers[constant["value"]])])


def _give_function_values_numbers(module: Operation) -> None:
    def numbered(type: Type) -> Type:
        return t.index if isinstance(type, t.FunctionType) else type

    for op in module.walk():
        for value in op.results + [x for r in op.regions for block in r.blocks for x in block.args]:
            value.type = numbered(value.type)
        if isinstance(signature := op.props.get("function_type"), t.FunctionType):
            sides = signature.inputs, signature.results
            op.props["function_type"] = t.FunctionType(*(tuple(map(numbered, x)) for x in sides))


def _dispatch(call: Operation, callees: list[tuple[str, int]], b: Builder) -> list[Value]:
    which, *arguments = call.operands
    if len(callees) == 1:
        return b.op("func.call", arguments, to=types_of(call.results), callee=callees[0][0]).results
    half = len(callees) // 2
    ordered = sorted(callees, key=lambda callee: callee[1])
    is_low = emit.compare(b, "ult", which, ordered[half][1])
    low, high = (partial(_dispatch, call, part, b) for part in (ordered[:half], ordered[half:]))
    return emit.if_(b, is_low, low, high)


def _replace(op: Operation, values: list[Value]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_uses(value)
    op.erase()
