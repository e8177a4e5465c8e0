"""Affine ops that read and write memory."""

from __future__ import annotations

from typing import NamedTuple

from mlirun.dialects.affine.maps import InlineMap, inline_texts, verify_inputs
from mlirun.dialects.memref.transfers import DMA_EFFECTS, PREFETCH, PREFETCH_PROPERTIES
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.interfaces import Effects
from mlirun.ir.verifier import expect_types
from mlirun.support.errors import count
from mlirun.support.text import joined
from mlirun.syntax.declare import define
from mlirun.syntax.op_syntax import Draft, Name
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import AFFINE_MAP

_PLACE = "$memref ~ subscripts($map,$inputs)"
_MAP = {"map": AFFINE_MAP}
_DMA_MAPS = {"affine.dma_start": ("src_map", "dst_map", "tag_map"), "affine.dma_wait": ("tag_map",)}


def _verify_access(op: Operation) -> None:
    map, memref = op["map"], t.as_memref(op.operand("memref").type)
    verify_inputs(op, map, op.group("inputs"))
    if len(map.results) != memref.rank:
        raise op.error(f"needs {count(memref.rank, 'subscript')} for {memref}")
    if "vector" in op.name:
        vector = t.as_vector((op.result if op.results else op.operands[0]).type)
        if vector.element is not memref.element:
            raise op.error(f"cannot move {vector} to or from {memref}")


class Place(NamedTuple):
    memref: Value
    map: AffineMap
    inputs: list[Value]


def dma_parts(op: Operation) -> tuple[list[Place], list[Value]]:
    """The places that a DMA op names, and the counts behind them."""
    places, rest = [], op.operands
    for name in _DMA_MAPS[op.name]:
        map = op.attrs.get(name)
        if not isinstance(map, AffineMap) or len(rest) < 2 + map.dims + map.symbols:
            raise op.error(f"needs the map '{name}', with its memref and operands")
        end = 1 + map.dims + map.symbols
        places.append(Place(rest[0], map, rest[1:end]))
        rest = rest[end:]
    return places, rest


def _read_dma(parser: Parser, draft: Draft) -> None:
    names: list[Name] = []
    memrefs = []
    for name in _DMA_MAPS[draft.syntax.definition.name]:
        memrefs.append(len(names))
        names.append(parser.name())
        inline = InlineMap(parser)
        draft.attrs[name], inputs = inline.finish(parser.bracketed("[]", inline.expression))
        names += inputs
        parser.expect(",")
    names += parser.separated(parser.name)
    types: list[Type] = [t.index] * len(names)
    for at in memrefs:
        parser.expect("," if at else ":")
        types[at] = parser.type()
    draft.operands["operands"], draft.types["operands"] = names, types


def _write_dma(printer: Printer, op: Operation) -> None:
    places, counts = dma_parts(op)
    for memref, map, inputs in places:
        printer.write(f"{printer.name(memref)}[{joined(inline_texts(printer, map, inputs))}],")
    printer.write(f"{printer.names(counts)} : {joined(place.memref.type for place in places)}")


def _verify_dma(op: Operation) -> None:
    places, counts = dma_parts(op)
    if len(counts) not in (1, len(places)):
        raise op.error("has the wrong number of operands")
    for memref, map, inputs in places:
        if not isinstance(memref.type, t.MemRefType) or len(map.results) != memref.type.rank:
            raise op.error(f"cannot index {memref.type} with {map}")
        indices = inputs + counts
        expect_types(op, "indices and counts", types_of(indices), [t.index] * len(indices))
    if len({t.as_memref(place.memref.type).element for place in places[:2]}) > 1:
        raise op.error("needs equal element types at both ends")


define(
    _DMA_MAPS, "operands*: any", (_read_dma, _write_dma), verify=_verify_dma, effects=DMA_EFFECTS
)
define(
    "affine.load",
    "memref: MemRef, inputs*: index -> result: element(MemRef)",
    f"{_PLACE} attrs : type($memref)",
    props=_MAP,
    verify=_verify_access,
    effects=Effects(reads="memref"),
)
define(
    "affine.store",
    "value: element(MemRef), memref: MemRef, inputs*: index",
    f"$value , {_PLACE} attrs : type($memref)",
    props=_MAP,
    verify=_verify_access,
    effects=Effects(writes="memref", keeps="value"),
)
define(
    "affine.vector_load",
    "memref: memref, inputs*: index -> result: vector",
    f"{_PLACE} attrs : type($memref) , type($result)",
    props=_MAP,
    verify=_verify_access,
    effects=Effects(reads="memref"),
)
define(
    "affine.vector_store",
    "value: vector, memref: memref, inputs*: index",
    f"$value , {_PLACE} attrs : type($memref) , type($value)",
    props=_MAP,
    verify=_verify_access,
    effects=Effects(writes="memref"),
)
define(
    "affine.prefetch",
    "memref: memref, inputs*: index",
    f"{_PLACE} , {PREFETCH} attrs : type($memref)",
    props=_MAP | PREFETCH_PROPERTIES,
    verify=_verify_access,
    effects=Effects(inspects="memref"),
)
