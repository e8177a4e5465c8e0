"""Complex arithmetic as arithmetic on real and imaginary parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import NamedTuple

from mlirun.builders import emit
from mlirun.builders.formula import Operand, Term
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.retype import everywhere, retype_ops
from mlirun.ir.rewrite import Patterns, Rewriter

PATTERNS = Patterns()  # To `complex.create`, `re` and `im`.


class _Real(Term):
    """One part of a complex number."""

    def unless(self, condition: Term, other: Operand) -> _Real:
        return self.new(emit.select(self.b, condition.value, self.like(other).value, self.value))

    def __truediv__(self, other: Operand) -> _Real:
        """Rounded correctly, unlike the quotient of other terms."""
        return self.apply("arith.divf", other)


class _Complex(NamedTuple):
    re: _Real
    im: _Real

    def unless(self, condition: _Real, re: _Real | float, im: _Real | float) -> _Complex:
        return _Complex(self.re.unless(condition, re), self.im.unless(condition, im))

    def is_zero(self) -> _Real:
        return self.re.compare("oeq", 0) & self.im.compare("oeq", 0)

    def is_infinite(self) -> _Real:
        return abs(self.re).compare("oeq", inf) | abs(self.im).compare("oeq", inf)

    def is_finite(self) -> _Real:
        return abs(self.re).compare("olt", inf) & abs(self.im).compare("olt", inf)


def _mul(z: _Complex, w: _Complex) -> _Complex:
    return _Complex(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re)


def _div(z: _Complex, w: _Complex) -> _Complex:
    """Smith's method, which scales by the divisor's larger part so that no square overflows."""
    is_tall = abs(w.re).compare("olt", abs(w.im))
    top, bottom = z.unless(is_tall, z.im, -z.re), w.unless(is_tall, w.im, -w.re)
    ratio = (bottom.im / bottom.re).unless(w.is_zero(), 0)
    scale = bottom.re + bottom.im * ratio
    quotient = _Complex((top.re + top.im * ratio) / scale, (top.im - top.re * ratio) / scale)
    return quotient.unless(z.is_finite() & w.is_infinite(), 0, 0)


def _plain_div(z: _Complex, w: _Complex) -> _Complex:
    top, square = _mul(z, _Complex(w.re, -w.im)), w.re * w.re + w.im * w.im
    return _Complex(top.re / square, top.im / square)


def _abs(z: _Complex) -> _Real:
    large, small = (abs(z.re).apply(f"arith.{end}imumf", abs(z.im)) for end in ("max", "min"))
    ratio = small / large
    length = large * (ratio * ratio + 1).apply("math.sqrt")
    return length.unless(large.compare("oeq", 0), 0).unless(z.is_infinite(), inf)


def _angle(z: _Complex) -> _Real:
    return z.im.apply("math.atan2", z.re)


def _exp(z: _Complex) -> _Complex:
    size = z.re.apply("math.exp")
    im = (size * z.im.apply("math.sin")).unless(z.im.compare("oeq", 0), z.im)
    return _Complex(size * z.im.apply("math.cos"), im)


def _expm1(z: _Complex) -> _Complex:
    half = (z.im * 0.5).apply("math.sin")
    return _Complex(z.re.apply("math.expm1") * z.im.apply("math.cos") - half * half * 2, _exp(z).im)


def _log(z: _Complex) -> _Complex:
    return _Complex(_abs(z).apply("math.log"), _angle(z))


def _log1p(z: _Complex) -> _Complex:
    far = _log(_Complex(z.re + 1, z.im))
    near = (z.re * (z.re + 2) + z.im * z.im).apply("math.log1p") * 0.5
    return _Complex(far.re.unless(_abs(z).compare("olt", 0.5), near), far.im)


def _sqrt(z: _Complex) -> _Complex:
    large = (abs(z.re) * 0.5 + _abs(z) * 0.5).apply("math.sqrt")
    small = (abs(z.im) / (large * 2)).unless(large.compare("oeq", 0), 0)
    root = _Complex(large, small).unless(z.re.compare("olt", 0), small, large)
    root = root.unless(abs(z.im).compare("oeq", inf), inf, inf)
    return _Complex(root.re, root.im.apply("math.copysign", z.im))


def _reciprocal(z: _Complex) -> _Complex:
    return _div(_Complex(z.re.like(1), z.re.like(0)), z)


def _pow(z: _Complex, w: _Complex) -> _Complex:
    power = _exp(_mul(w, _log(z))).unless(z.is_zero() & w.re.compare("ogt", 0), 0, 0)
    return power.unless(w.is_zero(), 1, 0)


def _sin(z: _Complex) -> _Complex:
    sin, cos = z.re.apply("math.sin"), z.re.apply("math.cos")
    return _Complex(sin * z.im.apply("math.cosh"), cos * z.im.apply("math.sinh"))


def _cos(z: _Complex) -> _Complex:
    sin, cos = z.re.apply("math.sin"), z.re.apply("math.cos")
    return _Complex(cos * z.im.apply("math.cosh"), -(sin * z.im.apply("math.sinh")))


def _tanh(z: _Complex) -> _Complex:
    sinh, cos = z.re.apply("math.sinh"), z.im.apply("math.cos")
    scale = sinh * sinh + cos * cos
    re = (sinh * z.re.apply("math.cosh") / scale).unless(
        abs(z.re).compare("ogt", 20), z.re.apply("math.tanh")
    )
    return _Complex(re, z.im.apply("math.sin") * cos / scale)


def _times_i(z: _Complex) -> _Complex:
    return _Complex(-z.im, z.re)


def _over_i(z: _Complex) -> _Complex:
    return _Complex(z.im, -z.re)


def _add(z: _Complex, w: _Complex) -> _Complex:
    return _Complex(z.re + w.re, z.im + w.im)


def _atan2(y: _Complex, x: _Complex) -> _Complex:
    return _over_i(_log(_div(_add(x, _times_i(y)), _sqrt(_add(_mul(x, x), _mul(y, y))))))


def _sign(z: _Complex) -> _Complex:
    length = _abs(z)
    return _Complex(z.re / length, z.im / length).unless(z.is_zero(), z.re, z.im)


_Formula = Callable[..., _Complex | _Real]
_EXACT: dict[str, _Formula] = {
    "add": _add,
    "sub": lambda z, w: _Complex(z.re - w.re, z.im - w.im),
    "mul": _mul,
    "neg": lambda z: _Complex(-z.re, -z.im),
    "conj": lambda z: _Complex(z.re, -z.im),
    "eq": lambda z, w: z.re.compare("oeq", w.re) & z.im.compare("oeq", w.im),
    "neq": lambda z, w: z.re.compare("une", w.re) | z.im.compare("une", w.im),
}
# These work in at least f32.
_APPROXIMATE: dict[str, _Formula] = {
    "abs": _abs, "angle": _angle, "atan2": _atan2, "cos": _cos, "div": _div, "exp": _exp,
    "expm1": _expm1, "log": _log, "log1p": _log1p, "pow": _pow, "sign": _sign, "sin": _sin,
    "sqrt": _sqrt, "tanh": _tanh,
    "rsqrt": lambda z: _reciprocal(_sqrt(z)),
    "tan": lambda z: _over_i(_tanh(_times_i(z))),
}  # fmt: skip


def _part_type(value: Value) -> Type:
    assert isinstance(value.type, t.ComplexType)
    return value.type.part


def _parts(b: Builder, value: Value) -> list[Value]:
    made = value.made_by("complex.create")
    return list(made.operands) if made else [b("complex.re", value), b("complex.im", value)]


def _number(b: Builder, parts: Sequence[Value]) -> _Complex:
    return _Complex(*(_Real(b, part) for part in parts))


@PATTERNS(*(f"complex.{name}" for name in _EXACT | _APPROXIMATE))
def _formula(rw: Rewriter, op: Operation, formula: _Formula | None = None) -> Value:
    name, type = op.name.removeprefix("complex."), _part_type(op.operands[0])
    widens = name in _APPROXIMATE and t.bit_width(type) < 32
    numbers = [
        _number(rw, [rw("arith.extf", x, to=t.f32) if widens else x for x in _parts(rw, value)])
        for value in op.operands
    ]
    result = (formula or _EXACT.get(name) or _APPROXIMATE[name])(*numbers)
    parts = [part.value for part in (result if isinstance(result, _Complex) else [result])]
    parts = [rw("arith.truncf", part, to=type) if widens else part for part in parts]
    return rw("complex.create", *parts, to=op.result.type) if parts[1:] else parts[0]


def divide_plainly(root: Operation) -> None:
    """By the school formula, whose squares may overflow."""
    Rewriter(root).run({"complex.div": partial(_formula, formula=_plain_div)})


@PATTERNS("complex.powi")
def _integer_power(rw: Rewriter, op: Operation) -> Value:
    def step(left: Value, *parts: Value) -> list[Value]:
        power, square = _number(rw, parts[:2]), _number(rw, parts[2:])
        is_odd = _Real(rw, emit.compare(rw, "ne", emit.arith(rw, "andi", left, 1), 0))
        following = (*power.unless(is_odd, *_mul(power, square)), *_mul(square, square))
        return [emit.arith(rw, "shrui", left, 1), *(part.value for part in following)]

    exponent = op.operands[1]
    if t.bit_width(exponent.type) < 32:
        exponent = emit.resize(rw, exponent, t.i32, signed=True)
    one = [emit.constant(rw, x, _part_type(op.result)) for x in (1, 0)]
    start = [rw("math.absi", exponent), *one, *_parts(rw, op.operands[0])]
    ends = emit.while_(rw, start, lambda left, *_: emit.compare(rw, "ne", left, 0), step)
    power = _number(rw, ends[1:3])
    power = power.unless(_Real(rw, emit.compare(rw, "slt", exponent, 0)), *_reciprocal(power))
    return rw("complex.create", power.re.value, power.im.value, to=op.result.type)


@PATTERNS("complex.constant")
def _constant(rw: Rewriter, op: Operation) -> Value:
    parts = [rw("arith.constant", value=part) for part in op["value"]]
    return rw("complex.create", *parts, to=op.result.type)


@PATTERNS("complex.bitcast")
def _bitcast(rw: Rewriter, op: Operation) -> Value:
    source, type = op.operands[0], op.result.type
    if source.type is type:
        return source
    if isinstance(type, t.ComplexType):
        bits, half = emit.bits_of(rw, source), t.IntegerType(t.bit_width(type.part))
        halves = [
            emit.resize(rw, x, half) for x in (bits, emit.arith(rw, "shrui", bits, half.width))
        ]
        return rw("complex.create", *(emit.from_bits(rw, x, type.part) for x in halves), to=type)
    whole = t.IntegerType(t.bit_width(type))
    low, high = (emit.resize(rw, emit.bits_of(rw, part), whole) for part in _parts(rw, source))
    high = emit.arith(rw, "shli", high, whole.width // 2)
    return emit.from_bits(rw, emit.arith(rw, "ori", low, high), type)


@everywhere
def _as_vector(type: Type) -> Type:
    return t.VectorType((2,), type.part) if isinstance(type, t.ComplexType) else type


def complex_as_vectors(root: Operation) -> None:
    """For targets without structs: a vector of two floats has the same bytes."""

    def create(rw: Rewriter, op: Operation) -> Value:
        return rw("vector.from_elements", op.operands, to=op.result.type)

    def part(rw: Rewriter, op: Operation) -> Value:
        at = (int(op.name == "complex.im"),)
        return rw("vector.extract", op.operands[0], to=op.result.type, static_position=at)

    retype_ops(root.walk(), _as_vector)
    Rewriter(root).run({"complex.create": create, "complex.re": part, "complex.im": part})
