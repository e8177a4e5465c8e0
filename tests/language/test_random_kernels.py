from functools import cache

import pytest

from helpers import random_kernels

SEEDS = range(12)


@cache
def on_host():
    return random_kernels.results(SEEDS, "host")


@pytest.mark.slow
def test_twins_agree_with_upstream():
    assert len(set(on_host().values())) == len(SEEDS)
    assert on_host() == random_kernels.results(SEEDS, "upstream")


def test_kernels_agree_with_their_twins(device):
    assert random_kernels.results(SEEDS, device) == on_host()


@pytest.mark.slow
def test_kernels_that_drivers_have_got_wrong(device):
    seeds = [22, 23, 29, 427, 449, 4689]
    assert random_kernels.results(seeds, device) == random_kernels.results(seeds, "host")
