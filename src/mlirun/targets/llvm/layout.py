"""How LLVM IR spells types, and how large they are on 64-bit targets."""

from __future__ import annotations

from functools import cache

from mlirun.dialects.llvm.types import ArrayType, PointerType, StructType, token, void
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.support.text import joined

_NAMED = {
    t.f16: "half",
    t.bf16: "bfloat",
    t.f32: "float",
    t.f64: "double",
    void: "void",
    token: "token",
}


class UnsupportedType(Exception):
    pass


@cache
def spelt(type: Type) -> str:
    match type:
        case t.IntegerType():
            return f"i{type.width}"
        case PointerType():
            return f"ptr addrspace({type.space})" if type.space else "ptr"
        case t.VectorType() if len(type.shape) == 1:
            return f"<{type.count} x {spelt(type.element)}>"
        case ArrayType():
            return f"[{type.count} x {spelt(type.element)}]"
        case StructType():
            fields = f"{{{joined(map(spelt, type.fields))}}}"
            return f"<{fields}>" if type.is_packed else fields
    if type not in _NAMED:
        raise UnsupportedType(type)
    return _NAMED[type]


def alignment_of(type: Type) -> int:
    if isinstance(type, ArrayType):
        return alignment_of(type.element)
    if isinstance(type, StructType):
        return 1 if type.is_packed else max(map(alignment_of, type.fields), default=1)
    return size_of(type)


def size_of(type: Type) -> int:
    if isinstance(type, ArrayType):
        return type.count * size_of(type.element)
    if isinstance(type, StructType):
        end = 0
        for field in type.fields:
            end += size_of(field) + (0 if type.is_packed else -end % alignment_of(field))
        return end + -end % alignment_of(type)
    if isinstance(t.scalar_of(type), PointerType):
        return t.byte_size(t.shaped_like(type, t.i64))
    if not t.is_number(t.scalar_of(type)):
        raise UnsupportedType(type)
    return t.byte_size(type)
