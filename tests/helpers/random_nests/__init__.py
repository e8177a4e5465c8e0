"""Random linalg programs, against a model in NumPy.

The data are small integers, so that any order of summation gives the same result.
"""

import random
import re
from contextlib import ExitStack, suppress
from unittest import mock

import numpy as np

import mlirun
from mlirun.program.compile import cached

from helpers.random_nests.chains import chain
from helpers.random_nests.contractions import contraction
from helpers.random_nests.convolutions import convolution
from helpers.random_nests.elementwise import copies, elementwise
from helpers.random_nests.nest import Inexact
from helpers.random_nests.overlaps import overlap
from helpers.random_nests.program import Program
from helpers.random_nests.reductions import reduction

FAMILIES = {
    "elementwise": elementwise,
    "reduction": reduction,
    "contraction": contraction,
    "convolution": convolution,
    "chain": chain,
    "copy": copies,
    "overlap": overlap,
}
_TURNS = [*FAMILIES, "contraction", "reduction", "contraction", "convolution"]
# A route is one of these, and perhaps a style of plans, as in "cuda+sm_80".
WAYS = {
    **{kind: {"device": kind} for kind in ("cpu", "cuda", "vulkan", "opencl", "rocm")},
    "no_optimize": {"device": "cpu", "optimize": False},
    "check": {"device": "cpu", "check": True},
    "check_sm_90a": {"check": True, "target": "sm_90a"},
}
STYLES = "random", "sm_80", "sm_90"


def family_of(seed, is_large=False):
    turns = ["contraction", "convolution"] if is_large else _TURNS
    return turns[seed % len(turns)]


def program(seed, route="cpu", family=None, is_large=False):
    """The same for all routes, except that the checker's are smaller."""
    family = family or family_of(seed, is_large)
    scale = "large" if is_large else "small" if route.startswith("check") else "normal"
    rng = random.Random(f"{family} {seed}")
    while True:
        written = Program(rng, scale, on_tensors=family != "overlap" and rng.random() < 0.2)
        with suppress(Inexact), np.errstate(all="ignore"):
            FAMILIES[family](written)
            return written


def fault(seed, route, family=None, is_large=False):
    """What the route got wrong, or ""."""
    written, (way, _, style) = program(seed, route, family, is_large), route.partition("+")
    with ExitStack() as stack:  # It lasts through the call, which may compile.
        if style:
            from helpers.random_nests import plans  # Only it needs the scheduler's internals.

            stack.enter_context(mock.patch.object(cached, "_key", return_value=None))
            stack.enter_context(plans.forced(seed, style))
        try:
            return written.fault(mlirun.compile(written.text(), **WAYS[way]).f)
        except mlirun.RunError as error:  # The checker reports these overlaps, and nothing else.
            kinds = set(re.findall(r"error: ([\w-]+)", str(error)))
            if kinds == {"overlap"} == {family or family_of(seed, is_large)}:
                return ""
            raise
