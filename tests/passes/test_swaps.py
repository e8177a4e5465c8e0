"""Our pass and upstream's take turns in one pipeline, and the program must print the same.

In `swaps/`, each `// PASS:` line of a program is followed by what must be `GONE` and what `MADE`.
"""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

from helpers import oracle, support


class Swap(NamedTuple):
    flag: str
    expectations: list
    text: str


def swaps(*stems):
    found = []
    for stem in stems:
        for text in (
            (Path(__file__).parent / "swaps" / f"{stem}.mlir").read_text().split("// -----")
        ):
            for flag, rest in re.findall(r"// PASS: (.*)\n((?:// (?:GONE|MADE): .*\n)*)", text):
                swap = Swap(f"--{flag}", re.findall(r"// (\w+): (.*)", rest), text)
                found.append(pytest.param(swap, id=flag))
    return found


HOST, KERNELS = swaps("math", "memory", "loops"), swaps("kernels")


def theirs(swap):
    name, _, options = swap.flag.removeprefix("--").partition("=")
    nested = f"--pass-pipeline=builtin.module(func.func({name}{{{options}}}))"
    flag = nested if name == "convert-affine-for-to-gpu" else swap.flag  # It cannot be a flag.
    return support.call(support.upstream("mlir-opt"), flag, stdin=swap.text).stdout


@pytest.mark.parametrize("swap", HOST + KERNELS)
def test_the_pass_does_its_job(swap):
    result = oracle.after(swap.text, swap.flag)
    for kind, pattern in swap.expectations:
        assert bool(re.search(pattern, result)) == (kind == "MADE"), f"{pattern} in {result}"


@pytest.mark.slow
@pytest.mark.parametrize("swap", HOST)
def test_the_host_prints_the_same(swap):
    def printed(text):
        last = "--convert-math-to-funcs=min-width-of-fpowi-exponent=64"
        text = support.call(support.upstream("mlir-opt"), last, stdin=text).stdout
        return support.numbers(oracle.upstream_output(text))

    ours = support.opt(swap.text, swap.flag)
    expected = pytest.approx(printed(theirs(swap)), rel=2e-5)
    assert printed(ours) == expected
    assert support.numbers(support.run(ours)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("swap", KERNELS)
def test_kernels_compute_the_same(swap, device):
    expected = support.run(swap.text, "cpu", "--no-optimize")
    assert support.run(support.opt(swap.text, swap.flag), device) == expected


@pytest.mark.slow
@pytest.mark.parametrize("swap", KERNELS)
def test_upstream_agrees_on_kernels(swap):
    ours = oracle.normal(support.opt(swap.text, swap.flag))
    assert support.run(ours) == support.run(theirs(swap))
