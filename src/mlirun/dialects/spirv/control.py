"""Branches, calls, and the regions that stand for structured selections and loops."""

from __future__ import annotations

from mlirun.dialects.spirv.composites import LITERALS
from mlirun.dialects.spirv.enums import Enumerant
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.cfg import edges, successors
from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import Call, Effects, Flow, Link
from mlirun.ir.symbols import Symbols
from mlirun.ir.types import VectorType
from mlirun.ir.verifier import expect_types
from mlirun.support.text import joined
from mlirun.syntax.declare import define, family
from mlirun.syntax.directives import read_successor
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.literals import parse_literal, pattern_of
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import DICTIONARIES, I32S, SYMBOL_REF, Property

MERGE = "spirv.mlir.merge"


def switch_literals(op: Operation) -> list[int]:
    return op["literals"].patterns(op.loc) if op["literals"] else []


@directive
def _branch_weights(name: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        if parser.token == "[":
            draft.props[name] = tuple(parser.bracketed("[]", parser.int64))

    return Piece(read, lambda out, op: out.write(f"[{joined(op[name])}]" if op[name] else ""))


@directive
def _switch_targets(literals: str, segments: str) -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        type, cases, sizes = draft.types["selector"][0], [], []
        while parser.accept(","):
            cases.append(pattern_of(parser, parse_literal(parser), type))
            parser.expect(":")
            sizes.append(read_successor(parser, draft, "caseOperands"))
        draft.props[segments] = tuple(sizes)
        if cases:
            draft.props[literals] = DenseAttr.of(VectorType((len(cases),), type), cases)

    def write(printer: Printer, op: Operation) -> None:
        for value, edge in zip(switch_literals(op), edges(op)[1:], strict=True):
            printer.write(f", {value}: {printer.successor(*edge)}")

    return Piece(read, write)


def _verify_switch(op: Operation) -> None:
    segments = op["case_operand_segments"]
    passes_all = sum(segments) == len(op.group("caseOperands")) and min(segments, default=0) >= 0
    if not (len(switch_literals(op)) == len(segments) == len(op.successors) - 1 and passes_all):
        raise op.error("needs one literal, one successor and one operand count for each case")


def _verify_construct(op: Operation) -> None:
    blocks = op.regions[0].blocks
    if not blocks:
        expect_types(op, "results", types_of(op.results), [])
        return
    is_loop = op.name == "spirv.mlir.loop"
    if len(blocks) < (4 if is_loop else 2):
        needed = "an entry, a header, a continue" if is_loop else "a header"
        raise op.error(f"needs {needed} and a merge block")
    merge = blocks[-1].terminator
    if blocks[-1].first is not merge or merge.name != MERGE:
        raise op.error(f"needs '{MERGE}' alone in its last block")
    expect_types(merge, "operands", types_of(merge.operands), types_of(op.results))
    if is_loop and (
        list(successors(blocks[0])) != [blocks[1]]
        or [b for b in blocks[1:] if blocks[1] in successors(b)] != [blocks[-2]]
    ):
        raise op.error("needs its first and second-to-last blocks, only, to branch to its header")


def _verify_merge(op: Operation) -> None:
    assert op.block and op.block.region
    if op.block is not op.block.region.blocks[-1]:
        raise op.error("must stand in the last block of its region")


def _verify_return(op: Operation) -> None:
    function = op.enclosing("spirv.func", "func.func")
    if function is None:
        raise op.error("must stand inside a function")
    expect_types(op, "operands", types_of(op.operands), function["function_type"].results)


def _verify_call(op: Operation, symbols: Symbols) -> None:
    type = symbols.resolve(op, op["callee"], "spirv.func")["function_type"]
    expect_types(op, "arguments", types_of(op.operands), type.inputs)
    expect_types(op, "results", types_of(op.results), type.results)


def _merge_links(op: Operation) -> list[Link]:
    return [(block.terminator.operands, op.results) for block in op.regions[0].blocks[-1:]]


for _kind in ("selection", "loop"):
    define(
        f"spirv.mlir.{_kind}",
        "-> results*: spirv",
        f"[[ control ~ ( ${_kind}_control ) ]] [[ -> type(results) ]] $body",
        props={f"{_kind}_control": Enumerant(f"{_kind.title()}Control", "").optional("None")},
        traits="loop" if _kind == "loop" else "",
        regions="body?",
        verify=_verify_construct,
        effects=Effects(regions=True, stops=True),
        flow=Flow(_merge_links),
    )
define(
    MERGE,
    "values*: spirv",
    "attrs [[ $values : type($values) ]]",
    traits="terminator",
    parents="spirv.mlir.selection spirv.mlir.loop",
    verify=_verify_merge,
)
define(
    "spirv.Branch",
    "values*: spirv",
    "successor(0,$values) attrs",
    traits="terminator",
    successors=1,
)
define(
    "spirv.BranchConditional",
    "condition: i1, trueOperands*: spirv, falseOperands*: spirv",
    "$condition branch_weights($branch_weights) ,"
    " successor(0,$trueOperands) , successor(1,$falseOperands)",
    props={"branch_weights": LITERALS.optional()},
    traits="terminator",
    successors=2,
)
define(
    "spirv.Switch",
    "selector: whole, defaultOperands*: spirv, caseOperands*: spirv",
    "$selector : type($selector) , [ default ~ : successor(0,$defaultOperands)"
    " switch_targets($literals,$case_operand_segments) ] attrs",
    props={
        "literals": Property("a dense constant", DenseAttr).optional(),
        "case_operand_segments": I32S,
    },
    traits="terminator",
    successors=None,
    verify=_verify_switch,
)
define("spirv.Return", "", "attrs", traits="terminator", verify=_verify_return)
define(
    "spirv.ReturnValue",
    "value: spirv",
    "$value attrs : type($value)",
    traits="terminator",
    verify=_verify_return,
)
define(family("spirv", "Unreachable Kill"), "", "attrs", traits="terminator")
define("spirv.KHR.AssumeTrue", "condition: i1", "$condition attrs")
define(
    "spirv.FunctionCall",
    "arguments*: spirv -> result?: spirv",
    "$callee ~ ( $arguments ) attrs : signature",
    props={"callee": SYMBOL_REF, "arg_attrs": DICTIONARIES, "res_attrs": DICTIONARIES},
    verify_symbols=_verify_call,
    call=Call("arguments"),
)
