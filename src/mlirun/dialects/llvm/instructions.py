"""Ops that are one LLVM instruction or constant each."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mlirun.dialects import arith
from mlirun.dialects import integer_folds as folds
from mlirun.dialects.cf import define_branches
from mlirun.dialects.llvm.types import (
    ArrayType,
    PointerType,
    StructType,
    is_llvm,
    member_type,
    token,
)
from mlirun.ir import types as t
from mlirun.ir.base import Attribute, Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.interfaces import Effects
from mlirun.ir.verifier import expect_types
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.declare import define, family
from mlirun.syntax.directives import check_mixed
from mlirun.syntax.properties import (
    ALIGNMENT,
    ANY,
    I32S,
    I64S,
    STRING,
    TYPE,
    UNIT,
    Enum,
    Flags,
    Integers,
)

FASTMATH: dict[str, Any] = {
    "fastmathFlags": Flags("nnan ninf nsz arcp contract afn reassoc", "llvm.fastmath", "fast")
}
TAIL_CALL = Enum("none tail musttail notail", "llvm.tailcallkind", "<>").optional("none")

_OVERFLOW: dict[str, Any] = {"overflowFlags": Flags("nsw nuw", t.i32)}
_WRAPS = "[[ overflow ~ $overflowFlags ]]"
_ORDERING = Enum("not_atomic unordered monotonic _ acquire release acq_rel seq_cst", t.i64)
_SCOPE = "[[ syncscope ~ ( $syncscope ) ]]"
_ACCESS = {"alignment": ALIGNMENT, "volatile_": UNIT, "syncscope": STRING.optional()}
_PLAIN_ACCESS = {
    **_ACCESS,
    "ordering": _ORDERING.optional("not_atomic"),
    "nontemporal": UNIT,
    "invariantGroup": UNIT,
}
_IF_ATOMIC = f"[[ atomic {_SCOPE} $ordering ]]"
_ATOMIC_OPS = (
    "xchg add sub _and nand _or _xor max min umax umin fadd fsub fmax fmin"
    " uinc_wrap udec_wrap usub_cond usub_sat fmaximum fminimum"
)
_FLOAT_PREDICATES = arith.FLOAT_PREDICATES.replace("false", "_false").replace("true", "_true")


class _AddressFlags(Flags):
    """Written `inbounds|nuw`, where `inbounds` stands for two bits."""

    def is_next(self, parser: AttributeParser) -> bool:
        return parser.token in self.bits

    def parse(self, parser: AttributeParser) -> frozenset[str]:
        flags = set()
        while self.is_next(parser):
            flags.add(parser.advance())
            parser.accept("|")
        return frozenset(flags | {"nusw"} if "inbounds" in flags else flags)

    def text(self, value: frozenset[str]) -> str:
        return "|".join(address_flags(value))


def address_flags(flags: frozenset[str]) -> list[str]:
    return sorted(flags - {"nusw"} if "inbounds" in flags else flags)


def inserted_member(container: Value, position: tuple[int, ...]) -> Value | None:
    """The value at `position`, if a chain of insertions put it there."""
    while insertion := container.made_by("llvm.insertvalue"):
        other = insertion.props["position"]
        if other == position:
            return insertion.operands[1]
        if other[: len(position)] == position[: len(other)]:
            break
        container = insertion.operands[0]
    return None


def _fold_extract(op: Operation, _: Sequence[Attribute | None]) -> Value | None:
    return inserted_member(op.operands[0], op["position"])


def _member(operands: Sequence[Value], props: Mapping[str, Any]) -> list[Type]:
    return [member_type(operands[0].type, props["position"])]


def _inserted(operands: Sequence[Value], props: Mapping[str, Any]) -> list[Type]:
    if (wanted := _member(operands, props)[0]) is not operands[1].type:
        raise ValueError(f"needs {wanted} at that position, but got {operands[1].type}")
    return [operands[0].type]


def _shuffled(operands: Sequence[Value], props: Mapping[str, Any]) -> list[Type]:
    type = operands[0].type
    if not isinstance(type, t.VectorType) or not props["mask"]:
        raise ValueError("needs vectors and a mask")
    if not all(-1 <= at < 2 * type.count for at in props["mask"]):
        raise ValueError(f"needs mask entries below {2 * type.count}")
    return [t.VectorType((len(props["mask"]),), type.element)]


def _verify_element(op: Operation) -> None:
    if not is_llvm(op["elem_type"]) or op["elem_type"] is token:
        raise op.error(f"needs an LLVM type that has a size, not {op['elem_type']}")


def _verify_bitcast(op: Operation) -> None:
    def size(type: Type) -> object:
        scalar, count = t.scalar_of(type), t.lane_count(type)
        return count * t.bit_width(scalar) if t.is_number(scalar) else (count, scalar)

    source, result = op.operands[0].type, op.result.type
    if size(source) != size(result):
        raise op.error(f"cannot go from {source} to {result}")


def _verify_atomic(op: Operation) -> None:
    kind, type = op.props.get("bin_op", "cmpxchg"), op.operand("value").type
    is_integer = isinstance(type, t.IntegerType) and type.width == 8 * t.byte_size(type)
    if kind in ("xchg", "cmpxchg"):
        is_float = isinstance(type, t.FloatType) and kind == "xchg"
        suits = is_integer or is_float or isinstance(type, PointerType)
    else:
        suits = t.is_float_like(type) if kind.startswith("f") else is_integer
    if not suits:
        raise op.error(f"cannot work on {type}")


def _verify_address(op: Operation) -> None:
    check_mixed(op, "indices", "rawConstantIndices")
    _verify_element(op)
    type = op["elem_type"]
    for at in op["rawConstantIndices"][1:]:
        if isinstance(type, ArrayType | t.VectorType):
            type = type.element
        elif isinstance(type, StructType) and at is not None and 0 <= at < len(type.fields):
            type = type.fields[at]
        else:
            raise op.error(f"has an index that does not lead into {type}")


def _verify_constant(op: Operation) -> None:
    written = getattr(op["value"], "type", None)
    written = t.i8 if written in t.FLOAT8 else written  # Upstream writes their bytes so.
    if isinstance(written, t.FloatType) or isinstance(op.result.type, t.FloatType):
        expect_types(op, "a value of type", [written or t.NoneType()], [op.result.type])


def _integer(mnemonic: str, kind: str, before: str = "", after: str = "", **props: Any) -> None:
    define(
        f"llvm.{mnemonic}",
        "lhs: Fixed, rhs: Fixed -> result: Fixed",
        f"{before} $lhs , $rhs {after} attrs : type($result)",
        props=props,
        traits="pure" + " divides" * (kind in folds.DIVISIONS),
        fold=folds.binary(kind, is_signed=mnemonic[0] not in "ul"),
    )


def _cast(mnemonics: str, signature: str, source: str = "$in", **options: Any) -> None:
    format = f"{source} attrs : type($in) to type($out)"
    define(family("llvm", mnemonics), signature, format, traits="pure", **options)


for _kind in ("add", "sub", "mul", "shl"):
    _integer(_kind, _kind, after=_WRAPS, **_OVERFLOW)
for _name, _kind in (("sdiv", "div"), ("udiv", "div"), ("ashr", "shr"), ("lshr", "shr")):
    _integer(_name, _kind, "?exact=isExact", isExact=UNIT)
for _name in ("srem", "urem", "and", "xor"):
    _integer(_name, _name[-3:])
_integer("or", "or", "?disjoint=isDisjoint", isDisjoint=UNIT)

_RESIZE, _NON_NEGATIVE = "in: fixed -> out: fixed", "?nneg=nonNeg $in"
_cast("sext", _RESIZE, verify=arith.WIDENS, fold=folds.resize(True))
_cast("zext", _RESIZE, _NON_NEGATIVE, props={"nonNeg": UNIT}, verify=arith.WIDENS)
_cast("trunc", _RESIZE, f"$in {_WRAPS}", props=_OVERFLOW, verify=arith.NARROWS)
_cast(
    "uitofp",
    "in: fixed -> out: fp",
    _NON_NEGATIVE,
    props={"nonNeg": UNIT},
    verify=arith.KEEPS_SHAPE,
)
_cast("sitofp", "in: fixed -> out: fp", verify=arith.KEEPS_SHAPE)
_cast("fptosi fptoui", "in: fp -> out: fixed", verify=arith.KEEPS_SHAPE)
_cast("fpext", "in: fp -> out: fp", verify=arith.WIDENS)
_cast("fptrunc", "in: fp -> out: fp", verify=arith.NARROWS)
_cast("ptrtoint", "in: pointer -> out: fixed", verify=arith.KEEPS_SHAPE)
_cast("inttoptr", "in: fixed -> out: pointer", verify=arith.KEEPS_SHAPE)
_cast("addrspacecast", "in: pointer -> out: pointer", verify=arith.KEEPS_SHAPE)
_cast("bitcast", "in: llvm -> out: llvm", verify=_verify_bitcast)

define(
    "llvm.mlir.constant",
    "-> result: llvm",
    "~ ( $value ) attrs : type($result)",
    props={"value": ANY},
    traits="pure constant",
    verify=_verify_constant,
)
define(
    family("llvm.mlir", "undef poison zero"),
    "-> result: llvm",
    "attrs : type($result)",
    traits="pure",
)
define("llvm.mlir.none", "-> result: llvm_token", "attrs : type($result)", traits="pure")
define(
    family("llvm", "fadd fsub fmul fdiv frem"),
    "lhs: Fp, rhs: Fp -> result: Fp",
    "operands attrs : type($result)",
    props=FASTMATH,
    traits="pure",
)
define("llvm.fneg", "in: Fp -> out: Fp", "$in attrs : type($out)", props=FASTMATH, traits="pure")
define("llvm.freeze", "in: Llvm -> out: Llvm", "$in attrs : type($in)", traits="pure")
define(
    "llvm.icmp",
    "lhs: Llvm, rhs: Llvm -> result: mask(Llvm)",
    "$predicate operands attrs : type($lhs)",
    props={"predicate": Enum(folds.PREDICATES, t.i64, '""')},
    traits="pure",
    fold=folds.comparison("predicate"),
)
define(
    "llvm.fcmp",
    "lhs: Fp, rhs: Fp -> result: mask(Fp)",
    "$predicate operands attrs : type($lhs)",
    props={"predicate": Enum(_FLOAT_PREDICATES, t.i64, '""'), **FASTMATH},
    traits="pure",
)
define(
    "llvm.select",
    "condition: bool, true_value: Llvm, false_value: Llvm -> result: Llvm",
    "operands attrs : type($condition) , type($result)",
    props=FASTMATH,
    traits="pure",
    verify=arith.verify_select,
    fold=folds.select,
)
define(
    "llvm.extractvalue",
    "container: llvm -> result: llvm",
    "$container ~ $position attrs : type($container)",
    props={"position": I64S},
    traits="pure",
    infer=_member,
    fold=_fold_extract,
)
define(
    "llvm.insertvalue",
    "container: Llvm, value: llvm -> result: Llvm",
    "$value , $container ~ $position attrs : type($container)",
    props={"position": I64S},
    traits="pure",
    infer=_inserted,
)
define(
    "llvm.extractelement",
    "vector: Vector, position: fixed -> result: element(Vector)",
    "$vector ~ [ $position : type($position) ] attrs : type($vector)",
    traits="pure",
)
define(
    "llvm.insertelement",
    "vector: Vector, value: element(Vector), position: fixed -> result: Vector",
    "$value , $vector ~ [ $position : type($position) ] attrs : type($vector)",
    traits="pure",
)
define(
    "llvm.shufflevector",
    "first: Vector, second: Vector -> result: vector",
    "operands $mask attrs : type($first)",
    props={"mask": I32S},
    traits="pure",
    infer=_shuffled,
)


def _accessing(plain: Effects) -> Callable[[Operation], Effects]:
    def effects(op: Operation) -> Effects:
        return plain._replace(is_atomic=bool(op["volatile_"] or op["ordering"] != "not_atomic"))

    return effects


_UPDATES = Effects(reads="address", writes="address", keeps="value", is_atomic=True)

define(
    "llvm.getelementptr",
    "base: Pointer, indices*: fixed -> result: pointer",
    "[[ $noWrapFlags ]] $base ~ index_list($indices,$rawConstantIndices) attrs"
    " : signature , $elem_type",
    props={
        "rawConstantIndices": Integers(t.i32, dynamic=-(2**31)),
        "elem_type": TYPE,
        "noWrapFlags": _AddressFlags("inbounds nusw nuw", t.i32),
    },
    traits="pure",
    verify=_verify_address,
    effects=Effects(views="base", reaches_beyond=True),
)
define(
    "llvm.alloca",
    "count: fixed -> result: pointer",
    "?inalloca $count x $elem_type attrs : signature",
    props={"elem_type": TYPE, "alignment": ALIGNMENT, "inalloca": UNIT},
    verify=_verify_element,
    effects=Effects(allocates="stack"),
)
define(
    "llvm.load",
    "address: pointer -> result: llvm",
    f"?volatile=volatile_ $address {_IF_ATOMIC} ?invariant ?invariant_group=invariantGroup attrs"
    " : type($address) -> type($result)",
    props={**_PLAIN_ACCESS, "invariant": UNIT},
    effects=_accessing(Effects(reads="address")),
)
define(
    "llvm.store",
    "value: llvm, address: pointer",
    f"?volatile=volatile_ operands {_IF_ATOMIC} ?invariant_group=invariantGroup attrs"
    " : type(operands)",
    props=_PLAIN_ACCESS,
    effects=_accessing(Effects(writes="address", keeps="value")),
)
define(
    "llvm.atomicrmw",
    "address: pointer, value: Llvm -> result: Llvm",
    f"?volatile=volatile_ $bin_op operands {_SCOPE} $ordering attrs : type(operands)",
    props={"bin_op": Enum(_ATOMIC_OPS, t.i64), "ordering": _ORDERING, **_ACCESS},
    verify=_verify_atomic,
    effects=_UPDATES,
)
define(
    "llvm.cmpxchg",
    "address: pointer, expected: Llvm, value: Llvm -> result: llvm",
    f"?weak ?volatile=volatile_ operands {_SCOPE} $success_ordering $failure_ordering attrs"
    " : type($address) , type($value)",
    props={"success_ordering": _ORDERING, "failure_ordering": _ORDERING, "weak": UNIT, **_ACCESS},
    infer=lambda operands, _: [StructType((operands[2].type, t.i1))],
    verify=_verify_atomic,
    effects=_UPDATES,
)
define(
    "llvm.fence",
    "",
    f"{_SCOPE} $ordering attrs",
    props={"ordering": _ORDERING, "syncscope": STRING.optional()},
)
define(
    "llvm.inline_asm",
    "inputs*: llvm -> result?: llvm",
    "?has_side_effects ?is_align_stack [[ tail_call_kind = $tail_call_kind ]]"
    " [[ asm_dialect = $asm_dialect ]] [[ operand_attrs = $operand_attrs ]] attrs"
    " $asm_string , $constraints operands : signature",
    props={
        "asm_string": STRING,
        "constraints": STRING,
        "has_side_effects": UNIT,
        "is_align_stack": UNIT,
        "tail_call_kind": TAIL_CALL,
        "asm_dialect": Enum("att intel", t.i64).optional(),
        "operand_attrs": ANY.optional(),
    },
)
define("llvm.unreachable", "", "attrs", traits="terminator", effects=Effects(stops=True))
define_branches("llvm", "{default} [")
