"""Arithmetic in SPIR-V kernels on real drivers, against NumPy and Python's integers."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from helpers.spirv_kernels import DTYPES, kernel

NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.5, 3.0, 1000.0, math.inf, -math.inf, math.nan]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def evaluate(launch, result, expressions, *inputs):
    """Each expression of %a, %b and %c, for every element. The last value is named %r."""
    names, count = "abc"[: len(inputs)], len(inputs[0])
    types = [f"memref<?x{NAMES[each.dtype]}>" for each in inputs]
    out_type = f"memref<{len(expressions)}x?x{result}>"
    arguments = [f"%{x}s: {type}" for x, type in zip(names, types, strict=True)]
    lines = [f"%{x} = memref.load %{x}s[%t] : {type}" for x, type in zip(names, types, strict=True)]
    for at, expression in enumerate(expressions):
        lines += [
            "scf.execute_region {",
            expression if "%r =" in expression else f"%r = {expression}",
            f"%row = arith.constant {at} : index",
            f"memref.store %r, %out[%row, %t] : {out_type}",
            "scf.yield }",
        ]
    out = np.zeros((len(expressions), count), DTYPES[result])
    source = kernel(", ".join([*arguments, f"%out: {out_type}"]), "\n".join(lines))
    launch(source, (count, 1, 1), (1, 1, 1), *inputs, out)
    return out


def floats(type, seed, count=2000):
    """Special values, moderate ones, and ones of every magnitude."""
    random, info = np.random.default_rng(seed), ml_dtypes.finfo(DTYPES[type])
    wide = random.uniform(-2, 2, count) * 2.0 ** random.integers(
        info.minexp + 8, info.maxexp, count
    )
    special = np.repeat(SPECIAL, len(SPECIAL)) if seed % 2 else np.tile(SPECIAL, len(SPECIAL))
    parts = [special, random.uniform(-1, 1, count), random.normal(0, 20, count), wide]
    return np.concatenate(parts).astype(DTYPES[type])


def assert_close(found, exact, ulps, what, inputs):
    """Drivers may flush subnormal results to zero."""
    wanted = exact.astype(found.dtype)
    is_same = (found == wanted) & (np.signbit(found) == np.signbit(wanted))
    is_same |= np.isnan(found) & np.isnan(wanted)
    error = np.abs(found.astype(np.longdouble) - exact) / np.spacing(np.abs(wanted))
    is_tiny = (np.abs(wanted) < np.finfo(found.dtype).tiny) & (wanted != 0) & (found == 0)
    bad = ~(is_same | is_tiny | ((error <= ulps) & (found != wanted)))
    assert not bad.any(), (what, [x[bad][:4] for x in (*inputs, found, wanted, error)])


def _elementwise(function):
    return lambda x: np.array([function(float(each)) for each in x], np.longdouble)


UNARY = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10")},
    **{name: getattr(np, name) for name in ("log1p", "cbrt", "sin", "cos", "tan", "sqrt")},
    **{name: getattr(np, name) for name in ("sinh", "cosh", "tanh", "floor", "ceil", "trunc")},
    **{f"a{x}": getattr(np, f"arc{x}") for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "erf": _elementwise(math.erf),
    "erfc": _elementwise(math.erfc),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "roundeven": np.rint,
    "round": lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x),
}


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_unary_functions(launch, type):
    x = floats(type, 1)
    results = evaluate(launch, type, [f"math.{name} %a : {type}" for name in UNARY], x)
    for (name, reference), found in zip(UNARY.items(), results, strict=True):
        ulps = 8 if name == "erfc" else 4
        assert_close(found, reference(x.astype(np.longdouble)), ulps, name, [x])


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_binary_functions(launch, type):
    cases = {
        "math.atan2": (np.arctan2, 4),
        "math.powf": (np.power, 8),
        "arith.remf": (np.fmod, 0),
        "arith.divf": (np.divide, 0.501),
        "math.copysign": (np.copysign, 0),
    }
    x, y = floats(type, 1), floats(type, 2)
    results = evaluate(launch, type, [f"{name} %a, %b : {type}" for name in cases], x, y)
    for (name, (reference, ulps)), found in zip(cases.items(), results, strict=True):
        exact = reference(x.astype(np.longdouble), y.astype(np.longdouble))
        assert_close(found, exact, ulps, name, [x, y])


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_only_fma_fuses(launch, type):
    a, b = (each.astype(DTYPES[type]) for each in np.random.default_rng(0).uniform(1, 2, (2, 500)))
    c = -(a * b)
    unfused = f"%p = arith.mulf %a, %b : {type}\n%r = arith.addf %p, %c : {type}"
    fused, separate = evaluate(launch, type, [f"math.fma %a, %b, %c : {type}", unfused], a, b, c)
    triples = zip(a.tolist(), b.tolist(), c.tolist(), strict=True)
    assert fused.tolist() == [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in triples]
    assert not separate.any()


@pytest.mark.parametrize("type", ["f16", "bf16"])
def test_narrow_floats_round_after_each_op(launch, type):
    x, y = floats(type, 1), floats(type, 2)
    chain = f"%p = arith.mulf %a, %b : {type}\n%r = arith.addf %p, %a : {type}"
    ops = [chain, *(f"arith.{name} %a, %b : {type}" for name in ("divf", "maximumf"))]
    results = evaluate(launch, type, ops, x, y)
    for found, wanted in zip(results, (x * y + x, x / y, np.maximum(x, y)), strict=True):
        normal = ~(np.abs(wanted.astype(np.float32)) < np.finfo(np.float32).tiny)
        np.testing.assert_array_equal(*(v[normal].astype(np.float32) for v in (found, wanted)))


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_conversions_to_and_from_f16(launch, type):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)[1:]
    [widened] = evaluate(launch, type, [f"arith.extf %a : f16 to {type}"], halves.copy())
    np.testing.assert_array_equal(widened, halves.astype(DTYPES[type]))
    ties = (widened[:31742:3] + widened[1:31743:3]) / 2
    x = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, 1e9), floats(type, 1)])
    modes = ["", "downward", "upward"]
    ops = [f"arith.truncf %a {mode} : {type} to f16" for mode in modes]
    nearest, down, up = evaluate(launch, "f16", ops, x)
    np.testing.assert_array_equal(nearest, x.astype(np.float16))
    np.testing.assert_array_equal(
        down, np.where(nearest > x, np.nextafter(nearest, -np.inf), nearest)
    )
    np.testing.assert_array_equal(up, np.where(nearest < x, np.nextafter(nearest, np.inf), nearest))


def _truncated(a, b):
    return int(Fraction(a, b))


@pytest.mark.parametrize("width", [1, 5, 8, 16, 32, 48, 64])
def test_integers(launch, width):
    type, top = f"i{width}", 1 << width

    def u(x):
        return x % top

    binary = {
        "addi": lambda a, b: a + b,
        "muli": lambda a, b: a * b,
        "divsi": _truncated,
        "remsi": lambda a, b: a - b * _truncated(a, b),
        "divui": lambda a, b: u(a) // u(b),
        "remui": lambda a, b: u(a) % u(b),
        "floordivsi": lambda a, b: a // b,
        "ceildivsi": lambda a, b: -(-a // b),
        "minsi": min,
        "maxui": lambda a, b: max(u(a), u(b)),
        "shrsi": lambda a, b: a >> b if 0 <= b < width else None,
        "shli": lambda a, b: a << b if 0 <= b < width else None,
    }
    cases = {f"%v = arith.{name} %x, %y : {type}": each for name, each in binary.items()} | {
        f"%v = math.ctlz %x : {type}": lambda a, _: width - u(a).bit_length(),
        f"%v = math.cttz %x : {type}": lambda a, _: ((a | top) & -(a | top)).bit_length() - 1,
        f"%v = math.ctpop %x : {type}": lambda a, _: u(a).bit_count(),
        f"%v = math.absi %x : {type}": lambda a, _: abs(a),
    }
    if width != 48:
        cases[f"%l, %v = arith.mulsi_extended %x, %y : {type}"] = lambda a, b: a * b >> width
        cases[f"%l, %v = arith.mului_extended %x, %y : {type}"] = lambda a, b: u(a) * u(b) >> width
    edges = [0, 1, -1, 3, -7, top // 2 - 1, -top // 2, 0x123456789ABCDEF1, -0x3FEDCBA987654321]
    values = [(each + top // 2) % top - top // 2 for each in edges]
    a, b = (np.array(each, np.int64).ravel() for each in np.meshgrid(values, values))
    cut, extend = ("bitcast", "bitcast") if width == 64 else ("trunci", "extui")
    head = f"%x = arith.{cut} %a : i64 to {type}\n%y = arith.{cut} %b : i64 to {type}"
    texts = [f"{head}\n{case}\n%r = arith.{extend} %v : {type} to i64" for case in cases]
    for (case, reference), found in zip(
        cases.items(), evaluate(launch, "i64", texts, a, b), strict=True
    ):
        for x, y, result in zip(a.tolist(), b.tolist(), found.tolist(), strict=True):
            is_undefined = ("div" in case or "rem" in case) and (
                y == 0 or (x, y) == (-top // 2, -1)
            )
            wanted = None if is_undefined else reference(x, y)
            assert wanted is None or result % 2**64 == u(wanted), (case, x, y)


@pytest.mark.parametrize("type", ["f16", "f32", "f64"])
def test_float_comparisons(launch, type):
    x, y = floats(type, 1, 10), floats(type, 2, 10)
    unordered = np.isnan(x) | np.isnan(y)
    relations = {"eq": x == y, "gt": x > y, "ge": x >= y, "lt": x < y, "le": x <= y, "ne": x != y}
    wanted = {"ord": ~unordered, "uno": unordered}
    for name, holds in relations.items():
        wanted |= {f"o{name}": holds & ~unordered, f"u{name}": holds | unordered}
    ops = [f"%v = arith.cmpf {p}, %a, %b : {type}\n%r = arith.extui %v : i1 to i8" for p in wanted]
    np.testing.assert_array_equal(evaluate(launch, "i8", ops, x, y), list(wanted.values()))
