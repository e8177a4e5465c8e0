"""Scalar expressions that can be written as MLIR, and computed by NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

DTYPES = {
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "i1": np.dtype(bool),
    "index": np.dtype(np.int64),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f8E4M3FN": np.dtype(ml_dtypes.float8_e4m3fn),
    "complex<f32>": np.dtype(np.complex64),
}
# Every integer up to this is a value of the type.
EXACT = {"f8E4M3FN": 2**4, "bf16": 2**8, "f16": 2**11, "f32": 2**24, "f64": 2**53}


def unsigned(x):
    return np.asarray(x).view(f"u{x.itemsize}")


def _quotient(a, b):
    return (a - np.fmod(a, b)) // b


COMBINERS = {
    **dict.fromkeys(("addi", "addf"), np.add),
    **dict.fromkeys(("muli", "mulf"), np.multiply),
    **dict.fromkeys(("maxsi", "maxui", "maximumf"), np.maximum),
    **dict.fromkeys(("minsi", "minui", "minimumf"), np.minimum),
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
}
_FUNCTIONS = COMBINERS | {
    **dict.fromkeys(("subi", "subf", "complex.sub"), np.subtract),
    **dict.fromkeys(("divui", "floordivsi"), np.floor_divide),
    **dict.fromkeys(("remsi", "remui"), np.fmod),
    "divsi": _quotient,
    "divf": np.divide,
    "negf": np.negative,
    "math.absf": np.abs,
    "math.exp": np.exp,
    "math.sqrt": np.sqrt,
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "complex.add": np.add,
    "complex.mul": np.multiply,
}
_RELATIONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


@dataclass(eq=False)
class Scalar:
    """In `text`, {r} is the result and {0} the first operand. Without {r}, that is passed on."""

    type: str
    text: str = ""
    function: Callable | None = None
    operands: tuple = ()

    def write(self, names, lines):
        if self not in names:
            given = [x.write(names, lines) for x in self.operands]
            names[self] = f"%s{len(lines)}" if "{r}" in self.text else given[0]
            lines.append(self.text.format(*given, r=names[self]))
        return names[self]

    def compute(self, values):
        if self not in values:
            result = self.function(*(x.compute(values) for x in self.operands))
            values[self] = np.asarray(result).astype(DTYPES[self.type], copy=False)
        return values[self]


def by_kind(type, stem):
    """The signed or float op for one of add, sub, mul, max and min."""
    if stem in ("max", "min"):
        return stem + ("imumf" if type in EXACT else "si")
    return stem + ("f" if type in EXACT else "i")


def constant(value, type):
    literal = float(value) if type in EXACT else int(value)
    if type in EXACT:
        bits = unsigned(np.array(value, DTYPES[type]))
        literal = f"{literal:.9e}" if np.isfinite(value) else f"0x{int(bits):X}"
    return Scalar(type, f"{{r}} = arith.constant {literal} : {type}", lambda: value)


def _alike(first, *others):
    return first, *(x if isinstance(x, Scalar) else constant(x, first.type) for x in others)


def apply(op, *operands):
    """Numbers after the first operand become constants."""
    operands = _alike(*operands)
    type = operands[0].type
    op = op if op in _FUNCTIONS else by_kind(type, op)
    function = _FUNCTIONS[op]
    holes = ", ".join(f"{{{at}}}" for at in range(len(operands)))
    text = f"{{r}} = {op if '.' in op else f'arith.{op}'} {holes} : {type}"
    if op.endswith("ui"):
        return Scalar(type, text, lambda *xs: function(*map(unsigned, xs)), operands)
    return Scalar(type, text, function, operands)


def compare(predicate, a, b):
    relation, is_float = _RELATIONS[predicate[-2:]], a.type in EXACT

    def function(x, y):
        if is_float:
            is_unordered = (x != x) | (y != y)
            return np.where(is_unordered, predicate[0] == "u", relation(x, y))
        return relation(unsigned(x), unsigned(y)) if predicate[0] == "u" else relation(x, y)

    text = f"{{r}} = arith.cmp{'f' if is_float else 'i'} {predicate}, {{0}}, {{1}} : {a.type}"
    return Scalar("i1", text, function, _alike(a, b))


def select(condition, a, b):
    text = f"{{r}} = arith.select {{0}}, {{1}}, {{2}} : {a.type}"
    return Scalar(a.type, text, np.where, (condition, *_alike(a, b)))


def cast(x, type, is_signed=True):
    if x.type == type:
        return x
    if {x.type, type} == {"f16", "bf16"}:
        return cast(cast(x, "f32"), type)
    if "index" in (x.type, type) and EXACT.keys() & {x.type, type}:
        return cast(cast(x, "i32"), type)
    sign = "s" if is_signed and x.type != "i1" else "u"
    is_wider = DTYPES[type].itemsize >= DTYPES[x.type].itemsize
    if "index" in (x.type, type):
        op = "index_cast"
    elif x.type in EXACT:
        op = "fptosi" if type not in EXACT else "extf" if is_wider else "truncf"
    else:
        op = f"{sign}itofp" if type in EXACT else f"ext{sign}i" if is_wider else "trunci"
    text = f"{{r}} = arith.{op} {{0}} : {x.type} to {type}"
    return Scalar(type, text, unsigned if "ui" in op else np.asarray, (x,))


def only_if(condition, op, a, b):
    """`op` of the two inside an `scf.if`, and else the first."""
    text = (
        f"{{r}} = scf.if {{0}} -> {a.type} {{{{\n{{r}}_then = arith.{op} {{1}}, {{2}} : {a.type}\n"
        f"scf.yield {{r}}_then : {a.type}\n}}}} else {{{{\nscf.yield {{1}} : {a.type}\n}}}}"
    )
    function = _FUNCTIONS[op]
    return Scalar(a.type, text, lambda c, x, y: np.where(c, function(x, y), x), (condition, a, b))


def asserted(x, condition):
    return Scalar(x.type, 'cf.assert {1}, "this holds"', lambda x, _: x, (x, condition))


def load(table, index):
    op = "tensor.extract" if table.type.startswith("tensor") else "memref.load"
    text = f"{{r}} = {op} {table.name}[{{0}}] : {table.type}"
    return Scalar(table.element, text, table.model.__getitem__, (index,))


def make_complex(real, imaginary):
    text = "{r} = complex.create {0}, {1} : complex<f32>"
    return Scalar("complex<f32>", text, lambda x, y: x + 1j * y, (real, imaginary))


def part(which, x):
    text = f"{{r}} = complex.{which} {{0}} : complex<f32>"
    return Scalar("f32", text, np.real if which == "re" else np.imag, (x,))
