"""The runner's random numbers, which follow those of C++'s `std::mt19937` under libstdc++."""

from __future__ import annotations

import struct
from random import Random

from mlirun.runtime.native.bridge import export
from mlirun.runtime.native.memrefs import MemRef
from mlirun.runtime.session.session import Session
from mlirun.support.errors import RunError

_WORD = 1 << 32
_STATE_WORDS = 624

_generators: dict[int, Random] = {}


@export("rtsrand", "q", "P")
def _create(session: Session, seed: int) -> int:
    from random import Random

    words = [seed % _WORD]
    for at in range(1, _STATE_WORDS):
        words.append((1812433253 * (words[-1] ^ words[-1] >> 30) + at) % _WORD)
    generator = Random()
    generator.setstate((3, (*words, _STATE_WORDS), None))
    _generators[id(generator)] = generator
    return id(generator)


def _find(handle: int) -> Random:
    if handle not in _generators:
        raise RunError("this is not a generator from 'rtsrand'")
    return _generators[handle]


def _below(generator: Random, count: int) -> int:
    """A uniform number below `count`, by Lemire's method on each 32 bits."""
    while count > _WORD:
        value = _below(generator, (count - 1) // _WORD + 1) * _WORD + generator.getrandbits(32)
        if value < count:
            return value
    while True:
        value, rest = divmod(generator.getrandbits(32) * count, _WORD)
        if rest >= _WORD % count:
            return value


@export("rtrand", "PP", "P")
def _draw(session: Session, handle: int, most: int) -> int:
    return _below(_find(handle), most + 1)


@export("rtdrand", "P")
def _destroy(session: Session, handle: int) -> None:
    _find(handle)
    del _generators[handle]


@export("_mlir_ciface_shuffle", "PP")
def _shuffle(session: Session, descriptor: int, handle: int) -> None:
    """Fill a memref with a permutation of its indices."""
    generator, memref = _find(handle), MemRef.at(descriptor, 1)
    order = list(range(memref.sizes[0]))
    takes_pairs = len(order) ** 2 < _WORD  # Then one draw chooses for two places.
    at = 1
    while at < len(order):
        if takes_pairs and (len(order) - at) % 2 == 0:
            choices = list(divmod(_below(generator, (at + 1) * (at + 2)), at + 2))
        else:
            choices = [_below(generator, at + 1)]
        for other in choices:
            order[at], order[other] = order[other], order[at]
            at += 1
    for place, value in zip(memref.elements(8), order, strict=True):
        place[:] = struct.pack("Q", value)
