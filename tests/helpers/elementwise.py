"""What each elementwise op must give, worked out with Python's integers and with NumPy."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import ml_dtypes
import numpy as np

INTEGERS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "index": 64}
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
APPROXIMATE = 8  # Units in the last place.


class Case(NamedTuple):
    text: str  # Works on %a, %b and %c. In it, `{}` is their type, and `{i8}` has their shape.
    result: str
    expected: Callable  # Gives None where MLIR gives poison or leaves the result undefined.
    ulps: int = 0
    any_zero: bool = False  # Either sign will do.


def width(type):
    return INTEGERS.get(type) or ml_dtypes.finfo(FLOATS[type]).bits


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def edge_values(type):
    if type in INTEGERS:
        bits = INTEGERS[type]
        lowest = 1 << bits - 1
        values = (
            0,
            1,
            -1,
            2,
            -3,
            7,
            bits - 1,
            100,
            lowest,
            lowest - 1,
            lowest + 1,
            0x5A5A5A5A5A5A5A5B,
        )
        return sorted({signed(value, bits) for value in values})
    info = ml_dtypes.finfo(FLOATS[type])
    sizes = (0, 1, 0.5, 2.5, 1 / 3, 100.75, math.inf, float(info.max), float(info.smallest_normal))
    return [rounded(sign * float(x), type) for x in sizes for sign in (1, -1)] + [3.0, math.nan]


def rounded(value, type, mode="to_nearest_even"):
    """An exact number in a float type, rounded once."""
    if value != value or value in (0, math.inf, -math.inf):
        return float(value)
    info, size = ml_dtypes.finfo(FLOATS[type]), abs(Fraction(value))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    is_inward = mode in ("toward_zero", "downward" if value > 0 else "upward")
    nearest = {
        "to_nearest_even": round,
        "to_nearest_away": lambda x: math.floor(x + Fraction(1, 2)),
    }
    size = nearest.get(mode, math.floor if is_inward else math.ceil)(size / unit) * unit
    if size > Fraction(float(info.max)):
        size = float(info.max) if is_inward else math.inf
    return float(size) if value > 0 else -float(size)


def _truncated(a, b):
    return int(Fraction(a, b))


def _power(base, exponent, bits):
    if exponent >= 0:
        return pow(base, exponent, 1 << bits)
    return None if base == 0 else base ** (exponent % 2) if abs(base) == 1 else 0


def _integer_cases(type):
    bits = INTEGERS[type]

    def u(value):
        return value % (1 << bits)

    def dividing(divide):
        return lambda a, b: None if b == 0 or (b == -1 and a == -(1 << bits - 1)) else divide(a, b)

    def shifting(shift):
        return lambda a, b: shift(a, u(b)) if u(b) < bits else None

    binary = {
        "add": operator.add, "sub": operator.sub, "mul": operator.mul,
        "and": operator.and_, "or": operator.or_, "xor": operator.xor,
        "mins": min, "maxs": max,
        "minu": lambda a, b: min(u(a), u(b)), "maxu": lambda a, b: max(u(a), u(b)),
        "shl": shifting(operator.lshift), "shrs": shifting(operator.rshift),
        "shru": shifting(lambda a, b: u(a) >> b),
        "divs": dividing(_truncated), "rems": dividing(lambda a, b: a - b * _truncated(a, b)),
        "floordivs": dividing(operator.floordiv), "ceildivs": dividing(lambda a, b: -(-a // b)),
        "divu": lambda a, b: u(a) // u(b) if b else None,
        "remu": lambda a, b: u(a) % u(b) if b else None,
        "ceildivu": lambda a, b: -(-u(a) // u(b)) if b else None,
    }  # fmt: skip
    for name, function in binary.items():
        yield Case(f"%r = arith.{name}i %a, %b : {{}}", type, function)
        if type == "index":
            yield Case(f"%r = index.{name} %a, %b", type, function)
    for predicate in ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]:

        def holds(a, b, predicate=predicate):
            return getattr(operator, predicate[-2:])(
                *((u(a), u(b)) if predicate[0] == "u" else (a, b))
            )

        yield Case(f"%r = arith.cmpi {predicate}, %a, %b : {{}}", "i1", holds)
        if type == "index":
            yield Case(f"%r = index.cmp {predicate}(%a, %b)", "i1", holds)
    for name, function in {
        "absi": abs,
        "ctpop": lambda a: u(a).bit_count(),
        "ctlz": lambda a: bits - u(a).bit_length(),
        "cttz": lambda a: (a & -a).bit_length() - 1 if a else bits,
    }.items():
        yield Case(f"%r = math.{name} %a : {{}}", type, lambda a, b, f=function: f(a))
    yield Case("%r = math.ipowi %a, %b : {}", type, lambda a, b: _power(a, b, bits))
    yield Case("%r, %_ = arith.addui_extended %a, %b : {}, {i1}", type, operator.add)
    yield Case(
        "%_, %r = arith.addui_extended %a, %b : {}, {i1}", "i1", lambda a, b: u(a) + u(b) >> bits
    )
    yield Case("%_, %r = arith.subui_extended %a, %b : {}, {i1}", "i1", lambda a, b: u(a) < u(b))
    yield Case("%r, %_ = arith.mulsi_extended %a, %b : {}", type, operator.mul)
    yield Case("%_, %r = arith.mulsi_extended %a, %b : {}", type, lambda a, b: a * b >> bits)
    yield Case("%_, %r = arith.mului_extended %a, %b : {}", type, lambda a, b: u(a) * u(b) >> bits)
    choice = "%_ = arith.cmpi slt, %a, %b : {}\n%r = arith.select %_, %b, %a : {i1}, {}"
    yield Case(choice, type, max)
    for other in [name for name in INTEGERS if name != type]:
        names = ["arith.trunci"] if width(other) < bits else ["arith.extsi", "arith.extui"]
        if "index" in (type, other):
            names = ["arith.index_cast", "arith.index_castui", "index.casts", "index.castu"]
        for name in names:
            read = u if name.endswith(("ui", "u")) else int
            yield Case(f"%r = {name} %a : {{}} to {{{other}}}", other, lambda a, b, f=read: f(a))
    for other in FLOATS if type != "index" else ():
        for name, read in (("sitofp", int), ("uitofp", u)):
            yield Case(
                f"%r = arith.{name} %a : {{}} to {{{other}}}", other, lambda a, b, f=read: f(a)
            )
        if width(other) == bits:
            yield Case(
                f"%r = arith.bitcast %a : {{}} to {{{other}}}",
                other,
                lambda a, b, to=FLOATS[other]: float(np.array(a, f"i{bits // 8}").view(to)),
            )


def _exactly(function):
    """`function` without rounding where its operands allow that, else as NumPy has it."""

    def exact(*operands):
        rough = function(*map(np.float64, operands))
        if not all(map(math.isfinite, operands)) or (
            function is operator.truediv and not operands[1]
        ):
            # A finite product stays finite inside a fused multiply-add.
            is_swamped = len(operands) == 3 and all(map(math.isfinite, operands[:2]))
            return operands[2] if is_swamped else rough
        return function(*map(Fraction, operands)) or rough

    return exact


def _extreme(choose):
    """A minimum or maximum that passes on NaN, and puts -0 below +0."""
    return lambda a, b: (
        a + b if a != a or b != b else choose(a, b, key=lambda x: (x, math.copysign(1, x)))
    )


def _float_power(a, b):
    return np.power([a, a], [b, b])[0]  # With one exponent, NumPy takes a root, which keeps -0.


_FUNCTIONS = {
    **{name: getattr(np, name) for name in "cbrt cos cosh exp exp2 expm1 log log10 log1p".split()},
    **{name: getattr(np, name) for name in ["log2", "sin", "sinh", "sqrt", "tan", "tanh"]},
    **{f"a{x}": getattr(np, f"arc{x}") for x in ["cos", "cosh", "sin", "sinh", "tan", "tanh"]},
    "erf": math.erf,
    "erfc": math.erfc,
    "rsqrt": lambda a: 1 / np.sqrt(a),
}
_ROUNDINGS = {
    "absf": abs,
    "ceil": np.ceil,
    "floor": np.floor,
    "trunc": np.trunc,
    "roundeven": np.rint,
    "round": lambda a: np.copysign(np.floor(abs(a)) + (abs(a) % 1 >= 0.5), a),
}


def _float_cases(type):
    info = ml_dtypes.finfo(FLOATS[type])
    for name, function in {
        **{f"arith.{x}f": _exactly(getattr(operator, x)) for x in ("add", "sub", "mul")},
        "arith.divf": _exactly(operator.truediv),
        "arith.remf": np.fmod,
        "arith.minimumf": _extreme(min),
        "arith.maximumf": _extreme(max),
        "math.copysign": math.copysign,
    }.items():
        yield Case(f"%r = {name} %a, %b : {{}}", type, function)
    for name, function in (("minnumf", np.fmin), ("maxnumf", np.fmax)):
        yield Case(f"%r = arith.{name} %a, %b : {{}}", type, function, any_zero=True)
    for name, function in (("atan2", np.arctan2), ("powf", _float_power)):
        yield Case(f"%r = math.{name} %a, %b : {{}}", type, function, APPROXIMATE)
    for table, ulps in ((_FUNCTIONS, APPROXIMATE), (_ROUNDINGS, 0)):
        for name, function in table.items():
            yield Case(f"%r = math.{name} %a : {{}}", type, lambda a, b, f=function: f(a), ulps)
    yield Case("%r = arith.negf %a : {}", type, lambda a, b: -a)
    yield Case("%r, %_ = math.sincos %a : {}", type, lambda a, b: np.sin(a), APPROXIMATE)
    yield Case("%_, %r = math.sincos %a : {}", type, lambda a, b: np.cos(a), APPROXIMATE)
    fused = _exactly(lambda a, b, c: a * b + c)
    yield Case("%r = math.fma %a, %b, %a : {}", type, lambda a, b: fused(a, b, a))
    yield Case(
        "%_ = arith.negf %b : {}\n%r = math.clampf %a to [%_, %b] : {}",
        type,
        lambda a, b: np.clip(a, -b, b) if b > 0 else None,
    )
    for power in (0, 3, -2):
        text = f"%_ = arith.constant {{constant:{power}}} : {{i32}}\n"
        text += "%r = math.fpowi %a, %_ : {}, {i32}"
        yield Case(text, type, lambda a, b, n=power: np.power(a, float(n)), APPROXIMATE)
    for name, function in {
        "isnan": math.isnan,
        "isinf": math.isinf,
        "isfinite": math.isfinite,
        "isnormal": lambda a: float(info.smallest_normal) <= abs(a) < math.inf,
    }.items():
        yield Case(f"%r = math.{name} %a : {{}}", "i1", lambda a, b, f=function: f(a))
    for predicate in "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split():

        def holds(a, b, predicate=predicate):
            if a != a or b != b:
                return predicate[0] in "ut"
            return getattr(operator, predicate[1:], lambda a, b: predicate in ("ord", "true"))(a, b)

        yield Case(f"%r = arith.cmpf {predicate}, %a, %b : {{}}", "i1", holds)
    for other in FLOATS:
        if width(other) > info.bits:
            yield Case(f"%r = arith.extf %a : {{}} to {{{other}}}", other, lambda a, b: a)
        modes = ["to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"]
        for mode in modes if width(other) < info.bits else ():
            text = f"%r = arith.truncf %a {mode} : {{}} to {{{other}}}"
            yield Case(text, other, lambda a, b, x=other, mode=mode: rounded(a, x, mode))
    for other, bits in list(INTEGERS.items())[:-1]:
        for name, low in (("fptosi", -(1 << bits - 1)), ("fptoui", 0)):

            def whole(a, b, low=low, bits=bits):
                return int(a) if math.isfinite(a) and low <= int(a) < low + (1 << bits) else None

            yield Case(f"%r = arith.{name} %a : {{}} to {{{other}}}", other, whole)


def cases(type):
    return list(_integer_cases(type) if type in INTEGERS else _float_cases(type))


def _atan2(y, x):
    return -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y))


# Each op's text, the type of its result (`{}` is complex and `{part}` real), and its value.
COMPLEX = [
    *(
        (f"complex.{name} %a : {{}}", "{}", lambda a, b, f=function: f(a))
        for name, function in {
            **{x: getattr(np, x) for x in "conj cos exp expm1 log log1p sin sqrt tan tanh".split()},
            "neg": np.negative,
            "rsqrt": lambda a: 1 / np.sqrt(a),
            "sign": lambda a: a / abs(a) if a else a,
        }.items()
    ),
    *(
        (f"complex.{name} %a : {{}}", "{part}", lambda a, b, f=function: f(a))
        for name, function in {"abs": abs, "angle": np.angle, "re": np.real, "im": np.imag}.items()
    ),
    *(
        (f"complex.{name} %a, %b : {{}}", "{}", function)
        for name, function in {
            **{x: getattr(operator, x) for x in ("add", "sub", "mul", "pow")},
            "div": operator.truediv,
            "atan2": _atan2,
        }.items()
    ),
    ("complex.eq %a, %b : {}", "i1", operator.eq),
    ("complex.neq %a, %b : {}", "i1", operator.ne),
    ("complex.powi %a, %five : {}, i32", "{}", lambda a, b: a**5),
    ("complex.powi %a, %minus_two : {}, i32", "{}", lambda a, b: a**-2),
]
