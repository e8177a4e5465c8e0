"""Constants and the initial values of globals."""

from __future__ import annotations

from typing import TypeAlias

from mlirun.dialects.llvm.types import ArrayType, StructType
from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.base import Attribute, Type, quoted
from mlirun.ir.core import Operation, Value
from mlirun.ir.numbers import bits_to_float, float_to_bits, signed
from mlirun.support.blobs import Bytes
from mlirun.support.limits import MOST_SPELT_ELEMENTS
from mlirun.support.text import joined, to_bytes
from mlirun.targets.llvm.layout import size_of, spelt

CONSTANT_OPS = frozenset(
    f"llvm.mlir.{name}" for name in ("constant", "undef", "poison", "zero", "none", "addressof")
)
_BLANKS = ("llvm.mlir.undef", "llvm.mlir.poison", "llvm.mlir.zero")
_CASTS = ("llvm.bitcast", "llvm.ptrtoint", "llvm.inttoptr", "llvm.addrspacecast", "llvm.trunc")

# A constant's text, or the members of an aggregate that is being put together.
_Partial: TypeAlias = "str | list[_Partial]"


def symbol(name: str) -> str:
    return "@" + quoted(name)


def of_op(op: Operation) -> str:
    kind = op.name.removeprefix("llvm.mlir.")
    if kind == "constant":
        return of_attribute(op, op["value"], op.result.type)
    if kind == "addressof":
        return symbol(op["global_name"])
    return "zeroinitializer" if kind == "zero" else kind


def _scalar(bits: int, type: Type) -> str:
    if not isinstance(type, t.FloatType):
        return str(signed(bits, t.bit_width(type)))
    if type.width == 16:
        return f"0x{'H' if type is t.f16 else 'R'}{bits:04X}"
    if type is t.f32:  # LLVM writes a float as the double of the same value.
        if (bits >> 23) & 0xFF == 0xFF:
            bits = (bits >> 31 << 63) | (0x7FF << 52) | ((bits & 0x7FFFFF) << 29)
        else:
            bits = float_to_bits(bits_to_float(bits, t.f32), t.f64)
    return f"0x{bits:016X}"


def _member_count(type: Type) -> int:
    return type.count if isinstance(type, ArrayType | t.VectorType) else len(_members(type))


def _members(type: Type) -> list[Type]:
    if isinstance(type, StructType):
        return list(type.fields)
    return [type.element] * type.count if isinstance(type, ArrayType | t.VectorType) else []


def _aggregate(type: Type, members: list[str]) -> str:
    body = joined(f"{spelt(x)} {text}" for x, text in zip(_members(type), members, strict=True))
    if isinstance(type, StructType):
        return f"<{{{body}}}>" if type.is_packed else f"{{{body}}}"
    return f"[{body}]" if isinstance(type, ArrayType) else f"<{body}>"


def _leaves(type: Type) -> tuple[list[Type], int, Type]:
    """The nested arrays and vectors from the inside out, and the count and type of the numbers."""
    levels, count = [], 1
    while isinstance(type, ArrayType | t.VectorType):
        levels.append(type)
        count, type = count * type.count, type.element
    return list(reversed(levels)), count, type


def _stored(type: Type) -> Type:
    return t.i8 if type in t.FLOAT8 else type


def _suits(written: Type, type: Type) -> bool:
    if isinstance(written, t.ComplexType):
        return type is StructType((_stored(written.part),) * 2)
    written = _stored(written)
    return written is type or (isinstance(type, t.IntegerType) and not t.is_float_like(written))


def _dense_value(op: Operation) -> a.DenseAttr | None:
    """A global's value, if that lists just its numbers."""
    value, (_, count, leaf) = op["value"], _leaves(op["global_type"])
    fits = isinstance(value, a.DenseAttr) and value.count == count
    return value if fits and _suits(value.type.element, leaf) else None


def stored_bytes(op: Operation) -> Bytes | None:
    """The bytes of a global, if its value holds them as they will lie in memory."""
    value = _dense_value(op)
    return value.data if value and len(value.data) == size_of(op["global_type"]) else None


def of_attribute(op: Operation, value: Attribute, type: Type) -> str:
    levels, count, leaf = _leaves(type)
    if isinstance(value, a.IntegerAttr | a.FloatAttr) and not levels and _suits(value.type, type):
        return _scalar(value.value if isinstance(value, a.IntegerAttr) else value.bits, type)
    if isinstance(value, a.StringAttr) and type is ArrayType(len(to_bytes(value.value)), t.i8):
        return "c" + quoted(value.value)
    if isinstance(value, a.ArrayAttr) and len(value.items) == _member_count(type) > 0:
        pairs = zip(value.items, _members(type), strict=True)
        return _aggregate(type, [of_attribute(op, *pair) for pair in pairs])
    if isinstance(value, a.DenseAttr) and value.count == count and _suits(value.type.element, leaf):
        if not any(value.data):
            return "zeroinitializer"
        if value.is_splat and isinstance(type, t.VectorType):
            return f"splat ({spelt(leaf)} {_scalar(value.stored()[0], leaf)})"
        if isinstance(leaf, StructType):  # A complex number.
            levels, leaf = [leaf, *levels], leaf.fields[0]
        texts = [_scalar(bits, leaf) for bits in value.patterns(op.loc)]
        for level in levels:
            size = _member_count(level)
            texts = [_aggregate(level, texts[at : at + size]) for at in range(0, len(texts), size)]
        return texts[0]
    raise op.error(f"has a value that does not suit its type {type}")


def repeated_bytes(op: Operation) -> bytes | None:
    """The bytes that a global repeats from end to end, if it is a splat or has no set value."""
    if value := _dense_value(op):
        fills = not any(value.data) or len(value.data) * value.count == size_of(op["global_type"])
        return bytes(value.data) if value.is_splat and fills else None
    makers = [each.name for block in op.regions[0].blocks for each in block.ops()]
    return b"\0" if len(makers) == 2 and makers[0] in _BLANKS else None


def initializer(op: Operation) -> str:
    """A global's type and value. Numbers are given as bytes, which LLVM reads much faster."""
    type, value = op["global_type"], op["value"]
    if dense := _dense_value(op):
        data = dense.spelt_out(op.loc) if any(dense.data) else bytes(dense.data)
        if len(data) == size_of(type):
            return f"[{len(data)} x i8] c{quoted(data)}"
    if value is not None:
        return f"{spelt(type)} {of_attribute(op, value, type)}"
    return f"{spelt(type)} {_evaluate(op)}"


def _evaluate(holder: Operation) -> str:
    known: dict[Value, _Partial] = {}

    def typed(value: Value) -> str:
        return f"{spelt(value.type)} {_finished(known[value], value.type)}"

    *ops, exit = holder.body.ops()
    for op in ops:
        result: _Partial
        if op.name in CONSTANT_OPS:
            result = of_op(op)
        elif op.name in _CASTS:
            result = f"{op.name[5:]} ({typed(op.operands[0])} to {spelt(op.result.type)})"
        elif op.name == "llvm.getelementptr":
            dynamic = map(typed, op.operands[1:])
            indices = [next(dynamic) if x is None else f"i32 {x}" for x in op["rawConstantIndices"]]
            parts = [spelt(op["elem_type"]), typed(op.operands[0]), *indices]
            result = f"getelementptr ({joined(parts)})"
        elif op.name == "llvm.insertvalue":
            container, member = (known[value] for value in op.operands)
            result = _inserted(op, container, op.result.type, op["position"], member)
        else:
            raise op.error("is not supported in the initialiser of a global")
        known[op.result] = result
    return _finished(known[exit.operands[0]], holder["global_type"])


def _inserted(
    op: Operation, whole: _Partial, type: Type, position: tuple[int, ...], part: _Partial
) -> _Partial:
    if not position:
        return part
    if _member_count(type) > MOST_SPELT_ELEMENTS:
        raise op.error(f"in an initialiser is limited to {MOST_SPELT_ELEMENTS:,} elements")
    types, at = _members(type), position[0]
    if isinstance(whole, str) and whole not in ("undef", "poison", "zeroinitializer"):
        raise op.error("into a constant is not supported in the initialiser of a global")
    members: list[_Partial] = [whole] * len(types) if isinstance(whole, str) else whole.copy()
    members[at] = _inserted(op, members[at], types[at], position[1:], part)
    return members


def _finished(value: _Partial, type: Type) -> str:
    if isinstance(value, str):
        return value
    return _aggregate(type, [_finished(*x) for x in zip(value, _members(type), strict=True)])
