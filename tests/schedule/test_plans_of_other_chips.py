"""The kernels that the scheduler writes for tensor cores, run on the CPU and checked."""

import ml_dtypes
import numpy as np
import pytest

import mlirun
from mlirun.passes.schedule.plans import gpu_products
from mlirun.targets import known

from helpers import random_attention, support
from helpers.nvidia import small
from helpers.random_nests import fault

TYPES = {"f16": ("f2", "f32"), "bf16": (ml_dtypes.bfloat16, "f32"), "i8": ("i1", "i32")}
UNITS = {"sm_80": "nvgpu.mma.sync", "sm_90a": "nvgpu.warpgroup.mma"}


def matmul(m, n, k, element="f16"):
    total = TYPES[element][1]
    a, b, c = f"tensor<{m}x{k}x{element}>", f"tensor<{k}x{n}x{element}>", f"tensor<{m}x{n}x{total}>"
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %sum = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %sum : {c}
    }}"""


def operands(m, n, k, element="f16"):
    dtype, total = TYPES[element]
    a, b = small((m, k), dtype, 1), small((k, n), dtype, 2)
    c = small((m, n), f"{total[0]}4", 3)
    return a, b, c, (a.astype("f4") @ b.astype("f4") + c).astype(c.dtype)


@pytest.mark.parametrize("chip", ["sm_90a", pytest.param("sm_80", marks=pytest.mark.slow)])
def test_the_command_runs_a_chips_own_instructions(chip, tmp_path):
    flags = ["--target", chip, "--dump-dir", tmp_path / "dump"]
    for flag, array in zip(["--input"] * 3 + ["--expect"], operands(412, 424, 400), strict=True):
        np.save(path := tmp_path / f"{len(flags)}.npy", array)
        flags += [flag, path]
    support.run(matmul(412, 424, 400), "cpu", *flags)
    (planned,) = (tmp_path / "dump").glob("*offload-loops*")
    assert UNITS[chip] in planned.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("chip", UNITS)
@pytest.mark.parametrize(
    ("element", "sizes"),
    [("f16", (257, 135, 333)), ("bf16", (131, 264, 200)), ("i8", (150, 131, 270))],
)
def test_ragged_products_are_right_and_clean(chip, element, sizes, monkeypatch):
    monkeypatch.setattr(gpu_products, "_FEWEST_FOR_TENSOR_MAPS", 0)
    *given, expected = operands(*sizes, element)
    program = mlirun.compile(matmul(*sizes, element), check=True, target=chip)
    np.testing.assert_array_equal(program.f(*given), expected)


@pytest.mark.slow
@pytest.mark.parametrize("chip", UNITS)
def test_dynamic_products_are_right_and_clean(chip, monkeypatch):
    """On a chip of two processors, each block takes several tiles."""
    monkeypatch.setattr(known.cuda, "__defaults__", (2,))
    program = mlirun.compile(matmul("?", "?", "?"), check=True, target=chip)
    for sizes in (1, 1, 1), (70, 200, 0), (67, 33, 530), (300, 520, 136):
        *given, expected = operands(*sizes)
        np.testing.assert_array_equal(program.f(*given), expected, err_msg=str(sizes))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["contraction", "convolution"])
@pytest.mark.parametrize("route", ["check_sm_90a", "check_sm_90a+sm_80", "check_sm_90a+sm_90"])
def test_random_products_are_right_and_clean(route, family):
    assert [found for seed in range(6) if (found := fault(seed, route, family))] == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4, 8))
def test_attention_is_right_and_clean(seed):
    case = random_attention.case(seed)
    program = mlirun.compile(random_attention.text(case), check=True, target="sm_80")
    assert random_attention.is_right(case, program.f(*random_attention.arguments(case))), case


def test_a_target_needs_the_cpu_and_a_known_name():
    for flags, message in [
        (("--target=sm_90a", "--device=vulkan"), "--target needs the cpu device, not vulkan"),
        (("--target=hopper",), "unknown target 'hopper'"),
    ]:
        assert message in support.call("mlirun", "run", "-", *flags, status=2).stderr
    with pytest.raises(mlirun.Error, match="need subgroups of 32 lanes, not 8"):
        mlirun.compile("", target="sm_80", subgroup_size=8)
