"""Ops with which the host manages device memory and waits."""

from __future__ import annotations

from mlirun.dialects.gpu.attributes import TOKEN
from mlirun.dialects.memref.storage import ALLOCATION, verify_allocation, verify_same_elements
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.effects import effects_of
from mlirun.ir.interfaces import Effects
from mlirun.syntax.declare import define, family
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import UNIT

AFTER = "after*: token"
GIVES_TOKEN = "token?: token"


def token_of(op: Operation) -> Value | None:
    """The token that an op gives if it is `async`."""
    return op.results[-1] if op.results and op.results[-1].type is TOKEN else None


def queued_effects(op: Operation) -> Effects | None:
    """Those of an op that the device does and that can take tokens. None for any other."""
    effects = effects_of(op) if "after" in op.definition.positions else None
    return effects if effects and effects.is_queued else None


@directive
def dependencies() -> Piece:
    """`async [%t0, %t1]`; either half may be missing."""

    def read(parser: Parser, draft: Draft) -> None:
        if parser.accept("async"):
            draft.types["token"] = [TOKEN]
        if parser.token == "[":
            draft.operands["after"] = parser.bracketed("[]", parser.name)

    def write(printer: Printer, op: Operation) -> None:
        printer.write("async" if token_of(op) else "")
        if after := op.group("after"):
            printer.write(f"[{printer.names(after)}]")

    return Piece(read, write)


define("gpu.wait", f"{AFTER} -> {GIVES_TOKEN}", "dependencies() attrs", effects=Effects(waits=True))
define(
    "gpu.alloc",
    f"{AFTER}, dynamicSizes*: index, symbolOperands*: index -> memref: memref, {GIVES_TOKEN}",
    f"dependencies() ?host_shared=hostShared {ALLOCATION}",
    props={"hostShared": UNIT},
    verify=verify_allocation,
    effects=lambda op: Effects(
        allocates="shared" if op["hostShared"] else "device", is_queued=True
    ),
)
define(
    "gpu.dealloc",
    f"{AFTER}, memref: memref -> {GIVES_TOKEN}",
    "dependencies() $memref attrs : type($memref)",
    effects=Effects(frees="memref", is_queued=True),
)
define(
    "gpu.memcpy",
    f"{AFTER}, dst: memref, src: memref -> {GIVES_TOKEN}",
    "dependencies() $dst , $src : type($dst) , type($src) attrs",
    verify=lambda op: verify_same_elements(op, *types_of(op.operands[-2:])),
    effects=Effects(reads="src", writes="dst", is_queued=True),
)
define(
    "gpu.memset",
    f"{AFTER}, dst: MemRef, value: element(MemRef) -> {GIVES_TOKEN}",
    "dependencies() $dst , $value : type($dst) , type($value) attrs",
    effects=Effects(writes="dst", keeps="value", is_queued=True),
)
define(
    family("gpu", "host_register host_unregister"),
    "memref: unranked",
    "$memref attrs : type($memref)",
    effects=Effects(inspects="memref", waits=True),
)
define("gpu.set_default_device", "ordinal: i32", "attrs $ordinal", effects=Effects(waits=True))


def is_fillable(type: Type) -> bool:
    return t.is_number(type) and t.bit_width(type) in (16, 32)
