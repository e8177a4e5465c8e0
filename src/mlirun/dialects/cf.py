"""The cf dialect, and the switch syntax that the llvm dialect shares."""

from __future__ import annotations

from mlirun.ir.attributes import DenseAttr
from mlirun.ir.cfg import Edge, edges
from mlirun.ir.core import Operation
from mlirun.ir.folding import constant_of, integer_of
from mlirun.ir.interfaces import Effects
from mlirun.ir.numbers import unsigned
from mlirun.ir.types import VectorType, bit_width, is_number
from mlirun.ir.worklist import Simplifier
from mlirun.syntax.declare import define
from mlirun.syntax.directives import read_successor
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.literals import parse_literal, pattern_of
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import I32S, STRING, Property

_MAY_LOOP = Effects(stops=True)
_WEIGHTS = {"branch_weights": I32S.optional()}


def case_values(op: Operation) -> list[int]:
    return op["case_values"].patterns(op.loc) if op["case_values"] else []


@directive
def _switch_cases(values: str, segments: str) -> Piece:
    """`1: ^a, 2: ^b(%x : i32)`; in the cf dialect, a comma comes before the first."""

    def read(parser: Parser, draft: Draft) -> None:
        type = draft.types["flag"][0]
        if not is_number(type):
            raise parser.error(f"cannot switch on {type}")
        cases: list[int] = []
        sizes = []
        while parser.token != "]":
            if cases or draft.syntax.definition.name == "cf.switch":
                parser.expect(",")
            cases.append(pattern_of(parser, parse_literal(parser), type))
            parser.expect(":")
            sizes.append(read_successor(parser, draft, "caseOperands"))
        draft.props[segments] = tuple(sizes)
        if cases:
            draft.props[values] = DenseAttr.of(VectorType((len(cases),), type), cases)

    def write(printer: Printer, op: Operation) -> None:
        for position, (value, edge) in enumerate(zip(case_values(op), edges(op)[1:], strict=True)):
            if position or op.name == "cf.switch":
                printer.write(",")
            printer.newline(1)
            printer.write(f"{value}: {printer.successor(*edge)}")
        printer.newline()

    return Piece(read, write)


def _verify_switch(op: Operation) -> None:
    cases, segments = case_values(op), op["case_operand_segments"]
    passes_all = sum(segments) == len(op.group("caseOperands")) and min(segments, default=0) >= 0
    if not (len(cases) == len(segments) == len(op.successors) - 1 and passes_all):
        raise op.error("needs one value, one successor and one operand count for each case")
    if cases and op["case_values"].type.element is not op.operands[0].type:
        raise op.error(f"needs case values of type {op.operands[0].type}")
    if len(set(cases)) != len(cases):
        raise op.error("lists a case twice")


def _jump(s: Simplifier, branch: Operation, edge: Edge) -> bool:
    s.op(branch.name.partition(".")[0] + ".br", edge[1], successors=[edge[0]])
    return s.erase(branch)


def _take_known_side(s: Simplifier, op: Operation) -> bool:
    ways, condition = edges(op), integer_of(constant_of(op.operands[0]))
    return (condition is not None or ways[0] == ways[1]) and _jump(s, op, ways[not condition])


def _take_known_case(s: Simplifier, op: Operation) -> bool:
    flag = integer_of(constant_of(op.operands[0]))
    if flag is None:
        return False
    width, (default, *ways) = bit_width(op.operands[0].type), edges(op)
    pairs = zip(case_values(op), ways, strict=True)
    return _jump(s, op, next((way for x, way in pairs if not unsigned(x - flag, width)), default))


def _drop_true_assertion(s: Simplifier, op: Operation) -> bool:
    return bool(integer_of(constant_of(op.operands[0]))) and s.erase(op)


def define_branches(dialect: str, switch_format: str) -> None:
    define(
        f"{dialect}.br",
        "destOperands*: any",
        "successor(0,$destOperands) attrs",
        traits="terminator",
        successors=1,
        effects=_MAY_LOOP,
    )
    define(
        f"{dialect}.cond_br",
        "condition: i1, trueOperands*: any, falseOperands*: any",
        "$condition [[ weights ~ ( $branch_weights ) ]] ,"
        " successor(0,$trueOperands) , successor(1,$falseOperands) attrs",
        props=_WEIGHTS,
        traits="terminator",
        successors=2,
        effects=_MAY_LOOP,
        patterns=[_take_known_side],
    )
    define(
        f"{dialect}.switch",
        "flag: counter, defaultOperands*: any, caseOperands*: any",
        "$flag : type($flag) , "
        + switch_format.format(default="successor(0,$defaultOperands)")
        + " switch_cases($case_values,$case_operand_segments) ] attrs",
        props={
            "case_values": Property("a dense constant", DenseAttr).optional(),
            "case_operand_segments": I32S,
            **_WEIGHTS,
        },
        traits="terminator",
        successors=None,
        verify=_verify_switch,
        effects=_MAY_LOOP,
        patterns=[_take_known_case],
    )


define_branches("cf", "[ default ~ : {default}")
define(
    "cf.assert",
    "condition: i1",
    "$condition , $msg attrs",
    props={"msg": STRING},
    effects=Effects(stops=True),
    patterns=[_drop_true_assertion],
)
