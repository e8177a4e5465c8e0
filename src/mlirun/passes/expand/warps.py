"""`gpu.warp_execute_on_lane_0`, as a branch and exchanges between lanes."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.blocks import move_body
from mlirun.dialects.vector.shapes import shape_of
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.passes.expand.vectors.lanes import positions

PATTERNS = Patterns()


def _shares(part: Type, whole: Type) -> list[tuple[int, ...]]:
    """Where each lane's part of a distributed vector starts."""
    sizes = shape_of(part)
    counts = [total // size for total, size in zip(shape_of(whole), sizes, strict=True)]
    return [tuple(map(int.__mul__, at, sizes)) for at in positions(counts)]


@PATTERNS("gpu.warp_execute_on_lane_0")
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
    made = emit.if_(rw, is_first, lambda: move_body(rw, op.body, arguments), lambda: blanks)
    return [own_share(from_lane(x, 0), y.type) for x, y in zip(made, op.results, strict=True)]
