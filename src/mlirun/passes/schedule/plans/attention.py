"""Choosing the plan of an attention, where tensor cores can do both of its products."""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.passes.schedule.nests.attention import Attention, is_share_of_its_row
from mlirun.passes.schedule.nests.sizes import guess, highest, rounded_up
from mlirun.passes.schedule.plans.model import Passes
from mlirun.targets.target import Target

_DEEPEST = 128  # A head's sums and queries stay in registers.
_MOST_KEYS_AT_ONCE, _KEYS, _ROWS = 128, 64, 64
_FEWEST_ROWS = 8


def plan(attention: Attention, target: Target) -> Passes | None:
    (scores, rows, sums), axes = attention.nests, attention.axes[0]
    factors = attention.queries, attention.keys, attention.values
    narrow, *others = {factor.narrow.type for factor in factors}
    if not target.is_cuda_from(80) or others or narrow not in (t.f16, t.bf16):
        return None
    depths = scores.count(scores.inner), attention.values.count
    if max(map(highest, depths)) > _DEEPEST or guess(scores.sizes[axes.row]) < _FEWEST_ROWS:
        return None
    pieces = 1
    if attention.weight.type is not narrow:
        if attention.weight.type is not t.f32 or not is_share_of_its_row(rows, attention.weight):
            return None
        is_wide = any(t.bit_width(access.element) > 16 for access, _ in sums.writes)
        pieces = 3 if narrow is t.bf16 and is_wide else 2
    count = scores.sizes[axes.column]
    keys = guess(rounded_up(count, 16)) if highest(count) <= _MOST_KEYS_AT_ONCE else _KEYS
    return Passes(_ROWS, keys, pieces)
