"""What all structured ops share: a nest of loops, a map into each operand, and a scalar body."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Dim, Expr, value_of
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.interfaces import NO_FLOW, Effects, Updates
from mlirun.ir.types import element_of
from mlirun.ir.verifier import expect_types
from mlirun.support.errors import count
from mlirun.support.text import joined
from mlirun.syntax.declare import define
from mlirun.syntax.op_syntax import Draft, Read, Write
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import Property


class Nest(NamedTuple):
    maps: Sequence[AffineMap]  # One for each operand.
    is_parallel: Sequence[bool]  # One for each loop.


NESTS: dict[str, Callable[[Operation], Nest]] = {}


def nest_of(op: Operation) -> Nest:
    return NESTS[op.name](op)


def inferred_nest(maps: Sequence[AffineMap]) -> Nest:
    """The nest in which the loops that the output leaves out are reductions."""
    return Nest(maps, [Dim(at) in maps[-1].results for at in range(maps[-1].dims)])


def selection(loops: int, kept: Sequence[int]) -> AffineMap:
    return AffineMap(loops, 0, tuple(map(Dim, kept)))


def ins_and_outs(op: Operation) -> tuple[list[Value], list[Value]]:
    if "outs" in op.definition.positions:
        return op.group("ins"), op.group("outs")
    half = len(op.operands) // 2  # `linalg.reduce` does not record where its outputs start.
    return op.operands[:half], op.operands[half:]


def shape_of(value: Value) -> tuple[t.Extent, ...]:
    return value.type.shape if isinstance(value.type, t.ArrayLikeType) else ()


def loop_sources(op: Operation, nest: Nest) -> list[tuple[Value, int]]:
    """For each loop, an operand and its dimension that give the extent: a static one if any."""
    found: dict[Expr, tuple[Value, int]] = {}
    for value, map in zip(op.operands, nest.maps, strict=True):
        for dim, expr in enumerate(map.results):
            known = found.get(expr)
            if known is None or (shape_of(known[0])[known[1]] is None and shape_of(value)[dim]):
                found[expr] = value, dim
    loops = [Dim(at) for at in range(len(nest.is_parallel))]
    for loop in loops:
        if loop not in found:
            raise op.error(f"has no operand whose shape gives the extent of loop {loop}")
    return [found[loop] for loop in loops]


def _verify_shapes(op: Operation, nest: Nest) -> None:
    extents = [shape_of(value)[dim] for value, dim in loop_sources(op, nest)]
    last = [extent - 1 for extent in extents if extent]
    for number, (value, map) in enumerate(zip(op.operands, nest.maps, strict=True)):
        for dim, (size, expr) in enumerate(zip(shape_of(value), map.results, strict=True)):
            which = f"dimension {dim} of operand {number}, {value.type}"
            if size is not None and isinstance(expr, Dim):
                if extents[expr.position] not in (None, size):
                    raise op.error(f"needs the size {extents[expr.position]} in {which}")
            elif size is not None and len(last) == len(extents):
                ends = value_of(expr, [0] * len(last)), value_of(expr, last)
                if min(ends) < 0 or max(ends) >= size:
                    raise op.error(f"reaches outside {which}")


def verify_results(op: Operation, outs: Sequence[Value]) -> None:
    kinds = {type(value.type) for value in outs}
    is_ranked = not any(isinstance(x.type, t.UnrankedTensorType) for x in op.operands)
    if not is_ranked or not (kinds <= {t.MemRefType} or kinds == {t.TensorType}):
        raise op.error("needs ranked memrefs or ranked tensors as its outputs")
    expect_types(op, "results", types_of(op.results), types_of(outs) * (t.TensorType in kinds))


def _verify(op: Operation) -> None:
    outs = ins_and_outs(op)[1]
    verify_results(op, outs)
    nest = nest_of(op)
    if len(nest.maps) != len(op.operands):
        raise op.error(f"needs {count(len(nest.maps), 'operand')}, one for each indexing map")
    for number, (value, map) in enumerate(zip(op.operands, nest.maps, strict=True)):
        if map.dims != len(nest.is_parallel) or map.symbols:
            raise op.error(f"has {count(len(nest.is_parallel), 'loop')}, which {map} does not suit")
        if len(map.results) != len(shape_of(value)):
            raise op.error(f"needs rank {len(map.results)} for operand {number}, not {value.type}")
    _verify_shapes(op, nest)
    elements = [element_of(value.type) for value in op.operands]
    expect_types(op, "body arguments", types_of(op.body.args), elements)
    exit = op.body.terminator
    expect_types(exit, "operands", types_of(exit.operands), [element_of(x.type) for x in outs])


def read_operands(parser: Parser, draft: Draft) -> list[Type]:
    """`ins(%a : f32) outs(%b : memref<4xf32>)`. Gives the element types."""
    elements: list[Type] = []
    for keyword in ("ins", "outs"):
        group = keyword if keyword in draft.syntax.definition.positions else "ins"
        if parser.accept(keyword):
            parser.expect("(")
            names, types = parser.names(), []
            if names:
                parser.expect(":")
                types = parser.types()
            parser.expect(")")
            draft.operands.setdefault(group, []).extend(names)
            draft.types.setdefault(group, []).extend(types)
            elements += map(element_of, types)
    for slot in draft.syntax.definition.operands:
        if not slot.arity and len(draft.operands.get(slot.name, ())) != 1:
            raise parser.error(f"expected one operand in '{slot.name}'", parser.previous_end)
    return elements


def write_operands(printer: Printer, op: Operation) -> None:
    for keyword, values in zip(("ins", "outs"), ins_and_outs(op), strict=True):
        if values:
            printer.write(f"{keyword}({printer.names(values)} : {joined(types_of(values))})")


def read_results(parser: Parser, draft: Draft) -> None:
    if parser.accept("->"):
        draft.results = parser.result_types() if parser.token == "(" else parser.types()


def write_results(printer: Printer, op: Operation) -> None:
    printer.write(f"-> {t.result_list(types_of(op.results))}" if op.results else "")


def _destinations(op: Operation) -> range:
    return range(len(op.operands))[len(op.operands) - len(op.results) :]


def _visits_each_once(op: Operation, at: int) -> bool:
    results = (nest := nest_of(op)).maps[at].results
    loops = {Dim(loop) for loop in range(len(nest.is_parallel))}
    return len(results) == len(loops) and set(results) == loops


def _is_in_step(op: Operation, read: int, written: int) -> bool:
    maps = nest_of(op).maps
    return maps[read] == maps[written] and _visits_each_once(op, written)


_UPDATES = Updates(
    _destinations,
    lambda op, at: not op.body.args[at].users and _visits_each_once(op, at),
    _is_in_step,
)
_ON_TENSORS = Effects(reads=lambda op: op.operands, regions=True)
_ON_MEMREFS = _ON_TENSORS._replace(writes=lambda op: ins_and_outs(op)[1])


def define_structured(
    name: str,
    nest: Callable[[Operation], Nest],
    syntax: tuple[Read, Write],
    props: Mapping[str, Property],
    operands: str = "ins*: any, outs*: any",
) -> None:
    NESTS[name] = nest
    define(
        name,
        f"{operands} -> results*: any",
        syntax,
        props=props,
        traits="single_block loop",
        regions="body",
        ends_with="linalg.yield",
        verify=_verify,
        effects=lambda op: _ON_TENSORS if op.results else _ON_MEMREFS,
        updates=_UPDATES,
        flow=NO_FLOW,
    )
