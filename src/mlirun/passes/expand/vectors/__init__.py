"""Vectors of any rank, and the rarer vector ops, as the common ops on vectors of rank 1."""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.ir.core import Operation
from mlirun.ir.rewrite import computes_on_tensors

_RARE_VECTOR_OPS = frozenset(
    f"vector.{name}"
    for name in (
        "compressstore", "contract", "deinterleave", "expandload", "extract_strided_slice",
        "gather", "insert_strided_slice", "interleave", "mask", "multi_reduction", "outerproduct",
        "scan", "scatter", "transpose", "type_cast",
    )
)  # fmt: skip


def is_rare_vector_op(op: Operation) -> bool:
    if computes_on_tensors(op):
        return False
    if op.name.startswith("vector.transfer"):
        return isinstance(t.as_memref(op.operand("memref").type).element, t.VectorType)
    return op.name in _RARE_VECTOR_OPS
