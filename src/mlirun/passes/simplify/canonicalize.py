"""Simplifying a program until nothing more applies. The dialects own the patterns."""

from __future__ import annotations

from mlirun.ir.cfg import predecessors, reverse_postorder
from mlirun.ir.core import Operation, Region
from mlirun.ir.worklist import Simplifier
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import CSE


class Canonicalize(Pass):
    """Fold, simplify arithmetic, views and control flow, and remove what is dead."""

    name = "canonicalize"

    def run(self, op: Operation, context: Context) -> None:
        # In a block that cannot be reached, a value may depend on itself.
        _simplify_blocks(op)
        Simplifier(op).run()
        while _simplify_blocks(op):
            Simplifier(op).run()


def _simplify_blocks(root: Operation) -> bool:
    inner_first = reversed(root.walk())  # An outer block may go, with all that it holds.
    regions = (each for op in inner_first if not op.has("unknown") for each in op.regions)
    return sum(_drop_and_join(each) for each in regions if len(each.blocks) > 1) > 0


def _drop_and_join(region: Region) -> bool:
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
    count, region.blocks = len(region.blocks), [block for block in region.blocks if block in kept]
    return len(kept) < count


def simplify_fully(op: Operation) -> None:
    """For passes that tidy up between their own steps."""
    Canonicalize().run(op, Context())
    CSE().run(op, Context())
