"""scf ops as SPIR-V's structured selections and loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mlirun.builders import emit
from mlirun.builders.blocks import move_body
from mlirun.ir import types as t
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.folding import integer_of
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.passes.to_spirv.instructions import Converter
from mlirun.targets import UNROLL

SIMPLER = Patterns()  # To scf.if, or to no op at all.
CONTROL = Patterns()


@SIMPLER("memref.alloca_scope")
def _scope(rw: Rewriter, op: Operation) -> list[Value]:
    return move_body(rw, op.body)


@SIMPLER("scf.index_switch")
def _switch(rw: Rewriter, op: Operation) -> list[Value]:
    def search(cases: list[tuple[int, Block]]) -> list[Value]:
        """Halving keeps the nesting shallow; the default is reached from one place only."""
        if len(cases) == 1:
            return move_body(rw, cases[0][1])
        half = len(cases) // 2
        is_low = emit.compare(rw, "slt", selector, cases[half][0])
        return emit.if_(rw, is_low, lambda: search(cases[:half]), lambda: search(cases[half:]))

    selector, blocks = op.operands[0], [region.blocks[0] for region in op.regions]
    cases = sorted(zip(op["cases"], blocks[1:], strict=True), key=lambda case: case[0])
    if not cases:
        return move_body(rw, blocks[0])
    is_listed = emit.constant(rw, 0, t.i1)
    for value, _ in cases:
        is_listed = emit.arith(rw, "ori", is_listed, emit.compare(rw, "eq", selector, value))
    return emit.if_(rw, is_listed, lambda: search(cases), lambda: move_body(rw, blocks[0]))


def _block_for(rw: Converter, values: Sequence[Value]) -> Block:
    return Block(rw.convert(value.type) for value in values)


def _construct(
    rw: Converter, kind: str, blocks: list[Block], results: list[Value], **props: Any
) -> list[Value]:
    with rw.at(blocks[-1]):
        rw.op("spirv.mlir.merge", results)
    types = [result.type for result in results]
    return rw.op(f"spirv.mlir.{kind}", to=types, regions=[Region(blocks)], **props).results


def _jump(rw: Converter, block: Block, target: Block, values: Sequence[Value]) -> None:
    with rw.at(block):
        rw.op("spirv.Branch", rw.all_converted(values), successors=[target])


def _take(rw: Converter, region: Region, arguments: Sequence[Value]) -> tuple[Block, list[Value]]:
    """A region's block with `arguments` for its own, and the operands of its removed terminator."""
    [block] = region.take_blocks()
    for old, new in zip(block.args, arguments, strict=True):
        rw.substitute(old, new)
    block.args, exit = [], block.terminator
    exit.erase()
    return block, exit.operands


@CONTROL("scf.if")
def _if(rw: Converter, op: Operation) -> list[Value]:
    header, merge, sides = Block(), _block_for(rw, op.results), []
    for region in op.regions:
        if region.blocks:
            side, values = _take(rw, region, ())
            _jump(rw, side, merge, values)
            sides.append(side)
    with rw.at(header):
        rw.op("spirv.BranchConditional", op.operands[0], successors=[*sides, merge][:2])
    return _construct(rw, "selection", [header, *sides, merge], merge.args)


@CONTROL("scf.for")
def _for(rw: Converter, op: Operation) -> list[Value]:
    lower, upper, step, *inits = op.operands
    entry, header, latch, merge = Block(), _block_for(rw, op.body.args), Block(), Block()
    _jump(rw, entry, header, [lower, *inits])
    body, values = _take(rw, op.regions[0], header.args)
    with rw.at(header):
        goes_on = rw.binary(
            "ULessThan" if op["unsignedCmp"] else "SLessThan", header.args[0], upper
        )
        rw.op("spirv.BranchConditional", goes_on, successors=[body, merge])
    _jump(rw, body, latch, ())
    with rw.at(latch):
        following = rw.binary("IAdd", header.args[0], step)
    _jump(rw, latch, header, [following, *values])
    hint = {"loop_control": "Unroll"} if _asks_for_unrolling(op) else {}
    return _construct(rw, "loop", [entry, header, body, latch, merge], header.args[1:], **hint)


def _asks_for_unrolling(loop: Operation) -> bool:
    """In full, which is all that SPIR-V before 1.4 can ask for."""
    constants = (each.made_by("spirv.Constant") for each in loop.operands[:3])
    bounds = [integer_of(each.props["value"]) if each else None for each in constants]
    return UNROLL in loop.attrs and bounds == [0, integer_of(loop.attrs[UNROLL]), 1]


@CONTROL("scf.while")
def _while(rw: Converter, op: Operation) -> list[Value]:
    entry, header, latch, merge = Block(), _block_for(rw, op.operands), Block(), Block()
    _jump(rw, entry, header, op.operands)
    before, (condition, *values) = _take(rw, op.regions[0], header.args)
    _jump(rw, header, before, ())
    with rw.at(before):
        passed = rw.all_converted(values)
    after, values = _take(rw, op.regions[1], passed)
    with rw.at(before):
        rw.op("spirv.BranchConditional", condition, successors=[after, merge])
    _jump(rw, after, latch, ())
    _jump(rw, latch, header, values)
    return _construct(rw, "loop", [entry, header, before, after, latch, merge], passed)


@CONTROL("mlirun.exit_thread")
def _exit(rw: Converter, op: Operation) -> None:
    """A return must end a block, so it gets a selection of its own."""
    header, leave, merge = Block(), Block(), Block()
    with rw.at(header):
        rw.op("spirv.BranchConditional", rw.literal(1, t.i1), successors=[leave, merge])
    with rw.at(leave):
        rw.op("spirv.Return")
    _construct(rw, "selection", [header, leave, merge], [])


@CONTROL("gpu.return")
def _return(rw: Converter, op: Operation) -> None:
    rw.op("spirv.Return")
