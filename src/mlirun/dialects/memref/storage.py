"""Ops that allocate, read and write memory."""

from __future__ import annotations

from mlirun.dialects.memref import patterns
from mlirun.dialects.scf import verify_no_arguments
from mlirun.dialects.slices import agree, verify_indices
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT as UNINITIALIZED
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import NO_EFFECTS, NO_FLOW, OF_REGIONS, YIELDS, Effects
from mlirun.ir.symbols import Symbols
from mlirun.ir.verifier import expect_types
from mlirun.support.errors import count
from mlirun.syntax.declare import define
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.literals import ELEMENTS_KEYWORDS, parse_elements
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import (
    ALIGNMENT,
    ANY,
    BOOL,
    SYMBOL_NAME,
    SYMBOL_REF,
    UNIT,
    VISIBILITY,
    Enum,
    Property,
)

ACCESS_PROPERTIES = {"nontemporal": BOOL.optional(), "alignment": ALIGNMENT}
ALLOCATION = "( $dynamicSizes ) [[ ~ [ $symbolOperands ] ]] attrs : type($memref)"

ATOMIC_KINDS = (
    "addf addi andi assign maximumf maxnumf maxs maxu minimumf minnumf mins minu mulf muli ori xori"
)


def verify_allocation(op: Operation) -> None:
    type = t.as_memref(op.result.type)
    if len(op.group("dynamicSizes")) != type.shape.count(None):
        raise op.error(f"needs {count(type.shape.count(None), 'dynamic size')} for {type}")


def verify_same_elements(op: Operation, first: Type, second: Type) -> None:
    a, b = t.as_any_memref(first), t.as_any_memref(second)
    if a.element is not b.element:
        raise op.error(f"needs equal element types, but got {a} and {b}")
    if isinstance(a, t.MemRefType) and isinstance(b, t.MemRefType) and not agree(a.shape, b.shape):
        raise op.error(f"needs equal shapes, but got {a} and {b}")


def _verify_atomic(op: Operation) -> None:
    verify_indices(op)
    kind, type = op["kind"], op.result.type
    wanted = t.FloatType if kind.endswith("f") else t.IntegerType
    if not isinstance(type, t.FloatType | t.IntegerType if kind == "assign" else wanted):
        raise op.error(f"of kind '{kind}' cannot work on {type}")


def _verify_generic_atomic(op: Operation) -> None:
    verify_indices(op)
    expect_types(op, "body arguments", types_of(op.body.args), types_of(op.results))


def _verify_region_results(op: Operation) -> None:
    assert op.parent is not None
    expect_types(op, "operands", types_of(op.operands), types_of(op.parent.results))


def _verify_realloc(op: Operation) -> None:
    old, new = t.as_memref(op.operands[0].type), t.as_memref(op.result.type)
    if old.rank != 1 or new.rank != 1 or old.layout or new.layout or old.element is not new.element:
        raise op.error("needs two plain memrefs of rank 1 with equal element types")
    if len(op.group("size")) != new.shape.count(None):
        raise op.error("takes a size exactly if its result's is dynamic")


@directive
def _initial_value(type: str, value: str) -> Piece:
    """`= dense<1.0>` without its type, `= uninitialized`, or nothing."""

    def read(parser: Parser, draft: Draft) -> None:
        memref = draft.props[type]
        if not parser.accept("="):
            return
        if parser.accept("uninitialized"):
            draft.props[value] = UNINITIALIZED
            return
        if parser.token not in ELEMENTS_KEYWORDS:
            raise parser.unexpected("'dense', 'dense_resource', 'sparse' or 'uninitialized'")
        tensor = t.TensorType(memref.shape, memref.element)
        draft.props[value] = parse_elements(parser, tensor, parser.resources)

    def write(printer: Printer, op: Operation) -> None:
        if op[value] is not None:
            text = str(op[value]).rpartition(" : ")[0]
            printer.write(f"= {text or 'uninitialized'}")

    return Piece(read, write)


def _verify_global(op: Operation) -> None:
    type, value = op["type"], op["initial_value"]
    if type.count is None:
        raise op.error("needs a static shape")
    tensor = t.TensorType(type.shape, type.element)
    if value not in (None, UNINITIALIZED) and not (
        isinstance(value, DenseAttr) and value.type is tensor
    ):
        raise op.error(f"needs an initial value of type {tensor}")


def _verify_get_global(op: Operation, symbols: Symbols) -> None:
    target = symbols.resolve(op, op["name"], "memref.global")
    expect_types(op, "type", [op.result.type], [target["type"]])


for _name, _effects in (
    ("alloc", Effects(allocates="heap")),
    ("alloca", Effects(allocates="stack")),
):
    define(
        f"memref.{_name}",
        "dynamicSizes*: index, symbolOperands*: index -> memref: memref",
        f"~ {ALLOCATION}",
        props={"alignment": ALIGNMENT},
        verify=verify_allocation,
        effects=_effects,
        patterns=[patterns.drop_unread_buffer],
    )
define(
    "memref.realloc",
    "source: memref, size?: index -> result: memref",
    "$source [[ ~ ( $size ) ]] attrs : type($source) to type($result)",
    props={"alignment": ALIGNMENT},
    verify=_verify_realloc,
    effects=Effects(reads="source", frees="source", allocates="heap"),
)
define(
    "memref.dealloc",
    "memref: buffer",
    "$memref attrs : type($memref)",
    effects=Effects(frees="memref"),
)
define(
    "memref.alloca_scope",
    "-> results*: any",
    "arrow_results() $body attrs",
    traits="allocation_scope single_block",
    regions="body",
    ends_with="memref.alloca_scope.return",
    implicit_terminator=True,
    verify=verify_no_arguments,
    effects=OF_REGIONS,
    flow=YIELDS,
    patterns=[patterns.inline_scope],
)
define(
    "memref.alloca_scope.return",
    "values*: any",
    "attrs [[ $values : type($values) ]]",
    traits="terminator",
    parents="memref.alloca_scope",
    verify=_verify_region_results,
    effects=NO_EFFECTS,
)
define(
    "memref.load",
    "memref: MemRef, indices*: index -> result: element(MemRef)",
    "$memref ~ [ $indices ] attrs : type($memref)",
    props=ACCESS_PROPERTIES,
    verify=verify_indices,
    effects=Effects(reads="memref"),
    patterns=[patterns.skip_cast],
)
define(
    "memref.store",
    "value: element(MemRef), memref: MemRef, indices*: index",
    "$value , $memref ~ [ $indices ] attrs : type($memref)",
    props=ACCESS_PROPERTIES,
    verify=verify_indices,
    effects=Effects(writes="memref", keeps="value"),
    patterns=[patterns.skip_cast],
)
define(
    "memref.copy",
    "source: buffer, target: buffer",
    "$source , $target attrs : type($source) to type($target)",
    verify=lambda op: verify_same_elements(op, *types_of(op.operands)),
    effects=Effects(reads="source", writes="target"),
    patterns=[patterns.drop_copy_to_itself],
)
define(
    "memref.atomic_rmw",
    "value: element(MemRef), memref: MemRef, indices*: index -> result: element(MemRef)",
    "$kind $value , $memref ~ [ $indices ] attrs"
    " : ( type($value) , type($memref) ) -> type($result)",
    props={"kind": Enum(ATOMIC_KINDS, t.i64)},
    verify=_verify_atomic,
    effects=Effects(reads="memref", writes="memref", is_atomic=True),
)
define(
    "memref.generic_atomic_rmw",
    "memref: MemRef, indices*: index -> result: element(MemRef)",
    "$memref ~ [ $indices ] : type($memref) $body attrs",
    traits="single_block",
    regions="body",
    ends_with="memref.atomic_yield",
    verify=_verify_generic_atomic,
    effects=Effects(reads="memref", writes="memref", is_atomic=True, regions=True),
    flow=NO_FLOW,
)
define(
    "memref.atomic_yield",
    "value: any",
    "$value attrs : type($value)",
    traits="terminator",
    parents="memref.generic_atomic_rmw",
    verify=_verify_region_results,
    effects=NO_EFFECTS,
)
define(
    "memref.global",
    "",
    "[[ $sym_visibility ]] ?constant $sym_name : $type initial_value($type,$initial_value) attrs",
    props={
        "sym_name": SYMBOL_NAME,
        "sym_visibility": VISIBILITY,
        "type": Property("a ranked memref type", t.MemRefType),
        "initial_value": ANY.optional(),
        "constant": UNIT,
        "alignment": ALIGNMENT,
    },
    parents="builtin.module gpu.module",
    verify=_verify_global,
    effects=NO_EFFECTS,
)
define(
    "memref.get_global",
    "-> result: memref",
    "$name : type($result) attrs",
    props={"name": SYMBOL_REF},
    traits="pure",
    verify_symbols=_verify_get_global,
    effects=Effects(allocates="static"),
)
