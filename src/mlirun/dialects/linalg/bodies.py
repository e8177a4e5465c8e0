"""The scalar bodies that the custom form of an op leaves out."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mlirun.ir import types as t
from mlirun.ir.attributes import number
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Region, Value
from mlirun.support.errors import CompileError
from mlirun.support.location import Location

UNARY = {
    **{name: f"math.{name}" for name in ("exp", "log", "ceil", "floor", "round")},
    **{name: f"math.{name}" for name in ("sqrt", "rsqrt", "tanh", "erf")},
    "abs": "math.absf",
    "negf": "arith.negf",
    "reciprocal": "arith.divf",
    "square": "arith.mulf",
}
# `linalg.elementwise` has these since LLVM 23. None has an op of its own.
NEWER_UNARY = "sin cos tan acos acosh asin asinh atan atanh log10 log1p log2".split()
UNARY |= {name: f"math.{name}" for name in NEWER_UNARY}
# The op for floats, integers, i1 and complex numbers; `-` where there is none.
BINARY = {
    "add": "arith.addf arith.addi arith.ori complex.add",
    "sub": "arith.subf arith.subi - complex.sub",
    "mul": "arith.mulf arith.muli arith.andi complex.mul",
    "div": "arith.divf arith.divsi - complex.div",
    "div_unsigned": "- arith.divui - -",
    "max_signed": "arith.maximumf arith.maxsi arith.maxsi -",
    "min_signed": "arith.minimumf arith.minsi arith.minsi -",
    "max_unsigned": "arith.maximumf arith.maxui arith.maxui -",
    "min_unsigned": "arith.minimumf arith.minui arith.minui -",
    "powf": "math.powf - - -",
}


def arity(function: str) -> int:
    return 1 if function in UNARY else 2 if function in BINARY else 3


class Body(Builder):
    is_signed = True

    def cast(self, value: Value, type: Type) -> Value:
        source, sign = value.type, "si" if self.is_signed else "ui"
        if source is type:
            return value
        pair = source, type
        floats = [isinstance(each, t.FloatType) for each in pair]
        if not all(map(t.is_number, pair)) or (t.index in pair and any(floats)):
            raise CompileError(f"cannot convert {source} to {type}", self.loc)
        widens = t.bit_width(source) < t.bit_width(type)
        if t.index in pair:
            name = "index_cast"
        elif all(floats):
            name = "extf" if widens else "truncf"
        elif any(floats):
            name = f"fpto{sign}" if floats[0] else f"{sign}tofp"
        else:
            name = f"ext{sign}" if widens else "trunci"
        return self(f"arith.{name}", value, to=type)

    def apply(self, function: str, *operands: Value) -> Value:
        type = operands[-1].type
        if function == "select":
            return self("arith.select", *operands)
        if function in BINARY:
            scalar = t.scalar_of(type)
            is_complex = isinstance(type, t.ComplexType)
            column = 0 if t.is_float_like(type) else 3 if is_complex else 1 + (scalar is t.i1)
            name = BINARY[function].split()[column]
        else:
            name = UNARY[function] if t.is_float_like(type) else "-"
        if name == "-":
            raise CompileError(f"'{function}' cannot work on {type}", self.loc)
        if function == "reciprocal":
            operands = (self("arith.constant", value=number(1, type)), *operands)
        return self(name, *operands * (2 if function == "square" else 1))


def build(loc: Location, types: Sequence[Type], compute: Callable[..., Value]) -> Region:
    """The region that yields `compute(builder, *arguments)`."""
    b = Body(loc, Block(types))
    b.op("linalg.yield", [compute(b, *b.block.args)])
    return Region([b.block])
