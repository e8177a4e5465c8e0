"""The structured ops that take any rank: generic, map, reduce, transpose and broadcast."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mlirun.dialects.linalg import bodies
from mlirun.dialects.linalg.model import (
    NESTS,
    Nest,
    define_structured,
    inferred_nest,
    ins_and_outs,
    nest_of,
    read_operands,
    read_results,
    selection,
    shape_of,
    write_operands,
    write_results,
)
from mlirun.ir.attributes import DictAttr
from mlirun.ir.core import Operation, Value
from mlirun.ir.definition import REGISTRY
from mlirun.ir.interfaces import NO_EFFECTS
from mlirun.ir.types import is_tensor
from mlirun.syntax.declare import define
from mlirun.syntax.op_syntax import SYNTAX, Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import AFFINE_MAP, I64, I64S, STRING, IteratorTypes, ListOf

_ITERATORS = IteratorTypes("linalg.iterator_type")


def _read_generic(parser: Parser, draft: Draft) -> None:
    parser.trait_attributes(draft)
    read_operands(parser, draft)
    if parser.accept("attrs"):
        parser.expect("=")
        parser.attributes(draft)
    parser.region(draft)
    read_results(parser, draft)


def _write_generic(printer: Printer, op: Operation) -> None:
    printer.write(_ITERATORS.dictionary(op.props, SYNTAX[op.name].properties))
    write_operands(printer, op)
    printer.write(f"attrs = {DictAttr.of(op.attrs)}" if op.attrs else "")
    printer.region(op.regions[0])
    write_results(printer, op)


def _read_payload(parser: Parser) -> Callable[..., Value]:
    """`{ arith.addf }`: gives a function that builds that op."""
    parser.expect("{")
    start, name = parser.start, parser.keyword("an op's name")
    definition = REGISTRY.find(name)
    if definition is None or definition.variadics or definition.regions:
        raise parser.error(f"'{name}' cannot be the whole body of this op", start)
    payload = Draft(SYNTAX[name])
    parser.attributes(payload)
    parser.expect("}")

    def build(b: bodies.Body, operands: list[Value], result: Value) -> Value:
        is_complete = payload.props.keys() >= set(payload.syntax.required)
        if len(operands) != len(definition.operands) or not is_complete:
            raise parser.error(f"'{name}' cannot take these operands alone", start)
        return b(name, *operands, to=result.type, attrs=payload.attrs, **payload.props)

    return build


def _read_with_list(key: str | None, has_body: bool, parser: Parser, draft: Draft) -> None:
    loc = parser.here()
    payload = _read_payload(parser) if has_body and parser.token == "{" else None
    types = read_operands(parser, draft)
    listed = draft.types.get("ins", [])  # `linalg.reduce` keeps its outputs there too.
    draft.results = list(filter(is_tensor, draft.types.get("outs", listed[len(listed) // 2 :])))
    if key:
        parser.expect(key, "=")
        draft.props[key] = I64S.parse(parser)
    parser.attributes(draft)
    if has_body and not payload:
        parser.region(draft, parser.bracketed("()", parser.argument))
        return
    if not types:
        raise parser.unexpected("'outs'")

    def compute(b: bodies.Body, *values: Value) -> Value:
        *inputs, output = values
        if payload is None:
            return inputs[0]
        return payload(b, [output, *inputs] if key else inputs, output)

    draft.regions.append(bodies.build(loc, types, compute))


def _write_with_list(key: str | None, has_body: bool, printer: Printer, op: Operation) -> None:
    write_operands(printer, op)
    printer.write(f"{key} = {I64S.text(op[key])}" if key else "")
    printer.attributes(op, op.props)
    if has_body:
        printer.write(f"({', '.join(map(printer.typed_name, op.body.args))})")
        printer.region(op.regions[0], entry_arguments=False)


def _others(op: Operation, rank: int) -> list[int]:
    """The dimensions that the op does not list."""
    listed = op["dimensions"]
    if len(set(listed)) != len(listed) or not set(listed) <= set(range(rank)):
        raise op.error(f"needs distinct dimensions below {rank}")
    return [dim for dim in range(rank) if dim not in listed]


def _map_nest(op: Operation) -> Nest:
    rank = len(shape_of(op.operands[-1]))
    return inferred_nest([selection(rank, range(rank))] * len(op.operands))


def _reduce_nest(op: Operation) -> Nest:
    ins, outs = ins_and_outs(op)
    if not ins or len(ins) != len(outs):
        raise op.error("needs one output for each input")
    rank = len(shape_of(ins[0]))
    whole, kept = selection(rank, range(rank)), selection(rank, _others(op, rank))
    return inferred_nest([whole] * len(ins) + [kept] * len(outs))


def _transpose_nest(op: Operation) -> Nest:
    order, rank = op["permutation"], len(shape_of(op.operands[0]))
    if sorted(order) != list(range(rank)):
        raise op.error(f"needs a permutation of the dimensions of {op.operands[0].type}")
    inverse = [order.index(dim) for dim in range(rank)]
    return inferred_nest([selection(rank, inverse), selection(rank, range(rank))])


def _broadcast_nest(op: Operation) -> Nest:
    rank = len(shape_of(op.operands[1]))
    return inferred_nest([selection(rank, _others(op, rank)), selection(rank, range(rank))])


def _verify_index(op: Operation) -> None:
    if op.parent is None or op.parent.name not in NESTS:
        raise op.error("must stand directly inside a structured linalg op")
    if not 0 <= op["dim"] < len(nest_of(op.parent).is_parallel):
        raise op.error(f"names loop {op['dim']}, which '{op.parent.name}' does not have")


def _verify_yield(op: Operation) -> None:
    if op.parent is None or op.parent.name not in NESTS:
        raise op.error("must end the body of a structured linalg op")


define_structured(
    "linalg.generic",
    lambda op: Nest(op["indexing_maps"], [kind == "parallel" for kind in op["iterator_types"]]),
    (_read_generic, _write_generic),
    {
        "indexing_maps": ListOf(AFFINE_MAP),
        "iterator_types": _ITERATORS,
        **dict.fromkeys(("doc", "library_call"), STRING.optional()),
    },
)
for _name, _nest, _key, _has_body, _operands in (
    ("map", _map_nest, None, True, "ins*: array, outs: array"),
    ("reduce", _reduce_nest, "dimensions", True, "ins*: array"),
    ("transpose", _transpose_nest, "permutation", False, "ins: array, outs: array"),
    ("broadcast", _broadcast_nest, "dimensions", False, "ins: array, outs: array"),
):
    define_structured(
        f"linalg.{_name}",
        _nest,
        (partial(_read_with_list, _key, _has_body), partial(_write_with_list, _key, _has_body)),
        {_key: I64S} if _key else {},
        _operands,
    )
define(
    "linalg.index",
    "-> result: index",
    "$dim attrs : type($result)",
    props={"dim": I64},
    traits="pure",
    verify=_verify_index,
)
define(
    "linalg.yield",
    "values*: any",
    "attrs [[ $values : type($values) ]]",
    traits="terminator",
    verify=_verify_yield,
    effects=NO_EFFECTS,
)
