import pytest

from mlirun.runtime import devices

from helpers import support
from helpers.random_nests import FAMILIES, STYLES, fault


def faults(route, family, seeds, is_large=False):
    """To see one: python -m helpers.random_nests 1 --first SEED --family FAMILY --show"""
    return {seed: found for seed in seeds if (found := fault(seed, route, family, is_large))}


@pytest.mark.parametrize("family", FAMILIES)
def test_random_nests_agree_with_numpy(device, family):
    assert faults(device, family, range(2)) == {}


@pytest.mark.parametrize("family", FAMILIES)
def test_random_plans_agree_with_numpy(device, family):
    assert faults(f"{device}+random", family, [5]) == {}


@pytest.mark.parametrize("family", FAMILIES)
def test_random_plans_are_clean_under_the_checker(family):
    assert faults("check+random", family, [6]) == {}


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("style", ["", "+random"])
def test_more_random_nests_agree_with_numpy(device, style, family):
    """Each device gets every program, half of them with its own plans and half with random ones."""
    first = 10 + (devices.KINDS.index(device) + bool(style)) % 2
    assert faults(device + style, family, range(first, 30, 2)) == {}


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("route", ["no_optimize", "check", *(f"check+{x}" for x in STYLES)])
def test_more_random_nests_on_other_routes(route, family):
    assert faults(route, family, range(30, 40)) == {}


@pytest.mark.slow
@pytest.mark.parametrize("family", ["contraction", "convolution"])
@pytest.mark.parametrize("route", ["cpu", "vulkan", "cuda", *(f"cuda+{x}" for x in STYLES)])
def test_large_products_agree_with_numpy(route, family):
    support.need_device(route.partition("+")[0])
    assert faults(route, family, range(8), is_large=True) == {}
