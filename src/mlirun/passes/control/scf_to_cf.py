"""Structured control flow as branches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.rewrite import Patterns, Replacement, Rewriter
from mlirun.passes.expand.stages import expand_rare_ops
from mlirun.passes.manager.base import Context, Pass
from mlirun.targets import UNROLL

_patterns = Patterns()


@dataclass(frozen=True)
class ScfToCf(Pass):
    """Lower scf ops to branches."""

    name = "convert-scf-to-cf"

    allow_pattern_rollback: bool = True  # How upstream's driver works; the result is the same.

    def run(self, op: Operation, context: Context) -> None:
        expand_rare_ops(op, ["scf"])
        lower_scf(op)


def lower_scf(
    root: Operation, skip: str | None = None, only: Callable[[Operation], bool] = lambda _: True
) -> None:
    def can_split(op: Operation) -> bool:
        """Whether the region that will hold the branches may have several blocks."""
        holder = next(
            each for each in op.ancestors() if not (each.name in _patterns and only(each))
        )
        return only(op) and not holder.has("single_block")

    Rewriter(root).run(_patterns, skip=skip, backwards=True, only=can_split)


def open_gap(rw: Rewriter, op: Operation, blocks: Sequence[Block]) -> Block:
    """Put `blocks` where `op` stands, and give the block that follows, with op's result types.

    The builder is left at the end of the block before them, which still needs its terminator.
    """
    head = op.block
    assert head is not None and head.region is not None
    tail = head.split_before(op)
    for result in op.results:
        tail.add_argument(result.type)
    head.region.insert([*blocks, tail], after=head)
    rw.block, rw.anchor = head, None
    return tail


def _jump_out(rw: Rewriter, blocks: Sequence[Block], target: Block) -> None:
    for block in blocks:
        exit = block.terminator
        if exit.name == "scf.yield":
            with rw.at(block):
                rw.op("cf.br", exit.operands, successors=[target])
            exit.erase()


def _inline_branches(
    rw: Rewriter, op: Operation, regions: Sequence[Region]
) -> tuple[list[Block], list[Value]]:
    """The entry of each region, or the continuation for an empty one, and the op's results."""
    bodies = [region.take_blocks() for region in regions]
    blocks = [block for body in bodies for block in body]
    tail = open_gap(rw, op, blocks)
    _jump_out(rw, blocks, tail)
    return [body[0] if body else tail for body in bodies], list(tail.args)


@_patterns("scf.if")
def _if(rw: Rewriter, op: Operation) -> Replacement:
    entries, results = _inline_branches(rw, op, op.regions)
    rw.op("cf.cond_br", op.operands[0], successors=entries)
    return results


@_patterns("scf.execute_region")
def _execute_region(rw: Rewriter, op: Operation) -> Replacement:
    entries, results = _inline_branches(rw, op, op.regions)
    rw.op("cf.br", successors=entries)
    return results


@_patterns("scf.index_switch")
def _index_switch(rw: Rewriter, op: Operation) -> Replacement:
    entries, results = _inline_branches(rw, op, op.regions)
    cases = op["cases"]
    if not cases:
        rw.op("cf.br", successors=entries)
        return results
    rw.op(
        "cf.switch",
        emit.resize(rw, op.operands[0], t.i64, signed=True),
        successors=entries,
        case_values=DenseAttr.of(t.VectorType((len(cases),), t.i64), cases),
        case_operand_segments=(0,) * len(cases),
    )
    return results


@_patterns("scf.for")
def _for(rw: Rewriter, op: Operation) -> Replacement:
    body = op.regions[0].take_blocks()
    header = Block(argument.type for argument in body[0].args)
    for old, new in zip(body[0].args, header.args, strict=True):
        old.replace_uses(new)
    body[0].args = []
    tail = open_gap(rw, op, [header, *body])
    tail.args = []
    lower, upper, step, *inits = op.operands
    counter, *carried = header.args
    rw.op("cf.br", [lower, *inits], successors=[header])
    with rw.at(header):
        goes_on = emit.compare(rw, "ult" if op["unsignedCmp"] else "slt", counter, upper)
        rw.op("cf.cond_br", goes_on, successors=[body[0], tail])
    exit = body[-1].terminator
    with rw.at(body[-1]):
        following = emit.arith(rw, "addi", counter, step)
        hint = {name: value for name, value in op.attrs.items() if name == UNROLL}
        rw.op("cf.br", [following, *exit.operands], successors=[header], attrs=hint)
    exit.erase()
    return carried


@_patterns("scf.while")
def _while(rw: Rewriter, op: Operation) -> Replacement:
    before, after = (region.take_blocks() for region in op.regions)
    tail = open_gap(rw, op, [*before, *after])
    rw.op("cf.br", op.operands, successors=before[:1])
    exit = before[-1].terminator
    condition, *values = exit.operands
    with rw.at(before[-1]):
        rw.op("cf.cond_br", condition, values, values, successors=[after[0], tail])
    exit.erase()
    _jump_out(rw, after, before[0])
    return list(tail.args)
