"""What the ops that index, slice and reshape memrefs and tensors have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from mlirun.ir import types as t
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation, Value
from mlirun.support.errors import count
from mlirun.syntax.directives import check_mixed, mixed, unmixed
from mlirun.syntax.properties import EXTENTS, I64, ListOf

GROUPS = ("offsets", "sizes", "strides")
OPERANDS = "offsets*: index, sizes*: index, strides*: index"
PROPERTIES = {f"static_{group}": EXTENTS for group in GROUPS}
LISTS = [f"index_list(${group},$static_{group})" for group in GROUPS]
GROUPING = {"reassociation": ListOf(ListOf(I64))}
EXPANSION = "$source $reassociation output_shape index_list($output_shape,$static_output_shape)"


class Slice(NamedTuple):
    offsets: Sequence[Value | int]
    sizes: Sequence[Value | int]
    strides: Sequence[Value | int]

    @staticmethod
    def of(op: Operation) -> Slice:
        return Slice(*(mixed(op, group, f"static_{group}") for group in GROUPS))

    def spelt(self) -> tuple[list[list[Value]], dict[str, Any]]:
        """The operand groups and the properties of an op that has this slice."""
        pairs = list(map(unmixed, self))
        return [x for x, _ in pairs], dict(zip(PROPERTIES, (x for _, x in pairs), strict=True))


def agree(first: Sequence[t.Extent], second: Sequence[t.Extent]) -> bool:
    """Whether two lists of extents can be equal at run time."""
    return len(first) == len(second) and all(
        a is None or b is None or a == b for a, b in zip(first, second, strict=True)
    )


def verify_slice(op: Operation, whole: t.ArrayLikeType) -> None:
    for group in GROUPS:
        check_mixed(op, group, f"static_{group}")
        if len(op[f"static_{group}"]) != whole.rank:
            raise op.error(f"needs {whole.rank} {group} for {whole}")
    slices = zip(whole.shape, *(op[name] for name in PROPERTIES), strict=True)
    for dim, (extent, start, size, step) in enumerate(slices):
        if None not in (extent, start, size, step) and size:
            ends = (start, start + (size - 1) * step)
            if size < 0 or min(ends) < 0 or max(ends) >= extent:
                raise op.error(f"reaches outside dimension {dim} of {whole}")


def kept_of(sizes: Sequence[t.Extent], shape: Sequence[t.Extent]) -> list[int] | None:
    """The first way to get `shape` by dropping some of the `sizes` that are 1."""
    kept: list[int] = []
    for dim, size in enumerate(sizes):
        if len(kept) < len(shape) and shape[len(kept)] == size:
            kept.append(dim)
        elif size != 1:
            return None
    return kept if len(kept) == len(shape) else None


def grouped(op: Operation, fine: t.ArrayLikeType, rank: int) -> tuple[t.Extent, ...]:
    """The shape that the op's groups of dimensions make of `fine`, which must have that rank."""
    groups = op["reassociation"]
    in_order = [dim for group in groups for dim in group] == list(range(fine.rank))
    is_all_ones = not groups and set(fine.shape) <= {1, None}
    if len(groups) != rank or not all(groups) or not (in_order or is_all_ones):
        raise op.error(f"needs {count(rank, 'group')} that list the dimensions of {fine}")
    return tuple(t.product([fine.shape[dim] for dim in group]) for group in groups)


def verify_output_shape(op: Operation) -> None:
    check_mixed(op, "output_shape", "static_output_shape")
    if not agree(op["static_output_shape"], t.as_array(op.result.type).shape):
        raise op.error(f"has an output_shape that is not the shape of {op.result.type}")


def verify_shape_operand(op: Operation) -> None:
    """That of a `reshape`. If its length is dynamic, the result has no rank."""
    shape, rank = t.as_array(op.operand("shape").type), getattr(op.result.type, "rank", None)
    fits = shape.rank == 1 and rank in (None, shape.shape[0])
    if not fits or not isinstance(shape.element, t.IntegerType | t.IndexType):
        raise op.error(f"needs a shape of {'integers' if rank is None else count(rank, 'integer')}")


def expanded_strides(op: Operation, strides: Sequence[t.Extent]) -> list[t.Extent]:
    """Those of the result of an `expand_shape`, given those of its source."""
    shape = t.as_array(op.result.type).shape
    return [
        t.product([stride, *(shape[dim] for dim in group[at + 1 :])])
        for stride, group in zip(strides, op["reassociation"], strict=True)
        for at in range(len(group))
    ]


def verify_indices(op: Operation, operand: str = "memref") -> None:
    type = t.as_array(op.operand(operand).type)
    if (given := len(op.group("indices"))) != type.rank:
        raise op.error(f"needs one index for each dimension of {type}, but got {given}")


def fold_rank(op: Operation, constants: Sequence[Attribute | None]) -> Attribute | None:
    cast = op.operands[0].made_by("memref.cast", "tensor.cast")
    for value in op.operands + (cast.operands if cast else []):
        if isinstance(value.type, t.ArrayLikeType):
            return IntegerAttr(value.type.rank, t.index)
    return None
