"""The vector dialect."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mlirun.dialects.retired  # noqa: F401  Registers older spellings of vector ops.
from mlirun.dialects.arith import FAST, FASTMATH
from mlirun.dialects.memref.storage import ACCESS_PROPERTIES, verify_indices
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.diagnostics import count
from mlirun.ir.verifier import expect_types
from mlirun.syntax.declare import define
from mlirun.syntax.directives import check_mixed
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import (
    AFFINE_MAP,
    ALIGNMENT,
    BOOL,
    EXTENTS,
    I64S,
    STRING,
    Enum,
    ListOf,
)

COMBINING_KINDS = "add mul minui minsi minnumf maxui maxsi maxnumf and or xor minimumf maximumf"

_POSITION = "index_list($dynamic_position,$static_position)"
_PLACE = "$memref ~ [ $indices ]"
_TRANSFER = {"permutation_map": AFFINE_MAP, "in_bounds": ListOf(BOOL)}


def verify_combining_kind(op: Operation, kind: str, type: Type) -> None:
    if kind not in ("add", "mul") and kind.endswith("f") != t.is_float_like(type):
        raise op.error(f"of kind '{kind}' cannot work on {type}")


def _rule(wrong: str, holds: Callable[[Any, Any], bool]) -> Callable[[Operation], None]:
    """A verifier that compares the first operand's type with the result's."""

    def verify(op: Operation) -> None:
        source, result = op.operands[0].type, op.result.type
        if not holds(source, result):
            raise op.error(f"cannot make {result} from {source}: {wrong}")

    return verify


def _broadcasts(source: Type, result: t.VectorType) -> bool:
    shape = source.shape if isinstance(source, t.VectorType) else ()
    pairs = zip(reversed(shape), reversed(result.shape), strict=False)
    return (
        t.scalar_of(source) is result.element
        and len(shape) <= len(result.shape)
        and all(old in (1, new) for old, new in pairs)
    )


def _bits(type: t.VectorType) -> tuple[tuple[int, ...], int]:
    return type.shape[:-1], type.count * t.bit_width(type)


def _verify_position(op: Operation, whole: Type, part: Type) -> None:
    check_mixed(op, "dynamic_position", "static_position")
    vector, position = t.as_vector(whole), op["static_position"]
    if len(position) > len(vector.shape) or any(
        at is not None and not -1 <= at < size  # -1 gives poison.
        for at, size in zip(position, vector.shape, strict=False)
    ):
        raise op.error(f"has a position outside {vector}")
    rest = t.VectorType(vector.shape[len(position) :], vector.element)
    if part is not rest and (rest.shape or part is not vector.element):
        raise op.error(f"finds {rest if rest.shape else rest.element} there, not {part}")


def _verify_from_elements(op: Operation) -> None:
    type = t.as_vector(op.result.type)
    if len(op.operands) != type.count:
        raise op.error(f"needs {count(type.count, 'element')} for {type}")


def _elements(operands: Sequence[Value], _: Mapping[str, Any]) -> list[Type]:
    type = operands[0].type
    if not isinstance(type, t.VectorType):
        raise ValueError(f"needs a vector, but got {type}")
    return [type.element] * type.count


def _shuffled(operands: Sequence[Value], props: Mapping[str, Any]) -> list[Type]:
    first, second = (value.type for value in operands)
    if not isinstance(first, t.VectorType) or not isinstance(second, t.VectorType):
        raise ValueError("needs two vectors")
    if first.element is not second.element or first.shape[1:] != second.shape[1:]:
        raise ValueError(f"cannot mix {first} with {second}")
    rows = sum(type.shape[0] if type.shape else 1 for type in (first, second))
    if not props["mask"] or not all(-1 <= at < rows for at in props["mask"]):
        raise ValueError(f"needs mask entries below {rows}")
    return [t.VectorType((len(props["mask"]), *first.shape[1:]), first.element)]


def _verify_access(op: Operation) -> None:
    verify_indices(op)
    memref = t.as_memref(op.operand("memref").type)
    vector = t.as_vector((op.result if op.results else op.operand("value")).type)
    if memref.element not in (vector, vector.element):
        raise op.error(f"cannot move {vector} to or from {memref}")
    if "mask" in op.definition.positions and op.group("mask"):
        expect_types(op, "a mask", [op.operand("mask").type], [t.shaped_like(vector, t.i1)])
    if "permutation_map" in op.props:
        map = op["permutation_map"]
        if map.dims != memref.rank or not len(map.results) == len(op["in_bounds"]) == len(
            vector.shape
        ):
            raise op.error(f"has a permutation_map or in_bounds that does not suit {vector}")
    elif memref.element is not vector and vector.count > 1:
        layout = memref.strided
        if not memref.rank or layout is None or layout.strides[-1] != 1:
            raise op.error(f"needs a last dimension of stride 1, which {memref} does not have")


def _verify_reduction(op: Operation) -> None:
    if len(t.as_vector(op.operands[0].type).shape) > 1:
        raise op.error("needs a vector of rank 0 or 1")
    verify_combining_kind(op, op["kind"], op.result.type)


def _verify_mask(op: Operation) -> None:
    type = op.result.type
    bounds = op.props.get("mask_dim_sizes", op.operands)
    if not isinstance(type, t.VectorType) or len(bounds) != max(1, len(type.shape)):
        raise op.error("needs one bound for each dimension of a vector")


def _verify_step(op: Operation) -> None:
    type = t.as_vector(op.result.type)
    expect_types(op, "type", [type], [t.VectorType((type.count,), t.index)])


@directive
def _transfer_tail(first: str, second: str) -> Piece:
    """Attributes and types. The map and `in_bounds` are left out where they have their defaults."""

    def defaults(types: Sequence[Type]) -> dict[str, Any]:
        memref, vector = types if first == "memref" else reversed(types)
        if not isinstance(memref, t.MemRefType) or not isinstance(vector, t.VectorType):
            return {}
        rank = len(vector.shape)
        minor = AffineMap.minor_identity(memref.rank, min(rank, memref.rank))
        return {"permutation_map": minor, "in_bounds": (False,) * rank}

    def read(parser: Parser, draft: Draft) -> None:
        parser.attributes(draft)
        parser.expect(":")
        start = parser.start
        types = parser.types()
        if len(types) != 2 or not defaults(types):
            raise parser.error("expected the types of a ranked memref and of a vector", start)
        draft.types = {first: types[:1], second: types[1:]}
        draft.props = defaults(types) | draft.props

    def write(printer: Printer, op: Operation) -> None:
        types = [op.operands[0].type, (op.result if op.results else op.operands[1]).type]
        printer.attributes(op, [key for key, value in defaults(types).items() if op[key] == value])
        printer.write(f": {types[0]}, {types[1]}")

    return Piece(read, write)


def _reshaping(mnemonic: str, source: str, verify: Callable[[Operation], None]) -> None:
    signature = f"source: {source} -> result: vector"
    format = "$source attrs : type($source) to type($result)"
    define(f"vector.{mnemonic}", signature, format, traits="pure", verify=verify)


_reshaping("broadcast", "any", _rule("the shapes or elements differ", _broadcasts))
_reshaping("bitcast", "vector", _rule("the sizes differ", lambda a, b: _bits(a) == _bits(b)))
_reshaping(
    "shape_cast",
    "vector",
    _rule("the elements differ", lambda a, b: (a.count, a.element) == (b.count, b.element)),
)
define(
    "vector.extract",
    "source: vector, dynamic_position*: index -> result: any",
    f"$source ~ {_POSITION} attrs : type($result) from type($source)",
    props={"static_position": EXTENTS},
    traits="pure",
    verify=lambda op: _verify_position(op, op.operands[0].type, op.result.type),
)
define(
    "vector.insert",
    "value: any, dest: Vector, dynamic_position*: index -> result: Vector",
    f"$value , $dest {_POSITION} attrs : type($value) into type($dest)",
    props={"static_position": EXTENTS},
    traits="pure",
    verify=lambda op: _verify_position(op, op.result.type, op.operands[0].type),
)
define(
    "vector.from_elements",
    "elements*: element(Vector) -> result: Vector",
    "$elements attrs : type($result)",
    traits="pure",
    verify=_verify_from_elements,
)
define(
    "vector.to_elements",
    "source: Vector -> elements*: element(Vector)",
    "$source attrs : type($source)",
    traits="pure",
    infer=_elements,
)
define(
    "vector.shuffle",
    "first: vector, second: vector -> result: vector",
    "operands $mask attrs : type(operands)",
    props={"mask": I64S},
    traits="pure",
    infer=_shuffled,
)
define(
    "vector.fma",
    "lhs: Float, rhs: Float, acc: Float -> result: Float",
    "operands attrs : type($result)",
    traits="pure",
)
define(
    "vector.reduction",
    "vector: Vector, acc?: element(Vector) -> result: element(Vector)",
    f"$kind , $vector [[ , $acc ]] {FAST} attrs : type($vector) into type($result)",
    props={"kind": Enum(COMBINING_KINDS, "vector.kind", "<>"), **FASTMATH},
    traits="pure",
    verify=_verify_reduction,
)
define(
    "vector.step", "-> result: vector", "attrs : type($result)", traits="pure", verify=_verify_step
)
define(
    "vector.create_mask",
    "bounds*: index -> result: bool",
    "$bounds attrs : type($result)",
    traits="pure",
    verify=_verify_mask,
)
define(
    "vector.constant_mask",
    "-> result: bool",
    "$mask_dim_sizes attrs : type($result)",
    props={"mask_dim_sizes": I64S},
    traits="pure",
    verify=_verify_mask,
)
define(
    "vector.load",
    "memref: memref, indices*: index -> result: vector",
    f"{_PLACE} attrs : type($memref) , type($result)",
    props=ACCESS_PROPERTIES,
    traits="reads",
    verify=_verify_access,
)
define(
    "vector.store",
    "value: vector, memref: memref, indices*: index",
    f"$value , {_PLACE} attrs : type($memref) , type($value)",
    props=ACCESS_PROPERTIES,
    verify=_verify_access,
)
define(
    "vector.maskedload",
    "memref: memref, indices*: index, mask: mask(Vector), pass_thru: Vector -> result: Vector",
    f"{_PLACE} , $mask , $pass_thru attrs"
    " : type($memref) , type($mask) , type($pass_thru) into type($result)",
    props={"alignment": ALIGNMENT},
    traits="reads",
    verify=_verify_access,
)
define(
    "vector.maskedstore",
    "memref: memref, indices*: index, mask: mask(Vector), value: Vector",
    f"{_PLACE} , $mask , $value attrs : type($memref) , type($mask) , type($value)",
    props={"alignment": ALIGNMENT},
    verify=_verify_access,
)
define(
    "vector.transfer_read",
    "memref: MemRef, indices*: index, padding: element(MemRef), mask?: bool -> result: vector",
    f"{_PLACE} , $padding [[ , $mask ]] transfer_tail($memref,$result)",
    props=_TRANSFER,
    traits="reads",
    verify=_verify_access,
)
define(
    "vector.transfer_write",
    "value: vector, memref: memref, indices*: index, mask?: bool",
    f"$value , {_PLACE} [[ , $mask ]] transfer_tail($value,$memref)",
    props=_TRANSFER,
    verify=_verify_access,
)
define(
    "vector.print",
    "source?: numeric",
    "[[ $source : type($source) ]] [[ str $stringLiteral ]] [[ punctuation $punctuation ]] attrs",
    props={
        "stringLiteral": STRING.optional(),
        "punctuation": Enum(
            "no_punctuation newline comma open close", "vector.punctuation", "<>"
        ).optional("newline"),
    },
)
