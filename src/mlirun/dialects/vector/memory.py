"""Vector ops that read and write memory, and `vector.print`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mlirun.dialects.memref.storage import ACCESS_PROPERTIES
from mlirun.dialects.slices import verify_indices
from mlirun.dialects.vector.shapes import shape_of
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Dim
from mlirun.ir.base import Type
from mlirun.ir.core import Operation
from mlirun.ir.interfaces import NO_EFFECTS, ONLY_READS, Effects, Updates
from mlirun.ir.verifier import expect_types
from mlirun.syntax.declare import define
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import AFFINE_MAP, ALIGNMENT, BOOL, STRING, Enum, ListOf

_PLACE = "$memref ~ [ $indices ]"
_WRITES = Effects(writes="memref")
_TRANSFER = {"permutation_map": AFFINE_MAP, "in_bounds": ListOf(BOOL)}


def _is_read(op: Operation) -> bool:
    return "value" not in op.definition.positions


def moved_type(op: Operation) -> t.VectorType:
    return t.as_vector((op.result if _is_read(op) else op.operand("value")).type)


def _verify_access(op: Operation) -> None:
    verify_indices(op)
    memref, vector = t.as_array(op.operand("memref").type), moved_type(op)
    is_plain = op.name in ("vector.load", "vector.store")
    if memref.element is not vector.element and not (is_plain and memref.element is vector):
        raise op.error(f"cannot move {vector} to or from {memref}")
    if "offsets" in op.definition.positions:
        if shape_of(op.operand("offsets").type) != vector.shape or not memref.rank:
            raise op.error(
                f"needs a memref with dimensions, and an offset for each lane of {vector}"
            )
    elif memref.element is not vector and vector.count > 1:
        layout = t.as_memref(memref).strided
        if not memref.rank or layout is None or layout.strides[-1] != 1:
            raise op.error(f"needs a last dimension of stride 1, which {memref} does not have")
        if memref.rank < len(vector.shape) and op.name[7:] not in ("expandload", "compressstore"):
            raise op.error(f"cannot move {vector} to or from {memref}, whose rank is lower")


def transfer_dimensions(op: Operation) -> list[int | None]:
    """For each dimension that a transfer moves, the memref's; None where it broadcasts."""
    results = op["permutation_map"].results
    return [expr.position if isinstance(expr, Dim) else None for expr in results]


def transfer_mask_type(op: Operation) -> t.VectorType:
    """A mask's dimensions are in the memref's order, and it has none for a broadcast."""
    pairs = zip(transfer_dimensions(op), moved_type(op).shape, strict=False)
    moved = sorted((dim, size) for dim, size in pairs if dim is not None)
    return t.VectorType(tuple(size for _, size in moved) or (1,), t.i1)


def _verify_transfer(op: Operation) -> None:
    verify_indices(op)
    memref, vector = t.as_array(op.operand("memref").type), moved_type(op)
    map, cell = op["permutation_map"], shape_of(memref.element)
    rank = len(vector.shape) - len(cell)
    if t.scalar_of(memref.element) is not vector.element or vector.shape[max(rank, 0) :] != cell:
        raise op.error(f"cannot move {vector} to or from {memref}")
    if map.dims != memref.rank or not len(map.results) == len(op["in_bounds"]) == rank:
        raise op.error(f"has a permutation_map or in_bounds that does not suit {vector}")
    moved = [expr for expr in map.results if isinstance(expr, Dim)]
    spare = map.results.count(0) if _is_read(op) or vector.count == 1 else 0
    if len(set(moved)) + spare != rank:
        raise op.error("needs distinct dimensions in its permutation_map; a read may also have 0")
    if mask := op.optional("mask"):
        expect_types(op, "a mask", [mask.type], [transfer_mask_type(op)])


@directive
def _transfer_tail(first: str, second: str) -> Piece:
    """Attributes and types. The map and `in_bounds` are left out where they have their defaults."""

    def defaults(types: Sequence[Type]) -> dict[str, Any]:
        memref, vector = types if first == "memref" else reversed(types)
        if not isinstance(memref, t.ArrayLikeType) or not isinstance(vector, t.VectorType):
            return {}
        rank = max(len(vector.shape) - len(shape_of(memref.element)), 0)
        map = AffineMap.minor_identity(memref.rank, min(rank, memref.rank))
        if not memref.rank and vector.shape == (1,):
            map = AffineMap(0, 0, (0,) * rank)
        return {"permutation_map": map, "in_bounds": (False,) * rank}

    def read(parser: Parser, draft: Draft) -> None:
        parser.attributes(draft)
        parser.expect(":")
        start, types = parser.start, parser.types()
        if len(types) != 2 or not defaults(types):
            raise parser.error("expected the types of a memref or tensor, and of a vector", start)
        draft.types = {first: types[:1], second: types[1:]}
        draft.props = defaults(types) | draft.props

    def write(printer: Printer, op: Operation) -> None:
        types = [op.operands[0].type, (op.result if _is_read(op) else op.operands[1]).type]
        printer.attributes(op, [key for key, value in defaults(types).items() if op[key] == value])
        printer.write(f": {types[0]}, {types[1]}")

    return Piece(read, write)


def _verify_type_cast(op: Operation) -> None:
    ends = [t.as_memref(value.type) for value in (op.operands[0], op.result)]
    seen = {(x.shape + shape_of(x.element), t.scalar_of(x.element), x.space) for x in ends}
    if len(seen) > 1 or any(x.count is None or not x.is_contiguous for x in ends):
        raise op.error(f"cannot view {ends[0]} as {ends[1]}")


_PUNCTUATION = Enum("no_punctuation newline comma open close", "vector.punctuation", "<>")


@directive
def _punctuation(name: str) -> Piece:
    """Always shown if it is all the op has, or upstream takes the next result for a source."""

    def read(parser: Parser, draft: Draft) -> None:
        if parser.accept("punctuation"):
            draft.props[name] = _PUNCTUATION.parse(parser)

    def write(printer: Printer, op: Operation) -> None:
        if op[name] != "newline" or not (op.operands or op["stringLiteral"] is not None):
            printer.write(f"punctuation {_PUNCTUATION.text(op[name])}")

    return Piece(read, write)


define(
    "vector.load",
    "memref: memref, indices*: index -> result: vector",
    f"{_PLACE} attrs : type($memref) , type($result)",
    props=ACCESS_PROPERTIES,
    verify=_verify_access,
    effects=Effects(reads="memref"),
)
define(
    "vector.store",
    "value: vector, memref: memref, indices*: index",
    f"$value , {_PLACE} attrs : type($memref) , type($value)",
    props=ACCESS_PROPERTIES,
    verify=_verify_access,
    effects=Effects(writes="memref"),
)
for _load, _store, _slot, _operand, _type in (
    ("vector.maskedload", "vector.maskedstore", "", "", ""),
    ("vector.expandload", "vector.compressstore", "", "", ""),
    ("vector.gather", "vector.scatter", "offsets: int,", "[ $offsets ]", "type($offsets) ,"),
):
    _slots = f"indices*: index, {_slot} mask: mask(Vector)"
    _types = f"attrs : type($memref) , {_type} type($mask) ,"
    define(
        _load,
        f"memref: {'array' if _slot else 'memref'}, {_slots}, pass_thru: Vector -> result: Vector",
        f"{_PLACE} {_operand} , $mask , $pass_thru {_types} type($pass_thru) into type($result)",
        props={"alignment": ALIGNMENT},
        verify=_verify_access,
        effects=Effects(reads="memref"),
        updates=ONLY_READS,
    )
    define(
        _store,
        f"memref: memref, {_slots}, value: Vector",
        f"{_PLACE} {_operand} , $mask , $value {_types} type($value)",
        props={"alignment": ALIGNMENT},
        verify=_verify_access,
        effects=Effects(writes="memref"),
    )
define(
    "vector.transfer_read",
    "memref: Array, indices*: index, padding: element(Array), mask?: bool -> result: vector",
    f"{_PLACE} , $padding [[ , $mask ]] transfer_tail($memref,$result)",
    props=_TRANSFER,
    verify=_verify_transfer,
    effects=Effects(reads="memref"),
    updates=ONLY_READS,
)
define(
    "vector.transfer_write",
    "value: vector, memref: array, indices*: index, mask?: bool -> result?: tensor",
    f"$value , {_PLACE} [[ , $mask ]] transfer_tail($value,$memref)",
    props=_TRANSFER,
    verify=_verify_transfer,
    infer=lambda operands, _: list(filter(t.is_tensor, [operands[1].type])),
    effects=lambda op: NO_EFFECTS if op.results else _WRITES,
    updates=Updates(lambda op: [1] * len(op.results)),
)
define(
    "vector.type_cast",
    "source: memref -> result: memref",
    "$source attrs : type($source) to type($result)",
    traits="pure",
    verify=_verify_type_cast,
    effects=Effects(views="source"),
)
define(
    "vector.print",
    "source?: numeric",
    "[[ $source : type($source) ]] [[ str $stringLiteral ]] punctuation($punctuation) attrs",
    props={"stringLiteral": STRING.optional(), "punctuation": _PUNCTUATION.optional("newline")},
    effects=Effects(prints=True),
)
