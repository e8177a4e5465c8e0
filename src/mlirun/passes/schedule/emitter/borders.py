"""Leaving a convolution's padding to the copy engine, which gives 0 outside an array."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mlirun.passes.schedule.nests.model import Access, Guard, Run


class Bordered(NamedTuple):
    """An access without its guards, each of which has become the coordinate along one run."""

    access: Access
    guards: Mapping[Run, Guard]
    absorbed: frozenset[int]  # The axes of the window, which now only move those coordinates.


def bordered(load: Access, own: Sequence[Run], fixed: Sequence[Run]) -> Bordered | None:
    """Each guard must step by 1 along one of the `own` runs, and else along `fixed` ones."""
    guards, offset, absorbed = dict[Run, Guard](), load.offset, list[int]()
    for guard in load.guards:
        factors = dict(guard.number.strides)
        run = next((x for x in own if x.axes == (x.axis,) and factors.get(x.axis) == 1), None)
        if run is None or run in guards or run.axis not in load.strides:
            return None
        del factors[run.axis]
        stride = load.strides[run.axis]
        is_alike = all(load.strides.get(axis) == stride * by for axis, by in factors.items())
        if not is_alike or not {(axis,) for axis in factors} <= {each.axes for each in fixed}:
            return None
        guards[run], offset = guard, offset - guard.number.offset * stride
        absorbed += factors
    strides = {axis: stride for axis, stride in load.strides.items() if axis not in absorbed}
    access = replace(load, offset=offset, strides=strides, guards=(), dimensions=())
    is_apart = len(set(absorbed)) == len(absorbed)
    return Bordered(access, guards, frozenset(absorbed)) if is_apart else None
