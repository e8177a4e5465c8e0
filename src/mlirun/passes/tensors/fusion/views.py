"""The ops that only rearrange a tensor's elements, as far as their indices can be followed."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

from mlirun.dialects.linalg.model import NESTS, shape_of
from mlirun.dialects.slices import Slice, kept_of
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.passes.tensors.fusion.extents import Extents

_RESHAPES = ("tensor.expand_shape", "tensor.collapse_shape")
VIEWS = (*_RESHAPES, "tensor.cast", "tensor.extract_slice")
_MOST_PARTS = 4


def finer_side(reshape: Operation) -> Value:
    return reshape.result if reshape.name == "tensor.expand_shape" else reshape.operands[0]


def group_strides(shape: Sequence[t.Extent], group: Sequence[int]) -> dict[int, int]:
    """For the dimensions that are not 1. Only the first of those may be dynamic."""
    long = [dim for dim in group if shape[dim] != 1]
    return {dim: prod(shape[x] or 0 for x in long[at + 1 :]) for at, dim in enumerate(long)}


def is_view(op: Operation, extents: Extents) -> bool:
    if op.name not in VIEWS:
        return False
    sides = op.operands[0], op.result
    if not all(isinstance(x.type, t.TensorType) and 0 not in x.type.shape for x in sides):
        return False
    if op.name in _RESHAPES:
        shape, groups = shape_of(finer_side(op)), op["reassociation"]
        return bool(groups or None not in shape) and all(
            all(group_strides(shape, group).values()) for group in groups
        )
    return op.name == "tensor.cast" or _is_fixed(op, op.operands[0], extents)


def _is_fixed(op: Operation, whole: Value, extents: Extents) -> bool:
    """Whether each dimension of its slice is static, or else all of that dimension."""
    return all(
        isinstance(start, int)
        and isinstance(step, int)
        and step > 0
        and (isinstance(size, int) or ((start, step) == (0, 1) and size is extents.of(whole, dim)))
        for dim, (start, size, step) in enumerate(zip(*Slice.of(op), strict=True))
    )


def kept_dimensions(op: Operation, part: Value) -> list[int]:
    return kept_of(op["static_sizes"], shape_of(part)) or []


def background_of(insertion: Operation, extents: Extents) -> Operation | None:
    """The fill, or the empty tensor, if the op ends a padding or a concatenation of a few parts."""
    op: Operation | None = insertion
    for _ in range(_MOST_PARTS):
        if op is None or op.name != "tensor.insert_slice":
            return None
        source, dest = op.operands[:2]
        is_plain = set(op["static_strides"]) <= {1} and 0 not in shape_of(source)
        is_number = t.is_signless_number(t.element_of(dest.type))
        if not (is_plain and is_number and _is_fixed(op, dest, extents)):
            return None
        if (op := dest.op) and (op.name == "tensor.empty" or is_fill(op)):
            return op
    return None


def is_fill(op: Operation) -> bool:
    """Upstream writes some as a linalg.map."""
    is_bare = op.name in NESTS and op.body.first is op.body.last and len(op.results) == 1
    return is_bare and not any(
        x.users for x, y in zip(op.body.args, op.operands, strict=True) if t.is_tensor(y.type)
    )
