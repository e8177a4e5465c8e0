"""Every kind of op on the fast paths: widened on the CPU, and in tuned variants elsewhere."""

import numpy as np
import pytest

import mlirun

from helpers import snippets, threaded_cases
from helpers.variants import compile_tuned


@pytest.mark.slow
@pytest.mark.parametrize("is_lone", [False, True])
@pytest.mark.parametrize("file", snippets.FILES)
def test_threads_agree_with_a_loop_on_the_host(file, is_lone, device):
    head, bodies = threaded_cases.cases(file)
    wrong = []
    for name, body in bodies.items():
        text = threaded_cases.program(head, body, is_lone)
        wanted, given = (threaded_cases.arguments(body, is_lone) for _ in range(2))
        on_cpu = mlirun.compile(text, "cpu")
        on_cpu["loop"](*wanted)
        if device == "cpu":
            on_cpu["kernel"](*given)
        else:
            compile_tuned(text, device)("kernel", *given)
        if not all(np.array_equal(*x, equal_nan=True) for x in zip(given, wanted, strict=True)):
            wrong.append(name)
    assert not wrong
