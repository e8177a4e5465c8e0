"""Ops that look at a tensor's shape, give it another, or take a slice of it."""

from __future__ import annotations

from mlirun.dialects import slices
from mlirun.dialects.slices import agree
from mlirun.dialects.tensor import patterns
from mlirun.ir import types as t
from mlirun.ir.core import Operation
from mlirun.ir.index_reader import highest, within
from mlirun.ir.interfaces import Effects, updating
from mlirun.syntax.declare import define
from mlirun.syntax.properties import EXTENTS

_LISTS = " ".join(slices.LISTS)
_FROM_TO = "attrs : type($source) to type($result)"
_FROM_INTO = "attrs : type($source) into type($result)"
_INSERTION = f"$source into $dest ~ {_LISTS} attrs : type($source) into type($dest)"


def _verify_same_element(op: Operation) -> None:
    source, other = op.operands[0].type, (op.results or op.group("dest"))[0].type
    if t.element_of(source) is not t.element_of(other):
        raise op.error(f"cannot change the element type: {source} to {other}")


def _verify_same_shape(op: Operation) -> None:
    source, result = op.operands[0].type, op.result.type
    is_ranked = isinstance(source, t.TensorType) and isinstance(result, t.TensorType)
    if is_ranked and not agree(t.as_tensor(source).shape, t.as_tensor(result).shape):
        raise op.error(f"cannot change the shape from {source} to {result}")


def _verify_cast(op: Operation) -> None:
    _verify_same_element(op)
    _verify_same_shape(op)


def _verify_bitcast(op: Operation) -> None:
    elements = [t.element_of(value.type) for value in (op.operands[0], op.result)]
    widths = {getattr(each, "width", None) for each in elements}
    if len(widths) > 1 or None in widths:
        raise op.error("needs integers or floats of equal width")
    _verify_same_shape(op)


def _verify_slice(op: Operation) -> None:
    _verify_same_element(op)
    is_read = op.name == "tensor.extract_slice"
    whole, part = (op.operands[0], op.result) if is_read else op.operands[1::-1]
    slices.verify_slice(op, t.as_tensor(whole.type))
    if slices.kept_of(op["static_sizes"], t.as_tensor(part.type).shape) is None:
        raise op.error(f"has sizes that do not give the shape of {part.type}")


def _verify_parallel_insertion(op: Operation) -> None:
    _verify_slice(op)
    loop = op.enclosing("scf.forall")
    if loop is None or op.operand("dest") not in loop.body.args:
        raise op.error("can insert only into one of the loop's 'shared_outs'")


def _verify_regrouping(op: Operation) -> None:
    _verify_same_element(op)
    fine, coarse = t.as_tensor(op.operands[0].type), t.as_tensor(op.result.type)
    if op.name == "tensor.expand_shape":
        slices.verify_output_shape(op)
        fine, coarse = coarse, fine
    if not agree(slices.grouped(op, fine, coarse.rank), coarse.shape):
        raise op.error(f"cannot group the dimensions of {fine} into those of {coarse}")


def _verify_reshape(op: Operation) -> None:
    _verify_same_element(op)
    slices.verify_shape_operand(op)
    source, result = op.operands[0].type, op.result.type
    if not agree(*([getattr(each, "count", None)] for each in (source, result))):
        raise op.error(f"cannot change the number of elements: {source} to {result}")


define(
    "tensor.dim",
    "source: anytensor, index: index -> result: index",
    "attrs $source , $index : type($source)",
    traits="pure",
    fold=patterns.fold_dim,
    effects=Effects(inspects="source"),
    indexing=lambda op, size, _: within(size, 0, highest(t.index)),
)
define(
    "tensor.rank",
    "source: anytensor -> result: index",
    "$source attrs : type($source)",
    traits="pure",
    fold=slices.fold_rank,
    effects=Effects(inspects="source"),
)
for _name, _verify in (("cast", _verify_cast), ("bitcast", _verify_bitcast)):
    define(
        f"tensor.{_name}",
        "source: anytensor -> result: anytensor",
        f"$source {_FROM_TO}",
        traits="pure",
        verify=_verify,
        fold=patterns.fold_cast,
    )
define(
    "tensor.extract_slice",
    f"source: tensor, {slices.OPERANDS} -> result: tensor",
    f"$source ~ {_LISTS} {_FROM_TO}",
    props=slices.PROPERTIES,
    traits="pure",
    verify=_verify_slice,
    fold=patterns.fold_whole_slice,
)
define(
    "tensor.insert_slice",
    f"source: tensor, dest: Tensor, {slices.OPERANDS} -> result: Tensor",
    _INSERTION,
    props=slices.PROPERTIES,
    traits="pure",
    verify=_verify_slice,
    fold=patterns.fold_whole_slice,
    updates=updating("dest"),
)
define(
    "tensor.parallel_insert_slice",
    f"source: tensor, dest: tensor, {slices.OPERANDS}",
    _INSERTION,
    props=slices.PROPERTIES,
    parents="scf.forall.in_parallel",
    verify=_verify_parallel_insertion,
    effects=Effects(),
)
define(
    "tensor.expand_shape",
    "source: tensor, output_shape*: index -> result: tensor",
    f"{slices.EXPANSION} {_FROM_INTO}",
    props={**slices.GROUPING, "static_output_shape": EXTENTS},
    traits="pure",
    verify=_verify_regrouping,
)
define(
    "tensor.collapse_shape",
    "source: tensor -> result: tensor",
    f"$source $reassociation {_FROM_INTO}",
    props=slices.GROUPING,
    traits="pure",
    verify=_verify_regrouping,
)
define(
    "tensor.reshape",
    "source: anytensor, shape: tensor -> result: anytensor",
    "$source ~ ( $shape ) attrs : signature",
    traits="pure",
    verify=_verify_reshape,
)
