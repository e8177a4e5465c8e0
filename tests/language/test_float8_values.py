"""Conversions and arithmetic, bit for bit. Each op rounds once, from its exact result."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import mlirun

from helpers import float8, support
from helpers.float8 import MODES, NAMES, apply, cast, elementwise, every, rounded, wrong

slow = pytest.mark.slow
MAIN = [NAMES[0], *(pytest.param(x, marks=slow) for x in NAMES[1:4])]
ALL = [*MAIN, *(pytest.param(x, marks=slow) for x in NAMES[4:])]
WIDE = ["f16", "bf16", "f32", "f64"]


def check_extensions(device, type, lanes=1, on_host=False, **options):
    cases = [(f"arith.extf %a : {{{type}}} to {{{wide}}}", wide) for wide in WIDE]
    program = mlirun.compile(elementwise([type], cases, lanes, on_host), device, **options)
    for result, wide in zip(apply(program, cases, x := every(type)), WIDE, strict=True):
        assert not wrong(result, cast(cast(x, "f32"), wide), x), wide


def check_truncations(device, source, types, modes, lanes=1, on_host=False, **options):
    pairs = list(itertools.product(types, modes))
    cases = [(f"arith.truncf %a {mode} : {{{source}}} to {{{x}}}", x) for x, mode in pairs]
    program = mlirun.compile(elementwise([source], cases, lanes, on_host), device, **options)
    x = (
        every(source)
        if "16" in source
        else np.hstack([float8.boundaries(x, source) for x in types])
    )
    for result, (type, mode) in zip(apply(program, cases, x), pairs, strict=True):
        # ml_dtypes may go from f64 through f32, and knows only one mode.
        expected = rounded(x, type, mode or MODES[0]) if mode or source == "f64" else None
        expected = cast(cast(x, "f32"), type) if expected is None else expected
        assert not wrong(result, expected, x), (type, mode)


@pytest.mark.parametrize("type", ALL)
def test_every_value_is_extended_exactly(device, type):
    check_extensions(device, type)


@pytest.mark.parametrize(
    "source", ["f32", *(pytest.param(x, marks=slow) for x in ("f16", "bf16", "f64"))]
)
def test_truncation_at_every_boundary(device, source):
    check_truncations(device, source, NAMES, [""])


@slow
@pytest.mark.parametrize("source", ["bf16", "f32", "f64"])
def test_each_rounding_mode(device, source):
    check_truncations(device, source, NAMES[:3], MODES)


@slow
@pytest.mark.parametrize("lanes", [3, 4])
def test_vectors_convert_lane_by_lane(device, lanes):
    check_truncations(device, "f32", NAMES[:3], [""], lanes)
    check_extensions(device, NAMES[lanes - 3], lanes)


@slow
@pytest.mark.parametrize(
    "options", [{"on_host": True}, {"check": True}, {"optimize": False}], ids=str
)
def test_the_other_paths_of_the_cpu(options):
    check_truncations("cpu", "f32", NAMES[:4], ["", "upward"], **options)
    check_truncations("cpu", "bf16", NAMES[:1], [""], **options)
    check_extensions("cpu", "f8E5M2", **options)


@slow
@pytest.mark.parametrize("source", ["i32", "i64"])
def test_integers_round_once(device, source):
    pairs = list(itertools.product(NAMES[:3], "su"))
    cases = [(f"arith.{sign}itofp %a : {{{source}}} to {{{x}}}", x) for x, sign in pairs]
    limits = np.iinfo(float8.DTYPES[source])
    x = np.array([*range(-66000, 66000), limits.min, limits.max, 2**24 + 1], limits.dtype)
    results = apply(mlirun.compile(elementwise([source], cases), device), cases, x)
    for result, (type, sign) in zip(results, pairs, strict=True):
        assert not wrong(result, rounded(float8.bits(x) if sign == "u" else x, type), x), type


def extreme(pick, gives_nan):
    """Of two zeros, the negative one is less."""

    def compute(a, b):
        chosen = np.where(a == b, np.where(np.signbit(a) == (pick is np.fmin), a, b), pick(a, b))
        return np.where(gives_nan & (np.isnan(a) | np.isnan(b)), np.nan, chosen)

    return compute


EXACT = {
    "arith.addf %a, %b": np.add,
    "arith.subf %a, %b": np.subtract,
    "arith.mulf %a, %b": np.multiply,
    "arith.divf %a, %b": np.divide,
    "arith.remf %a, %b": np.fmod,
    "arith.minimumf %a, %b": extreme(np.fmin, True),
    "arith.maximumf %a, %b": extreme(np.fmax, True),
    "arith.negf %a": lambda a, b: -a,
    "math.absf %a": lambda a, b: np.abs(a),
    "math.copysign %a, %b": np.copysign,
    "math.sqrt %a": lambda a, b: np.sqrt(a),
    "math.floor %a": lambda a, b: np.floor(a),
    "math.roundeven %a": lambda a, b: np.rint(a),
    # No result of these two is within a few units of f32 from a tie.
    "math.exp %a": lambda a, b: np.exp(a),
    "math.log %a": lambda a, b: np.log(a),
}


@pytest.mark.parametrize("type", MAIN)
def test_arithmetic_on_every_pair(device, type):
    smallest = float(ml_dtypes.finfo(float8.DTYPES[type]).smallest_normal)
    tests = {
        "arith.cmpf olt, %a, %b": np.less,
        "arith.cmpf une, %a, %b": np.not_equal,
        "math.isnan %a": lambda a, b: np.isnan(a),
        "math.isinf %a": lambda a, b: np.isinf(a),
        "math.isfinite %a": lambda a, b: np.isfinite(a),
        "math.isnormal %a": lambda a, b: np.isfinite(a) & (np.abs(a) >= smallest),
    }
    cases = [(f"{x} : {{{type}}}", "i1" if x in tests else type) for x in EXACT | tests]
    a, b = np.repeat(every(type), 256), np.tile(every(type), 256)
    results = apply(mlirun.compile(elementwise([type] * 2, cases), device), cases, a, b)
    for result, (text, compute) in zip(results, (EXACT | tests).items(), strict=True):
        with np.errstate(all="ignore"):
            exact = compute(cast(a, "f64"), cast(b, "f64"))
        expected = exact if text in tests else rounded(exact, type)
        assert not wrong(result, expected, a, b, any_nan=True), text


@slow
@pytest.mark.parametrize("op", ["math.fma", "vector.fma"])
def test_a_tiny_addend_breaks_the_tie_of_a_product(device, op):
    type = "f8E5M2"
    cases = [(f"{op} %a, %b, %c : {{{type}}}", type)]
    addends = every(type)[[0, 1, 0x81, 0x3C, 0xFB, 0x7C]]
    a, b, c = (x.ravel() for x in np.meshgrid(every(type), every(type), addends))
    text = elementwise([type] * 3, cases, lanes=2 if op == "vector.fma" else 1)
    [result] = apply(mlirun.compile(text, device), cases, a, b, c)
    with np.errstate(all="ignore"):  # Wherever the sum is in range, f64 holds it.
        exact = cast(a, "f64") * cast(b, "f64") + cast(c, "f64")
    assert wrong(rounded(cast(exact, "f32"), type), rounded(exact, type), any_nan=True)
    assert not wrong(result, rounded(exact, type), a, b, c, any_nan=True)


@slow
def test_floats_become_integers(device):
    type = "f8E5M2"
    cases = [(f"arith.fptosi %a : {{{type}}} to {{{x}}}", x) for x in ("i8", "i32", "i64")]
    x = every(type)[np.abs(cast(every(type), "f32")) < 128]
    for result in apply(mlirun.compile(elementwise([type], cases), device), cases, x):
        assert result.tolist() == np.trunc(cast(x, "f64")).tolist()


@slow
@pytest.mark.parametrize("type", NAMES[:4])
def test_every_f32_on_cuda(type):
    """Against torch's conversion. Beyond the range that may saturate, so ml_dtypes decides."""
    support.need_device("cuda")
    torch = support.need_module("torch")
    dtype, count = getattr(torch, float8.DTYPES[type].name), 1 << 26
    text = elementwise(["f32"], [(f"arith.truncf %a : {{f32}} to {{{type}}}", type)], lanes=4)
    convert, out = mlirun.compile(text, "cuda").f, torch.empty(count, dtype=dtype, device="cuda")
    largest = float(ml_dtypes.finfo(float8.DTYPES[type]).max)
    edges = float8.boundaries(type, "f32")
    limit = float(edges[cast(cast(edges, type), "f32") == largest].max())
    beyond = float8.bits(cast(np.float32([np.inf, -np.inf, np.nan, -np.nan]), type))
    beyond = torch.from_numpy(beyond).cuda()
    for start in range(-(1 << 31), 1 << 31, count):
        patterns = torch.arange(count, dtype=torch.int32, device="cuda") + start
        x = patterns.view(torch.float32)
        convert(count, x, out)
        edge = beyond[2 * x.isnan().long() + (start < 0)]
        expected = torch.where(x.abs() <= limit, x.to(dtype).view(torch.uint8), edge)
        assert torch.equal(out.view(torch.uint8), expected), hex(start)
