"""Ops that make tensors, and that read or replace their elements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from mlirun.dialects.slices import agree, verify_indices
from mlirun.dialects.tensor import patterns
from mlirun.ir import types as t
from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import NO_EFFECTS, NO_FLOW, OF_REGIONS, updating
from mlirun.ir.verifier import expect_types
from mlirun.support.errors import count
from mlirun.syntax.declare import define
from mlirun.syntax.directives import check_mixed
from mlirun.syntax.properties import EXTENTS, I64, I64S, UNIT


def verify_sizes(op: Operation) -> None:
    needed = t.as_tensor(op.result.type).shape.count(None)
    if len(op.group("dynamicSizes")) != needed:
        raise op.error(f"needs {count(needed, 'dynamic size')} for {op.result.type}")


_verify_indices = partial(verify_indices, operand="tensor")


def _verify_from_elements(op: Operation) -> None:
    if t.as_tensor(op.result.type).count != len(op.operands):
        raise op.error(f"cannot fill {op.result.type} with {count(len(op.operands), 'element')}")


def _verify_body(op: Operation) -> None:
    type, exit = t.as_tensor(op.result.type), op.body.terminator
    expect_types(op, "body arguments", types_of(op.body.args), [t.index] * type.rank)
    expect_types(exit, "operands", types_of(exit.operands), [type.element])


def _verify_generate(op: Operation) -> None:
    verify_sizes(op)
    _verify_body(op)


def _verify_result(op: Operation, shape: Sequence[t.Extent]) -> None:
    wanted = t.TensorType(tuple(shape), t.element_of(op.operands[0].type))
    given = t.as_tensor(op.result.type)
    if given.element is not wanted.element or not agree(given.shape, shape):
        raise op.error(f"gives {wanted}, not {given}")


def _total(extents: Sequence[t.Extent]) -> t.Extent:
    return None if None in extents else sum(each or 0 for each in extents)


def _verify_pad(op: Operation) -> None:
    source = t.as_tensor(op.operands[0].type)
    for side in ("low", "high"):
        check_mixed(op, side, f"static_{side}")
        if len(op[f"static_{side}"]) != source.rank:
            raise op.error(f"needs {source.rank} entries in '{side}' for {source}")
    rows = zip(op["static_low"], source.shape, op["static_high"], strict=True)
    _verify_result(op, list(map(_total, rows)))
    _verify_body(op)


def _verify_concat(op: Operation) -> None:
    result, dim = t.as_tensor(op.result.type), op["dim"]
    if not op.operands or not 0 <= dim < result.rank:
        raise op.error(f"needs an input, and a dimension of {result}")
    types = [t.as_tensor(value.type) for value in op.operands]
    shape = list(result.shape)
    shape[dim] = None
    for type in types:
        if type.element is not result.element or not agree(type.shape, shape):
            raise op.error(f"cannot make {type} a part of {result}")
        shape = [new if old is None else old for old, new in zip(shape, type.shape, strict=True)]
        shape[dim] = None
    shape[dim] = _total([type.shape[dim] for type in types])
    _verify_result(op, shape)


def _verify_indexed(op: Operation) -> None:
    """Of `gather` and `scatter`, which move parts to or from a whole."""
    is_gather = op.name == "tensor.gather"
    whole = t.as_tensor((op.operands[0] if is_gather else op.result).type)
    parts = t.as_tensor((op.result if is_gather else op.operands[0]).type)
    indices = t.as_tensor(op.operand("indices").type)
    dims = op["gather_dims" if is_gather else "scatter_dims"]
    if not dims or list(dims) != [dim for dim in range(whole.rank) if dim in dims]:
        raise op.error(f"needs rising dimensions of {whole}")
    is_integer = isinstance(indices.element, t.IntegerType | t.IndexType)
    if indices.shape[-1:] != (len(dims),) or not is_integer:
        raise op.error(f"needs {count(len(dims), 'integer')} along the last dimension of {indices}")
    dropped = tuple(size for dim, size in enumerate(whole.shape) if dim not in dims)
    ones = tuple(1 if dim in dims else size for dim, size in enumerate(whole.shape))
    wanted = [t.TensorType(indices.shape[:-1] + each, whole.element) for each in (ones, dropped)]
    if parts not in wanted:
        raise op.error(f"moves {wanted[0]} or {wanted[1]}, not {parts}")
    if not (is_gather or op["unique"]):
        raise op.error("needs the keyword 'unique'")


define(
    "tensor.empty",
    "dynamicSizes*: index -> result: tensor",
    "~ ( $dynamicSizes ) attrs : type($result)",
    traits="pure",
    verify=verify_sizes,
)
define(
    "tensor.splat",
    "input: element(Tensor), dynamicSizes*: index -> result: Tensor",
    "$input [[ ~ [ $dynamicSizes ] ]] attrs : type($result)",
    traits="pure",
    verify=verify_sizes,
)
define(
    "tensor.from_elements",
    "elements*: element(Tensor) -> result: Tensor",
    "$elements attrs : type($result)",
    traits="pure",
    verify=_verify_from_elements,
)
for _name, _signature, _format, _props, _verify in (
    (
        "generate",
        "dynamicSizes*: index",
        "$dynamicSizes $body attrs :",
        {},
        _verify_generate,
    ),
    (
        "pad",
        "source: tensor, low*: index, high*: index",
        "$source ?nofold low ~ index_list($low,$static_low) high ~ index_list($high,$static_high)"
        " $body attrs : type($source) to",
        {"static_low": EXTENTS, "static_high": EXTENTS, "nofold": UNIT},
        _verify_pad,
    ),
):
    define(
        f"tensor.{_name}",
        f"{_signature} -> result: tensor",
        f"{_format} type($result)",
        props=_props,
        traits="single_block loop",
        regions="body",
        ends_with="tensor.yield",
        verify=_verify,
        effects=OF_REGIONS,
        flow=NO_FLOW,
    )
define(
    "tensor.yield",
    "value: any",
    "$value attrs : type($value)",
    traits="terminator",
    parents="tensor.generate tensor.pad",
    effects=NO_EFFECTS,
)
define(
    "tensor.extract",
    "tensor: Tensor, indices*: index -> result: element(Tensor)",
    "$tensor ~ [ $indices ] attrs : type($tensor)",
    traits="pure",
    verify=_verify_indices,
    fold=patterns.fold_extract,
)
define(
    "tensor.insert",
    "scalar: element(Tensor), tensor: Tensor, indices*: index -> result: Tensor",
    "$scalar into $tensor ~ [ $indices ] attrs : type($tensor)",
    traits="pure",
    verify=_verify_indices,
    updates=updating("tensor"),
)
define(
    "tensor.concat",
    "inputs*: tensor -> result: tensor",
    "dim ~ ( $dim ) $inputs attrs : signature",
    props={"dim": I64},
    traits="pure",
    verify=_verify_concat,
)
define(
    "tensor.gather",
    "source: tensor, indices: tensor -> result: tensor",
    "$source ~ [ $indices ] gather_dims ~ ( $gather_dims ) ?unique attrs : signature",
    props={"gather_dims": I64S, "unique": UNIT},
    traits="pure",
    verify=_verify_indexed,
)
define(
    "tensor.scatter",
    "source: tensor, dest: Tensor, indices: tensor -> result: Tensor",
    "$source into $dest ~ [ $indices ] scatter_dims ~ ( $scatter_dims ) ?unique attrs : signature",
    props={"scatter_dims": I64S, "unique": UNIT},
    traits="pure",
    verify=_verify_indexed,
)
