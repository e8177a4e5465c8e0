"""Folding constants and simplifying control flow."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from mlirun.ir.builder import Builder
from mlirun.ir.cfg import edges, predecessors, reverse_postorder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.folding import constant_of, integer_of
from mlirun.ir.rewrite import CAST
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import CSE, remove_dead_ops, shorten_cast


@dataclass(frozen=True)
class Canonicalize(Pass):
    """Fold constants, take decided branches, and remove what is dead."""

    name = "canonicalize"

    def run(self, op: Operation, context: Context) -> None:
        for each in op.walk()[1:]:
            if each.block is not None:
                _simplify(each)
        for each in op.walk():
            for region in each.regions:
                if len(region.blocks) > 1 and not each.has("unknown"):
                    _simplify_blocks(region)
        remove_dead_ops(op)
        for scope in op.walk():
            if scope.has("isolated") or scope.name == "gpu.launch":
                for region in scope.regions:
                    if region.blocks and not scope.has("symbol_table"):
                        _gather_constants(region)


def _simplify(op: Operation) -> None:
    if op.definition.fold is not None:
        folded = op.definition.fold(op, [constant_of(value) for value in op.operands])
        if isinstance(folded, Value):
            op.replace_with([folded])
        elif folded is not None:
            name = "llvm.mlir.constant" if op.name.startswith("llvm.") else "arith.constant"
            op.replace_with([Builder.before(op)(name, to=op.result.type, value=folded)])
    elif op.name == CAST:
        shorten_cast(op)
    elif op.name in ("scf.if", "cf.cond_br", "llvm.cond_br", "cf.assert"):
        condition = integer_of(constant_of(op.operands[0]))
        if condition is not None:
            _decide(op, bool(condition))


def _decide(op: Operation, condition: bool) -> None:
    builder = Builder.before(op)
    if op.name == "cf.assert":
        if condition:
            op.erase()
    elif op.name == "scf.if":
        taken = [each for block in op.regions[not condition].blocks for each in block.ops()]
        for each in taken[:-1]:
            builder.insert(each)
        op.replace_with(taken[-1].operands if taken else [])
    else:
        successor, values = edges(op)[not condition]
        builder.op(op.name.replace("cond_", ""), values, successors=[successor])
        op.erase()


def _simplify_blocks(region: Region) -> None:
    """Drop unreachable blocks, and join each block to an only predecessor that just jumps to it."""
    reachable = reverse_postorder(region.blocks[:1])
    kept = set(reachable)
    for block in region.blocks:
        for op in block.ops() if block not in kept else ():
            op.erase()
    before = predecessors(reachable)
    for block in reachable:
        while block in kept and block.terminator.name in ("cf.br", "llvm.br"):
            jump = block.terminator
            successor = jump.successors[0]
            if len(before[successor]) > 1:
                break
            for argument, value in zip(successor.args, jump.operands, strict=True):
                argument.replace_uses(value)
            jump.erase()
            for op in successor.ops():
                block.insert(op)
            kept.remove(successor)
    region.blocks = [block for block in region.blocks if block in kept]


def _gather_constants(region: Region) -> None:
    """Keep one of each constant, at the start of the region."""
    entry = region.blocks[0]
    constants: dict[Hashable, Operation] = {}
    pending: list[Block] = region.blocks[::-1]
    while pending:
        for op in pending.pop().ops():
            if op.has("constant"):
                earlier = constants.setdefault((op.name, op["value"], op.result.type), op)
                if earlier is not op:
                    op.replace_with(earlier.results)
            elif op.regions and not op.has("isolated") and op.name != "gpu.launch":
                pending += [block for inner in op.regions for block in inner.blocks]
    for op in reversed(constants.values()):
        entry.insert(op, entry.first)


def simplify_fully(op: Operation) -> None:
    """For passes that tidy up between their own steps."""
    Canonicalize().run(op, Context())
    CSE().run(op, Context())
