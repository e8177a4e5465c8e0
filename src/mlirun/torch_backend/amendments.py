"""Ops that torch-mlir lacks, lowers wrongly or lowers with f64, as others or as a refusal.

Each is a decomposition in torch's sense, so `NotImplemented` keeps the op as it is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg

from mlirun.support.errors import CompileError
from mlirun.torch_backend.encoder_layer import encoder_layer
from mlirun.torch_backend.not_numbers import NOT_NUMBERS

LEAVE_TO_TORCH = (
    "write it with other ops, or put it in a function with '@torch.compiler.disable',"
    " which torch then runs itself"
)


aten = torch.ops.aten


def _pool(op: Any, x: Any, window: Sequence[int], stride: Sequence[int] = (), *rest: Any) -> Any:
    """torch-mlir reads past the end of an empty list of strides."""
    return NotImplemented if stride else op(x, window, window, *rest)


def _embedding_bag(
    op: Any,
    table: Any,
    indices: Any,
    offsets: Any,
    scales_gradient: bool = False,
    mode: int = 0,
    is_sparse: bool = False,
    weights: Any = None,
    has_last_offset: bool = False,
    padding: int | None = -1,
) -> Any:
    """torch-mlir ignores the weights. A padding index is a weight of zero."""
    is_padded = padding is not None and padding >= 0
    if weights is None and not is_padded:
        return NotImplemented
    if mode != 0:
        _refuse("aten.embedding_bag")
    rows = table[indices] if weights is None else table[indices] * weights[:, None]
    rows = rows.masked_fill(indices[:, None] == padding, 0) if is_padded else rows
    in_order = torch.arange(indices.shape[0], dtype=indices.dtype, device=indices.device)
    return op(rows, in_order, offsets, scales_gradient, mode, is_sparse, None, has_last_offset)


def _layer_norm(x: Any, shape: Sequence[int], weight: Any, bias: Any, epsilon: float) -> Any:
    """torch-mlir takes the variance in f64, which many GPUs lack or are slow at."""
    wide, axes = x.to(torch.promote_types(x.dtype, torch.float32)), list(range(-len(shape), 0))
    centred = wide - (mean := wide.mean(axes, keepdim=True))
    scale = torch.rsqrt((centred * centred).mean(axes, keepdim=True) + epsilon)
    result = centred * scale if weight is None else centred * scale * weight
    return (result if bias is None else result + bias).to(x.dtype), mean, scale


def _refuse(name: str, *_: Any) -> None:
    raise CompileError(f"torch-mlir would give wrong values for this '{name}'; {LEAVE_TO_TORCH}")


_POOLS = (aten.avg_pool2d.default, aten.avg_pool3d.default)
_BAGS = (aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
AMENDMENTS: dict[Any, Callable[..., Any]] = {
    **NOT_NUMBERS,
    **{op: partial(_pool, op) for op in _POOLS},
    **{op: partial(_embedding_bag, op) for op in _BAGS},
    aten.native_layer_norm.default: _layer_norm,
    aten._transformer_encoder_layer_fwd.default: encoder_layer,
    aten.logcumsumexp.default: partial(_refuse, "aten.logcumsumexp"),  # Its sums overflow.
}


# Each op that converts elements, and which of its arguments has them.
_CONVERSIONS = {
    aten._to_copy.default: 0,
    aten.copy.default: 1,
    torch.ops.prims.convert_element_type.default: 0,
}


def saturate_float8(graph: Graph) -> None:
    """Where MLIR gives NaN for a number too large for f8E4M3FN, newer releases of torch clamp."""
    dtype = torch.float8_e4m3fn
    largest = torch.finfo(dtype).max

    def inserted(op: Any, *arguments: Any, **options: Any) -> Node:
        node = graph.call_function(op, arguments, options)
        node.meta["val"] = op(*map_arg(arguments, lambda x: x.meta["val"]), **options)
        return node

    for node in [x for x in graph.nodes if x.target in _CONVERSIONS]:
        source = node.args[at := _CONVERSIONS[node.target]]
        if node.meta["val"].dtype is dtype is not source.meta["val"].dtype and _saturates():
            with graph.inserting_before(node):
                x = inserted(aten._to_copy.default, source, dtype=torch.float32)
                # torch-mlir's clamp would turn a NaN into a number.
                for passes, limit in ((aten.gt.Scalar, largest), (aten.lt.Scalar, -largest)):
                    x = inserted(aten.masked_fill.Scalar, x, inserted(passes, x, limit), limit)
                node.update_arg(at, x)


def _saturates() -> bool:
    from torch._subclasses.fake_tensor import unset_fake_temporarily

    with unset_fake_temporarily():
        return not torch.tensor(1e9).to(torch.float8_e4m3fn).float().isnan()
