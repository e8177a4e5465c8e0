"""Patterns for SPIR-V's arithmetic. Most ops are an op of arith or math under another name."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.emit import arith, compare, select
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.to_llvm.converter import Converter
from mlirun.syntax.declare import family

PATTERNS = Patterns()

_ARITH = (
    "IAdd:addi ISub:subi IMul:muli SDiv:divsi UDiv:divui SRem:remsi UMod:remui BitwiseAnd:andi"
    " BitwiseOr:ori BitwiseXor:xori LogicalAnd:andi LogicalOr:ori FAdd:addf FSub:subf FMul:mulf"
    " FDiv:divf FRem:remf FNegate:negf ConvertFToS:fptosi ConvertFToU:fptoui ConvertSToF:sitofp"
    " ConvertUToF:uitofp Select:select GL.FMax:maxnumf GL.FMin:minnumf GL.SMax:maxsi GL.SMin:minsi"
    " GL.UMax:maxui GL.UMin:minui CL.fmax:maxnumf CL.fmin:minnumf CL.s_max:maxsi CL.s_min:minsi"
    " CL.u_max:maxui CL.u_min:minui"
)
_MATH = (
    "BitCount:ctpop GL.FAbs:absf GL.SAbs:absi GL.InverseSqrt:rsqrt GL.Pow:powf CL.fabs:absf"
    " CL.s_abs:absi CL.pow:powf CL.rint:roundeven"
)
_LLVM = "Bitcast:bitcast BitReverse:intr.bitreverse ConvertUToPtr:inttoptr ConvertPtrToU:ptrtoint"
_IN_BOTH = (
    "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Floor Fma Log Round Sin Sinh Sqrt Tan Tanh"
)
_TWINS = {
    **{
        f"spirv.{pair.split(':')[0]}": f"{dialect}.{pair.split(':')[1]}"
        for dialect, pairs in (("arith", _ARITH), ("math", _MATH), ("llvm", _LLVM))
        for pair in pairs.split()
    },
    **{f"spirv.GL.{x}": f"math.{x.lower()}" for x in f"{_IN_BOTH} Exp2 Log2 RoundEven".split()},
    **{f"spirv.CL.{x}": f"math.{x}" for x in f"{_IN_BOTH.lower()} atan2 erf rsqrt".split()},
}
_RELATIONS = {
    "GreaterThan": "gt",
    "GreaterThanEqual": "ge",
    "LessThan": "lt",
    "LessThanEqual": "le",
}
_EQUALITIES = {"Equal": "eq", "NotEqual": "ne"}
_PREDICATES = {
    "spirv.Ordered": "ord",
    "spirv.Unordered": "uno",
    **{
        f"spirv.{kind}{relation}": letter + ending
        for kinds, relations in (
            ({"I": "", "Logical": "", "FOrd": "o", "FUnord": "u"}, _EQUALITIES),
            ({"S": "s", "U": "u", "FOrd": "o", "FUnord": "u"}, _RELATIONS),
        )
        for kind, letter in kinds.items()
        for relation, ending in relations.items()
    },
}
_SHIFTS = {
    "spirv.ShiftLeftLogical": "shli",
    "spirv.ShiftRightLogical": "shrui",
    "spirv.ShiftRightArithmetic": "shrsi",
}


@PATTERNS(*_TWINS)
def _twin(rw: Converter, op: Operation) -> Value:
    return rw(_TWINS[op.name], *rw.all_converted(op.operands), to=rw.convert(op.result.type))


@PATTERNS(*_PREDICATES)
def _comparison(rw: Converter, op: Operation) -> Value:
    lhs, rhs = rw.all_converted(op.operands)
    return compare(rw, _PREDICATES[op.name], lhs, rhs)


@PATTERNS(*family("spirv", "IsNan IsInf IsFinite"))
def _classify(rw: Converter, op: Operation) -> Value:
    predicate = {"IsNan": "uno", "IsInf": "oeq", "IsFinite": "one"}[op.name.removeprefix("spirv.")]
    return compare(rw, predicate, rw("math.absf", op.operands[0]), float("inf"))


@PATTERNS("spirv.Not", "spirv.LogicalNot")
def _not(rw: Converter, op: Operation) -> Value:
    return arith(rw, "xori", rw.converted(op.operands[0]), -1)


@PATTERNS("spirv.SNegate")
def _negate(rw: Converter, op: Operation) -> Value:
    return arith(rw, "subi", 0, rw.converted(op.operands[0]))


@PATTERNS("spirv.SMod", "spirv.FMod")
def _modulo(rw: Converter, op: Operation) -> Value:
    """The remainder that has the divisor's sign."""
    lhs, rhs = rw.all_converted(op.operands)
    names = ("remf", "addf", "olt", "one") if "FMod" in op.name else ("remsi", "addi", "slt", "ne")
    rest = arith(rw, names[0], lhs, rhs)
    differ = arith(rw, "xori", compare(rw, names[2], rest, 0), compare(rw, names[2], rhs, 0))
    is_short = arith(rw, "andi", differ, compare(rw, names[3], rest, 0))
    return select(rw, is_short, arith(rw, names[1], rest, rhs), rest)


@PATTERNS(*_SHIFTS)
def _shift(rw: Converter, op: Operation) -> Value:
    value, amount = rw.all_converted(op.operands)
    return arith(rw, _SHIFTS[op.name], value, rw.resize(amount, value.type))


@PATTERNS("spirv.SConvert", "spirv.UConvert")
def _resize(rw: Converter, op: Operation) -> Value:
    return rw.resize(rw.converted(op.operands[0]), rw.convert(op.result.type), "SCon" in op.name)


@PATTERNS("spirv.FConvert")
def _resize_float(rw: Converter, op: Operation) -> Value:
    widens = t.bit_width(op.result.type) > t.bit_width(op.operands[0].type)
    return rw("llvm.fpext" if widens else "llvm.fptrunc", op.operands[0], to=op.result.type)


@PATTERNS(*family("spirv", "IAddCarry ISubBorrow SMulExtended UMulExtended"))
def _extended(rw: Converter, op: Operation) -> Value:
    lhs, rhs = rw.all_converted(op.operands)
    width = t.bit_width(lhs.type)
    wide = [emit.resize(rw, x, t.IntegerType(2 * width), "SMul" in op.name) for x in (lhs, rhs)]
    mnemonic = "addi" if "Add" in op.name else "subi" if "Sub" in op.name else "muli"
    whole = arith(rw, mnemonic, *wide)
    high = arith(rw, "shrui", whole, 2 * width - 1 if mnemonic == "subi" else width)
    return rw.pack([rw.resize(part, lhs.type) for part in (whole, high)])


@PATTERNS(*family("spirv.GL", "FClamp SClamp UClamp"))
def _clamp(rw: Converter, op: Operation) -> Value:
    value, low, high = rw.all_converted(op.operands)
    kind = {"F": "numf", "S": "si", "U": "ui"}[op.name.removeprefix("spirv.GL.")[0]]
    return arith(rw, f"min{kind}", arith(rw, f"max{kind}", value, low), high)


@PATTERNS("spirv.GL.FindUMsb")
def _highest_bit(rw: Converter, op: Operation) -> Value:
    value = rw.converted(op.operands[0])
    return arith(rw, "subi", t.bit_width(value.type) - 1, rw("math.ctlz", value))


@PATTERNS("spirv.GL.FindILsb")
def _lowest_bit(rw: Converter, op: Operation) -> Value:
    value = rw.converted(op.operands[0])
    return select(rw, compare(rw, "eq", value, 0), -1, rw("math.cttz", value))


@PATTERNS("spirv.VectorTimesScalar")
def _scale(rw: Converter, op: Operation) -> Value:
    vector, factor = op.operands
    return arith(rw, "mulf", vector, rw("vector.broadcast", factor, to=vector.type))


@PATTERNS("spirv.Dot")
def _dot(rw: Converter, op: Operation) -> Value:
    total, *others = emit.lanes(rw, arith(rw, "mulf", *op.operands))
    for product in others:
        total = arith(rw, "addf", total, product)
    return total
