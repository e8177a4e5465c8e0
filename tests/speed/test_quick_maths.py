"""The short formulas of Vulkan GPUs. Lavapipe runs them here, over its exact emulation of fma."""

import math
from unittest import mock

import numpy as np
import pytest

from mlirun.passes.to_spirv import numerics

from helpers import accuracy, support

COUNT = 1 << 17


def on_vulkan(op, a, b):
    support.need_device("vulkan")
    with mock.patch.object(numerics, "_has_true_fma", lambda rw: True):
        return accuracy.apply_rows([op + " {short}"], "f32", "vulkan", a[None], b[None])[0]


def test_division_rounds_correctly():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 2**32, (2, COUNT), np.uint32)
    # Divisors whose inverses are hard to round, and dividends next to powers of 2.
    b[::4] |= rng.choice([0x7FFFFF, 0x7FFFFE, 0x7FFFF0], COUNT // 4).astype(np.uint32)
    a[::8] &= rng.choice([0xFF800000, 0xFF800001], COUNT // 8).astype(np.uint32)
    a, b = a.view(np.float32), b.view(np.float32)
    special = np.array([0, -0.0, 1, 2**-60, 2**60, np.inf, -np.inf, np.nan], np.float32)
    a[:64], b[:64] = np.repeat(special, 8), np.tile(special, 8)
    with np.errstate(all="ignore"):
        wanted = a / b
    tiny = np.finfo(np.float32).smallest_normal
    is_normal = ~np.any([(x != 0) & (abs(x) <= tiny) for x in (a, b, wanted)], axis=0)
    np.testing.assert_array_equal(
        on_vulkan("arith.divf %a, %b", a, b)[is_normal], wanted[is_normal]
    )


def test_the_root_rounds_correctly():
    x = np.random.default_rng(0).integers(0x00800000, 0x7F800000, COUNT, np.int32)
    x[:512] = 0x3F800000 + np.arange(-256, 256)  # Their roots are nearly halfway.
    x = x.view(np.float32)
    np.testing.assert_array_equal(on_vulkan("math.sqrt %a", x, x), np.sqrt(x))


@pytest.mark.parametrize("name", ["exp", "erf", "sin", "cos", "sqrt"])
def test_functions_at_the_ends_of_their_ranges(name):
    sizes = [0, 1e-30, 0.999, 1, 3.9, 4.1, 11 * np.pi, 87.3, 88.7, 200, 65535, 65537, 1e30, np.inf]
    x = np.array([*sizes, *(-float(size) for size in sizes), np.nan], np.float32)
    with np.errstate(all="ignore"):
        function = np.vectorize(math.erf) if name == "erf" else getattr(np, name)
        wanted = function(x.astype(float)).astype(np.float32)
    found = on_vulkan(f"math.{name} %a", x, x)
    assert found == pytest.approx(wanted, 4 * 2**-23, 2**-126, nan_ok=True)
    assert (np.signbit(found) == np.signbit(wanted))[x == 0].all()
