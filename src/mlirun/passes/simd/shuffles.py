"""Moving values between the lanes of a gang that is one subgroup."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.emit import arith, compare, select
from mlirun.ir import types as t
from mlirun.ir.core import Value
from mlirun.passes.simd.gang import Gang, Lanes

_SOURCES = {"xor": int.__xor__, "up": int.__sub__, "down": int.__add__}
_MNEMONICS = {"xor": "xori", "up": "subi", "down": "addi"}


def read_lane(g: Gang, value: Lanes, source: Lanes) -> Lanes:
    if value.uniform:
        return value
    vector = g.vector(value)

    def read(lane: Value) -> Value:
        return emit.lane(g, vector, emit.resize(g, arith(g, "andi", lane, g.width - 1), t.index))

    if source.uniform:
        return Lanes.exact(read(source.uniform))
    return Lanes.of(emit.per_element(g, vector.type, read, g.vector(source)))


def shuffle(g: Gang, mode: str, value: Lanes, offset: Lanes, width: Lanes) -> list[Lanes]:
    """The results of `gpu.shuffle`."""
    lane, source = g.numbers(range(g.width), t.i32), g.vector(offset)
    if mode in _MNEMONICS:
        source = arith(g, _MNEMONICS[mode], lane, source)
    limit = arith(g, "minui", g.vector(width), g.width)
    valid = compare(g, "ult", arith(g, "maxui", lane, source), limit)
    if mode in _SOURCES and offset.uniform:
        moved = _moved(g, mode, g.vector(value), offset.uniform)
    else:
        moved = g.vector(read_lane(g, value, offset if mode == "idx" else Lanes.of(source)))
    return [Lanes.of(select(g, valid, moved, g.vector(value))), Lanes.of(valid)]


def _moved(g: Gang, mode: str, vector: Value, offset: Value) -> Value:
    """One fixed permutation for each bit of the offset. For a constant they fold into one."""
    for bit in range(g.width.bit_length() - 1):
        sources = (_SOURCES[mode](lane, 1 << bit) % g.width for lane in range(g.width))
        is_set = compare(g, "ne", arith(g, "andi", offset, 1 << bit), 0)
        vector = select(g, is_set, g.permuted(vector, sources), vector)
    return vector
