"""Vector ops that only make or rearrange elements."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.verifier import expect_types
from mlirun.support.errors import count
from mlirun.syntax.declare import define
from mlirun.syntax.directives import check_mixed
from mlirun.syntax.properties import EXTENTS, I64, I64S, ListOf

_POSITION = "index_list($dynamic_position,$static_position)"
_NUMBERS = ListOf(I64)


def shape_of(type: Type) -> tuple[int, ...]:
    return type.shape if isinstance(type, t.VectorType) else ()


def without(entries: Sequence[int], dims: Collection[int]) -> tuple[int, ...]:
    return tuple(entry for dim, entry in enumerate(entries) if dim not in dims)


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


def _fold_extract(op: Operation, constants: object) -> Value | None:
    """Each element of a broadcast number is that number."""
    broadcast = op.operands[0].made_by("vector.broadcast")
    source = broadcast.operands[0] if broadcast else None
    return source if source and source.type is op.result.type and t.is_number(source.type) else None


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


def _verify_mask(op: Operation) -> None:
    type = op.result.type
    bounds = op.props.get("mask_dim_sizes", op.operands)
    if not isinstance(type, t.VectorType) or len(bounds) != max(1, len(type.shape)):
        raise op.error("needs one bound for each dimension of a vector")


def _verify_step(op: Operation) -> None:
    type = t.as_vector(op.result.type)
    expect_types(op, "type", [type], [t.VectorType((type.count,), t.index)])


def _verify_transpose(op: Operation) -> None:
    source, order = t.as_vector(op.operands[0].type), op["permutation"]
    if sorted(order) != list(range(len(source.shape))):
        raise op.error(f"needs a permutation of the dimensions of {source}")
    shape = tuple(source.shape[dim] for dim in order)
    expect_types(op, "type", [op.result.type], [t.VectorType(shape, source.element)])


def _verify_slice(op: Operation, whole: t.VectorType, sizes: Sequence[int]) -> None:
    if set(op["strides"]) - {1}:
        raise op.error("allows only strides of 1")
    slices = zip(op["offsets"], sizes, whole.shape, strict=False)
    if not len(op["offsets"]) == len(sizes) <= len(whole.shape) or not all(
        0 <= start < start + size <= extent for start, size, extent in slices
    ):
        raise op.error(f"has a slice that is not inside {whole}")


def _verify_extract_slice(op: Operation) -> None:
    source, sizes = t.as_vector(op.operands[0].type), op["sizes"]
    _verify_slice(op, source, sizes)
    wanted = t.VectorType(sizes + source.shape[len(sizes) :], source.element)
    expect_types(op, "type", [op.result.type], [wanted])


def _verify_insert_slice(op: Operation) -> None:
    part, whole = (t.as_vector(value.type) for value in op.operands)
    if part.element is not whole.element:
        raise op.error(f"cannot put {part} into {whole}")
    _verify_slice(op, whole, (1,) * (len(whole.shape) - len(part.shape)) + part.shape)


def _doubles(half: t.VectorType, whole: t.VectorType) -> bool:
    *outer, last = half.shape or (1,)
    return whole is t.VectorType((*outer, 2 * last), half.element)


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
    fold=_fold_extract,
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
    "vector.transpose",
    "source: vector -> result: vector",
    "$source , $permutation attrs : type($source) to type($result)",
    props={"permutation": I64S},
    traits="pure",
    verify=_verify_transpose,
)
define(
    "vector.extract_strided_slice",
    "source: vector -> result: vector",
    "$source attrs : type($source) to type($result)",
    props=dict.fromkeys(("offsets", "sizes", "strides"), _NUMBERS),
    traits="pure",
    verify=_verify_extract_slice,
)
define(
    "vector.insert_strided_slice",
    "value: vector, dest: Vector -> result: Vector",
    "operands attrs : type($value) into type($dest)",
    props=dict.fromkeys(("offsets", "strides"), _NUMBERS),
    traits="pure",
    verify=_verify_insert_slice,
)
define(
    "vector.interleave",
    "even: Vector, odd: Vector -> result: vector",
    "operands attrs : type($even) -> type($result)",
    traits="pure",
    verify=_rule("the last dimension must double", _doubles),
)
define(
    "vector.deinterleave",
    "source: vector -> even: Vector, odd: Vector",
    "$source attrs : type($source) -> type($even)",
    traits="pure",
    verify=_rule("the last dimension must halve", lambda a, b: _doubles(b, a)),
)
