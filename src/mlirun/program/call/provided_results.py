"""The results for which a caller provides the memory, so that kernels write them in place."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from itertools import accumulate
from math import prod
from typing import Any

from mlirun.program.call import tensors
from mlirun.program.call.arrays import Frame
from mlirun.program.compile.compiled import Signature
from mlirun.support.errors import RunError
from mlirun.targets.llvm import DEVICE_ARRAY, HOST_ARRAY

SLOTS = 5  # Each passes as a memref of one dimension.
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divui": lambda x, y: x // (y or 1),
    "maxsi": max,
}


class Provided:
    def __init__(self, signature: Signature) -> None:
        self.results = [each for each in signature.results if each.sizes is not None]
        self._starts = [*accumulate((x.slot_count for x in signature.parameters), initial=0)]

    def shapes(self, slots: Sequence[int]) -> list[tuple[int, ...]]:
        """For a call with these arguments. If a size is below 0, the program will say why."""

        def size(formula: Any) -> int:
            if isinstance(formula, int):
                return formula
            name, first, second = formula
            if name == "dim":
                return int(slots[self._starts[first] + 3 + second])
            return _ARITHMETIC[name](size(first), size(second))

        return [tuple(max(size(x), 0) for x in each.sizes or ()) for each in self.results]

    def make(self, slots: Sequence[int], frame: Frame) -> tuple[list[tensors.Blank], list[int]]:
        """New arrays like the arguments, and their slots."""
        model, blanks, added = tensors.model_among(frame.arguments), [], list[int]()
        for result, shape in zip(self.results, self.shapes(slots), strict=True):
            try:
                blanks.append(blank := tensors.blank_like(model, shape, result.element, frame))
            except (MemoryError, OverflowError, RuntimeError, ValueError) as error:
                if isinstance(error, RunError):
                    raise
                raise RunError(
                    f"cannot allocate a result of the shape {[*shape]}: {error}"
                ) from None
            place = DEVICE_ARRAY if blank.is_on_device else HOST_ARRAY
            added += place, blank.address, 0, prod(shape), 1
        return blanks, added
