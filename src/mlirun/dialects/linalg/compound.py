"""The linalg ops that are no single nest of loops: softmax, pack and unpack."""

from __future__ import annotations

from mlirun.dialects.linalg.model import verify_results
from mlirun.dialects.slices import agree
from mlirun.ir import types as t
from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import Effects, Updates
from mlirun.syntax.declare import define
from mlirun.syntax.directives import check_mixed
from mlirun.syntax.properties import EXTENTS, I64, I64S

_ON_TENSORS = Effects(reads="source")
_ON_MEMREFS = Effects(reads="source", writes="dest")
_UPDATES = Updates(lambda op: [1] * len(op.results), overwrites=lambda op, at: True)


def _effects(op: Operation) -> Effects:
    return _ON_TENSORS if op.results else _ON_MEMREFS


def _ends(op: Operation) -> tuple[t.ArrayLikeType, t.ArrayLikeType]:
    verify_results(op, op.group("dest"))
    source, dest = map(t.as_array, types_of(op.operands[:2]))
    if source.element is not dest.element:
        raise op.error(f"cannot change the element type: {source} to {dest}")
    return source, dest


def _verify_softmax(op: Operation) -> None:
    source, dest = _ends(op)
    if not agree(source.shape, dest.shape) or not isinstance(source.element, t.FloatType):
        raise op.error(f"needs floats of one shape, but got {source} and {dest}")
    if not 0 <= op["dimension"] < source.rank:
        raise op.error(f"needs a dimension of {source}")


def outer_order(op: Operation, rank: int) -> tuple[int, ...]:
    """For each outer dimension of the packed form, the plain dimension that it walks."""
    return tuple(op["outer_dims_perm"] or range(rank))


def _verify_packing(op: Operation) -> None:
    plain, packed = _ends(op)[:: 1 if op.name == "linalg.pack" else -1]
    check_mixed(op, "inner_tiles", "static_inner_tiles")
    dims, tiles, order = op["inner_dims_pos"], op["static_inner_tiles"], outer_order(op, plain.rank)
    if sorted(order) != list(range(plain.rank)):
        raise op.error(f"needs a permutation of the dimensions of {plain} as its outer_dims_perm")
    is_distinct = len(set(dims)) == len(dims) == len(tiles) and set(dims) <= set(order)
    if not is_distinct or any(tile is not None and tile < 1 for tile in tiles):
        raise op.error(f"needs one positive tile for each of some dimensions of {plain}")
    outer = list(plain.shape)
    for dim, tile in zip(dims, tiles, strict=True):
        size = outer[dim]
        outer[dim] = None if size is None or tile is None else -(-size // tile)
        is_ragged = size and tile and size % tile
        if is_ragged and op.name == "linalg.pack" and not op.group("padding_value"):
            raise op.error(f"needs a padding_value, since {tile} does not divide {size}")
    wanted = (*(outer[dim] for dim in order), *tiles)
    if not agree(packed.shape, wanted):
        raise op.error(f"needs the shape of {t.TensorType(wanted, plain.element)}, not {packed}")


define(
    "linalg.softmax",
    "source: array, dest: array -> result?: tensor",
    "attrs dimension ~ ( $dimension ) ins ~ ( $source : type($source) )"
    " outs ~ ( $dest : type($dest) ) [[ -> type(results) ]]",
    props={"dimension": I64},
    verify=_verify_softmax,
    effects=_effects,
    updates=_UPDATES,
)
for _name, _padding, _padding_format in (
    (
        "pack",
        "padding_value?: element(Array),",
        "[[ padding_value ~ ( $padding_value : type($padding_value) ) ]]",
    ),
    ("unpack", "", ""),
):
    define(
        f"linalg.{_name}",
        f"source: Array, dest: array, {_padding} inner_tiles*: index -> result?: tensor",
        f"$source {_padding_format} [[ outer_dims_perm = $outer_dims_perm ]]"
        " inner_dims_pos = $inner_dims_pos"
        " inner_tiles = index_list($inner_tiles,$static_inner_tiles)"
        " into $dest attrs : type($source) -> type($dest)",
        props={
            "outer_dims_perm": I64S.optional(),
            "inner_dims_pos": I64S,
            "static_inner_tiles": EXTENTS,
        },
        verify=_verify_packing,
        infer=lambda operands, _: list(filter(t.is_tensor, [operands[1].type])),
        effects=_effects,
        updates=_UPDATES,
    )
