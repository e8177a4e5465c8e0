"""`nn.TransformerEncoderLayer`, which is one op when torch needs no gradient of it.

torch-mlir does not know that op, so this decomposes it.
"""

from __future__ import annotations

from math import inf
from typing import Any

from torch.nn import functional

_PADDING_MASK = 1  # It is batch by keys. The other kinds of mask broadcast as they are.


def encoder_layer(
    x: Any,
    width: int,
    heads: int,
    qkv_weight: Any,
    qkv_bias: Any,
    out_weight: Any,
    out_bias: Any,
    uses_gelu: bool,
    norms_first: bool,
    epsilon: float,
    norm1_weight: Any,
    norm1_bias: Any,
    norm2_weight: Any,
    norm2_bias: Any,
    up_weight: Any,
    up_bias: Any,
    down_weight: Any,
    down_bias: Any,
    mask: Any = None,
    mask_kind: int | None = None,
) -> Any:
    def attend(x: Any) -> Any:
        packed = functional.linear(x, qkv_weight, qkv_bias).unflatten(-1, (3, heads, -1))
        query, key, value = packed.permute(2, 0, 3, 1, 4).unbind()
        scores = (query * (width // heads) ** -0.5) @ key.transpose(-1, -2)
        if mask is not None:  # This op does not add a mask of floats: any but 0 hides a key.
            hidden = mask[:, None, None] if mask_kind == _PADDING_MASK else mask
            scores = scores.masked_fill(hidden != 0, -inf)
        mixed = (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)
        return functional.linear(mixed, out_weight, out_bias)

    def feed_forward(x: Any) -> Any:
        activate = functional.gelu if uses_gelu else functional.relu
        wide = activate(functional.linear(x, up_weight, up_bias))
        return functional.linear(wide, down_weight, down_bias)

    for step, *norm in (attend, norm1_weight, norm1_bias), (feed_forward, norm2_weight, norm2_bias):
        if norms_first:
            x = x + step(functional.layer_norm(x, [width], *norm, epsilon))
        else:
            x = functional.layer_norm(x + step(x), [width], *norm, epsilon)
    return x
