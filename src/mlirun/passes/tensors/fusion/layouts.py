"""How a root's result is stored: with its dimensions split as the loops are, and in any order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from mlirun.dialects.linalg.model import shape_of
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Value
from mlirun.ir.indexing import Index
from mlirun.passes.tensors.fusion.loops import SplitLoops


class Element(NamedTuple):
    tensor: Value
    indices: Sequence[Index]


class Stored:
    def __init__(self, value: Value, strides: dict[int, list[int]]) -> None:
        """For each original dimension, in its new place, `strides` has those of its parts."""
        self.value, self._strides = value, strides

    @cached_property
    def joined(self) -> Value:
        """With the parts of each dimension as one."""
        counts, shape = list(map(len, self._strides.values())), shape_of(self.value)
        if len(counts) == len(shape):
            return self.value
        groups = tuple(
            tuple(range(end - count, end))
            for end, count in zip(accumulate(counts), counts, strict=True)
        )
        sizes = tuple(t.product([shape[dim] for dim in group]) for group in groups)
        type = t.TensorType(sizes, t.element_of(self.value.type))
        assert self.value.op is not None
        b = Builder.after(self.value.op)
        return b("tensor.collapse_shape", self.value, to=type, reassociation=groups)

    def element(self, at: Sequence[Index], loops: SplitLoops, splits: bool) -> Element:
        indices = []
        for dim, strides in self._strides.items():
            rest = at[dim]
            for stride in strides:
                if (both := loops.divided(rest, stride, splits)) is None:
                    return Element(self.joined, [at[x] for x in self._strides])
                indices.append(both[0])
                rest = both[1]
        return Element(self.value, indices)
