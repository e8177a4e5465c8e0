"""How far each device's maths functions may be from the truth, in units in the last place."""

import math

import numpy as np

import mlirun

from helpers import support

COUNT = 20_000
DTYPES = {"f32": np.float32, "f64": np.float64}
DEVICES = ("cpu", "cuda", "vulkan", "opencl")

# For each function: the size of its largest argument, then the f32 and f64 bounds of each device.
_TABLE = """
    sqrt   1e30  0.5/0.5  0.5/0.5  0.5/1  0.5/0.5
    rsqrt  1e30  2/2  2/2  4/4  4/4
    cbrt   1e30  4/4  2/2  4/4  4/4
    exp    80    1/1  2/1  4/4  4/4
    exp2   120   1/1  2/1  4/4  4/4
    expm1  80    1/1  2/2  4/4  4/4
    log    1e30  1/1  1/1  4/4  4/4
    log2   1e30  1/1  1/2  4/4  4/4
    log10  1e30  2/2  2/2  4/4  4/4
    log1p  1e30  2/2  2/2  4/4  4/4
    sin    1e30  1/1  2/2  4/4  4/4
    cos    1e30  1/1  2/2  4/4  4/4
    tan    1e30  2/1  4/2  4/4  4/4
    asin   1     1/1  2/2  4/4  4/4
    acos   1     1/1  2/2  4/4  4/4
    atan   1e30  1/1  2/2  4/4  4/4
    atan2  1e9   2/1  3/2  4/4  4/4
    sinh   80    2/2  3/2  4/4  4/4
    cosh   80    2/2  3/2  4/4  4/4
    tanh   80    3/3  2/2  4/4  4/4
    asinh  1e30  2/2  3/3  4/4  4/4
    acosh  1e30  2/2  4/3  4/4  4/4
    atanh  1     2/2  3/2  4/4  4/4
    erf    6     2/2  2/2  4/4  4/4
    erfc   9     4/5  4/5  8/8  8/8
    powf   20    1/1  4/2  8/8  8/8
"""
_ROWS = {name: rest for name, *rest in map(str.split, _TABLE.strip().splitlines())}
FUNCTIONS = list(_ROWS)
_BINARY = {"atan2": np.arctan2, "powf": np.power}
_WITHOUT_NUMPY = {"erf": math.erf, "erfc": math.erfc}

# Whether sums and products keep subnormal numbers. On Vulkan that depends on the device.
KEEPS_SUBNORMALS = {"cpu": True, "cuda": True, "vulkan": None, "opencl": True}


def bound(name, device, type):
    return float(_ROWS[name][1 + DEVICES.index(device)].split("/")[type == "f64"])


def _arguments(name, dtype, rng):
    """Half are spread evenly up to 10, and half over all orders of magnitude."""
    largest = float(_ROWS[name][0])
    spread = np.exp(rng.uniform(np.log(1e-9), np.log(largest), COUNT // 2))
    sizes = np.concatenate([rng.uniform(0, min(largest, 10), COUNT // 2), spread])
    return (rng.permutation(sizes) * rng.choice([-1, 1], COUNT)).astype(dtype)


def _truth(name, a, b):
    if name in _WITHOUT_NUMPY:
        return np.array([_WITHOUT_NUMPY[name](x) for x in a.tolist()], np.longdouble)
    a, b = a.astype(np.longdouble), b.astype(np.longdouble)
    if name in _BINARY:
        return _BINARY[name](a, b)
    if name == "rsqrt":
        return 1 / np.sqrt(a)
    return getattr(np, f"arc{name[1:]}" if name[0] == "a" else name)(a)


def apply_rows(ops, type, device, a, b):
    """Row i of the result is op i, which works on %a, %b and %zero, of row i of the arguments."""
    rows, lines = f"memref<?x?x{type}>", []
    for at, op in enumerate(ops):
        lines += [
            f"scf.execute_region {{ %row = arith.constant {at} : index",
            *(f"%{x} = memref.load %{x}s[%row, %i] : {rows}" for x in "ab"),
            f"%r = {op} : {type}\nmemref.store %r, %out[%row, %i] : {rows}\nscf.yield }}",
        ]
    text = support.function(
        f"%as: {rows}, %bs: {rows}, %out: {rows}",
        f"%n = memref.dim %out, %c1 : {rows}",
        f"%zero = arith.constant 0.0 : {type}",
        "scf.parallel (%i) = (%c0) to (%n) step (%c1) {",
        *lines,
        "}",
    )
    out = np.zeros_like(a)
    mlirun.compile(text, device).f(a, b, out)
    return out


def worst_errors(device, type, names=FUNCTIONS):
    dtype, rng = DTYPES[type], np.random.default_rng(0)
    a, b = (np.array([_arguments(name, dtype, rng) for name in names]) for _ in range(2))
    ops = [f"math.{name} %a" + ", %b" * (name in _BINARY) for name in names]
    errors, info = {}, np.finfo(dtype)
    for name, x, y, found in zip(names, a, b, apply_rows(ops, type, device, a, b), strict=True):
        with np.errstate(all="ignore"):
            truth = _truth(name, x, y)
        is_normal = (abs(truth) >= info.smallest_normal) & (abs(truth) <= info.max)
        unit = np.ldexp(np.longdouble(info.eps), np.frexp(truth[is_normal])[1] - 1)
        errors[name] = float((abs(found - truth)[is_normal] / unit).max())
    return errors
