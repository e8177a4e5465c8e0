"""The text of each op of the llvm dialect."""

from __future__ import annotations

from collections.abc import Iterable

from mlirun.dialects.cf import case_values
from mlirun.dialects.llvm.instructions import address_flags
from mlirun.dialects.llvm.metadata import DEBUG_OPS
from mlirun.dialects.llvm.symbols import FUNCTION_FLAGS
from mlirun.dialects.llvm.types import FuncType, void
from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.base import Type, quoted
from mlirun.ir.core import Operation
from mlirun.ir.definition import REGISTRY
from mlirun.support.text import joined
from mlirun.syntax.declare import family
from mlirun.targets.llvm import GRID_CONSTANT
from mlirun.targets.llvm.constants import symbol
from mlirun.targets.llvm.function import FunctionWriter, Writers
from mlirun.targets.llvm.layout import size_of, spelt

WRITERS = Writers()

_UNIT_FLAGS = {"isExact": "exact", "isDisjoint": "disjoint", "nonNeg": "nneg"}
# Properties that become the last arguments of an intrinsic, in their order there.
_IMMEDIATES = {
    **dict.fromkeys(("is_int_min_poison", "is_zero_poison", "isVolatile"), "i1"),
    **dict.fromkeys(("bit", "rw", "hint", "cache", "rows", "columns"), "i32"),
    **dict.fromkeys(("lhs_rows", "lhs_columns", "rhs_columns"), "i32"),
    "pos": "i64",
}
_VALUE_ATTRIBUTES = family(
    "llvm",
    "align byval dereferenceable dereferenceable_or_null inreg noalias nonnull noundef readnone"
    " readonly signext sret writeonly zeroext",
)


def words(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def convention(op: Operation) -> str:
    name: str = op["CConv"]
    return "" if name == "ccc" else name.removesuffix("cc") if "_" in name else name


def value_attributes(described: Iterable[a.DictAttr] | None, count: int) -> list[str]:
    """For each parameter or result, its attributes that LLVM has a use for."""

    def one(name: str, value: object) -> str:
        if isinstance(value, a.IntegerAttr):
            return f"{name}({value.value})"
        return f"{name}({spelt(value)})" if isinstance(value, Type) else name

    texts = [
        words(
            *(one(name[5:], value) for name, value in each.items if name in _VALUE_ATTRIBUTES),
            *(quoted(name) for name, _ in each.items if name == GRID_CONSTANT),
        )
        for each in described or ()
    ]
    return texts + [""] * (count - len(texts))


def _flags(op: Operation) -> str:
    props = op.props
    if not props:
        return ""
    sets = [*(props.get("overflowFlags") or ()), *(props.get("fastmathFlags") or ())]
    return words(*sorted(sets), *(word for name, word in _UNIT_FLAGS.items() if props.get(name)))


def _head(op: Operation) -> str:
    return words(op.name.removeprefix("llvm."), _flags(op))


def _result(op: Operation) -> str:
    return spelt(op.result.type if op.results else void)


def _alignment(op: Operation, default: int | None = None) -> str:
    alignment = op["alignment"] or default
    return f", align {alignment}" if alignment else ""


def _scope(op: Operation) -> str:
    return f"syncscope({quoted(op['syncscope'])})" if op["syncscope"] else ""


def call(op: Operation, name: str, arguments: Iterable[str]) -> str:
    """A call with the op's result. LLVM declares intrinsics, and adds their type suffixes."""
    flags = _flags(op) if op.results and t.is_float_like(op.result.type) else ""
    return f"{words('call', flags, _result(op))} {symbol(name)}({joined(arguments)})"


@WRITERS(
    *family("llvm", "add sub mul shl sdiv udiv ashr lshr srem urem and or xor"),
    *family("llvm", "fadd fsub fmul fdiv frem"),
)
def _binary(w: FunctionWriter, op: Operation) -> str:
    return f"{_head(op)} {w.typed(op.operands[0])}, {w.names[op.operands[1]]}"


@WRITERS("llvm.icmp", "llvm.fcmp")
def _comparison(w: FunctionWriter, op: Operation) -> str:
    lhs, rhs = op.operands
    return f"{_head(op)} {op['predicate'].lstrip('_')} {w.typed(lhs)}, {w.names[rhs]}"


@WRITERS(
    *family("llvm", "sext zext trunc uitofp sitofp fptosi fptoui fpext fptrunc"),
    *family("llvm", "ptrtoint inttoptr addrspacecast bitcast"),
)
def _cast(w: FunctionWriter, op: Operation) -> str:
    return f"{_head(op)} {w.typed(op.operands[0])} to {_result(op)}"


@WRITERS(*family("llvm", "fneg freeze extractelement insertelement unreachable"))
def _plain(w: FunctionWriter, op: Operation) -> str:
    return words(_head(op), w.all_typed(op.operands))


@WRITERS("llvm.select")
def _select(w: FunctionWriter, op: Operation) -> str:
    head = _head(op) if t.is_float_like(op.result.type) else "select"
    return f"{head} {w.all_typed(op.operands)}"


@WRITERS("llvm.extractvalue", "llvm.insertvalue")
def _member(w: FunctionWriter, op: Operation) -> str:
    return f"{_head(op)} {w.all_typed(op.operands)}, {joined(op['position'])}"


@WRITERS("llvm.shufflevector")
def _shuffle(w: FunctionWriter, op: Operation) -> str:
    mask = joined(f"i32 {'poison' if at < 0 else at}" for at in op["mask"])
    return f"shufflevector {w.all_typed(op.operands)}, <{len(op['mask'])} x i32> <{mask}>"


@WRITERS("llvm.getelementptr")
def _address(w: FunctionWriter, op: Operation) -> str:
    base, *dynamic = map(w.typed, op.operands)
    indices = [dynamic.pop(0) if at is None else f"i32 {at}" for at in op["rawConstantIndices"]]
    head = words("getelementptr", *address_flags(op["noWrapFlags"]))
    return f"{head} {joined([spelt(op['elem_type']), base, *indices])}"


@WRITERS("llvm.alloca")
def _alloca(w: FunctionWriter, op: Operation) -> str:
    text = f"alloca {spelt(op['elem_type'])}, {w.typed(op.operands[0])}{_alignment(op)}"
    return text + spelt(op.result.type).removeprefix("ptr").replace(" ", ", ")


@WRITERS("llvm.load", "llvm.store")
def _access(w: FunctionWriter, op: Operation) -> str:
    is_atomic = op["ordering"] != "not_atomic"
    type = (op.result if op.results else op.operands[0]).type
    head = words(_head(op), "atomic" * is_atomic, "volatile" * op["volatile_"])
    operands = (f"{_result(op)}, " if op.results else "") + w.all_typed(op.operands)
    text = words(head, operands, _scope(op), op["ordering"] * is_atomic)
    text += _alignment(op, size_of(type) if is_atomic else None)
    text += ", !nontemporal !{i32 1}" if op["nontemporal"] else ""
    return text + (", !invariant.load !{}" if op.props.get("invariant") else "")


@WRITERS("llvm.atomicrmw")
def _atomic(w: FunctionWriter, op: Operation) -> str:
    head = words("atomicrmw", "volatile" * op["volatile_"], op["bin_op"].lstrip("_"))
    return words(head, w.all_typed(op.operands), _scope(op), op["ordering"]) + _alignment(op)


@WRITERS("llvm.cmpxchg")
def _exchange(w: FunctionWriter, op: Operation) -> str:
    head = words("cmpxchg", "weak" * op["weak"], "volatile" * op["volatile_"])
    orders = op["success_ordering"], op["failure_ordering"]
    return words(head, w.all_typed(op.operands), _scope(op), *orders) + _alignment(op)


@WRITERS("llvm.fence")
def _fence(w: FunctionWriter, op: Operation) -> str:
    return words("fence", _scope(op), op["ordering"])


@WRITERS("llvm.inline_asm")
def _assembly(w: FunctionWriter, op: Operation) -> str:
    head = words(
        f"call {_result(op)} asm",
        "sideeffect" * op["has_side_effects"],
        "alignstack" * op["is_align_stack"],
        "inteldialect" * (op["asm_dialect"] == "intel"),
    )
    texts = f"{quoted(op['asm_string'])}, {quoted(op['constraints'])}"
    return f"{head} {texts}({w.all_typed(op.operands)})"


@WRITERS("llvm.br", "llvm.cond_br")
def _branch(w: FunctionWriter, op: Operation) -> str:
    condition = [w.typed(op.operands[0])] if op.name == "llvm.cond_br" else []
    return f"br {joined(condition + w.labels(op))}"


@WRITERS("llvm.switch")
def _switch(w: FunctionWriter, op: Operation) -> str:
    default, *labels = w.labels(op)
    type = spelt(op.operands[0].type)
    cases = (f"{type} {x}, {label}" for x, label in zip(case_values(op), labels, strict=True))
    return f"switch {w.typed(op.operands[0])}, {default} [{words(*cases)}]"


@WRITERS("llvm.return")
def _return(w: FunctionWriter, op: Operation) -> str:
    return f"ret {w.all_typed(op.operands) or 'void'}"


@WRITERS("llvm.call")
def write_call(w: FunctionWriter, op: Operation) -> str:
    values = op.group("arguments")
    callee = w.names[values.pop(0)] if op["callee"] is None else symbol(op["callee"])
    pairs = zip(values, value_attributes(op["arg_attrs"], len(values)), strict=False)
    arguments = joined(words(spelt(x.type), attributes, w.names[x]) for x, attributes in pairs)
    type: FuncType | None = op["var_callee_type"]
    signature = f"({joined([*map(spelt, type.inputs), '...'])})" if type else ""
    return words(
        op["TailCallKind"].replace("none", ""),
        "call",
        _flags(op) if op.results and t.is_float_like(op.result.type) else "",
        convention(op),
        *value_attributes(op["res_attrs"], 0),
        _result(op),
        signature,
        f"{callee}({arguments})",
        *(word for name, word in FUNCTION_FLAGS.items() if op[name]),
    )


@WRITERS("llvm.call_intrinsic")
def _named_intrinsic(w: FunctionWriter, op: Operation) -> str:
    if not op["intrin"].startswith("llvm."):
        raise op.error("needs a name that starts with 'llvm.'")
    return call(op, op["intrin"], map(w.typed, op.group("arguments")))


@WRITERS(*(name for name in REGISTRY.ops if name.startswith("llvm.intr.")))
def _intrinsic(w: FunctionWriter, op: Operation) -> str:
    arguments = list(map(w.typed, op.operands))
    arguments += [f"{x} {int(op[name])}" for name, x in _IMMEDIATES.items() if name in op.props]
    return call(op, op.name.replace(".intr.", "."), arguments)


@WRITERS(*DEBUG_OPS)
def _no_code(w: FunctionWriter, op: Operation) -> None:
    return None


@WRITERS("llvm.intr.assume")
def _assume(w: FunctionWriter, op: Operation) -> str:
    values, bundles = op.group("bundles"), []
    for tag, size in zip(op["op_bundle_tags"] or (), op["op_bundle_sizes"], strict=False):
        bundles.append(f"{quoted(tag)}({w.all_typed(values[:size])})")
        values = values[size:]
    text = call(op, "llvm.assume", [w.typed(op.operands[0])])
    return f"{text} [{joined(bundles)}]" if bundles else text


@WRITERS("llvm.intr.experimental.constrained.fptrunc")
def _constrained(w: FunctionWriter, op: Operation) -> str:
    modes = f"round.{op['roundingmode']}", f"fpexcept.{op['fpExceptionBehavior']}"
    arguments = [w.typed(op.operands[0]), *(f'metadata !"{mode}"' for mode in modes)]
    return call(op, op.name.replace(".intr.", "."), arguments) + " strictfp"


@WRITERS(*family("llvm.intr.masked", "load store gather scatter"))
def _masked(w: FunctionWriter, op: Operation) -> str:
    address, arguments = op.operand("address"), list(map(w.typed, op.operands))
    aligned = f"{spelt(address.type)} align {op['alignment'] or 1} {w.names[address]}"
    arguments[0 if op.results else 1] = aligned
    if len(arguments) < 3:
        arguments.append(f"{_result(op)} poison")
    return call(op, op.name.replace(".intr.", "."), arguments)


@WRITERS("llvm.intr.coro.end")
def _end_coroutine(w: FunctionWriter, op: Operation) -> None:
    """LLVM's intrinsic has lost the result that the op still has."""
    w.do(f"call void @llvm.coro.end({w.all_typed(op.operands)})")
    w.names[op.result] = "false"
