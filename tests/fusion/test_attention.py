"""A product, a mask, a softmax and a second product."""

import pytest

import mlirun

from helpers import observing, random_attention, support
from helpers.random_attention import Case, arguments, is_right, text


def seeds(quick, all):
    return [pytest.param(x, marks=[pytest.mark.slow] * (x >= quick)) for x in range(all)]


@pytest.mark.parametrize("seed", seeds(1, 4))
def test_each_device_agrees_with_numpy(device, seed):
    case = random_attention.case(seed)
    assert is_right(case, mlirun.compile(text(case), device).f(*arguments(case))), case


@pytest.mark.parametrize("seed", range(4, 44))
def test_cuda_has_one_kernel_that_agrees_with_numpy(seed):
    support.need_device("cuda")
    case = random_attention.case(seed)
    program, given = mlirun.compile(text(case), "cuda"), arguments(case)
    assert is_right(case, program.f(*given)), case
    names = observing.launched(program, lambda: program.f(*given))
    assert [name.split("+")[0] for name in names] == ["attention"], case


@pytest.mark.slow
@pytest.mark.parametrize("spelling", ["softmax", "narrow", "one op"])
def test_the_scores_have_no_memory(spelling):
    source = text(Case("bf16", sharing=2, spelling=spelling))
    command = "mlirun", "compile", "-", "--target", "sm_80", "--emit", "asm"
    assembly = support.call(*command, stdin=source).stdout
    assert assembly.count(".entry") == 1
    assert "mma.sync" in assembly
