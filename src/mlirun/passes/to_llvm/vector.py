"""Patterns for vector."""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.to_llvm.converter import Converter
from mlirun.passes.to_llvm.memref import element_address
from mlirun.syntax.directives import mixed
from mlirun.targets.llvm.layout import size_of

PATTERNS = Patterns()

_PUNCTUATION = {
    "newline": "printNewline",
    "comma": "printComma",
    "open": "printOpen",
    "close": "printClose",
}


def _position(rw: Converter, op: Operation) -> Value:
    at = next(iter(mixed(op, "dynamic_position", "static_position")), 0)
    return rw.converted(at) if isinstance(at, Value) else rw.constant(at)


def _scalar(rw: Converter, value: Value) -> Value:
    """A scalar, or the only element of a vector."""
    converted = rw.converted(value)
    is_vector = isinstance(value.type, t.VectorType)
    return rw("llvm.extractelement", converted, rw.constant(0)) if is_vector else converted


@PATTERNS("vector.extract")
def _extract(rw: Converter, op: Operation) -> Value:
    source, type = rw.converted(op.operands[0]), rw.convert(op.result.type)
    if type is source.type and not op["static_position"]:
        return source
    element = rw("llvm.extractelement", source, _position(rw, op))
    return _from_elements(rw, type, [element]) if isinstance(type, t.VectorType) else element


@PATTERNS("vector.insert")
def _insert(rw: Converter, op: Operation) -> Value:
    value, dest = op.operands[:2]
    if value.type is dest.type:
        return rw.converted(value)
    return rw("llvm.insertelement", rw.converted(dest), _scalar(rw, value), _position(rw, op))


def _from_elements(rw: Converter, type: Type, elements: list[Value]) -> Value:
    vector = rw("llvm.mlir.poison", to=type)
    for at, element in enumerate(elements):
        vector = rw("llvm.insertelement", vector, element, rw.constant(at))
    return vector


@PATTERNS("vector.from_elements")
def _gather_elements(rw: Converter, op: Operation) -> Value:
    return _from_elements(rw, rw.convert(op.result.type), rw.all_converted(op.operands))


@PATTERNS("vector.broadcast")
def _broadcast(rw: Converter, op: Operation) -> Value:
    source, type = op.operands[0], t.as_vector(rw.convert(op.result.type))
    if rw.convert(source.type) is type:
        return rw.converted(source)
    first = _from_elements(rw, type, [_scalar(rw, source)])
    return rw("llvm.shufflevector", first, first, mask=(0,) * type.count)


@PATTERNS("vector.shape_cast", "vector.bitcast")
def _cast(rw: Converter, op: Operation) -> Value:
    source, type = rw.converted(op.operands[0]), rw.convert(op.result.type)
    return source if source.type is type else rw("llvm.bitcast", source, to=type)


@PATTERNS("vector.shuffle")
def _shuffle(rw: Converter, op: Operation) -> Value:
    vectors = rw.all_converted(op.operands)
    counts = [t.as_vector(vector.type).count for vector in vectors]
    longest = max(counts)
    padded = [  # LLVM wants two vectors of one length.
        rw("llvm.shufflevector", vector, vector, mask=(*range(count), *[-1] * (longest - count)))
        if count < longest
        else vector
        for vector, count in zip(vectors, counts, strict=True)
    ]
    mask = tuple(at if at < counts[0] else at - counts[0] + longest for at in op["mask"])
    return rw("llvm.shufflevector", *padded, mask=mask)


def _in_memory(rw: Converter, op: Operation, vector: Value) -> tuple[Type, int]:
    """The type that has the memory's layout, where each element is whole bytes; the alignment."""
    type = t.as_vector(rw.convert(vector.type))
    element = rw.convert(t.as_memref(op.operand("memref").type).element)
    size = size_of(element)
    if isinstance(element, t.IntegerType):
        type = t.VectorType(type.shape, t.IntegerType(8 * size))
    return type, op["alignment"] or size


@PATTERNS("vector.load", "vector.maskedload")
def _load(rw: Converter, op: Operation) -> Value:
    (type, alignment), address = _in_memory(rw, op, op.result), element_address(rw, op)
    if op.name == "vector.load":
        loaded = rw("llvm.load", address, to=type, alignment=alignment)
    else:
        mask, others = rw.all_converted(op.operands[-2:])
        others = rw.resize(others, type)
        loaded = rw("llvm.intr.masked.load", address, mask, others, to=type, alignment=alignment)
    return rw.resize(loaded, rw.convert(op.result.type))


@PATTERNS("vector.store", "vector.maskedstore")
def _store(rw: Converter, op: Operation) -> None:
    type, alignment = _in_memory(rw, op, op.operand("value"))
    value, address = rw.resize(rw.converted(op.operand("value")), type), element_address(rw, op)
    if op.name == "vector.store":
        rw.op("llvm.store", value, address, alignment=alignment)
    else:
        mask = rw.converted(op.operand("mask"))
        rw.op("llvm.intr.masked.store", value, address, mask, alignment=alignment)


@PATTERNS("vector.print")
def _print(rw: Converter, op: Operation) -> None:
    for value in op.operands:
        _print_scalar(rw, op, value)
    if op["stringLiteral"] is not None:
        rw.call("printString", rw.string("vector_print_str", op["stringLiteral"]))
    elif op["punctuation"] in _PUNCTUATION:
        rw.call(_PUNCTUATION[op["punctuation"]])


def _print_scalar(rw: Converter, op: Operation, value: Value) -> None:
    type, converted = value.type, rw.converted(value)
    if isinstance(type, t.FloatType):
        if type.width == 16:
            converted = rw("llvm.bitcast", converted, to=t.i16)
        rw.call(f"print{type.name.upper()}", converted)
        return
    if t.bit_width(type) > 64:
        raise op.error(f"of {type} is not supported: it prints at most 64 bits")
    is_unsigned = type is t.index or getattr(type, "signedness", "") == "u"
    wide = rw.resize(converted, t.i64, signed=not is_unsigned and type is not t.i1)
    rw.call("printU64" if is_unsigned else "printI64", wide)
