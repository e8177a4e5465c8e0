"""Affine loops and conditions."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TypeVar

from mlirun.dialects.affine.maps import (
    InlineMap,
    inline_texts,
    inputs_text,
    read_inputs,
    verify_inputs,
)
from mlirun.dialects.affine.patterns import counter_range, drop_empty_loop
from mlirun.dialects.memref.storage import ATOMIC_KINDS
from mlirun.dialects.scf import sequential
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Expr, IntegerSet, Symbol
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.interfaces import NO_EFFECTS, NO_FLOW, OF_REGIONS, YIELDS, Flow
from mlirun.ir.verifier import expect_types
from mlirun.support.text import joined
from mlirun.syntax.declare import define
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import AFFINE_MAP, I64, INDEX, Enum, ListOf, Property

_T = TypeVar("_T")

_ENDS = (("=", "lower", "max"), ("to", "upper", "min"))
_ONE_SYMBOL = AffineMap(0, 1, (Symbol(0),))
_REDUCTION = Enum(ATOMIC_KINDS, t.i64, '""')
_GROUPS = Property("a dense constant", DenseAttr)


def _read_for(parser: Parser, draft: Draft) -> None:
    counter = parser.name()
    for keyword, end, extreme in _ENDS:
        parser.expect(keyword)
        has_extreme, start = parser.accept(extreme), parser.start
        if parser.at("%"):
            map, names = _ONE_SYMBOL, [parser.name()]
        elif parser.at_number:
            map, names = AffineMap(0, 0, (parser.int64(),)), []
        else:
            map = AFFINE_MAP.parse(parser)
            names = read_inputs(parser, map)
        if len(map.results) > 1 and not has_extreme:
            raise parser.error(f"a bound with several results needs '{extreme}' before it", start)
        draft.props[f"{end}BoundMap"], draft.operands[end] = map, names
    draft.props["step"] = parser.int64() if parser.accept("step") else 1
    carried = sequential.read_carried(parser, draft)
    parser.region(draft, [(counter, t.index), *carried])
    parser.attributes(draft)


def _write_for(printer: Printer, op: Operation) -> None:
    printer.write(printer.name(op.body.args[0]))
    for keyword, end, extreme in _ENDS:
        map, values = op[f"{end}BoundMap"], op.group(end)
        printer.write(keyword)
        if map == _ONE_SYMBOL:
            printer.write(printer.names(values))
        elif not values and len(map.results) == 1 and isinstance(map.results[0], int):
            printer.write(str(map.results[0]))
        else:
            printer.write(extreme if len(map.results) > 1 else "")
            printer.write(f"{map}{inputs_text(printer, map, values)}")
    printer.write(f"step {op['step']}" if op["step"] != 1 else "")
    sequential.write_carried(printer, op)
    printer.region(op.regions[0], entry_arguments=False)
    printer.attributes(op, op.props)


def _verify_for(op: Operation) -> None:
    results = types_of(op.results)
    for end in ("lower", "upper"):
        verify_inputs(op, op[f"{end}BoundMap"], op.group(end))
        if not op[f"{end}BoundMap"].results:
            raise op.error(f"needs a result in the map of its {end} bound")
    if op["step"] <= 0:
        raise op.error("needs a positive step")
    expect_types(op, "initial values", types_of(op.group("inits")), results)
    expect_types(op, "body arguments", types_of(op.body.args), (t.index, *results))


def bound_inputs(op: Operation, end: str) -> list[Value]:
    """The operands of an `affine.parallel`'s "lower" or "upper" map."""
    split = op["lowerBoundsMap"].dims + op["lowerBoundsMap"].symbols
    return op.operands[:split] if end == "lower" else op.operands[split:]


def by_dimension(op: Operation, end: str, results: Sequence[_T]) -> list[list[_T]]:
    """The results of such a map, grouped by the loop that they bound."""
    remaining = iter(results)
    sizes = op[f"{end}BoundsGroups"].patterns(op.loc)
    return [list(islice(remaining, size)) for size in sizes]


def _read_bounds(parser: Parser, draft: Draft, end: str, extreme: str) -> None:
    inline = InlineMap(parser)

    def group() -> list[Expr]:
        if parser.accept(extreme):
            return parser.bracketed("()", inline.expression)
        return [inline.expression()]

    groups = parser.bracketed("()", group)
    map, names = inline.finish([expr for each in groups for expr in each])
    draft.props[f"{end}BoundsMap"] = map
    sizes = DenseAttr.of(t.TensorType((len(groups),), t.i32), [len(each) for each in groups])
    draft.props[f"{end}BoundsGroups"] = sizes
    draft.operands.setdefault("inputs", []).extend(names)


def _read_parallel(parser: Parser, draft: Draft) -> None:
    counters = parser.bracketed("()", parser.name)
    for keyword, end, extreme in _ENDS:
        parser.expect(keyword)
        _read_bounds(parser, draft, end, extreme)
    steps = parser.bracketed("()", parser.int64) if parser.accept("step") else [1] * len(counters)
    kinds = (
        parser.bracketed("()", lambda: _REDUCTION.parse(parser)) if parser.accept("reduce") else []
    )
    draft.props.update(steps=tuple(steps), reductions=tuple(kinds))
    sequential.ARROW_RESULTS.read(parser, draft)
    parser.region(draft, [(counter, t.index) for counter in counters])
    parser.attributes(draft)


def _write_parallel(printer: Printer, op: Operation) -> None:
    printer.write(f"({printer.names(op.body.args)})")
    for keyword, end, extreme in _ENDS:
        texts = inline_texts(printer, op[f"{end}BoundsMap"], bound_inputs(op, end))
        groups = by_dimension(op, end, texts)
        bounds = (f"{extreme}({joined(each)})" if each[1:] else each[0] for each in groups)
        printer.write(f"{keyword} ({joined(bounds)})")
    if any(step != 1 for step in op["steps"]):
        printer.write(f"step ({joined(op['steps'])})")
    if op.results:
        printer.write(f"reduce ({joined(map(_REDUCTION.text, op['reductions']))})")
    sequential.ARROW_RESULTS.write(printer, op)
    printer.region(op.regions[0], entry_arguments=False)
    printer.attributes(op, op.props)


def _verify_parallel(op: Operation) -> None:
    rank = len(op["steps"])
    expect_types(op, "body arguments", types_of(op.body.args), [t.index] * rank)
    for end in ("lower", "upper"):
        map, sizes = op[f"{end}BoundsMap"], op[f"{end}BoundsGroups"].patterns(op.loc)
        verify_inputs(op, map, bound_inputs(op, end))
        if len(sizes) != rank or sum(sizes) != len(map.results) or min(sizes, default=1) < 1:
            raise op.error(f"needs one {end} bound for each loop")
    if min(op["steps"], default=1) <= 0:
        raise op.error("needs positive steps")
    if len(op["reductions"]) != len(op.results):
        raise op.error("needs one reduction for each result")
    for kind, result in zip(op["reductions"], op.results, strict=True):
        wanted = t.FloatType if kind.endswith("f") else t.IntegerType | t.IndexType
        if kind == "assign" or not isinstance(t.scalar_of(result.type), wanted):
            raise op.error(f"cannot reduce {result.type} by '{kind}'")


def _verify_if(op: Operation) -> None:
    verify_inputs(op, op["condition"], op.operands)
    sequential.verify_if(op)


define(
    "affine.for",
    "lower*: index, upper*: index, inits*: any -> results*: any",
    (_read_for, _write_for),
    props={"lowerBoundMap": AFFINE_MAP, "upperBoundMap": AFFINE_MAP, "step": INDEX},
    traits="single_block loop",
    regions="body",
    ends_with="affine.yield",
    implicit_terminator=True,
    verify=_verify_for,
    effects=OF_REGIONS,
    flow=Flow(sequential.carried_links, lambda op: op.group("lower") + op.group("upper")),
    indexing=counter_range,
    patterns=[drop_empty_loop],
)
define(
    "affine.parallel",
    "inputs*: index -> results*: any",
    (_read_parallel, _write_parallel),
    props={
        "lowerBoundsMap": AFFINE_MAP,
        "upperBoundsMap": AFFINE_MAP,
        "lowerBoundsGroups": _GROUPS,
        "upperBoundsGroups": _GROUPS,
        "steps": ListOf(I64),
        "reductions": ListOf(_REDUCTION),
    },
    traits="single_block loop",
    regions="body",
    ends_with="affine.yield",
    implicit_terminator=True,
    verify=_verify_parallel,
    effects=OF_REGIONS,
    flow=NO_FLOW,
)
define(
    "affine.if",
    "inputs*: index -> results*: any",
    "$condition ~ dims_and_symbols($condition,$inputs) arrow_results() $then else_region() attrs",
    props={"condition": Property("an affine set", IntegerSet)},
    traits="single_block",
    regions="then else?",
    ends_with="affine.yield",
    implicit_terminator=True,
    verify=_verify_if,
    effects=OF_REGIONS,
    flow=YIELDS,
)
define(
    "affine.yield",
    "values*: any",
    "attrs [[ $values : type($values) ]]",
    traits="terminator",
    parents="affine.for affine.if affine.parallel",
    verify=sequential.verify_yield,
    effects=NO_EFFECTS,
)
