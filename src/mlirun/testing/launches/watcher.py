"""Receiving each launch's outputs as arrays, in the shape that the user's file gives them."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from functools import cache
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlirun.program.compile.elements import ELEMENTS, numpy_dtype
from mlirun.runtime.native.memrefs import MemRef
from mlirun.runtime.session.session import Session
from mlirun.support.watching import Buffer, UserOp, Written

Array: TypeAlias = np.ndarray[Any, Any]


class Output(NamedTuple):
    """One time that a launch has written a buffer."""

    launch: int  # Counted from 1, as is the next.
    repeat: int  # Of this result, in a loop or in a function that is called again.
    written: Written


class Watcher:
    """It waits for each launch, and so hides a missing wait."""

    clears = False  # Whether new buffers are zeroed, so that what nothing writes is always equal.

    def __init__(self) -> None:
        self._launches = 0
        self._repeats: Counter[int] = Counter()
        self._names: dict[int, Buffer] = {}  # By address.

    def receive(self, output: Output, array: Array) -> None:
        raise NotImplementedError

    def __call__(self, session: Session, memref: MemRef, element_size: int, text: bytes) -> None:
        facts, (start, end) = _facts(text), memref.bounds(element_size)
        if isinstance(facts, Buffer):
            self._names[memref.aligned] = facts
            return
        session.wait()
        data = np.zeros(end - start, np.uint8)
        if facts is None:
            if self.clears and data.size:
                session.copy(start, data.ctypes.data, data.size)
            return
        if data.size:
            session.copy(data.ctypes.data, start, data.size)
        if facts.is_one_of_several:
            facts = facts._replace(buffer=self._names.get(memref.aligned, facts.buffer))
        self._launches += facts.begins_launch
        self._repeats[facts.number] += 1
        output = Output(self._launches, self._repeats[facts.number], facts)
        self.receive(output, _array(data, start, memref, element_size, facts))


@cache
def _facts(text: bytes) -> Buffer | Written | None:
    event, fields = json.loads(text)
    if event != "written":
        return Buffer(*fields) if fields else None
    raw = Written(*fields)
    fused = tuple(UserOp(*each) for each in raw.fused)
    return raw._replace(op=UserOp(*raw.op), buffer=Buffer(*raw.buffer), fused=fused)


def _array(data: Array, start: int, memref: MemRef, element_size: int, facts: Written) -> Array:
    odd = None if facts.element in ELEMENTS else re.fullmatch(r"(\D+)(\d+)", facts.element)
    dtype = numpy_dtype(f"{odd[1]}{8 * element_size}" if odd else facts.element)
    shape = (*memref.sizes, math.prod(facts.lanes))
    if not data.size:
        array = np.zeros(shape, dtype)
    else:
        first = memref.aligned + memref.offset * element_size - start
        strides = (*(stride * element_size for stride in memref.strides), dtype.itemsize)
        array = np.ndarray(shape, dtype, data, first, strides)
    if facts.element == "i1":  # The other bits of a narrow integer's bytes are undefined.
        array = (array.view(np.uint8) & 1).astype(bool)
    elif odd:
        spare = 8 * element_size - int(odd[2])
        array = array << spare >> spare
    array = _in_users_order(array, facts)
    return np.array(array.reshape((*array.shape[:-1], *facts.lanes)), order="C")


def _in_users_order(array: Array, facts: Written) -> Array:
    """Fusion may have split dimensions, and stored them in another order. The lanes stay last."""
    if not facts.layout:
        return array
    sizes = iter(array.shape)
    joined = [math.prod(islice(sizes, parts)) for _, parts in facts.layout]
    order = np.argsort([dim for dim, _ in facts.layout])
    return array.reshape(*joined, *sizes).transpose(*order, len(order))
