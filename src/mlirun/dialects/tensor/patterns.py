"""Folding sizes and elements, so that arithmetic on shapes needs no tensor at run time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from mlirun.dialects.slices import Slice, kept_of
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr, IntegerAttr, from_pattern, storage_size
from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import integer_of
from mlirun.syntax.directives import mixed

_Constants: TypeAlias = Sequence[Attribute | None]

_LONGEST_SEARCH = 32  # A long chain of updates would take time in the square of its length.


def size_given(op: Operation, dim: int) -> Value | int | None:
    """A dynamic size of the tensor that `op` makes, if one of its operands gives it."""
    shape = t.as_tensor(op.result.type).shape
    if op.name == "tensor.extract_slice":
        return Slice.of(op).sizes[(kept_of(op["static_sizes"], shape) or [])[dim]]
    if op.name == "tensor.expand_shape":
        return mixed(op, "output_shape", "static_output_shape")[dim]
    if op.name == "tensor.reshape" and (sizes := op.operands[1].made_by("tensor.from_elements")):
        return sizes.operands[dim] if sizes.operands[dim].type is t.index else None
    given = op.group("dynamicSizes") if "dynamicSizes" in op.definition.positions else ()
    return given[shape[:dim].count(None)] if given else None


def of_equal_shape(value: Value, op: Operation) -> Value | None:
    if updates := op.definition.updates:
        return op.operands[updates.destinations(op)[op.results.index(value)]]
    keeps_shape = op.has("elementwise") or op.name in ("tensor.cast", "tensor.bitcast")
    return op.operands[-1] if keeps_shape else None


def fold_dim(op: Operation, constants: _Constants) -> Value | Attribute | None:
    source: Value | None = op.operands[0]
    dim = integer_of(constants[1])
    for _ in range(_LONGEST_SEARCH):
        if source is None or dim is None:
            break
        type, maker = source.type, source.op
        if isinstance(type, t.TensorType):
            if not 0 <= dim < type.rank:
                break
            size: Value | int | None = type.shape[dim]
            if size is None and maker and maker.results == [source]:
                size = size_given(maker, dim)
            if size is not None:
                return size if isinstance(size, Value) else IntegerAttr(size, t.index)
        source = of_equal_shape(source, maker) if maker else None
    return None


def fold_cast(op: Operation, constants: _Constants) -> Value | None:
    """One that changes nothing, or that undoes another."""
    inner = op.operands[0].made_by(op.name)
    sources = op.operands + (inner.operands if inner else [])
    return next((each for each in sources if each.type is op.result.type), None)


def fold_whole_slice(op: Operation, constants: _Constants) -> Value | None:
    type, (offsets, sizes, strides) = t.as_tensor(op.result.type), Slice.of(op)
    is_whole = tuple(sizes) == type.shape and set(offsets) <= {0} and set(strides) <= {1}
    return op.operands[0] if is_whole and op.operands[0].type is type else None


def fold_extract(op: Operation, constants: _Constants) -> Value | Attribute | None:
    tensor, (dense, *indices) = op.operands[0], constants
    if splat := tensor.made_by("tensor.splat"):
        return splat.operands[0]
    at = _position(t.as_tensor(tensor.type), indices)
    if (listed := tensor.made_by("tensor.from_elements")) and at is not None:
        return listed.operands[at]
    element = op.result.type
    is_plain = t.is_signless_number(element)
    if isinstance(dense, DenseAttr) and is_plain and (at is not None or dense.is_splat):
        size = storage_size(element)
        start = 0 if dense.is_splat else (at or 0) * size
        return from_pattern(int.from_bytes(dense.data[start : start + size], "little"), element)
    return None


def _position(type: t.TensorType, indices: _Constants) -> int | None:
    at = 0
    for index, size in zip(map(integer_of, indices), type.shape, strict=True):
        if index is None or size is None or not 0 <= index < size:
            return None
        at = at * size + index
    return at
