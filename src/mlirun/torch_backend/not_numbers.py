"""Ops in which torch-mlir loses a NaN or mistakes an infinity, written to do as torch does.

Each is a decomposition in torch's sense. Inside one, its own op stays as it is.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from math import inf
from typing import Any

import torch

aten = torch.ops.aten

_is_inside = ContextVar("is_inside", default=False)


def _for_floats(amendment: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    tensors = (each for each in arguments if isinstance(each, torch.Tensor))
    if _is_inside.get() or not any(each.is_floating_point() for each in tensors):
        return NotImplemented
    token = _is_inside.set(True)
    try:
        return amendment(*arguments, **options)
    finally:
        _is_inside.reset(token)


def _bounded(passes: Callable[[Any, Any], Any], x: Any, bound: Any) -> Any:
    if isinstance(bound, torch.Tensor):
        return torch.where(passes(x, bound) | (bound != bound), bound, x)
    return x if bound is None else x.masked_fill(passes(x, bound), bound)


_at_least, _at_most = partial(_bounded, torch.lt), partial(_bounded, torch.gt)


def _clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    return _at_most(_at_least(x, min), max)


def _hardtanh(x: Any, min_val: Any = -1, max_val: Any = 1) -> Any:
    return _clamp(x, min_val, max_val)


def _place_of(extreme: Any, x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    """The first NaN counts as both the largest and the smallest."""
    is_it = (x == extreme(x, [] if dim is None else [dim], True)) | (x != x)
    return is_it.to(torch.int32).argmax(dim, keepdim)


def _with_place(extreme: Any, x: Any, dim: int, keepdim: bool = False) -> Any:
    return extreme(x, [dim], keepdim), _place_of(extreme, x, dim, keepdim)


def _sort(x: Any, dim: int = -1, descending: bool = False, stable: bool | None = None) -> Any:
    """A NaN sorts as an infinity does, and a second, stable sort then puts it beyond those."""
    order = x.masked_fill(x != x, inf).sort(dim, descending).indices
    moves = (x != x).to(torch.int32).gather(dim, order).sort(dim, descending).indices
    order = order.gather(dim, moves)
    return x.gather(dim, order), order


def _top(x: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return tuple(each.narrow(dim, 0, k) for each in _sort(x, dim, largest))


def _fmod(x: Any, y: Any) -> Any:
    rest = torch.remainder(abs(x), abs(y))
    return torch.where(x < 0, -rest, rest)


NOT_NUMBERS = {
    op: partial(_for_floats, amendment)
    for amendment, ops in (
        (_clamp, [aten.clamp.default, aten.clamp.Tensor]),
        (_at_least, [aten.maximum.default, aten.clamp_min.default, aten.clamp_min.Tensor]),
        (_at_most, [aten.minimum.default, aten.clamp_max.default, aten.clamp_max.Tensor]),
        (_hardtanh, [aten.hardtanh.default]),
        (lambda x: _clamp(x, 0, 6), [aten.relu6.default]),
        (lambda x: _clamp(x + 3, 0, 6) / 6, [aten.hardsigmoid.default]),
        (partial(_place_of, torch.amax), [aten.argmax.default]),
        (partial(_place_of, torch.amin), [aten.argmin.default]),
        (partial(_with_place, torch.amax), [aten.max.dim]),
        (partial(_with_place, torch.amin), [aten.min.dim]),
        (_sort, [aten.sort.default, aten.sort.stable]),
        (_top, [aten.topk.default]),
        (_fmod, [aten.fmod.Tensor, aten.fmod.Scalar]),
    )
    for op in ops
}
