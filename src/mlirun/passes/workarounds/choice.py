"""Which rewrite of a SPIR-V kernel answers which quirk."""

from __future__ import annotations

from collections.abc import Callable, Collection

from mlirun.ir.core import Operation
from mlirun.passes.workarounds import Disguise, lavapipe, pocl
from mlirun.targets.target import Quirk

_ARITHMETIC: dict[Quirk, Callable[[Operation, Disguise], None]] = {
    "poisons_rounded_nan": lambda kernel, _: pocl.round_only_fractions(kernel),
    "folds_zero_by_zero": lavapipe.hide_zeros,
    "miscompares_extended": lavapipe.hide_extensions,
    "aborts_on_wide_masks": lavapipe.hide_wide_comparisons,
    "merges_conversions": lavapipe.hide_widened_numbers,
}


def work_around_arithmetic(
    kernel: Operation, quirks: Collection[Quirk], disguise: Disguise
) -> None:
    for quirk, rewrite in _ARITHMETIC.items():
        if quirk in quirks:
            rewrite(kernel, disguise)


def work_around_control(kernel: Operation, quirks: Collection[Quirk], by_thread: Disguise) -> None:
    """Nothing may simplify the kernel after this."""
    if "overruns_loop_results" in quirks:
        lavapipe.carry_loop_results(kernel)
    if "mistakes_skipped_barriers" in quirks:
        pocl.hide_uniform_loops(kernel, by_thread)
