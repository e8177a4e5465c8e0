import numpy as np
import pytest

import mlirun

from helpers import gpu_cases, support
from helpers.gpu_cases import BLOCKS, IN_KERNELS, THREADS


def each_thread(name, device):
    found = np.zeros(BLOCKS * THREADS, np.int64)
    mlirun.compile(gpu_cases.kernel_program(name), device).f(found)
    return found.tolist()


@pytest.mark.parametrize("name", IN_KERNELS)
def test_in_kernels(name, device, capsys):
    lanes = each_thread("subgroup_size", device)[0]
    expected = [IN_KERNELS[name][1](b, t, lanes) for b in range(BLOCKS) for t in range(THREADS)]
    assert each_thread(name, device) == expected
    printed = sorted(support.numbers(capsys.readouterr().out))
    assert printed == sorted([*range(THREADS)] * BLOCKS * (name == "printf"))


def test_on_the_host(device):
    found = np.zeros(4, np.int32)
    mlirun.compile(gpu_cases.ON_THE_HOST, device).f(found)
    assert found.tolist() == [5, 6, 7, 8]
