"""Between a lane's vector and the registers that a matrix instruction takes."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.builders import emit
from mlirun.dialects.llvm.types import StructType
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Value


def _reshaped(b: Builder, vector: Value, type: Type) -> Value:
    return vector if vector.type is type else b("vector.shape_cast", vector, to=type)


def _reinterpreted(b: Builder, value: Value, type: Type) -> Value:
    return value if value.type is type else b("llvm.bitcast", value, to=type)


def _word(register: Type) -> Type:
    return t.i32 if isinstance(register, t.VectorType) else register


def members(b: Builder, value: Value) -> list[Value]:
    """The fields of a struct; any other value stands alone."""
    if not isinstance(value.type, StructType):
        return [value]
    return [b("llvm.extractvalue", value, position=(at,)) for at in range(len(value.type.fields))]


def split(b: Builder, vector: Value, register: Type) -> list[Value]:
    type, word = t.as_vector(vector.type), _word(register)
    flat = _reshaped(b, vector, t.VectorType((type.count,), type.element))
    count = type.count * t.bit_width(type) // t.bit_width(word)
    words = emit.lanes(b, _reinterpreted(b, flat, t.VectorType((count,), word)))
    return [_reinterpreted(b, each, register) for each in words]


def join(b: Builder, registers: Sequence[Value], type: Type) -> Value:
    word, vector = _word(registers[0].type), t.as_vector(type)
    words = [_reinterpreted(b, each, word) for each in registers]
    flat = b("vector.from_elements", words, to=t.VectorType((len(words),), word))
    return _reshaped(
        b, _reinterpreted(b, flat, t.VectorType((vector.count,), vector.element)), type
    )
