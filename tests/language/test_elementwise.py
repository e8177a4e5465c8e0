"""Every elementwise op, for each type, over all pairs of edge values."""

import math
from functools import cache
from itertools import product

import ml_dtypes
import numpy as np
import pytest

import mlirun
from mlirun.ir.definition import REGISTRY

from helpers import elementwise, oracle, snippets
from helpers.elementwise import FLOATS, INTEGERS
from helpers.elementwise_programs import (
    PARALLEL,
    SEQUENTIAL,
    TYPES,
    cases,
    complex_source,
    pairs,
    source,
)

DTYPES = FLOATS | {name: f"i{bits // 8}" if bits > 1 else "?" for name, bits in INTEGERS.items()}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def is_right(case, got, wanted, flushes):
    if case.result in INTEGERS:
        return (int(got) - int(wanted)) % (1 << INTEGERS[case.result]) == 0
    got, wanted = float(got), elementwise.rounded(wanted, case.result)
    info = ml_dtypes.finfo(FLOATS[case.result])
    tiny = float(info.smallest_normal)
    if math.isnan(wanted) or math.isinf(wanted):
        return str(got) == str(wanted)
    if flushes and got == 0 and abs(wanted) < tiny:
        return True
    if wanted == got == 0:
        return case.any_zero or str(got) == str(wanted)
    return abs(got - wanted) <= case.ulps * float(info.eps) * max(abs(wanted), tiny)


@cache
def expected(type, lanes):
    operands = [tuple(map(np.float64 if type in FLOATS else int, pair)) for pair in pairs(type)]
    return [[case.expected(*pair) for pair in operands] for case in cases(type, lanes)]


def check(type, lanes, device, loop):
    operands = pairs(type)
    operands += operands[: -len(operands) % lanes]
    inputs = [np.array(column).astype(DTYPES[type]) for column in zip(*operands, strict=True)]
    table = cases(type, lanes)
    outputs = {name: np.zeros((len(table), len(operands)), DTYPES[name]) for name in TYPES}
    mlirun.compile(source(type, lanes, loop), device).f(*inputs, len(operands), *outputs.values())
    wrong = {}
    for row, (case, values) in enumerate(zip(table, expected(type, lanes), strict=True)):
        for pair, got, wanted in zip(operands, outputs[case.result][row], values, strict=False):
            if wanted is not None and not is_right(case, got, wanted, flushes=device == "vulkan"):
                wrong.setdefault(case.text, f"{pair} gives {got}, not {float(wanted)}")
    assert not wrong, "\n".join(map(str, wrong.items()))


FORMS = [*((x, 1) for x in TYPES), *((x, 2) for x in ("i1", "i8", "index", "bf16", "f32"))]
COSTLY = [(x, 1) for x in ("bf16", "f16", "f64")]


@pytest.mark.parametrize(("type", "lanes"), FORMS)
def test_on_the_host(type, lanes):
    check(type, lanes, "cpu", SEQUENTIAL)


@pytest.mark.parametrize(
    ("type", "lanes"), [pytest.param(*x, marks=[pytest.mark.slow] * (x in COSTLY)) for x in FORMS]
)
def test_in_kernels(type, lanes, device):
    check(type, lanes, device, PARALLEL)


@pytest.mark.parametrize(("part", "dtype"), [("f32", np.complex64), ("f64", np.complex128)])
def test_complex(part, dtype, device):
    values = [0, 1, -4, 2j, 0.5 - 1.5j, -3 + 0.25j, -2 - 5j, 2**-9 + 2**-10 * 1j, 30 + 1j]
    a, b = np.array(list(product(values, repeat=2)), dtype).T.copy()
    out = np.zeros((len(elementwise.COMPLEX), len(a)), dtype)
    mlirun.compile(complex_source(part), device).f(a, b, len(a), out)
    tolerance, limit = 300 * np.finfo(dtype).eps, np.finfo(dtype).max ** 0.5
    for (text, _, function), row in zip(elementwise.COMPLEX, out, strict=True):
        wanted = np.array(
            [function(*pair) for pair in zip(*np.array([a, b], np.clongdouble), strict=True)]
        )
        # A power of zero, and a point on a branch cut, may go either way.
        is_clear = (abs(wanted) < limit) & ((a != 0) | ("pow" not in text))
        if "atan2" in text:
            is_clear &= (a.imag != 0) & (b.imag != 0) & (a.real != 0) & (b.real != 0)
        errors = abs(row - wanted)[is_clear] - tolerance * abs(wanted[is_clear])
        assert errors.max() <= (tolerance if "atan2" in text else 1 / limit), text


def test_complex_lengths_and_quotients_do_not_overflow():
    a = np.array([3e30 + 4e30j, 3e-30 + 4e-30j, complex(np.inf, np.nan), 1 + 1j], np.complex64)
    b = np.array([3e30 - 4e30j, 4e-30 + 3e-30j, 1, complex(np.inf, 1)], np.complex64)
    out = np.zeros((len(elementwise.COMPLEX), 4), np.complex64)
    mlirun.compile(complex_source("f32"), "cpu").f(a, b, 4, out)
    rows = {text.split()[0]: row for (text, *_), row in zip(elementwise.COMPLEX, out, strict=True)}
    np.testing.assert_allclose(rows["complex.abs"].real, [5e30, 5e-30, np.inf, 2**0.5], rtol=1e-6)
    np.testing.assert_allclose(
        rows["complex.div"][[0, 1, 3]], [-0.28 + 0.96j, 0.96 + 0.28j, 0], rtol=1e-6
    )


def test_every_declared_op_has_a_case():
    from helpers import gpu_cases, named_ops, tensor_cases

    texts = [source(type, 1, SEQUENTIAL) for type in TYPES] + [complex_source("f32")]
    texts += [*map(snippets.source, snippets.FILES), named_ops.program(), tensor_cases.program()]
    texts += [*map(gpu_cases.kernel_program, gpu_cases.IN_KERNELS), gpu_cases.ON_THE_HOST]
    executed = {op.name for text in texts for op in oracle.read(text).walk()}
    executed.add("gpu.binary")  # Every kernel passes through one.
    dialects = "affine arith cf complex func gpu index linalg math memref scf ub vector".split()
    assert all(map(REGISTRY.load, dialects))
    assert {name for name in REGISTRY.ops if name.split(".")[0] in dialects} - executed == set()
