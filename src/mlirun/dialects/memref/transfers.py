"""Hints about memory, and copies that upstream models as DMA."""

from __future__ import annotations

from typing import NamedTuple

from mlirun.dialects.slices import verify_indices
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.effects import memrefs
from mlirun.ir.interfaces import Effects
from mlirun.ir.verifier import expect_types
from mlirun.support.text import joined
from mlirun.syntax.declare import define
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import BOOL, I32

PREFETCH = (
    "either($isWrite,read,write) , locality ~ < $localityHint > , either($isDataCache,instr,data)"
)
PREFETCH_PROPERTIES = {"isWrite": BOOL, "localityHint": I32, "isDataCache": BOOL}


@directive
def _either(flag: str, if_false: str, if_true: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        if parser.token not in (if_false, if_true):
            raise parser.unexpected(f"'{if_false}' or '{if_true}'")
        draft.props[flag] = parser.advance() == if_true

    return Piece(read, lambda printer, op: printer.write(if_true if op[flag] else if_false))


class Place(NamedTuple):
    memref: Value
    indices: list[Value]


def dma_operands(op: Operation) -> tuple[list[Place], list[Value]]:
    """The memrefs, each with the indices behind it, and the other operands."""
    places, others, at = [], [], 0
    while at < len(op.operands):
        value, at = op.operands[at], at + 1
        if isinstance(value.type, t.MemRefType):
            places.append(Place(value, op.operands[at : at + value.type.rank]))
            at += value.type.rank
        else:
            others.append(value)
    return places, others


def _read_dma(parser: Parser, draft: Draft) -> None:
    def operand() -> None:
        names.append(parser.name())
        if parser.token == "[":
            memrefs.append(len(names) - 1)
            names.extend(parser.bracketed("[]", parser.name))

    names = draft.operands["operands"] = []
    memrefs: list[int] = []
    parser.separated(operand)
    parser.attributes(draft)
    parser.expect(":")
    start, written = parser.start, parser.types()
    if len(written) != len(memrefs):
        raise parser.error("expected one type for each memref", start)
    types = dict(zip(memrefs, written, strict=True))
    draft.types["operands"] = [types.get(at, t.index) for at in range(len(names))]


def _write_dma(printer: Printer, op: Operation) -> None:
    places, others = dma_operands(op)
    parts = [f"{printer.name(memref)}[{printer.names(indices)}]" for memref, indices in places]
    parts.insert(2, printer.name(others[0]))
    printer.write(joined([*parts, *map(printer.name, others[1:])]))
    printer.attributes(op)
    printer.write(f": {joined(place.memref.type for place in places)}")


def _verify_dma(op: Operation) -> None:
    places, others = dma_operands(op)
    shapes = ((3, 1), (3, 3)) if op.name == "memref.dma_start" else ((1, 1),)
    if (len(places), len(others)) not in shapes:
        raise op.error("has the wrong number of operands")
    types = [t.as_memref(place.memref.type) for place in places]
    indices = [value for place in places for value in place.indices] + others
    wanted = [t.index] * (sum(type.rank for type in types) + len(others))
    expect_types(op, "indices and counts", types_of(indices), wanted)
    if len({type.element for type in types[:2]}) > 1:
        raise op.error("needs equal element types at both ends")


def _dma_targets(op: Operation) -> list[Value]:
    """The tag, and in a start the memref before that."""
    return memrefs(op.operands)[-2:]


DMA_EFFECTS = Effects(reads="operands", writes=_dma_targets)


def _verify_distinct(op: Operation) -> None:
    if not op.operands:
        raise op.error("needs at least one memref")


define(
    "memref.prefetch",
    "memref: memref, indices*: index",
    f"$memref ~ [ $indices ] , {PREFETCH} attrs : type($memref)",
    props=PREFETCH_PROPERTIES,
    verify=verify_indices,
    effects=Effects(inspects="memref"),
)
define(
    "memref.distinct_objects",
    "memrefs*: memref -> results*: memref",
    "$memrefs attrs : type($memrefs)",
    traits="pure",
    verify=_verify_distinct,
    infer=lambda operands, _: types_of(operands),
    effects=Effects(views="memrefs"),
)
define(
    ("memref.dma_start", "memref.dma_wait"),
    "operands*: any",
    (_read_dma, _write_dma),
    verify=_verify_dma,
    effects=DMA_EFFECTS,
)
