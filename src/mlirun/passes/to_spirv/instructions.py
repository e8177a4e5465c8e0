"""The last stage: what is left of arith, math and vector ops becomes SPIR-V instructions."""

from __future__ import annotations

from mlirun.dialects.spirv.arithmetic import pair_of
from mlirun.dialects.spirv.types import ArrayType
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, FloatAttr, from_pattern
from mlirun.ir.base import Attribute, Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import integer_of
from mlirun.ir.numbers import unsigned
from mlirun.ir.rewrite import Patterns
from mlirun.passes.to_spirv.narrow_types import container
from mlirun.passes.to_spirv.rewriter import KernelRewriter
from mlirun.passes.to_spirv.scalarize import positions

INSTRUCTIONS = Patterns()

_DIRECT = {
    "arith.addi": "IAdd",
    "arith.subi": "ISub",
    "arith.muli": "IMul",
    "arith.shli": "ShiftLeftLogical",
    "arith.shrui": "ShiftRightLogical",
    "arith.shrsi": "ShiftRightArithmetic",
    "arith.negf": "FNegate",
    "arith.extf": "FConvert",
    "arith.truncf": "FConvert",
    "arith.sitofp": "ConvertSToF",
    "arith.uitofp": "ConvertUToF",
    "arith.fptosi": "ConvertFToS",
    "arith.fptoui": "ConvertFToU",
    "arith.select": "Select",
    "math.ctpop": "BitCount",
    "ub.poison": "Undef",
}
_ROUNDED = {"arith.addf": "FAdd", "arith.subf": "FSub", "arith.mulf": "FMul", "arith.divf": "FDiv"}
_LOGIC = {
    "arith.andi": ("BitwiseAnd", "LogicalAnd"),
    "arith.ori": ("BitwiseOr", "LogicalOr"),
    "arith.xori": ("BitwiseXor", "LogicalNotEqual"),
}
_EXTENDED = {
    "math.absf": ("GL.FAbs", "CL.fabs"),
    "math.floor": ("GL.Floor", "CL.floor"),
    "math.ceil": ("GL.Ceil", "CL.ceil"),
    "math.roundeven": ("GL.RoundEven", "CL.rint"),
    "math.sqrt": ("GL.Sqrt", "CL.sqrt"),
    "math.fma": ("GL.Fma", "CL.fma"),
}
_RELATIONS = {
    "eq": "Equal",
    "ne": "NotEqual",
    "lt": "LessThan",
    "le": "LessThanEqual",
    "gt": "GreaterThan",
    "ge": "GreaterThanEqual",
}


class Converter(KernelRewriter):
    def convert(self, type: Type) -> Type:
        if isinstance(type, t.VectorType):
            return ArrayType(container(type.element), type.count)
        return container(type) if t.is_number(type) else type

    def instruction(
        self, mnemonic: str, op: Operation, attrs: dict[str, Attribute] | None = None
    ) -> Value:
        operands, type = self.all_converted(op.operands), self.convert(op.result.type)
        return self(f"spirv.{mnemonic}", *operands, to=type, attrs=attrs)

    def binary(self, mnemonic: str, lhs: Value, rhs: Value | int) -> Value:
        rhs = rhs if isinstance(rhs, Value) else self.literal(rhs, lhs.type)
        return self(f"spirv.{mnemonic}", lhs, rhs)


@INSTRUCTIONS(*_DIRECT)
def _direct(rw: Converter, op: Operation) -> Value:
    return rw.instruction(_DIRECT[op.name], op)


@INSTRUCTIONS(*_LOGIC)
def _logic(rw: Converter, op: Operation) -> Value:
    return rw.instruction(_LOGIC[op.name][op.result.type is t.i1], op)


@INSTRUCTIONS(*_ROUNDED)
def _rounded(rw: Converter, op: Operation) -> Value:
    # The Kernel flavour says it once for the whole entry point.
    may_fuse = "contract" in op["fastmath"] or rw.env.is_kernel
    return rw.instruction(_ROUNDED[op.name], op, {} if may_fuse else {"no_contraction": UNIT})


@INSTRUCTIONS(*_EXTENDED)
def _extended(rw: Converter, op: Operation) -> Value:
    stays_fused = op.name == "math.fma" and not rw.env.is_kernel
    mnemonic = _EXTENDED[op.name][rw.env.is_kernel]
    return rw.instruction(mnemonic, op, {"no_contraction": UNIT} if stays_fused else {})


@INSTRUCTIONS("arith.constant")
def _constant(rw: Converter, op: Operation) -> Value:
    value, type = op["value"], rw.convert(op.result.type)
    bits = value.bits if isinstance(value, FloatAttr) else value.value
    pattern = from_pattern(unsigned(bits, t.bit_width(value.type)), type)
    return rw("spirv.Constant", to=type, value=pattern)


@INSTRUCTIONS("arith.divui", "arith.remui", "arith.divsi", "arith.remsi")
def _division(rw: Converter, op: Operation) -> Value:
    lhs, rhs = op.operands
    is_signed = op.name.endswith("si")
    constant = rhs.made_by("spirv.Constant")
    divisor = integer_of(constant["value"] if constant else None) or 0
    if divisor in (0, -1):
        # A driver that runs on a CPU could trap on these.
        is_bad = rw.binary("IEqual", rhs, 0)
        if is_signed:
            is_lowest = rw.binary("IEqual", lhs, 1 << (t.bit_width(lhs.type) - 1))
            overflows = rw.binary("LogicalAnd", is_lowest, rw.binary("IEqual", rhs, -1))
            is_bad = rw.binary("LogicalOr", is_bad, overflows)
        rhs = rw("spirv.Select", is_bad, rw.literal(1, rhs.type), rhs)
    elif op.name == "arith.remui" and divisor > 0 and divisor.bit_count() == 1:
        return rw.binary("BitwiseAnd", lhs, divisor - 1)
    if op.name == "arith.remui":
        return rw.binary("UMod", lhs, rhs)
    quotient = rw.binary("SDiv" if is_signed else "UDiv", lhs, rhs)
    if op.name.startswith("arith.div"):
        return quotient
    # Vulkan leaves SRem undefined for negative operands.
    return rw.binary("ISub", lhs, rw.binary("IMul", quotient, rhs))


@INSTRUCTIONS("arith.mului_extended", "arith.mulsi_extended")
def _full_product(rw: Converter, op: Operation) -> list[Value]:
    name = "spirv.UMulExtended" if "mului" in op.name else "spirv.SMulExtended"
    pair = rw(name, *op.operands, to=pair_of(op.result.type))
    return [rw("spirv.CompositeExtract", pair, indices=(at,)) for at in range(2)]


@INSTRUCTIONS("arith.cmpi")
def _compare_integers(rw: Converter, op: Operation) -> Value:
    predicate = op["predicate"]
    return rw.instruction((predicate[:-2].upper() or "I") + _RELATIONS[predicate[-2:]], op)


@INSTRUCTIONS("arith.cmpf")
def _compare_floats(rw: Converter, op: Operation) -> Value:
    predicate = op["predicate"]
    if predicate in ("false", "true"):
        return rw.literal(predicate == "true", t.i1)
    if predicate in ("ord", "uno"):
        is_unordered = rw("spirv.LogicalOr", *(rw("spirv.IsNan", each) for each in op.operands))
        return is_unordered if predicate == "uno" else rw("spirv.LogicalNot", is_unordered)
    return rw.instruction(
        ("FOrd" if predicate[0] == "o" else "FUnord") + _RELATIONS[predicate[1:]], op
    )


@INSTRUCTIONS("arith.extui", "arith.extsi", "arith.trunci")
def _resize(rw: Converter, op: Operation) -> Value:
    old, new = t.bit_width(op.operands[0].type), t.bit_width(op.result.type)
    value, type = rw.converted(op.operands[0]), rw.convert(op.result.type)
    is_signed, room = op.name == "arith.extsi", t.bit_width(type)
    if old == 1:
        one = unsigned(-1, new) if is_signed else 1
        return rw("spirv.Select", value, rw.literal(one, type), rw.literal(0, type))
    if new == 1:
        return rw.binary("INotEqual", rw.binary("BitwiseAnd", value, 1), 0)
    if is_signed and (spare := t.bit_width(value.type) - old):
        value = rw.binary(
            "ShiftRightArithmetic", rw.binary("ShiftLeftLogical", value, spare), spare
        )
    if value.type is not type:
        value = rw("spirv.SConvert" if is_signed else "spirv.UConvert", value, to=type)
    is_clean = new == room or op.name == "arith.extui"
    return value if is_clean else rw.binary("BitwiseAnd", value, unsigned(-1, new))


@INSTRUCTIONS("arith.bitcast")
def _bitcast(rw: Converter, op: Operation) -> Value:
    value = rw.converted(op.operands[0])
    return value if value.type is rw.convert(op.result.type) else rw.instruction("Bitcast", op)


@INSTRUCTIONS("vector.from_elements")
def _from_elements(rw: Converter, op: Operation) -> Value:
    members = rw.all_converted(op.operands)
    return rw("spirv.CompositeConstruct", members, to=rw.convert(op.result.type))


@INSTRUCTIONS("vector.extract")
def _extract(rw: Converter, op: Operation) -> Value:
    at = positions(t.as_vector(op.operands[0].type)).index(op["static_position"])
    array = rw.converted(op.operands[0])
    if built := array.made_by("spirv.CompositeConstruct"):
        return built.operands[at]
    return rw("spirv.CompositeExtract", array, indices=(at,))
