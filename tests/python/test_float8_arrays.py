"""8-bit floats on their way between a program and Python or the command line."""

import math

import numpy as np
import pytest

import mlirun

from helpers import support
from helpers.float8 import DTYPES, NAMES, cast, every
from helpers.support import function

slow = pytest.mark.slow


def doubler(type):
    tensor = f"tensor<?x{type}>"
    body = f"%y = arith.addf %x, %x : {tensor}"
    return function(f"%x: {tensor}", body, name=type, results=tensor, returned="%y")


def echo(type):
    return function(f"%x: {type}", name=type, results=type, returned="%x")


def test_scalars_are_rounded_and_must_fit():
    program = mlirun.compile("".join(map(echo, NAMES)), "cpu")
    for type in NAMES:
        assert program[type](-1.3) == float(cast(np.float32(-1.3), type))
        assert program[type](every(type)[1]) == float(every(type)[1])
        assert math.isnan(program[type](math.nan))
        with pytest.raises(ValueError, match=f"a number within the range of {type}"):
            program[type](70000.0)
    assert program.f8E5M2(-math.inf) == -math.inf
    with pytest.raises(ValueError, match="within the range of f8E4M3FN"):
        program.f8E4M3FN(math.inf)


def test_an_array_must_have_the_very_format():
    program = mlirun.compile(doubler("f8E5M2"), "cpu")
    result = program.f8E5M2(cast(np.float32([1.5, -3]), "f8E5M2"))
    assert (result.dtype, result.tolist()) == (DTYPES["f8E5M2"], [3, -6])
    with pytest.raises(TypeError, match=r"float8_e5m2.*float8_e5m2fnuz"):
        program.f8E5M2(every("f8E5M2FNUZ"))


@slow
def test_the_tensors_of_torch(device):
    torch = support.need_module("torch")
    program = mlirun.compile("".join(map(doubler, NAMES[:4])), device)
    for type in NAMES[:4]:
        dtype, place = getattr(torch, DTYPES[type].name), device if device == "cuda" else "cpu"
        x = torch.tensor([1.5, 9, -3, 9], device=place).to(dtype)
        for _ in range(3):  # Repeated calls take a path of their own.
            result = program[type](x[::2])
            assert (result.dtype, result.device) == (dtype, x.device)
            assert result.float().tolist() == [3, -6]


@slow
def test_dlpack_names_each_format():
    jax = support.need_module("jax")
    program = mlirun.compile("".join(map(doubler, NAMES)), "cpu")
    for type in NAMES:
        x = jax.device_put(cast(np.float32([1.5, -3]), type), jax.devices("cpu")[0])
        assert np.asarray(program[type](x)).tolist() == [3, -6]


@slow
@pytest.mark.parametrize("type", NAMES[:2])
def test_the_command_line(type, tmp_path):
    def run(*flags, status=0):
        command = "mlirun", "run", "-", "--device", "cpu", *flags
        return support.call(*command, stdin=doubler(type), status=status, cwd=tmp_path)

    assert run("--input", f"2x{type}=1.3,-3").stdout == f"2x{type}=2.5,-6\n"
    np.save(tmp_path / "x.npy", cast(np.float32([1.3, -3]), type))
    run("--input", "x.npy", "--output", "y.npy", "--expect", f"2x{type}=2.5,-6")
    assert np.load(tmp_path / "y.npy").view(DTYPES[type]).tolist() == [2.5, -6]
    assert "is 5, not 6" in run("--input", "y.npy", "--expect", f"2x{type}=6,-12", status=1).stderr
    assert "1e6 is beyond the range" in run("--input", f"1x{type}=1e6", status=1).stderr


@slow
def test_torch_compile_overflows_as_torch_does():
    torch = support.need_module("torch")
    support.need_module("torch_mlir")

    def quantise(x):
        copy = torch.empty_like(x, dtype=torch.float8_e4m3fn).copy_(x)
        return (x * 2).to(torch.float8_e4m3fn), copy, x.to(torch.float8_e5m2)

    x = torch.tensor([1.3, -500, math.inf, math.nan, 1e9], dtype=torch.bfloat16)
    compiled = torch.compile(quantise, backend="mlirun")
    for actual, expected in zip(compiled(x), quantise(x), strict=True):
        np.testing.assert_array_equal(actual.float().numpy(), expected.float().numpy())
