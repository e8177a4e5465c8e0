"""Upstream's passes that turn ops into calls: of the C library, or of functions that they add."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.rewrite import Pattern, Patterns, Rewriter
from mlirun.ir.symbols import name_of
from mlirun.passes.expand import math
from mlirun.passes.expand.math_passes import leading_zeros, reciprocal_root
from mlirun.passes.expand.maths.functions import FORMULAS
from mlirun.passes.manager.base import Context, Pass
from mlirun.support.errors import CompileError
from mlirun.syntax.functions import has_body

_REAL = Patterns({"math.rsqrt": reciprocal_root})
_COMPLEX = Patterns()

_C_NAMES = {"absf": "fabs", "powf": "pow", "angle": "arg"}
_EXACT = "absf ceil floor fma round roundeven sqrt trunc".split()


def _c_name(op: Operation) -> str:
    mnemonic = op.name.partition(".")[2]
    return _C_NAMES.get(mnemonic, mnemonic)


def _is_on_host(op: Operation) -> bool:
    """Kernels have no C library. The conversion for their device has its own."""
    return op.enclosing("gpu.module", "gpu.launch") is None


def _define(rw: Rewriter, user: Operation, name: str, type: Type, body: Region) -> Operation:
    table = rw.symbols.around(user)
    b = Builder.at_start(table.module.body, user.loc)
    return table.record(
        b.op(
            "func.func", regions=[body], sym_name=name, sym_visibility="private", function_type=type
        )
    )


def _call(
    rw: Rewriter, op: Operation, name: str, arguments: Sequence[Value], result: Type
) -> Value:
    type = t.FunctionType(types_of(arguments), (result,))
    found = rw.symbols.around(op).get(name)
    if found is None:
        _define(rw, op, name, type, Region()).attrs["llvm.readnone"] = UNIT
    elif found.name != "func.func" or found["function_type"] is not type or has_body(found):
        message = f"'@{name}' has the name of a library function; rename it"
        raise CompileError(message, found.loc).note("the library's is needed here", op.loc)
    return rw("func.call", arguments, to=result, callee=name)


@_REAL(*(f"math.{name}" for name in (*FORMULAS, *_EXACT)))
def _real(rw: Rewriter, op: Operation) -> Value:
    type = t.scalar_of(op.result.type)
    working, name = (t.f64, _c_name(op)) if type is t.f64 else (t.f32, _c_name(op) + "f")

    def one(*operands: Value) -> Value:
        widened = [emit.widen(rw, each, working) for each in operands]
        return emit.resize_float(rw, _call(rw, op, name, widened, working), type)

    return emit.per_element(rw, op.result.type, one, *op.operands)


@_COMPLEX(*(f"complex.{x}" for x in "abs angle conj cos log pow sin sqrt tan tanh".split()))
def _complex(rw: Rewriter, op: Operation) -> Value:
    """Always in f64: on x86-64, C passes a complex of f32 in another way than LLVM does a pair."""

    def converted(value: Value, type: Type) -> Value:
        if value.type is type or not isinstance(type, t.ComplexType):
            return emit.resize_float(rw, value, type)
        parts = [emit.resize_float(rw, rw(f"complex.{x}", value), type.part) for x in ("re", "im")]
        return rw("complex.create", *parts, to=type)

    wide, type = t.ComplexType(t.f64), op.result.type
    name = "conj" if op.name == "complex.conj" else f"c{_c_name(op)}"
    result = wide if isinstance(type, t.ComplexType) else t.f64
    return converted(_call(rw, op, name, [converted(x, wide) for x in op.operands], result), type)


class MathToLibm(Pass):
    """Write the host's math ops as calls of the C library."""

    name = "convert-math-to-libm"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(_REAL, only=_is_on_host)


class ComplexToLibm(Pass):
    """Write the host's complex functions as calls of the C library."""

    name = "convert-complex-to-libm"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(_COMPLEX, only=_is_on_host)


@dataclass(frozen=True)
class MathToFuncs(Pass):
    """Write integer powers as calls of functions that are added to the module."""

    name = "convert-math-to-funcs"

    min_width_of_fpowi_exponent: int = 1
    convert_ctlz: bool = False

    def run(self, op: Operation, context: Context) -> None:
        def is_wanted(each: Operation) -> bool:
            width = t.bit_width(t.element_of(each.operands[-1].type))
            return each.name != "math.fpowi" or width >= self.min_width_of_fpowi_exponent

        expansions = {name: math.MATH[name] for name in ("math.ipowi", "math.fpowi")}
        expansions |= {"math.ctlz": leading_zeros} if self.convert_ctlz else {}
        outliner = _Outliner(expansions)
        Rewriter(op).run(dict.fromkeys(expansions, outliner.call), only=is_wanted)


class _Outliner:
    """Makes one function for each op and its types."""

    def __init__(self, expansions: dict[str, Pattern]) -> None:
        self._expansions = expansions
        self._functions: dict[object, Operation] = {}

    def call(self, rw: Rewriter, op: Operation) -> Value:
        inputs, table = tuple(t.scalar_of(x.type) for x in op.operands), rw.symbols.around(op)
        key = table, op.name, inputs
        if key not in self._functions:
            body = Block(inputs)
            b = Builder(op.loc, body)
            b.op("func.return", [b(op.name, *body.args)])
            words = ["__mlir", *op.name.split("."), *dict.fromkeys(map(str, inputs))]
            name, type = table.fresh_name("_".join(words)), t.FunctionType(inputs, inputs[:1])
            self._functions[key] = _define(rw, op, name, type, Region([body]))
            Rewriter(self._functions[key]).run(self._expansions)
        callee = name_of(self._functions[key])

        def one(*operands: Value) -> Value:
            return rw("func.call", operands, to=inputs[0], callee=callee)

        return emit.per_element(rw, op.result.type, one, *op.operands)
