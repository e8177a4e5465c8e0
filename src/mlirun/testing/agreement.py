"""Whether two arrays, two printed outputs or two whole runs agree."""

from __future__ import annotations

import re
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from mlirun.program.compile.elements import FLOAT8_FORMATS
from mlirun.support.errors import Error
from mlirun.testing.values import number_text, type_text

# A few units in the last place, as sums in another order leave.
_TOLERANCES = {
    "bfloat16": 2e-2, "float16": 2e-3, "float32": 1e-5, "float64": 1e-10, "complex64": 1e-5,
    "complex128": 1e-10,
    # A single unit of these would hide a fault.
    **{f"float8_{name.lower()}": 0.0 for name in FLOAT8_FORMATS},
}  # fmt: skip
_PRINTED_TOLERANCE = 1e-4  # Programs print floats to six digits.
_NUMBER = re.compile(r"(?<![\w.])([-+]?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|nan|inf))(?![\w.])")
_ADDRESS = re.compile(r"base@ = \w+")


class Tolerances(NamedTuple):
    relative: float | None = None
    absolute: float | None = None

    def close(self, actual: Any, expected: Any, default: float) -> Any:
        rtol, atol = (default if each is None else each for each in self)
        return np.isclose(actual, expected, rtol, atol, equal_nan=True)


def for_rounding(expected: np.ndarray[Any, Any]) -> Tolerances:
    """As much as rounding may add up to in a long computation: half the digits of a usual value."""
    default = _TOLERANCES.get(expected.dtype.name, 0)
    sizes = np.abs(expected.astype(np.complex128 if expected.dtype.kind == "c" else np.float64))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    usual = float(np.median(sizes)) if sizes.size else 0
    return Tolerances(default**0.5, max(default, default**0.5 * usual))


def array_difference(
    actual: np.ndarray[Any, Any], expected: np.ndarray[Any, Any], tolerances: Tolerances
) -> tuple[str, str] | None:
    """How many elements differ, with the worst; and the first. None if they agree."""
    is_float = actual.dtype.name in _TOLERANCES
    if actual.shape != expected.shape or is_float != (expected.dtype.name in _TOLERANCES):
        return (f"it is {type_text(actual)}, not {type_text(expected)}",) * 2
    if not is_float and expected.itemsize == actual.itemsize and expected.dtype.kind in "iu":
        expected = expected.view(actual.dtype)  # Signless integers are only bits.
    wide = np.complex128 if "c" in (actual.dtype.kind, expected.dtype.kind) else np.float64
    with np.errstate(all="ignore"):
        ours, theirs = actual.astype(wide), expected.astype(wide)
        default = _TOLERANCES.get(actual.dtype.name, 0)
        differs = ~np.asarray(
            tolerances.close(ours, theirs, default) if is_float else actual == expected
        )
        if not differs.any():
            return None
        errors = np.where(differs, np.nan_to_num(np.abs(ours - theirs), nan=np.inf), -1)

    def at(flat: np.intp) -> str:
        index = tuple(map(int, np.unravel_index(flat, actual.shape)))
        values = f"{number_text(actual[index])}, not {number_text(expected[index])}"
        return f"at {list(index)} is {values}" if index else f"it is {values}"

    if not actual.shape:
        return (at(np.intp(0)),) * 2
    counted = f"{np.count_nonzero(differs)} of {actual.size} elements differ"
    return (
        f"{counted}; the worst {at(errors.argmax())}",
        f"{counted}; the first {at(differs.argmax())}",
    )


def _lines_agree(first: str, second: str, tolerances: Tolerances) -> bool:
    if first == second:
        return True
    pieces = zip_longest(_NUMBER.split(first), _NUMBER.split(second), fillvalue="")
    for at, (a, b) in enumerate(pieces):
        # A float may print as a whole number, but two whole numbers are taken to be integers.
        is_float = at % 2 and a and b and not (a + b).replace("-", "").isdigit()
        if a != b and not (is_float and tolerances.close(float(a), float(b), _PRINTED_TOLERANCE)):
            return False
    return True


def output_difference(
    actual: str, expected: str, tolerances: Tolerances
) -> tuple[int, str, str] | None:
    """The number of the first line that differs, and its two versions. Addresses do not count."""
    ours, theirs = (_ADDRESS.sub("base@", text).splitlines() for text in (actual, expected))
    for number, (a, b) in enumerate(zip_longest(ours, theirs, fillvalue="(no more output)"), 1):
        if not _lines_agree(a, b, tolerances):
            return number, a, b
    return None


class Outcome(NamedTuple):
    output: str
    values: list[tuple[str, Any]]
    failure: Error | None


def judge(
    outcome: Outcome, reference: Outcome, tolerances: Tolerances, reference_name: str
) -> tuple[bool, str]:
    """Whether a run agrees with the reference, and the words for it."""
    verdict = "agrees"
    if found := output_difference(outcome.output, reference.output, tolerances):
        # Threads print in any order.
        ours, theirs = ("\n".join(sorted(x.output.splitlines())) for x in (outcome, reference))
        if output_difference(ours, theirs, tolerances):
            number, ours, theirs = found
            width = max(len("here"), len(reference_name)) + 2
            sides = f"{'here:':{width}}{ours}\n{reference_name + ':':{width}}{theirs}"
            return False, f"differs at line {number} of the output\n{sides}"
        verdict = "agrees, but prints its lines in another order"
    failures = [each.failure.message if each.failure else None for each in (outcome, reference)]
    if failures[0] != failures[1]:
        how = f"fails: {str(outcome.failure).splitlines()[0]}" if failures[0] else "does not fail"
        return False, f"differs: it {how}"
    for (name, actual), (_, expected) in zip(outcome.values, reference.values, strict=True):
        if difference := array_difference(actual, expected, tolerances):
            return False, f"differs in {name}: {difference[1]}"
    return True, verdict
