"""Checking at run time what the verifier checks for a linalg op's static sizes."""

from __future__ import annotations

from mlirun.builders import emit, tensors
from mlirun.dialects.linalg.model import loop_sources, nest_of, shape_of
from mlirun.ir.affine import Dim
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value


def assert_sizes_agree(op: Operation) -> None:
    if all(None not in shape_of(value) for value in op.operands):
        return
    b, nest = Builder.before(op), nest_of(op)
    sources = loop_sources(op, nest)
    extents = [_size(b, *source) for source in sources]
    for number, (value, map) in enumerate(zip(op.operands, nest.maps, strict=True)):
        for dim, expr in enumerate(map.results):
            which = f"dimension {dim} of operand {number}"
            if not isinstance(expr, Dim):
                ends = (
                    [emit.constant(b, 0)] * len(extents),
                    [emit.arith(b, "subi", x, 1) for x in extents],
                )
                size = _size(b, value, dim)
                first, last = (
                    emit.compare(b, "ult", emit.evaluate(b, expr, at, ()), size) for at in ends
                )
                ways = [
                    emit.arith(b, "andi", first, last),
                    *(emit.compare(b, "eq", x, 0) for x in extents),
                ]
                holds = emit.any_of(b, ways)
                b.op("cf.assert", holds, msg=f"'{op.name}' reaches outside {which}")
            elif (source := sources[expr.position]) != (value, dim):
                is_known = None not in (shape_of(value)[dim], shape_of(source[0])[source[1]])
                other = f"dimension {source[1]} of operand {op.operands.index(source[0])}"
                if not is_known:
                    holds = emit.compare(b, "eq", _size(b, value, dim), extents[expr.position])
                    b.op(
                        "cf.assert",
                        holds,
                        msg=f"'{op.name}' needs the same size in {which} as in {other}",
                    )


def _size(b: Builder, array: Value, dim: int) -> Value:
    return emit.constant(b, tensors.size(b, array, dim))
