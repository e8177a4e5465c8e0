"""Expansions of single rare ops of the arith, memref, gpu and vector dialects."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from mlirun.dialects.memref.transfers import Place, dma_operands
from mlirun.dialects.vector.shapes import shape_of
from mlirun.ir import types as t
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.base import Type, joined
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.passes import emit
from mlirun.passes.expand.memref import sizes_of
from mlirun.passes.loops.nests import move_body
from mlirun.passes.vectors.lanes import positions

ROUNDING = Patterns()
MEMREF = Patterns()
WARPS = Patterns()
KERNEL_PRINTS = Patterns()

_PUNCTUATION = {"newline": "\n", "comma": ", ", "open": "( ", "close": " )", "no_punctuation": ""}
_MOST_PRINTED_AT_ONCE = 32  # CUDA's own printf takes no more values.


@ROUNDING("arith.truncf")
def _directed_rounding(rw: Rewriter, op: Operation) -> Value:
    """Round to the nearest, and step to its neighbour where that went the wrong way."""
    exact, type, mode = op.operands[0], op.result.type, op["roundingmode"]
    bits = emit.bits_of(rw, rw("arith.truncf", exact, to=type))

    def size_of(pattern: Value) -> Value:
        return rw("math.absf", rw("arith.extf", emit.from_bits(rw, pattern, type), to=exact.type))

    size, nearest = rw("math.absf", exact), size_of(bits)
    inner = emit.select(
        rw, emit.compare(rw, "ogt", nearest, size), emit.arith(rw, "subi", bits, 1), bits
    )
    outer = emit.select(
        rw, emit.compare(rw, "olt", nearest, size), emit.arith(rw, "addi", bits, 1), bits
    )
    if mode == "to_nearest_away":
        below = emit.arith(rw, "subf", size, size_of(inner))
        is_tie = emit.compare(rw, "oeq", below, emit.arith(rw, "subf", size_of(outer), size))
        inner = emit.select(rw, is_tie, outer, bits)
    elif mode != "toward_zero":
        goes_out = emit.compare(rw, "slt" if mode == "downward" else "sge", bits, 0)
        inner = emit.select(rw, goes_out, outer, inner)
    return emit.from_bits(rw, inner, type)


@MEMREF("memref.prefetch", "memref.dma_wait")
def _nothing_to_do(rw: Rewriter, op: Operation) -> None:
    """A prefetch is only a hint, and a DMA is over by the time that it has started."""


@MEMREF("memref.distinct_objects")
def _distinct_objects(rw: Rewriter, op: Operation) -> list[Value]:
    return op.operands


def _further(rw: Rewriter, place: Place, distance: Value) -> list[Value]:
    """The indices of the element that comes `distance` after a place, in row-major order."""
    indices = []
    for index, size in zip(place.indices[::-1], sizes_of(rw, place.memref)[::-1], strict=True):
        total = emit.arith(rw, "addi", index, distance)
        indices.append(emit.arith(rw, "remui", total, size))
        distance = emit.arith(rw, "divui", total, size)
    return indices[::-1]


@MEMREF("memref.dma_start")
def _dma(rw: Rewriter, op: Operation) -> None:
    (source, target, _), (count, *strided) = dma_operands(op)
    spaces = [t.as_memref(place.memref.type).space for place in (source, target)]
    speeds = [x.value if isinstance(x, IntegerAttr) else int(x is not None) for x in spaces]

    def move(at: Value) -> None:
        distances = [at, at]
        if strided:  # The gaps are in the slower memory.
            stride, run = strided
            start = emit.arith(rw, "muli", emit.arith(rw, "divui", at, run), stride)
            spread = emit.arith(rw, "addi", start, emit.arith(rw, "remui", at, run))
            distances[speeds[0] > speeds[1]] = spread
        value = rw("memref.load", source.memref, _further(rw, source, distances[0]))
        rw.op("memref.store", value, target.memref, _further(rw, target, distances[1]))

    emit.for_(rw, 0, count, move)


def _shares(part: Type, whole: Type) -> list[tuple[int, ...]]:
    """Where each lane's part of a distributed vector starts."""
    sizes = shape_of(part)
    counts = [total // size for total, size in zip(shape_of(whole), sizes, strict=True)]
    return [tuple(map(int.__mul__, at, sizes)) for at in positions(counts)]


@WARPS("gpu.warp_execute_on_lane_0")
def _on_lane_0(rw: Rewriter, op: Operation) -> list[Value]:
    lane, width = op.operand("lane"), emit.resize(rw, rw("gpu.subgroup_size"), t.i32)
    first = emit.resize(rw, emit.arith(rw, "subi", rw("gpu.lane_id"), lane), t.i32)
    if op.results or op.group("args"):
        message = f"'{op.name}' is wider than a subgroup of this device"
        rw.op("cf.assert", emit.compare(rw, "sge", width, op["warp_size"]), msg=message)

    def from_lane(value: Value, number: int) -> Value:
        return rw("gpu.shuffle", value, emit.arith(rw, "addi", first, number), width, mode="idx")

    def gathered(part: Value, type: Type) -> Value:
        if part.type is type:
            return part
        whole = emit.constant(rw, 0, type)
        for number, start in enumerate(_shares(part.type, type)):
            place = {"offsets": start, "strides": (1,) * len(start)}
            whole = rw("vector.insert_strided_slice", from_lane(part, number), whole, **place)
        return whole

    def own_share(whole: Value, type: Type) -> Value:
        if whole.type is type:
            return whole
        share, sizes = emit.constant(rw, 0, type), shape_of(type)
        for number, start in enumerate(_shares(type, whole.type)):
            place = {"offsets": start, "sizes": sizes, "strides": (1,) * len(sizes)}
            part = rw("vector.extract_strided_slice", whole, to=type, **place)
            share = emit.select(rw, emit.compare(rw, "eq", lane, number), part, share)
        return share

    pairs = zip(op.group("args"), op.body.args, strict=True)
    arguments = [gathered(part, whole.type) for part, whole in pairs]
    blanks = [emit.constant(rw, 0, value.type) for value in op.body.terminator.operands]
    is_first = emit.compare(rw, "eq", lane, 0)
    made = emit.if_(
        rw, is_first, lambda: move_body(rw, op.body, arguments).operands, lambda: blanks
    )
    return [own_share(from_lane(x, 0), y.type) for x, y in zip(made, op.results, strict=True)]


def _pattern(shape: Sequence[int], conversion: str) -> str:
    for size in reversed(shape):
        conversion = f"( {joined([conversion] * size)} )"
    return conversion


@KERNEL_PRINTS("vector.print")
def _print_in_kernel(rw: Rewriter, op: Operation) -> None:
    printf = partial(rw.op, "gpu.printf")
    if op["stringLiteral"] is not None or not op.operands:
        text = (
            _PUNCTUATION[op["punctuation"]] if op["stringLiteral"] is None else op["stringLiteral"]
        )
        printf(format=text.replace("%", "%%"))
        return
    values, type = op.operands, op.operands[0].type
    if t.bit_width(type) > 64:
        raise op.error(f"of {type} is not supported: it prints at most 64 bits")
    is_unsigned = (
        t.scalar_of(type) is t.index or getattr(t.scalar_of(type), "signedness", "") == "u"
    )
    text = conversion = "%g" if t.is_float_like(type) else "%u" if is_unsigned else "%d"
    if isinstance(type, t.VectorType):
        values = rw.op("vector.to_elements", values[0]).results
        text = _pattern(type.shape or (1,), conversion)
    *before, end = text.split(conversion)
    for start in range(0, len(values), _MOST_PRINTED_AT_ONCE):
        part = slice(start, start + _MOST_PRINTED_AT_ONCE)
        tail = end + _PUNCTUATION[op["punctuation"]] if part.stop >= len(values) else ""
        printf(values[part], format="".join(x + conversion for x in before[part]) + tail)
