"""Functions and globals, and the ops that refer to them."""

from __future__ import annotations

from mlirun.dialects.func import verify_return
from mlirun.dialects.llvm.instructions import FASTMATH, TAIL_CALL
from mlirun.dialects.llvm.types import ArrayType, FuncType, PointerType, is_llvm, void
from mlirun.ir import types as t
from mlirun.ir.attributes import StringAttr
from mlirun.ir.core import Operation, Region, types_of
from mlirun.ir.interfaces import NO_EFFECTS, NO_FLOW, Call, Effects
from mlirun.ir.symbols import Symbols
from mlirun.ir.verifier import expect_types
from mlirun.support.text import joined, to_bytes
from mlirun.syntax import functions
from mlirun.syntax.declare import define
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import SYNTAX, Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import (
    ALIGNMENT,
    ANY,
    DICTIONARIES,
    I32,
    I32S,
    STRING,
    SYMBOL_NAME,
    SYMBOL_REF,
    TYPE,
    UNIT,
    VISIBILITY,
    Enum,
    ListOf,
    Property,
)

_LINKAGES = (
    "external available_externally linkonce linkonce_odr weak weak_odr appending internal private"
    " extern_weak common"
)
_CONVENTION = Enum(
    "ccc fastcc coldcc tailcc ptx_kernelcc ptx_devicecc spir_funccc spir_kernelcc amdgpu_kernelcc",
    "llvm.cconv",
).optional("ccc")
_SYMBOL = {
    "sym_name": SYMBOL_NAME,
    "linkage": Enum(_LINKAGES, "llvm.linkage").optional("external"),
    "visibility_": Enum("default hidden protected", t.i64).optional("default"),
    "unnamed_addr": Enum("none local_unnamed_addr unnamed_addr", t.i64).optional(),
    "dso_local": UNIT,
    "alignment": ALIGNMENT,
    "section": STRING.optional(),
    "comdat": ANY.optional(),
}
_COMDAT = "[[ comdat ~ ( $comdat ) ]]"
_FUNCTION_TYPE = Property("an LLVM function type", FuncType)
_CALL = {"op_bundle_sizes": I32S.optional(()), **FASTMATH}
_CALL_SIGNATURE = "arguments*: llvm, bundles*: any -> result?: llvm"

# Unit properties of functions and calls, with LLVM's names for them.
FUNCTION_FLAGS = {
    "no_inline": "noinline",
    "always_inline": "alwaysinline",
    "inline_hint": "inlinehint",
    "no_unwind": "nounwind",
    "will_return": "willreturn",
    "convergent": "convergent",
}


@directive
def _keywords(*names: str) -> Piece:
    """Enum properties that are each one optional keyword, left out if it is their first case."""

    def kinds(name: str) -> list[tuple[str, Enum]]:
        found = [(each, SYNTAX[name].properties[each]) for each in names]
        return [(each, kind) for each, kind in found if isinstance(kind, Enum)]

    def read(parser: Parser, draft: Draft) -> None:
        for name, kind in kinds(draft.syntax.definition.name):
            if parser.token in kind.cases:
                draft.props[name] = parser.advance()
            elif kind.default is None:
                draft.props[name] = kind.cases[0]

    def write(printer: Printer, op: Operation) -> None:
        for name, kind in kinds(op.name):
            always = name == "linkage" and op.name == "llvm.mlir.global"
            printer.write(op[name] if always or op[name] not in (None, kind.cases[0]) else "")

    return Piece(read, write)


@directive
def _llvm_header(type: str, *_: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        start = parser.start
        header = functions.read_header(parser, draft, allow_variadic=True)
        if len(header.results) > 1 or not all(map(is_llvm, header.inputs + header.results)):
            raise parser.error("an llvm.func needs LLVM types, and at most one result", start)
        result = header.results[0] if header.results else void
        draft.props[type] = FuncType(result, header.inputs, header.is_variadic)
        draft.arguments = header.arguments

    def write(printer: Printer, op: Operation) -> None:
        function = op[type]
        functions.write_header(printer, op, function.inputs, function.results, function.is_variadic)

    return Piece(read, write)


@directive
def _function_body() -> Piece:
    return Piece(
        lambda parser, draft: functions.read_body(parser, draft, draft.arguments),
        functions.write_body,
    )


@directive
def _global_value(value: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        for attribute in parser.bracketed("()", parser.attribute):
            draft.props[value] = attribute

    return Piece(read, lambda printer, op: printer.write(f"({op[value] or ''})"))


@directive
def _global_type(type: str) -> Piece:
    """The type, which a string may leave out, and the initialiser region, if any."""

    def read(parser: Parser, draft: Draft) -> None:
        value = draft.props.get("value")
        if isinstance(value, StringAttr) and parser.token != ":":
            draft.props[type] = ArrayType(len(to_bytes(value.value)), t.i8)
        else:
            parser.expect(":")
            draft.props[type] = parser.type()
        if parser.token == "{":
            parser.region(draft)
        else:
            draft.regions.append(Region())

    def write(printer: Printer, op: Operation) -> None:
        if not isinstance(op["value"], StringAttr):
            printer.write(f": {op[type]}")
        functions.write_body(printer, op)

    return Piece(read, write)


@directive
def _callee(name: str) -> Piece:
    """`@f(%a)` or `%pointer(%a)`."""

    def read(parser: Parser, draft: Draft) -> None:
        pointer = [parser.name()] if parser.at("%") else []
        if not pointer:
            draft.props[name] = parser.symbol()
        draft.operands["arguments"] = pointer + parser.bracketed("()", parser.name)

    def write(printer: Printer, op: Operation) -> None:
        arguments = op.group("arguments")
        callee = printer.name(arguments.pop(0)) if op[name] is None else SYMBOL_REF.text(op[name])
        printer.write(f"{callee}({printer.names(arguments)})")

    return Piece(read, write)


@directive
def _call_type(*_: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        types = [] if parser.token == "(" else [parser.type()]
        if types:
            parser.expect(",")
        header = functions.read_header(parser, draft)
        draft.types["arguments"] = types + list(header.inputs)
        draft.results = [type for type in header.results if type is not void]

    def write(printer: Printer, op: Operation) -> None:
        types = list(types_of(op.group("arguments")))
        printer.write(f"{types.pop(0)}," if op["callee"] is None else "")
        if op["arg_attrs"]:
            pairs = zip(types, op["arg_attrs"], strict=False)
            printer.write(f"({joined(f'{a} {b}' if b.items else a for a, b in pairs)})")
        else:
            printer.write(f"({joined(types)})")
        attributes = f" {op['res_attrs'][0]}" if op["res_attrs"] else ""
        result = f"{op.result.type}{attributes}" if op.results else ""
        printer.write(f"-> {result}" if result and not attributes else f"-> ({result})")

    return Piece(read, write)


def _verify_function(op: Operation) -> None:
    type = op["function_type"]
    functions.check_header(op, type.inputs, type.results)
    if functions.has_body(op):
        expect_types(op, "entry arguments", types_of(op.body.args), type.inputs)


def _verify_return(op: Operation) -> None:
    if op.parent and op.parent.name == "llvm.mlir.global":
        expect_types(op, "operands", types_of(op.operands), [op.parent["global_type"]])
    else:
        verify_return(op)


def _verify_global(op: Operation) -> None:
    if not is_llvm(op["global_type"]):
        raise op.error(f"needs an LLVM type, but got {op['global_type']}")
    if op["value"] is not None and functions.has_body(op):
        raise op.error("cannot have both a value and an initialiser")


def _verify_call(op: Operation, symbols: Symbols) -> None:
    arguments = types_of(op.group("arguments"))
    if op["callee"] is None:
        if not arguments or not isinstance(arguments[0], PointerType):
            raise op.error("needs a callee: a symbol or a pointer")
        return
    type = symbols.resolve(op, op["callee"], "llvm.func")["function_type"]
    fixed = arguments[: len(type.inputs)] if type.is_variadic else arguments
    expect_types(op, "arguments", fixed, type.inputs)
    expect_types(op, "results", types_of(op.results), type.results)


def _verify_address(op: Operation, symbols: Symbols) -> None:
    target = symbols.resolve(op, op["global_name"], "llvm.mlir.global", "llvm.func")
    expect_types(op, "type", [op.result.type], [PointerType(target.props.get("addr_space", 0))])


def _define_structors(kind: str) -> None:
    def verify(op: Operation, symbols: Symbols) -> None:
        if len(op[kind]) != len(op["priorities"]):
            raise op.error("needs one priority for each function")
        for name in op[kind]:
            if symbols.resolve(op, name, "llvm.func")["function_type"].inputs:
                raise op.error(f"names '@{name}', which has parameters")

    define(
        f"llvm.mlir.global_{kind}",
        "",
        f"{kind} = ${kind} , priorities = $priorities , data = $data attrs",
        props={kind: ListOf(SYMBOL_REF), "priorities": ListOf(I32), "data": ANY},
        parents="builtin.module",
        verify_symbols=verify,
    )


define(
    "llvm.func",
    "",
    "keywords($linkage,$visibility_,$unnamed_addr,$CConv) $sym_name"
    f" llvm_header($function_type,$arg_attrs,$res_attrs) {_COMDAT} attributes function_body()",
    props={
        **_SYMBOL,
        "function_type": _FUNCTION_TYPE,
        "sym_visibility": VISIBILITY,
        "CConv": _CONVENTION,
        "arg_attrs": DICTIONARIES,
        "res_attrs": DICTIONARIES,
        "passthrough": ListOf(ANY).optional(),
        "memory_effects": ANY.optional(),
        **dict.fromkeys(FUNCTION_FLAGS, UNIT),
    },
    traits="function isolated",
    regions="body?",
    parents="builtin.module gpu.module",
    verify=_verify_function,
    effects=NO_EFFECTS,
)
define(
    "llvm.return",
    "value?: llvm",
    "attrs [[ $value : type($value) ]]",
    traits="terminator",
    parents="llvm.func llvm.mlir.global",
    verify=_verify_return,
    effects=NO_EFFECTS,
)
define(
    "llvm.mlir.global",
    "",
    "keywords($linkage,$visibility_) ?thread_local=thread_local_ keywords($unnamed_addr) ?constant"
    f" $sym_name ~ global_value($value) {_COMDAT} attrs global_type($global_type)",
    props={
        **_SYMBOL,
        "unnamed_addr": _SYMBOL["unnamed_addr"].optional("none"),
        "global_type": TYPE,
        "constant": UNIT,
        "thread_local_": UNIT,
        "externally_initialized": UNIT,
        "value": ANY.optional(),
        "addr_space": I32.optional(0),
    },
    traits="isolated",
    regions="initializer?",
    parents="builtin.module gpu.module",
    verify=_verify_global,
    effects=NO_EFFECTS,
    flow=NO_FLOW,
)
define(
    "llvm.mlir.addressof",
    "-> result: pointer",
    "$global_name attrs : type($result)",
    props={"global_name": SYMBOL_REF},
    traits="pure",
    verify_symbols=_verify_address,
    effects=Effects(allocates="static"),
)
define(
    "llvm.call",
    _CALL_SIGNATURE,
    "keywords($CConv,$TailCallKind) callee($callee) [[ vararg ~ ( $var_callee_type ) ]] attrs"
    " : call_type($arg_attrs,$res_attrs)",
    props={
        **_CALL,
        "callee": SYMBOL_REF.optional(),
        "var_callee_type": _FUNCTION_TYPE.optional(),
        "CConv": _CONVENTION,
        "TailCallKind": TAIL_CALL,
        "arg_attrs": DICTIONARIES,
        "res_attrs": DICTIONARIES,
        "memory_effects": ANY.optional(),
        **dict.fromkeys(FUNCTION_FLAGS, UNIT),
    },
    verify_symbols=_verify_call,
    call=Call(lambda op: op.group("arguments")[op["callee"] is None :]),
)
define(
    "llvm.call_intrinsic",
    _CALL_SIGNATURE,
    "$intrin ~ ( $arguments ) attrs : signature",
    props={**_CALL, "intrin": STRING},
)
_define_structors("ctors")
_define_structors("dtors")
