"""The async dialect: tasks, and the runtime and coroutine ops that they are lowered to."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from mlirun.dialects import func
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import NO_EFFECTS, Call, Effects, Flow, Link
from mlirun.ir.signature import CONCRETE_TYPES, TYPE_CLASSES, TypeClass
from mlirun.ir.symbols import Symbols
from mlirun.ir.types import DialectType, result_list
from mlirun.ir.verifier import expect_types
from mlirun.support.location import Location
from mlirun.support.text import joined
from mlirun.syntax import functions
from mlirun.syntax.attribute_parser import TYPE_PARSERS, AttributeParser
from mlirun.syntax.declare import define, family
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import SYNTAX, Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import DICTIONARIES, I64, SYMBOL_REF


@dataclass(frozen=True, eq=False)
class ValueType(Type):
    payload: Type

    @property
    def holds_memory(self) -> bool:  # type: ignore[override]
        return self.payload.holds_memory

    def __str__(self) -> str:
        return f"!async.value<{self.payload}>"


def _plain_type(name: str, in_signatures: str) -> Type:
    type = CONCRETE_TYPES[in_signatures] = DialectType(name)
    TYPE_PARSERS[name] = lambda _: type
    return type


def _parse_value_type(parser: AttributeParser) -> ValueType:
    parser.expect("<")
    payload = parser.type()
    parser.expect(">")
    return ValueType(payload)


TYPE_PARSERS["async.value"] = _parse_value_type
TOKEN, GROUP = _plain_type("async.token", "done"), _plain_type("async.group", "group")
ID, HANDLE, STATE = (_plain_type(f"async.coro.{x}", f"coro_{x}") for x in ("id", "handle", "state"))


def is_future(type: Type) -> bool:
    return type is TOKEN or isinstance(type, ValueType)


def is_counted(type: Type) -> bool:
    """Whether values of this type are references to an object of the runtime."""
    return type is GROUP or is_future(type)


def payloads(types: Iterable[Type]) -> list[Type]:
    return [type.payload for type in types if isinstance(type, ValueType)]


TYPE_CLASSES["promised"] = TypeClass("an !async.value", lambda x: isinstance(x, ValueType))
TYPE_CLASSES["future"] = TypeClass("an !async.token or !async.value", is_future)
TYPE_CLASSES["counted"] = TypeClass("an async token, value or group", is_counted)


def _read_execute(parser: Parser, draft: Draft) -> None:
    def operand() -> None:
        draft.operands.setdefault("values", []).append(parser.name())
        parser.expect("as")
        name, type = parser.argument()
        if not isinstance(type, ValueType):
            raise parser.error(f"expected an !async.value, but got {type}", name.offset)
        draft.types.setdefault("values", []).append(type)
        draft.arguments = [*draft.arguments, (name, type.payload)]

    if parser.token == "[":
        draft.operands["dependencies"] = parser.bracketed("[]", parser.name)
    if parser.token == "(":
        parser.bracketed("()", operand)
    draft.results = [TOKEN, *(parser.result_types() if parser.accept("->") else ())]
    parser.attributes(draft, keyword=True)
    body = parser.region(draft, draft.arguments).blocks[-1]
    if body.last is None or not body.last.has("terminator"):
        Builder(Location(parser.source, parser.previous_end - 1), body).op("async.yield")


def _write_execute(printer: Printer, op: Operation) -> None:
    if dependencies := op.group("dependencies"):
        printer.write(f"[{printer.names(dependencies)}]")
    if values := op.group("values"):
        pairs = zip(values, op.body.args, strict=True)
        texts = (f"{printer.name(x)} as {printer.name(inner)}: {x.type}" for x, inner in pairs)
        printer.write(f"({joined(texts)})")
    if op.results[1:]:
        printer.write(f"-> {result_list(types_of(op.results[1:]))}")
    printer.attributes(op, keyword=True)
    printer.region(op.regions[0], entry_arguments=False)


def _verify_execute(op: Operation) -> None:
    wanted = payloads(types_of(op.group("values")))
    expect_types(op, "body arguments", types_of(op.body.args), wanted)
    if op.body.terminator.name != "async.yield":
        raise op.body.terminator.error("cannot end an 'async.execute'; use 'async.yield'")


def _links(task: Operation) -> list[Link]:
    return [
        (task.group("values"), task.body.args),
        (task.body.terminator.operands, task.results[1:]),
    ]


def _verify_exit(op: Operation) -> None:
    task = op.parent
    assert task is not None
    results = task["function_type"].results if task.name == "async.func" else types_of(task.results)
    expect_types(op, "operands", types_of(op.operands), payloads(results))


def _read_function(parser: Parser, draft: Draft) -> None:
    outer, parser.default_dialects = parser.default_dialects, ("async", *parser.default_dialects)
    func.read_function(parser, draft)
    parser.default_dialects = outer


def _verify_function(op: Operation) -> None:
    type = op["function_type"]
    functions.check_header(op, type.inputs, type.results)
    if functions.has_body(op):
        expect_types(op, "entry arguments", types_of(op.body.args), type.inputs)
    if not type.results or not all(map(is_future, type.results)) or TOKEN in type.results[1:]:
        raise op.error("must give an !async.token, some !async.value, or the token and then values")


def _verify_call(op: Operation, symbols: Symbols) -> None:
    type = symbols.resolve(op, op["callee"], "async.func")["function_type"]
    expect_types(op, "arguments", types_of(op.operands), type.inputs)
    expect_types(op, "results", types_of(op.results), type.results)


def _verify_store(op: Operation) -> None:
    value, storage = op.operands
    expect_types(op, "a value of type", [value.type], payloads([storage.type]))


def _verify_count(op: Operation) -> None:
    if op["count"] < 1:
        raise op.error("needs a positive count")


@directive
def _storage_type() -> Piece:
    """`<f32>`, which is short for `!async.value<f32>`."""

    def read(parser: Parser, draft: Draft) -> None:
        type = _parse_value_type(parser) if parser.token == "<" else parser.type()
        draft.types["storage"] = [type]
        if "value" in draft.operands and isinstance(type, ValueType):
            draft.types["value"] = [type.payload]

    return Piece(read, lambda printer, op: printer.write(str(op.operand("storage").type)))


@directive
def _bare_successors() -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        draft.successors = parser.separated(parser.successor)

    return Piece(read, lambda printer, op: printer.write(joined(map(printer.name, op.successors))))


_OF_OPERAND = "$operand attrs : type($operand)"
_EXIT = "attrs [[ $values : type($values) ]]"

define(
    "async.execute",
    "dependencies*: done, values*: promised -> token: done, results*: promised",
    (_read_execute, _write_execute),
    traits="allocation_scope single_block",
    regions="body",
    ends_with="async.yield",
    verify=_verify_execute,
    effects=Effects(regions=True, runs_tasks=True),
    flow=Flow(_links),
)
for _name, _parent in (("async.yield", "async.execute"), ("async.return", "async.func")):
    define(
        _name,
        "values*: any",
        _EXIT,
        traits="terminator",
        parents=_parent,
        verify=_verify_exit,
        effects=NO_EFFECTS,
    )
define(
    "async.func",
    "",
    (_read_function, func.write_function),
    props=SYNTAX["func.func"].properties,
    traits="function isolated",
    regions="body?",
    parents="builtin.module",
    ends_with="async.return",
    verify=_verify_function,
    effects=NO_EFFECTS,
)
define(
    "async.call",
    "arguments*: any -> results*: future",
    "$callee ~ ( $arguments ) attrs : signature",
    props={"callee": SYMBOL_REF, "arg_attrs": DICTIONARIES, "res_attrs": DICTIONARIES},
    verify_symbols=_verify_call,
    call=Call("arguments"),
)
define(
    "async.await",
    "operand: future -> result?: any",
    "$operand : type($operand) attrs",
    infer=lambda operands, _: payloads(types_of(operands)),
    effects=Effects(views="operand", runs_tasks=True),
)
define("async.await_all", "operand: group", "$operand attrs")
define(
    family("async", "create_group runtime.create_group"),
    "size: index -> result: group",
    "$size : type($result) attrs",
)
for _name, _end in (("", ": type($operand) attrs"), ("runtime.", "attrs : type($operand)")):
    define(
        f"async.{_name}add_to_group",
        "operand: future, group: group -> rank: index",
        f"$operand , $group {_end}",
        effects=Effects(inspects="operand", runs_tasks=True),
    )

define("async.coro.id", "-> id: coro_id", "attrs")
define("async.coro.begin", "id: coro_id -> handle: coro_handle", "$id attrs")
define("async.coro.free", "id: coro_id, handle: coro_handle", "$id , $handle attrs")
define("async.coro.save", "handle: coro_handle -> state: coro_state", "$handle attrs")
define(family("async", "coro.end runtime.resume"), "handle: coro_handle", "$handle attrs")
define(
    "async.coro.suspend",  # Goes to its blocks when suspended, when resumed, and when destroyed.
    "state: coro_state",
    "$state , bare_successors() attrs",
    traits="terminator",
    successors=3,
)

define("async.runtime.create", "-> result: future", "attrs : type($result)")
define("async.runtime.num_worker_threads", "-> result: index", "attrs : type($result)")
define(family("async.runtime", "set_available set_error"), "operand: future", _OF_OPERAND)
define("async.runtime.is_error", "operand: counted -> result: i1", _OF_OPERAND)
define("async.runtime.await", "operand: counted", _OF_OPERAND)
define(
    "async.runtime.await_and_resume",
    "operand: counted, handle: coro_handle",
    "$operand , $handle attrs : type($operand)",
)
define(
    "async.runtime.store",
    "value: any, storage: promised",
    "$value , $storage attrs : storage_type()",
    verify=_verify_store,
    effects=Effects(keeps="value", inspects="storage", runs_tasks=True),
)
define(
    "async.runtime.load",
    "storage: promised -> result: any",
    "$storage attrs : storage_type()",
    infer=lambda operands, _: payloads(types_of(operands)),
    effects=Effects(views="storage"),
)
define(
    family("async.runtime", "add_ref drop_ref"),
    "operand: counted",
    _OF_OPERAND,
    props={"count": I64},
    verify=_verify_count,
)
