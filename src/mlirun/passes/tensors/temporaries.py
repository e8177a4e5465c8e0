"""The buffers that bufferisation makes. Their ops name them, for the passes that free them."""

from __future__ import annotations

from collections.abc import Iterable

from mlirun.builders.buffers import allocate_like
from mlirun.ir.attributes import DenseArrayAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.types import i32

_TEMPORARIES = "mlirun.temporaries"  # The results that are new buffers, which nothing frees yet.


def mark_temporaries(op: Operation, results: Iterable[Value]) -> None:
    if places := tuple(map(op.results.index, results)):
        op.attrs[_TEMPORARIES] = DenseArrayAttr(i32, places)


def take_temporaries(op: Operation) -> list[Value]:
    """Those of an op. It is no longer marked afterwards."""
    places = op.attrs.pop(_TEMPORARIES, None)
    listed = places.values if isinstance(places, DenseArrayAttr) else ()
    return [result for at, result in enumerate(op.results) if at in listed]


def temporary(buffer: Value) -> Value:
    assert buffer.op is not None
    mark_temporaries(buffer.op, [buffer])
    return buffer


def temporary_like(b: Builder, memref: Value, type: Type) -> Value:
    return temporary(allocate_like(b, memref, type))
