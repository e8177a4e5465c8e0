"""Spellings that upstream has dropped, and IREE's. They are read, and never printed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import mlirun.syntax.directives  # noqa: F401  Registers the shared directives.
from mlirun.dialects.respelling import retired, variant
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Dim
from mlirun.ir.attributes import number
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.folding import known_integer
from mlirun.syntax import properties as p
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import (
    IMPLIED_SEGMENTS,
    NEWER_PROPERTIES,
    TOUCH_UPS,
    Draft,
    NewerProperty,
)
from mlirun.syntax.parser import Parser


def _constant(b: Builder, value: int) -> Value:
    return b("arith.constant", value=number(value, t.index))


# vector


@directive
def _typed_position() -> Piece:
    """`[%i : i32]`, or `[]`."""

    def read(parser: Parser, draft: Draft) -> None:
        positions = parser.bracketed("[]", parser.argument)
        draft.operands["position"] = [name for name, _ in positions]
        draft.types["position"] = [type for _, type in positions]

    return Piece(read, lambda printer, op: None)


def _position(b: Builder, op: Operation) -> tuple[list[Value], tuple[None, ...]]:
    values = [
        value if value.type is t.index else b("arith.index_cast", value, to=t.index)
        for value in op.group("position")
    ]
    return values, (None,) * len(values)


@retired(
    "vector.extractelement",
    "source: Vector, position*: counter -> result: element(Vector)",
    "$source typed_position() attrs : type($source)",
)
def _extractelement(b: Builder, op: Operation) -> Sequence[Value]:
    dynamic, static = _position(b, op)
    return [b("vector.extract", op.operands[0], dynamic, to=op.result.type, static_position=static)]


@retired(
    "vector.insertelement",
    "value: element(Vector), dest: Vector, position*: counter -> result: Vector",
    "$value , $dest typed_position() attrs : type($dest)",
)
def _insertelement(b: Builder, op: Operation) -> Sequence[Value]:
    dynamic, static = _position(b, op)
    return [b("vector.insert", *op.operands[:2], dynamic, static_position=static)]


@retired("vector.splat", "value: element(Vector) -> result: Vector", "$value attrs : type($result)")
def _splat(b: Builder, op: Operation) -> Sequence[Value]:
    return [b("vector.broadcast", op.operands[0], to=op.result.type)]


@retired(
    "vector.extract",
    "source: vector, dynamic_position*: index",
    "$source index_list($dynamic_position,$static_position) attrs : type($source)",
    static_position=p.EXTENTS,
)
def _extract_without_result_type(b: Builder, op: Operation) -> Sequence[Value]:
    source = t.as_vector(op.operands[0].type)
    rest = source.shape[len(op["static_position"]) :]
    type = t.VectorType(rest, source.element) if rest else source.element
    return [b("vector.extract", *op.groups(), to=type, **op.props)]


@retired("vector.interleave", "even: Vector, odd: Vector", "operands attrs : type($even)")
def _interleave_without_result_type(b: Builder, op: Operation) -> Sequence[Value]:
    half = t.as_vector(op.operands[0].type)
    *outer, last = half.shape or (1,)
    return [b("vector.interleave", *op.operands, to=t.VectorType((*outer, 2 * last), half.element))]


def _column_major(b: Builder, op: Operation, matrix: Value, rows: str, columns: str) -> Value:
    """The transpose of the matrix that a flat vector holds column by column."""
    type = t.as_vector(matrix.type)
    if min(op[rows], op[columns]) < 1 or type.shape != (op[rows] * op[columns],):
        raise op.error(f"cannot see {type} as {op[rows]} rows of {op[columns]}")
    return b("vector.shape_cast", matrix, to=t.VectorType((op[columns], op[rows]), type.element))


@retired(
    "vector.flat_transpose",
    "matrix: Vector -> result: Vector",
    "$matrix attrs : type($matrix) -> type($result)",
    rows=p.I32,
    columns=p.I32,
)
def _flat_transpose(b: Builder, op: Operation) -> Sequence[Value]:
    matrix = _column_major(b, op, op.operands[0], "rows", "columns")
    type = t.VectorType((op["rows"], op["columns"]), t.scalar_of(matrix.type))
    turned = b("vector.transpose", matrix, to=type, permutation=(1, 0))
    return [b("vector.shape_cast", turned, to=op.result.type)]


@retired(
    "vector.matrix_multiply",
    "lhs: vector, rhs: vector -> result: vector",
    "operands attrs : signature",
    lhs_rows=p.I32,
    lhs_columns=p.I32,
    rhs_columns=p.I32,
)
def _matrix_multiply(b: Builder, op: Operation) -> Sequence[Value]:
    lhs = _column_major(b, op, op.operands[0], "lhs_rows", "lhs_columns")
    rhs = _column_major(b, op, op.operands[1], "lhs_columns", "rhs_columns")
    type = t.VectorType((op["rhs_columns"], op["lhs_rows"]), t.scalar_of(lhs.type))
    zero = b("arith.constant", value=number(0, type))
    loops = {"indexing_maps": _maps(3, (2, 0), (1, 2), (1, 0))}
    loops["iterator_types"] = ("parallel", "parallel", "reduction")
    return [
        b("vector.shape_cast", b("vector.contract", lhs, rhs, zero, **loops), to=op.result.type)
    ]


def _maps(loops: int, *operands: Sequence[int]) -> Any:
    return tuple(AffineMap(loops, 0, tuple(map(Dim, each))) for each in operands)


def _assume_out_of_bounds(op: Operation) -> None:
    op.props.setdefault("in_bounds", (False,) * len(op["permutation_map"].results))


def _end_with_gpu_yield(op: Operation) -> None:
    for exit in [block.last for region in op.regions for block in region.blocks]:
        if exit and exit.name == "vector.yield":
            Builder.before(exit).op("gpu.yield", exit.operands)
            exit.erase()


for _name, _key in (
    ("vector.shuffle", "mask"),
    ("vector.constant_mask", "mask_dim_sizes"),
    ("vector.multi_reduction", "reduction_dims"),
):
    _listed: dict[str, Any] = {_key: p.ListOf(p.I64)}
    variant(_name, _name, **_listed)
for _name in ("vector.transfer_read", "vector.transfer_write"):
    variant(_name, _name, _assume_out_of_bounds, in_bounds=p.ListOf(p.BOOL).optional())
variant("vector.warp_execute_on_lane_0", "gpu.warp_execute_on_lane_0", _end_with_gpu_yield)

# arith, memref and tensor

for _end in ("min", "max"):
    variant(f"arith.{_end}f", f"arith.{_end}imumf")
for _name in ("pack", "unpack"):
    variant(f"tensor.{_name}", f"linalg.{_name}")
variant("bufferization.to_memref", "bufferization.to_buffer")


@retired(
    "memref.expand_shape tensor.expand_shape",
    "source: array -> result: array",
    "$source $reassociation attrs : type($source) into type($result)",
    reassociation=p.ListOf(p.ListOf(p.I64)),
)
def _expand_without_sizes(b: Builder, op: Operation) -> Sequence[Value]:
    source, shape, sizes = op.operands[0], t.as_array(op.result.type).shape, []
    for dim, group in enumerate(op["reassociation"]):
        known = [shape[at] for at in group if 0 <= at < len(shape)]
        if known.count(None) > 1:
            raise op.error("needs an output_shape to split a dimension into several dynamic ones")
        if None in known:
            whole = b(op.name.replace("expand_shape", "dim"), source, _constant(b, dim))
            sizes.append(b("arith.divui", whole, _constant(b, prod(x or 1 for x in known))))
    props = op.props | {"static_output_shape": shape}
    return [b(op.name, source, sizes, to=op.result.type, **props)]


def _give_result(op: Operation) -> None:
    op.results = op.results or [Value(op.operands[0].type, op)]


TOUCH_UPS["memref.assume_alignment"] = _give_result

# gpu


@retired("gpu.module_end", "", "attrs")
def _module_end(b: Builder, op: Operation) -> Sequence[Value]:
    return ()


@retired(
    "gpu.rotate",
    "value: Numeric, offset: i32, width: i32 -> result: Numeric, valid: i1",
    "operands attrs : type($value)",
)
def _rotate_by_values(b: Builder, op: Operation) -> Sequence[Value]:
    offset, width = map(known_integer, op.operands[1:])
    if offset is None or width is None:
        raise op.error("needs constants as its offset and width")
    return b.op("gpu.rotate", op.operands[0], offset=offset, width=width).results


# `gpu.known_block_size` and `gpu.known_grid_size` stay as they are, and are read beside today's.

# linalg


def _transposed(maps: Sequence[AffineMap], op: Operation) -> None:
    op.props["indexing_maps"] = maps


for _name, _loops, _operands in (
    ("matmul_transpose_a", 3, ((2, 0), (2, 1), (0, 1))),
    ("matmul_transpose_b", 3, ((0, 2), (1, 2), (0, 1))),
    ("batch_matmul_transpose_a", 4, ((0, 3, 1), (0, 3, 2), (0, 1, 2))),
    ("batch_matmul_transpose_b", 4, ((0, 1, 3), (0, 2, 3), (0, 1, 2))),
):
    _change = partial(_transposed, _maps(_loops, *_operands))
    variant(f"linalg.{_name}", f"linalg.{_name.partition('_transpose')[0]}", _change)


@directive
def _ins_and_outs() -> Piece:
    from mlirun.dialects.linalg.model import read_operands, read_results

    def read(parser: Parser, draft: Draft) -> None:
        read_operands(parser, draft)
        read_results(parser, draft)

    return Piece(read, lambda printer, op: None)


@retired(
    "linalg.elemwise_unary linalg.elemwise_binary",
    "ins*: any, outs*: array -> results*: tensor",
    "attrs ins_and_outs()",
    fun=p.ANY.optional(),
    cast=p.Enum("cast_signed cast_unsigned", "linalg.type_fn").optional(),
)
def _elemwise(b: Builder, op: Operation) -> Sequence[Value]:
    from mlirun.dialects.linalg import bodies, model

    ins, outs = op.groups()
    inputs, default = (1, "exp") if op.name.endswith("unary") else (2, "add")
    function = getattr(op["fun"], "body", default)
    if not bodies.arity(function) == len(ins) == inputs or len(outs) != 1:
        raise op.error(f"cannot apply '{function}' to these operands")

    def compute(body: bodies.Body, *values: Value) -> Value:
        body.is_signed = op["cast"] != "cast_unsigned"
        return body.apply(function, *(body.cast(x, values[-1].type) for x in values[:-1]))

    rank = len(model.shape_of(outs[0]))
    return b.op(
        "linalg.generic",
        ins,
        outs,
        to=types_of(op.results),
        regions=[bodies.build(op.loc, [t.element_of(x.type) for x in op.operands], compute)],
        indexing_maps=_maps(rank, *(range(len(model.shape_of(x))) for x in op.operands)),
        iterator_types=("parallel",) * rank,
    ).results


def _show_output_to_body(op: Operation) -> None:
    output = op.operands[-1].type
    has_body = op.regions and op.regions[0].blocks and isinstance(output, t.ArrayLikeType)
    if has_body and len(op.body.args) == len(op.operands) - 1:
        op.body.add_argument(t.element_of(output))


TOUCH_UPS["linalg.map"] = _show_output_to_body

# llvm

IMPLIED_SEGMENTS["llvm.call"] = IMPLIED_SEGMENTS["llvm.call_intrinsic"] = lambda total: (total, 0)
for _name in ("add", "sub", "mul", "shl", "trunc"):
    NEWER_PROPERTIES.setdefault(f"llvm.{_name}", {})["overflowFlags"] = NewerProperty(
        p.Flags("nsw nuw", "llvm.overflow"),
        lambda draft, name, flags: draft.props.setdefault(name, flags) is not None,
    )

# IREE's descendants of tm_tensor, which `iree-opt` makes of StableHLO and TOSA.

_IREE_OPERANDS = (
    "[[ ins ( $ins : type($ins) ) ]] outs ( $outs : type($outs) ) $body [[ -> type(results) ]]"
)


def _sort_inputs(op: Operation) -> None:
    op.props.pop("is_stable", None)  # Every sort is.
    if inputs := op.group("ins"):
        if not op.results:
            raise op.error("is supported only on tensors")
        op.set_group("outs", inputs)
        op.set_group("ins", ())


variant("iree_linalg_ext.yield", "tm_tensor.yield")
variant("iree_linalg_ext.scan", "tm_tensor.scan")
variant(
    "iree_linalg_ext.sort",
    "tm_tensor.sort",
    _sort_inputs,
    f"attrs dimension ( $dimension ) [[ is_stable ( $is_stable ) ]] {_IREE_OPERANDS}",
    is_stable=p.BOOL.optional(),
)
variant(
    "iree_linalg_ext.scatter",
    "tm_tensor.scatter",
    format="attrs dimension_map = $dimension_map"
    f" unique_indices ( $unique_indices ) {_IREE_OPERANDS}",
)
IMPLIED_SEGMENTS["iree_linalg_ext.scan"] = lambda total: (total - 2, 2)
IMPLIED_SEGMENTS["iree_linalg_ext.scatter"] = lambda total: (total - 1, 1)
