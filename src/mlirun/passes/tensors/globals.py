"""The globals of ml_program as those of memref."""

from __future__ import annotations

from mlirun.builders import tensors
from mlirun.builders.buffers import plain_type
from mlirun.dialects.bufferization import tensor_like
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr, FloatAttr, IntegerAttr, part_of, storage_size
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.symbols import Symbols

_STORE = "ml_program.global_store"


def lower_globals(module: Operation) -> None:
    symbols = Symbols()
    accesses = {
        op: symbols.resolve(op, op["global"], "ml_program.global")
        for op in module.find("ml_program.global_load", "ml_program.global_load_const", _STORE)
    }
    stored = {variable for op, variable in accesses.items() if op.name == _STORE}
    buffers = {each: _as_buffer(each, each in stored) for each in module.find("ml_program.global")}
    for op, variable in accesses.items():
        b, buffer = Builder.before(op), buffers[variable]
        memref = b("memref.get_global", to=buffer["type"], name=op["global"])
        if op.name == _STORE:
            _store(b, op.operands[0], memref)
            op.erase()
        elif t.is_tensor(op.result.type):
            type, is_lasting = tensor_like(buffer["type"]), variable not in stored
            value = b("bufferization.to_tensor", memref, to=type, restrict=is_lasting)
            op.replace_with([tensors.cast(b, value, op.result.type)])
        else:
            op.replace_with([b("memref.load", memref)])
    for variable in buffers:
        variable.erase()


def _store(b: Builder, value: Value, memref: Value) -> None:
    if t.is_tensor(value.type):
        b.op("bufferization.materialize_in_destination", value, memref, to=(), writable=True)
    else:
        b.op("memref.store", value, memref)


def _as_buffer(variable: Operation, is_stored: bool) -> Operation:
    type, value = variable["type"], variable["value"]
    if t.is_number(type):
        type = t.TensorType((), type)
    if isinstance(value, IntegerAttr | FloatAttr):
        value = DenseAttr.of(type, [value.bits if isinstance(value, FloatAttr) else value.value])
    if not isinstance(value, DenseAttr | None):
        raise variable.error(f"has no data in this file, but only {value}")
    if value is not None and not is_stored:
        type = value.type
    if not isinstance(type, t.TensorType) or type.count is None:
        raise variable.error(f"must be a number or have a static shape to be stored, not {type}")
    return Builder.before(variable).op(
        "memref.global",
        sym_name=variable["sym_name"],
        sym_visibility=variable["sym_visibility"],
        type=plain_type(type),
        initial_value=value or _zeros(variable, type),
        constant=not variable["is_mutable"],
    )


def _zeros(variable: Operation, type: t.TensorType) -> DenseAttr:
    if not t.is_number(part_of(type.element)):
        raise variable.error(f"cannot hold {type.element}")
    return DenseAttr(type, bytes(storage_size(type.element)))
