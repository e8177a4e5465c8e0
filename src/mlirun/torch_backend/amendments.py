"""Ops that torch-mlir lowers wrongly or with f64, as ones that it does well or as a refusal.

Each is a decomposition in torch's sense, so `NotImplemented` keeps the op as it is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from mlirun.support.errors import CompileError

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
    **{op: partial(_pool, op) for op in _POOLS},
    **{op: partial(_embedding_bag, op) for op in _BAGS},
    aten.native_layer_norm.default: _layer_norm,
    aten.logcumsumexp.default: partial(_refuse, "aten.logcumsumexp"),  # Its sums overflow.
}
