"""Vector ops that multiply and reduce, and `vector.mask`, which limits them to some lanes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from mlirun.dialects.arith import FAST, FASTMATH
from mlirun.dialects.vector.memory import transfer_mask_type
from mlirun.dialects.vector.shapes import shape_of, without
from mlirun.ir import types as t
from mlirun.ir.affine import Dim
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.interfaces import NO_EFFECTS, OF_REGIONS, YIELDS
from mlirun.ir.verifier import expect_types
from mlirun.syntax.declare import define
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import SYNTAX, Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import AFFINE_MAP, BOOL, I64, I64S, Enum, IteratorTypes, ListOf

COMBINING_KINDS = "add mul minui minsi minnumf maxui maxsi maxnumf and or xor minimumf maximumf"

_KIND = Enum(COMBINING_KINDS, "vector.kind", "<>")
_ITERATORS = IteratorTypes("vector.iterator_type")


def verify_combining_kind(op: Operation, kind: str, type: Type) -> None:
    if kind not in ("add", "mul") and kind.endswith("f") != t.is_float_like(type):
        raise op.error(f"of kind '{kind}' cannot work on {type}")


def _verify_reduction(op: Operation) -> None:
    if len(t.as_vector(op.operands[0].type).shape) > 1:
        raise op.error("needs a vector of rank 0 or 1")
    verify_combining_kind(op, op["kind"], op.result.type)


def _reduced(op: Operation, dims: Sequence[int]) -> t.VectorType:
    source = t.as_vector(op.operands[0].type)
    if len(set(dims)) != len(dims) or not set(dims) <= set(range(len(source.shape))):
        raise op.error(f"needs distinct dimensions of {source}")
    verify_combining_kind(op, op["kind"], source)
    return t.VectorType(without(source.shape, dims), source.element)


def _verify_multi_reduction(op: Operation) -> None:
    rest = _reduced(op, op["reduction_dims"])
    expect_types(op, "type", [op.result.type], [rest if rest.shape else rest.element])


def _verify_scan(op: Operation) -> None:
    expect_types(
        op, "an initial value", [op.operands[1].type], [_reduced(op, [op["reduction_dim"]])]
    )


def contraction_extents(op: Operation) -> tuple[int, ...]:
    """The extent of each of a `vector.contract`'s loops."""
    loops, maps = op["iterator_types"], op["indexing_maps"]
    if len(maps) != 3:
        raise op.error("needs three indexing maps")
    extents: dict[int, int] = {}
    for map, value in zip(maps, op.operands, strict=True):
        used = [expr.position for expr in map.results if isinstance(expr, Dim)]
        shape = shape_of(value.type)
        if map.dims != len(loops) or not len(set(used)) == len(map.results) == len(shape):
            raise op.error(f"cannot index {value.type} with {map}")
        for loop, size in zip(used, shape, strict=True):
            if extents.setdefault(loop, size) != size:
                raise op.error(f"gives loop d{loop} the extents {extents[loop]} and {size}")
    for loop, kind in enumerate(loops):
        if loop not in extents or (kind == "parallel") != (Dim(loop) in maps[2].results):
            raise op.error(f"has maps that do not suit the {kind} loop d{loop}")
    return tuple(extents[loop] for loop in range(len(loops)))


def _verify_contract(op: Operation) -> None:
    contraction_extents(op)
    total = t.scalar_of(op.result.type)
    verify_combining_kind(op, op["kind"], total)
    for factor in (t.scalar_of(value.type) for value in op.operands[:2]):
        widens = type(factor) is type(total) and t.bit_width(factor) < t.bit_width(total)
        if factor is not total and not widens:
            raise op.error(f"cannot accumulate products of {factor} in {total}")


@directive
def _contraction_traits() -> Piece:
    def write(printer: Printer, op: Operation) -> None:
        printer.write(_ITERATORS.dictionary(op.props, SYNTAX[op.name].properties))

    return Piece(Parser.trait_attributes, write)


@directive
def _other_attributes() -> Piece:
    return Piece(Parser.attributes, lambda printer, op: printer.attributes(op, op.props))


def _outer_product(operands: Sequence[Value], _: Mapping[str, Any]) -> list[Type]:
    lhs, rhs = types_of(operands[:2])
    is_flat = len(shape_of(lhs)) == 1 and len(shape_of(rhs)) == isinstance(rhs, t.VectorType)
    if not is_flat or t.scalar_of(lhs) is not t.scalar_of(rhs):
        raise ValueError(f"cannot multiply {lhs} by {rhs}")
    return [t.VectorType(shape_of(lhs) + shape_of(rhs), t.scalar_of(lhs))]


def _read_mask(parser: Parser, draft: Draft) -> None:
    draft.operands["mask"] = [parser.name()]
    if parser.accept(","):
        draft.operands["passthru"] = [parser.name()]
    block = parser.region(draft).blocks[0]
    if block.last is None or not block.last.has("terminator"):
        Builder(parser.here(), block).op("vector.yield", block.last.results if block.last else ())
    parser.attributes(draft)
    parser.expect(":")
    draft.types["mask"] = [parser.type()]
    draft.results = parser.result_types() if parser.accept("->") else []


def _write_mask(printer: Printer, op: Operation) -> None:
    printer.write(printer.names(op.operands))
    printer.region(op.regions[0])
    printer.attributes(op)
    printer.write(f": {op.operands[0].type}")
    printer.write(f"-> {t.result_list(types_of(op.results))}" if op.results else "")


def _masked_shape(op: Operation) -> tuple[int, ...]:
    if op.name == "vector.contract":
        return contraction_extents(op)
    if op.name in ("vector.reduction", "vector.multi_reduction"):
        return shape_of(op.operands[0].type)
    if op.name in ("vector.outerproduct", "vector.gather"):
        return shape_of(op.result.type)
    if op.name in ("vector.transfer_read", "vector.transfer_write") and not op.group("mask"):
        return transfer_mask_type(op).shape
    raise op.error("cannot be masked by 'vector.mask'")


def _verify_mask(op: Operation) -> None:
    *inner, exit = op.body.ops()
    if op.body.args or inner[1:] or (inner and exit.operands != inner[0].results):
        raise op.error("must hold one op, and yield its results")
    expect_types(op, "results", types_of(op.results), types_of(exit.operands))
    shape = _masked_shape(inner[0]) if inner else shape_of(op.operands[0].type)
    expect_types(op, "a mask", [op.operands[0].type], [t.VectorType(shape, t.i1)])
    if others := op.group("passthru"):
        expect_types(op, "a passthru", types_of(others), types_of(op.results))
        if shape_of(others[0].type) != shape:
            raise op.error("takes a passthru only for a result of the mask's shape")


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
    props={"kind": _KIND, **FASTMATH},
    traits="pure",
    verify=_verify_reduction,
)
define(
    "vector.multi_reduction",
    "source: vector, acc: Numeric -> result: Numeric",
    "$kind , $source , $acc attrs $reduction_dims : type($source) to type($result)",
    props={"kind": _KIND, "reduction_dims": I64S},
    traits="pure",
    verify=_verify_multi_reduction,
)
define(
    "vector.scan",
    "source: Vector, initial: Vector2 -> result: Vector, last: Vector2",
    "$kind , $source , $initial attrs : type($source) , type($initial)",
    props={"kind": _KIND, "reduction_dim": I64, "inclusive": BOOL},
    traits="pure",
    verify=_verify_scan,
)
define(
    "vector.contract",
    "lhs: vector, rhs: vector, acc: Numeric -> result: Numeric",
    "contraction_traits() operands other_attributes() : type($lhs) , type($rhs) into type($result)",
    props={
        "indexing_maps": ListOf(AFFINE_MAP),
        "iterator_types": _ITERATORS,
        "kind": _KIND.optional("add"),
    },
    traits="pure",
    verify=_verify_contract,
)
define(
    "vector.outerproduct",
    "lhs: vector, rhs: numeric, acc?: Vector -> result: Vector",
    "operands attrs : type($lhs) , type($rhs)",
    props={"kind": _KIND.optional("add")},
    traits="pure",
    infer=_outer_product,
    verify=lambda op: verify_combining_kind(op, op["kind"], op.result.type),
)
define(
    "vector.mask",
    "mask: bool, passthru?: any -> results*: any",
    (_read_mask, _write_mask),
    traits="fixed_body single_block",
    regions="body",
    ends_with="vector.yield",
    verify=_verify_mask,
    effects=OF_REGIONS,
    flow=YIELDS,
)
define(
    "vector.yield",
    "values*: any",
    "attrs [[ $values : type($values) ]]",
    traits="terminator",
    parents="vector.mask",
    effects=NO_EFFECTS,
)
