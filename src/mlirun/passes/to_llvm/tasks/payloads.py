"""Converting the types that async values carry, while the tasks stay as they are."""

from __future__ import annotations

from mlirun.dialects.asynchronous import ValueType, is_counted
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Value
from mlirun.ir.rewrite import CAST
from mlirun.ir.types import FunctionType
from mlirun.passes.to_llvm.converter import Converter

_GIVE = ("async.yield", "async.return", "async.runtime.store")
_RECEIVE = ("async.await", "async.runtime.load")


def convert_payloads(rw: Converter) -> None:
    """A gpu token that crosses from one task to another thus becomes its stream."""

    def payload(type: Type) -> Type:
        return retyped(type) if is_counted(type) else rw.convert(type)

    def retyped(type: Type) -> Type:
        if isinstance(type, FunctionType):
            return FunctionType(tuple(map(retyped, type.inputs)), tuple(map(retyped, type.results)))
        return ValueType(payload(type.payload)) if isinstance(type, ValueType) else type

    def receive(b: Builder, value: Value) -> None:
        old, value.type = value.type, payload(value.type)
        if value.type is not old:
            cast = b.op(CAST, [value], to=old)
            value.replace_uses(cast.result, lambda user: user is not cast)

    ops = rw.root.walk("gpu.module")
    for op in ops:
        rw.loc = op.loc
        for value in op.own_values():
            value.type = retyped(value.type)
        if op.name in ("func.func", "async.func"):
            op.props["function_type"] = retyped(op["function_type"])
    for op in ops:
        if op.name in _GIVE:
            b = Builder.before(op)
            wanted = [(value, payload(value.type)) for value in op.operands]
            op.set_operands([x if x.type is to else b(CAST, [x], to=to) for x, to in wanted])
        elif op.name in _RECEIVE and op.results:
            receive(Builder.after(op), op.result)
        elif op.name == "async.execute":
            for argument in op.body.args:
                receive(Builder.at_start(op.body, op.loc), argument)
