"""The caller's memory: where the arguments lie in it, and what it must hold after the call."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

_MARGIN = 64


def aligned(count, dtype):
    raw = np.empty(count * np.dtype(dtype).itemsize + 256, np.uint8)
    return raw[-raw.ctypes.data % 256 :][: len(raw) - 256].view(dtype)


def copy_of(flat):
    copy = aligned(len(flat), flat.dtype)
    copy[:] = flat
    return copy


@dataclass(eq=False)
class Storage:
    before: np.ndarray
    after: np.ndarray
    tolerance: tuple | None = None


class Placement(NamedTuple):
    """In elements, from the start of a storage of `length`."""

    shape: tuple
    strides: tuple
    offset: int
    length: int

    def view(self, flat):
        strides = [stride * flat.itemsize for stride in self.strides]
        start = flat[self.offset :]
        return np.lib.stride_tricks.as_strided(start, self.shape, strides).view(flat.dtype)

    def sliced(self, starts, shape, steps):
        offset = self.offset + sum(map(prod, zip(starts, self.strides, strict=True)))
        strides = tuple(map(prod, zip(steps, self.strides, strict=True)))
        return Placement(tuple(shape), strides, offset, self.length)


def dense(shape, shift=0):
    rooms = [max(size, 1) for size in shape]
    strides = tuple(prod(rooms[at + 1 :]) for at in range(len(shape)))
    return Placement(tuple(shape), strides, _MARGIN + shift, prod(rooms) + 2 * _MARGIN + shift)


def scattered(rng, shape):
    """Padded rows, and now and then steps, another order of axes or negative strides."""
    order = list(range(len(shape)))[::-1]
    if rng.random() < 0.15:
        rng.shuffle(order)
    strides, span = [0] * len(shape), rng.choice([1] * 6 + [2, 3])
    offset = start = _MARGIN + rng.choice([0, 0, 1, 2, 3, 4, 8])
    for at in order:
        strides[at], room = span, max(shape[at], 1)
        if rng.random() < 0.06:
            strides[at], offset = -span, offset + span * (room - 1)
        span *= room
        span += rng.choice([0, 1, 3, -span % 8, -span % 16])
    return Placement(tuple(shape), tuple(strides), offset, start + span + _MARGIN)


def difference(given, wanted, tolerance=None):
    """In words, or "" if there is none. NaNs are equal, and so are the two zeros."""
    if (given.shape, given.dtype) != (wanted.shape, wanted.dtype):
        return f"is {given.dtype}{list(given.shape)}, not {wanted.dtype}{list(wanted.shape)}"
    with np.errstate(all="ignore"):
        is_right = (given == wanted) | ((given != given) & (wanted != wanted))
        if tolerance:
            is_right |= np.isclose(given.astype(float), wanted.astype(float), *tolerance)
    if is_right.all():
        return ""
    at = tuple(np.argwhere(~is_right)[0].tolist())
    count = np.count_nonzero(~is_right)
    return f"has {count} of {given.size} wrong; {list(at)} is {given[at]}, not {wanted[at]}"
