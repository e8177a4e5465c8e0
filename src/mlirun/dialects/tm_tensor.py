"""torch-mlir's ops for what linalg cannot say. They take tensors or memrefs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from mlirun.dialects.slices import agree
from mlirun.ir import types as t
from mlirun.ir.attributes import FloatAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import NO_EFFECTS, NO_FLOW, Effects, updating
from mlirun.ir.verifier import expect_types
from mlirun.support.errors import count
from mlirun.syntax.declare import define
from mlirun.syntax.properties import BOOL, I64, I64S, Property

_ON_TENSORS = Effects(reads="ins outs", regions=True)
_ON_MEMREFS = _ON_TENSORS._replace(writes="outs")
_DIMENSION = "dimension ~ ( $dimension )"


def _operand_types(op: Operation, ins: Sequence[int], outs: int) -> list[t.ArrayLikeType]:
    """`ins` lists the numbers of inputs that it may have."""
    if len(op.group("ins")) not in ins or len(op.group("outs")) != outs:
        inputs = " or ".join(map(str, ins))
        raise op.error(f"needs {inputs} in 'ins' and {count(outs, 'operand')} in 'outs'")
    outputs = types_of(op.group("outs"))
    expect_types(op, "results", types_of(op.results), outputs * any(map(t.is_tensor, outputs)))
    types = [t.as_array(value.type) for value in op.operands]
    if "dimension" in op.props and not 0 <= op["dimension"] < types[0].rank:
        raise op.error(f"needs a dimension of {types[0]}")
    return types


def _expect_shape(op: Operation, type: t.ArrayLikeType, shape: Sequence[t.Extent]) -> None:
    if not agree(type.shape, shape):
        raise op.error(f"needs the shape of {t.TensorType(tuple(shape), type.element)}, not {type}")


def _expect_body(op: Operation, arguments: Sequence[Type], result: Type) -> None:
    expect_types(op, "body arguments", types_of(op.body.args), arguments)
    expect_types(op.body.terminator, "operands", types_of(op.body.terminator.operands), [result])


def _expect_integers(op: Operation, type: t.ArrayLikeType) -> None:
    if not isinstance(type.element, t.IntegerType | t.IndexType):
        raise op.error(f"needs integers as indices, not {type}")


def _verify_scan(op: Operation) -> None:
    source, output, total = types = _operand_types(op, [1], 2)
    expect_types(op, "elements", [each.element for each in types], [source.element] * 3)
    _expect_shape(op, output, source.shape)
    _expect_shape(op, total, [x for dim, x in enumerate(source.shape) if dim != op["dimension"]])
    _expect_body(op, [source.element] * 2, source.element)


def _verify_scatter(op: Operation) -> None:
    updates, indices, whole = _operand_types(op, [2], 1)
    dims, first_sliced = op["dimension_map"], whole.rank - updates.rank + 1
    _expect_integers(op, indices)
    if not updates.rank or indices.shape[1:] != (len(dims),):
        raise op.error("needs one row of indices for each update, as long as its dimension_map")
    _expect_shape(op, indices, [updates.shape[0], len(dims)])
    is_valid = len(set(dims)) == len(dims) and set(dims) <= set(range(whole.rank))
    if not is_valid or first_sliced < 0 or not set(range(first_sliced)) <= set(dims):
        raise op.error(f"needs an index or a dimension of its updates for each one of {whole}")
    _expect_body(op, [updates.element, whole.element], whole.element)


def _verify_sort(op: Operation) -> None:
    types = _operand_types(op, [0], max(len(op.operands), 1))
    for type in types:
        _expect_shape(op, type, types[0].shape)
    _expect_body(op, [type.element for type in types for _ in range(2)], t.i1)


def _verify_topk(op: Operation) -> None:
    source, *given, values, indices = _operand_types(op, [1, 2], 2)
    shape = [None if dim == op["dimension"] else x for dim, x in enumerate(source.shape)]
    _expect_shape(op, values, shape)
    _expect_shape(op, indices, values.shape)
    _expect_integers(op, indices)
    for each in given:
        _expect_shape(op, each, source.shape)
        expect_types(op, "indices", [each.element], [indices.element])
    expect_types(op, "output elements", [values.element], [source.element])
    _expect_body(op, [source.element] * 2, t.i1)


def _verify_attention(op: Operation) -> None:
    query, key, value, *masks, output = _operand_types(op, [3, 4], 1)
    for type in (query, key, value, output):
        if type.rank != max(query.rank, 2) or not isinstance(type.element, t.FloatType):
            raise op.error(f"needs floats, and one rank of at least 2, but got {type}")
    *batch, rows, depth = query.shape
    _expect_shape(op, key, [*batch, None, depth])
    _expect_shape(op, value, [*batch, key.shape[-2], None])
    _expect_shape(op, output, [*batch, rows, value.shape[-1]])
    for mask in masks:
        _expect_shape(op, mask, [*batch, rows, key.shape[-2]])
        if mask.element is not t.i1 and not isinstance(mask.element, t.FloatType):
            raise op.error(f"needs a mask of i1 or of floats, not {mask}")


def _define(
    name: str, header: str, props: Mapping[str, Property], verify: Callable[[Operation], None]
) -> None:
    has_body = name != "attention"
    define(
        f"tm_tensor.{name}",
        "ins*: array, outs*: array -> results*: tensor",
        f"{header} [[ ins ~ ( $ins : type($ins) ) ]] outs ~ ( $outs : type($outs) )"
        f" {'$body' * has_body} [[ -> type(results) ]]",
        props=props,
        traits="single_block loop",
        regions="body" * has_body,
        ends_with="tm_tensor.yield",
        verify=verify,
        effects=lambda op: _ON_TENSORS if op.results else _ON_MEMREFS,
        flow=NO_FLOW if has_body else None,
        updates=updating("outs"),
    )


_define(
    "scan",
    f"{_DIMENSION} inclusive ~ ( $inclusive ) attrs",
    {"dimension": I64, "inclusive": BOOL},
    _verify_scan,
)
_define(
    "scatter",
    "attrs unique_indices ~ ( $unique_indices )",
    {"dimension_map": I64S, "unique_indices": BOOL.optional(True)},
    _verify_scatter,
)
_define("sort", f"attrs {_DIMENSION}", {"dimension": I64}, _verify_sort)
_define("topk", f"attrs {_DIMENSION}", {"dimension": I64}, _verify_topk)
_define(
    "attention", "attrs", {"scale": Property("a float", FloatAttr).optional()}, _verify_attention
)
define(
    "tm_tensor.yield",
    "values*: any",
    "attrs [[ $values : type($values) ]]",
    traits="terminator",
    parents="tm_tensor.scan tm_tensor.scatter tm_tensor.sort tm_tensor.topk",
    effects=NO_EFFECTS,
)
