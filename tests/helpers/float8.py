"""The 8-bit floats, and what ml_dtypes and exact arithmetic say about them."""

import ml_dtypes
import numpy as np

from helpers import support

NAMES = ["f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ", "f8E4M3", "f8E3M4", "f8E4M3B11FNUZ"]
DTYPES = {name: np.dtype(getattr(ml_dtypes, f"float8_{name[2:].lower()}")) for name in NAMES}
DTYPES |= {"bf16": np.dtype(ml_dtypes.bfloat16), "i1": np.dtype(bool)}
DTYPES |= {f"f{x}": np.dtype(f"float{x}") for x in (16, 32, 64)}
DTYPES |= {f"i{x}": np.dtype(f"int{x}") for x in (8, 16, 32, 64)}
MODES = ["to_nearest_even", "to_nearest_away", "toward_zero", "upward", "downward"]


def every(type):
    """All values of a type of 8 or 16 bits."""
    size = DTYPES[type].itemsize
    return np.arange(256**size, dtype=f"u{size}").view(DTYPES[type])


def bits(array):
    return array.view(f"u{array.itemsize}")


def cast(array, type):
    with np.errstate(all="ignore"):
        return array.astype(DTYPES[type])


def _ladder(type):
    """The numbers from 0 up, and the one that would follow the largest."""
    sizes = cast(every(type)[:128], "f64")
    sizes = sizes[np.isfinite(sizes)]
    return np.append(sizes, 2 * sizes[-1] - sizes[-2])


def boundaries(type, source):
    """Each value, each tie and their neighbours in f32 or f64, and that type's own extremes."""
    ladder, dtype = _ladder(type), DTYPES[source]
    exact = np.concatenate([ladder, (ladder[1:] + ladder[:-1]) / 2]).astype(dtype)
    near = [np.nextafter(exact, dtype.type(side)) for side in (0, np.inf)]
    limits = np.finfo(dtype)
    far = np.array([limits.tiny, limits.max, 1e-20, 1e9, np.inf, np.nan], dtype)
    signalling = (bits(far[-2:-1]) + 1).view(dtype)
    sizes = np.concatenate([exact, *near, far, signalling])
    return np.concatenate([sizes, -sizes])


def rounded(numbers, type, mode="to_nearest_even"):
    """By IEEE 754's rules, from a list of the type's values. ml_dtypes only encodes the choice."""
    x, ladder = cast(numbers, "f64"), _ladder(type)
    size = np.minimum(np.abs(x), ladder[-1])
    below = np.minimum(np.searchsorted(ladder, size, "right"), len(ladder) - 1) - 1
    inner, outer = ladder[below], ladder[below + 1]
    tie = (inner + outer) / 2
    goes_out = {
        "to_nearest_even": (size > tie) | ((size == tie) & (below % 2 == 1)),
        "to_nearest_away": size >= tie,
        "toward_zero": False,
        "upward": (size > inner) & (x > 0),
        "downward": (size > inner) & (x < 0),
    }[mode]
    return cast(np.where(np.isfinite(x), np.copysign(np.where(goes_out, outer, inner), x), x), type)


def wrong(actual, expected, *inputs, any_nan=False):
    """A few of the inputs for which the bits differ, with both results."""
    differs = bits(actual) != bits(expected)
    if any_nan:
        differs &= ~(np.isnan(cast(actual, "f64")) & np.isnan(cast(expected, "f64")))
    return [[x[at] for x in (*inputs, actual, expected)] for at in np.flatnonzero(differs)[:3]]


def elementwise(inputs, cases, lanes=1, on_host=False):
    """A function that computes each case, `(text, result type)`, of `%a`, `%b` and so on.

    In the text, `{type}` stands for that type or a vector of it. `apply` calls the function.
    """
    shaped = {x: f"vector<{lanes}x{x}>" if lanes > 1 else x for x in DTYPES}
    dialect = "vector" if lanes > 1 else "memref"

    def place(name, type):
        return f"%{name}[%i] : memref<?x{type}>" + f", {shaped[type]}" * (lanes > 1)

    arrays = [(f"{name}s", type) for name, type in zip("abc", inputs, strict=False)]
    lines = [f"%{name[0]} = {dialect}.load {place(name, type)}" for name, type in arrays]
    for at, (text, type) in enumerate(cases):
        arrays.append((f"out{at}", type))
        lines += [f"%r{at} = {text.format(**shaped)}"]
        lines += [f"{dialect}.store %r{at}, {place(*arrays[-1])}"]
    loop = (
        "scf.for %i = %c0 to %n step %step"
        if on_host
        else "scf.parallel (%i) = (%c0) to (%n) step (%step)"
    )
    return support.function(
        ", ".join(["%n: index", *(f"%{name}: memref<?x{type}>" for name, type in arrays)]),
        f"%step = arith.constant {lanes} : index\n{loop} {{",
        *lines,
        "}",
    )


def apply(program, cases, *inputs):
    """The results of each case. The inputs are repeated to fill vectors of up to 4 lanes."""
    count = len(inputs[0])
    padded = count + -count % 12
    results = [np.zeros(padded, DTYPES[type]) for _, type in cases]
    program.f(padded, *(np.resize(each, padded) for each in inputs), *results)
    return [each[:count] for each in results]
