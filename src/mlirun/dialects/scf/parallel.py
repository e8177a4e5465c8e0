"""Loops whose iterations may run in any order."""

from __future__ import annotations

from collections.abc import Iterator

from mlirun.dialects.scf.patterns import drop_empty_nest
from mlirun.dialects.scf.sequential import ARROW_RESULTS, read_carried, write_carried
from mlirun.dialects.scf.trips import counter_range
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, types_of
from mlirun.ir.folding import known_integer
from mlirun.ir.interfaces import NO_EFFECTS, NO_FLOW, OF_REGIONS, Flow, Link, updating
from mlirun.ir.types import index
from mlirun.ir.verifier import expect_types
from mlirun.syntax.declare import define
from mlirun.syntax.directives import check_mixed, mixed
from mlirun.syntax.format import DIRECTIVES, Piece, directive
from mlirun.syntax.loose_properties import read_loose_properties
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import ANY, EXTENTS, ListOf

# The operand groups of both loops, with the properties in which `scf.forall` keeps numbers.
RANGE = {"lower": "staticLowerBound", "upper": "staticUpperBound", "step": "staticStep"}

_KEYWORDS = {"lower": "=", "upper": "to", "step": "step"}
_END_OF_FORALL = "scf.forall.in_parallel"


def _read_parallel(parser: Parser, draft: Draft) -> None:
    read_loose_properties(parser, draft)
    counters = parser.bracketed("()", parser.name)
    for group, keyword in _KEYWORDS.items():
        parser.expect(keyword)
        draft.operands[group] = parser.bracketed("()", parser.name)
    if parser.accept("init"):
        draft.operands["inits"] = parser.bracketed("()", parser.name)
    ARROW_RESULTS.read(parser, draft)
    draft.types["inits"] = draft.results or []
    parser.region(draft, [(counter, index) for counter in counters])
    parser.attributes(draft)


def _write_parallel(printer: Printer, op: Operation) -> None:
    printer.write(f"({printer.names(op.body.args)})")
    for group, keyword in (_KEYWORDS | {"inits": "init"}).items():
        printer.write(f"{keyword} ({printer.names(op.group(group))})" if op.group(group) else "")
    ARROW_RESULTS.write(printer, op)
    printer.region(op.regions[0], entry_arguments=False)
    printer.attributes(op)


def _verify_range(op: Operation, lengths: set[int], steps: list[int | None], exit: str) -> None:
    shared = types_of(op.results) if exit == _END_OF_FORALL else ()
    if lengths != {len(op.body.args) - len(shared)}:
        raise op.error("needs a lower bound, an upper bound and a step for each counter")
    expect_types(op, "body arguments", types_of(op.body.args), [*[index] * len(steps), *shared])
    if any(step is not None and step <= 0 for step in steps):
        raise op.error("needs positive steps")
    if op.body.terminator.name != exit:
        raise op.error(f"must end with '{exit}'")


def _verify_parallel(op: Operation) -> None:
    steps = [known_integer(step) for step in op.group("step")]
    _verify_range(op, {len(op.group(group)) or -1 for group in RANGE}, steps, "scf.reduce")
    results = types_of(op.results)
    expect_types(op, "initial values", types_of(op.group("inits")), results)
    expect_types(op, "reduced values", types_of(op.body.terminator.operands), results)


def _verify_reduce(op: Operation) -> None:
    if len(op.regions) != len(op.operands):
        raise op.error("needs one region for each operand")
    for region, value in zip(op.regions, op.operands, strict=True):
        block = region.blocks[0]
        expect_types(op, "region arguments", types_of(block.args), [value.type] * 2)
        expect_types(
            block.terminator, "operands", types_of(block.terminator.operands), [value.type]
        )


@directive
def _region_list() -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        if draft.operands.get("values"):
            parser.separated(lambda: parser.region(draft))

    def write(printer: Printer, op: Operation) -> None:
        for position, region in enumerate(op.regions):
            printer.write("," if position else "")
            printer.region(region)

    return Piece(read, write)


def end_forall(b: Builder) -> None:
    b.op(_END_OF_FORALL, regions=[Region([Block()])])


def _read_forall(parser: Parser, draft: Draft) -> None:
    counters = parser.bracketed("()", parser.name)
    draft.props.update(staticLowerBound=(0,) * len(counters), staticStep=(1,) * len(counters))
    for group, keyword in ({"upper": "in"} if parser.token == "in" else _KEYWORDS).items():
        parser.expect(keyword)
        DIRECTIVES["index_tuple"](group, RANGE[group]).read(parser, draft)
    arguments = [*((x, index) for x in counters), *read_carried(parser, draft, "shared_outs")]
    exit = parser.region(draft, arguments).blocks[-1].terminator
    if exit.name == _END_OF_FORALL and not exit.regions:  # It was left out of the text.
        end_forall(Builder.before(exit))
        exit.erase()
    parser.attributes(draft)


def _write_forall(printer: Printer, op: Operation) -> None:
    printer.write(f"({printer.names(op.body.args[: len(op['staticStep'])])})")
    is_normal = set(op["staticLowerBound"]) <= {0} and set(op["staticStep"]) <= {1}
    for group, keyword in ({"upper": "in"} if is_normal else _KEYWORDS).items():
        printer.write(keyword)
        DIRECTIVES["index_tuple"](group, RANGE[group]).write(printer, op)
    write_carried(printer, op, "shared_outs")
    printer.region(op.regions[0], entry_arguments=False)
    printer.attributes(op, RANGE.values())


def _verify_forall(op: Operation) -> None:
    expect_types(op, "shared_outs", types_of(op.group("inits")), types_of(op.results))
    for group, static in RANGE.items():
        check_mixed(op, group, static)
    steps = [x if isinstance(x, int) else known_integer(x) for x in mixed(op, "step", "staticStep")]
    _verify_range(op, {len(op[static]) for static in RANGE.values()}, steps, _END_OF_FORALL)
    for inner in op.body.terminator.body.ops():
        if inner.name != "tensor.parallel_insert_slice":
            raise inner.error(f"cannot stand in '{_END_OF_FORALL}'")


def _reduction_links(loop: Operation) -> Iterator[Link]:
    """Any of the values that are reduced, or reduced so far, may meet any other."""
    exit = loop.body.terminator
    rows = zip(loop.group("inits"), exit.operands, exit.regions, loop.results, strict=True)
    for init, term, region, result in rows:
        combiner = region.blocks[0]
        for source in (init, term, *combiner.terminator.operands):
            yield [source] * 3, [*combiner.args, result]


define(
    "scf.parallel",
    "lower*: index, upper*: index, step*: index, inits*: any -> results*: any",
    (_read_parallel, _write_parallel),
    traits="single_block loop",
    regions="body",
    ends_with="scf.reduce",
    implicit_terminator=True,
    verify=_verify_parallel,
    effects=OF_REGIONS,
    flow=Flow(_reduction_links),
    indexing=counter_range,
    patterns=[drop_empty_nest],
)
define(
    "scf.reduce",
    "values*: any",
    "[[ ~ ( $values : type($values) ) ]] region_list() attrs",
    traits="terminator single_block",
    regions="reductions*",
    parents="scf.parallel",
    ends_with="scf.reduce.return",
    verify=_verify_reduce,
    effects=OF_REGIONS,
    flow=NO_FLOW,
)
define(
    "scf.reduce.return",
    "value: any",
    "$value attrs : type($value)",
    traits="terminator",
    parents="scf.reduce",
    effects=NO_EFFECTS,
)
define(
    "scf.forall",
    "lower*: index, upper*: index, step*: index, inits*: tensor -> results*: tensor",
    (_read_forall, _write_forall),
    props={**dict.fromkeys(RANGE.values(), EXTENTS), "mapping": ListOf(ANY).optional()},
    traits="single_block loop",
    regions="body",
    ends_with=_END_OF_FORALL,
    implicit_terminator=True,
    verify=_verify_forall,
    updates=updating("inits"),
    effects=OF_REGIONS,
    flow=NO_FLOW,
)
define(
    _END_OF_FORALL,
    "",
    "$body attrs",
    traits="terminator single_block no_terminator",
    regions="body",
    parents="scf.forall",
    effects=OF_REGIONS,
    flow=NO_FLOW,
)
