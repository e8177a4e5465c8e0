"""The scf dialect's sequential control flow."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.dialects.scf import patterns
from mlirun.dialects.scf.trips import counter_range
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Region, Value, types_of
from mlirun.ir.folding import known_integer
from mlirun.ir.interfaces import NO_EFFECTS, OF_REGIONS, YIELDS, Effects, Flow, Link
from mlirun.ir.types import index
from mlirun.ir.verifier import expect_types
from mlirun.support.text import joined
from mlirun.syntax.declare import define
from mlirun.syntax.format import DIRECTIVES, Piece, directive
from mlirun.syntax.op_syntax import Argument, Draft, Name
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import I64S, UNIT

ARROW_RESULTS = DIRECTIVES["arrow_results"]()


def _read_assignments(parser: Parser, draft: Draft) -> list[Name]:
    """`(%inner = %outer, ...)`: records the operands, and gives the inner names."""

    def assignment() -> tuple[Name, Name]:
        inner = parser.name()
        parser.expect("=")
        return inner, parser.name()

    pairs = parser.bracketed("()", assignment)
    draft.operands["inits"] = [outer for _, outer in pairs]
    return [inner for inner, _ in pairs]


def _assignments(printer: Printer, inner: Sequence[Value], outer: Sequence[Value]) -> str:
    pairs = zip(inner, outer, strict=True)
    return f"({joined(f'{printer.name(a)} = {printer.name(b)}' for a, b in pairs)})"


def _typed(parser: Parser, names: list[Name], types: Sequence[Type], offset: int) -> list[Argument]:
    if len(names) != len(types):
        raise parser.error("expected one type for each loop-carried value", offset)
    return list(zip(names, types, strict=True))


def read_carried(parser: Parser, draft: Draft, keyword: str = "iter_args") -> list[Argument]:
    """`iter_args(%inner = %outer) -> f32`, or nothing."""
    start = parser.start
    carried = _read_assignments(parser, draft) if parser.accept(keyword) else []
    ARROW_RESULTS.read(parser, draft)
    draft.types["inits"] = draft.results or []
    return _typed(parser, carried, draft.types["inits"], start)


def write_carried(printer: Printer, op: Operation, keyword: str = "iter_args") -> None:
    if carried := op.body.args[len(op.body.args) - len(op.results) :]:
        printer.write(keyword + _assignments(printer, carried, op.group("inits")))
    ARROW_RESULTS.write(printer, op)


def _read_for(parser: Parser, draft: Draft) -> None:
    if parser.accept("unsigned"):
        draft.props["unsignedCmp"] = True
    counter = parser.name()
    for keyword, group in (("=", "lower"), ("to", "upper"), ("step", "step")):
        parser.expect(keyword)
        draft.operands[group] = [parser.name()]
    arguments = read_carried(parser, draft)
    draft.types["lower"] = [parser.type() if parser.accept(":") else index]
    parser.region(draft, [(counter, draft.types["lower"][0]), *arguments])
    parser.attributes(draft)


def _write_for(printer: Printer, op: Operation) -> None:
    counter = op.body.args[0]
    lower, upper, step = map(printer.name, op.operands[:3])
    printer.write("unsigned" if op["unsignedCmp"] else "")
    printer.write(f"{printer.name(counter)} = {lower} to {upper} step {step}")
    write_carried(printer, op)
    printer.write("" if counter.type is index else f": {counter.type}")
    printer.region(op.regions[0], entry_arguments=False)
    printer.attributes(op, ["unsignedCmp"])


def _verify_for(op: Operation) -> None:
    results = types_of(op.results)
    expect_types(op, "initial values", types_of(op.group("inits")), results)
    expect_types(op, "body arguments", types_of(op.body.args), (op.operands[0].type, *results))
    if known_integer(op.operand("step")) == 0:
        raise op.error("has a step of zero, so it would never end")


def _read_while(parser: Parser, draft: Draft) -> None:
    start = parser.start
    carried = _read_assignments(parser, draft) if parser.token == "(" else []
    parser.expect(":")
    parser.signature(draft)
    parser.region(draft, _typed(parser, carried, draft.types["inits"], start))
    parser.expect("do")
    parser.region(draft)
    parser.attributes(draft, keyword=True)


def _write_while(printer: Printer, op: Operation) -> None:
    if op.operands:
        printer.write(_assignments(printer, op.body.args, op.operands))
    printer.write(":")
    printer.signature(op)
    printer.region(op.regions[0], entry_arguments=False)
    printer.write("do")
    printer.region(op.regions[1])
    printer.attributes(op, keyword=True)


def _verify_while(op: Operation) -> None:
    before, after = (region.blocks[0] for region in op.regions)
    expect_types(op, "first-region arguments", types_of(before.args), types_of(op.operands))
    expect_types(op, "second-region arguments", types_of(after.args), types_of(op.results))
    if before.terminator.name != "scf.condition" or after.terminator.name != "scf.yield":
        raise op.error("needs 'scf.condition' to end its first region, and 'scf.yield' its second")


@directive
def _else_region() -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        if parser.accept("else"):
            parser.region(draft)
        else:
            draft.regions.append(Region())

    def write(printer: Printer, op: Operation) -> None:
        if op.regions[1].blocks:
            printer.write("else")
            printer.region(op.regions[1])

    return Piece(read, write)


@directive
def _case_regions(cases: str) -> Piece:
    """`case 1 {...} default {...}`. The default is written last, but is the first region."""

    def read(parser: Parser, draft: Draft) -> None:
        values = []
        while parser.accept("case"):
            values.append(parser.int64())
            parser.region(draft)
        draft.props[cases] = tuple(values)
        parser.expect("default")
        parser.region(draft)
        draft.regions.insert(0, draft.regions.pop())

    def write(printer: Printer, op: Operation) -> None:
        labels = [f"case {value}" for value in op[cases]] + ["default"]
        for label, region in zip(labels, [*op.regions[1:], op.regions[0]], strict=True):
            printer.newline()
            printer.write(label)
            printer.region(region)

    return Piece(read, write)


def verify_no_arguments(op: Operation) -> None:
    if any(region.blocks and region.blocks[0].args for region in op.regions):
        raise op.error("passes no arguments to its regions")


def verify_if(op: Operation) -> None:
    verify_no_arguments(op)
    if op.results and not op.regions[1].blocks:
        raise op.error("has results, so it needs an 'else' region")


def _verify_index_switch(op: Operation) -> None:
    verify_no_arguments(op)
    if len(set(op["cases"])) != len(op["cases"]) or len(op["cases"]) != len(op.regions) - 1:
        raise op.error("needs one distinct value for each case region")


def verify_yield(op: Operation) -> None:
    parent = op.parent
    assert parent is not None
    loops_back = parent.name == "scf.while" and op.name == "scf.yield"
    wanted = parent.operands if loops_back else parent.results
    expect_types(op, "operands", types_of(op.group("values")), types_of(wanted))


def carried_links(loop: Operation) -> list[Link]:
    """For a loop with one counter, and `inits` that go round."""
    inits, carried, yielded = loop.group("inits"), loop.body.args[1:], loop.body.terminator.operands
    return [(source, target) for source in (inits, yielded) for target in (carried, loop.results)]


def _while_links(loop: Operation) -> list[Link]:
    before, after = (region.blocks[0] for region in loop.regions)
    passed = before.terminator.group("values")
    entering = [(source, before.args) for source in (loop.operands, after.terminator.operands)]
    return [*entering, (passed, after.args), (passed, loop.results)]


define(
    "scf.for",
    "lower: Counter, upper: Counter, step: Counter, inits*: any -> results*: any",
    (_read_for, _write_for),
    props={"unsignedCmp": UNIT},
    traits="single_block loop",
    regions="body",
    ends_with="scf.yield",
    implicit_terminator=True,
    verify=_verify_for,
    effects=OF_REGIONS,
    flow=Flow(carried_links, lambda op: op.operands[:3]),
    indexing=counter_range,
    patterns=[patterns.unroll_short_loop, patterns.drop_carried_values],
)
define(
    "scf.while",
    "inits*: any -> results*: any",
    (_read_while, _write_while),
    traits="single_block loop",
    regions="before after",
    verify=_verify_while,
    effects=Effects(regions=True, stops=True),
    flow=Flow(_while_links, lambda op: op.body.terminator.operands[:1]),
    patterns=[patterns.skip_while],
)
define(
    "scf.if",
    "condition: i1 -> results*: any",
    "$condition arrow_results() $then else_region() attrs",
    traits="single_block",
    regions="then else?",
    ends_with="scf.yield",
    implicit_terminator=True,
    verify=verify_if,
    effects=OF_REGIONS,
    flow=YIELDS,
    patterns=[patterns.take_known_side, patterns.drop_results, patterns.drop_empty_else],
)
define(
    "scf.index_switch",
    "selector: index -> results*: any",
    "$selector attrs [[ -> type(results) ]] case_regions($cases)",
    props={"cases": I64S},
    traits="single_block",
    regions="default cases*",
    ends_with="scf.yield",
    implicit_terminator=True,
    verify=_verify_index_switch,
    effects=OF_REGIONS,
    flow=YIELDS,
    patterns=[patterns.take_known_case, patterns.drop_results],
)
define(
    "scf.execute_region",
    "-> results*: any",
    "arrow_results() ?no_inline $body attrs",
    props={"no_inline": UNIT},
    regions="body",
    ends_with="scf.yield",
    verify=verify_no_arguments,
    effects=OF_REGIONS,
    flow=YIELDS,
    patterns=[patterns.inline_region],
)
define(
    "scf.yield",
    "values*: any",
    "attrs [[ $values : type($values) ]]",
    traits="terminator",
    parents="scf.for scf.if scf.while scf.index_switch scf.execute_region",
    verify=verify_yield,
    effects=NO_EFFECTS,
)
define(
    "scf.condition",
    "condition: i1, values*: any",
    "~ ( $condition ) attrs [[ $values : type($values) ]]",
    traits="terminator",
    parents="scf.while",
    verify=verify_yield,
    effects=NO_EFFECTS,
)
