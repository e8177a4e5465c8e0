"""Simplifying a program until nothing more applies. The dialects own the patterns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from mlirun.ir.cfg import predecessors, reverse_postorder
from mlirun.ir.core import Operation, Region
from mlirun.ir.worklist import Simplifier
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.manager.options import only
from mlirun.passes.simplify.cleanup import CSE


@dataclass(frozen=True)
class Canonicalize(Pass):
    """Fold, simplify arithmetic, views and control flow, and remove what is dead."""

    name = "canonicalize"

    region_simplify: Literal["disabled", "normal", "aggressive"] = "normal"
    # These bound and order upstream's search for a fixed point. This one always gets there.
    max_iterations: int = 10
    max_num_rewrites: int = -1
    test_convergence: bool = False
    top_down: bool = True
    # The labels are those of upstream's own patterns.
    disable_patterns: tuple[str, ...] = only(())
    enable_patterns: tuple[str, ...] = only(())

    def run(self, op: Operation, context: Context) -> None:
        _simplify(op, only_folds_values=False, joins_blocks=self.region_simplify != "disabled")


def tidy(op: Operation) -> None:
    """A quick part of `canonicalize`, and `cse`, for passes to run between their own steps."""
    _simplify(op, only_folds_values=True)
    CSE().run(op, Context())


def _simplify(root: Operation, only_folds_values: bool, joins_blocks: bool = True) -> None:
    inner_first = reversed(root.walk())  # An outer block may go, with all that it holds.
    holders = (op for op in inner_first if op.regions and not op.has("unknown"))
    regions = [each for op in holders for each in op.regions if len(each.blocks) > 1]

    def simplify_blocks() -> bool:
        alive = (each for each in regions if len(each.blocks) > 1 and each.blocks[0].last)
        return sum(_drop_and_join(each, joins_blocks) for each in alive) > 0

    simplify_blocks()  # In a block that cannot be reached, a value may depend on itself.
    Simplifier(root, only_folds_values).run()
    while simplify_blocks():
        Simplifier(root, only_folds_values).run()


def _drop_and_join(region: Region, joins: bool) -> bool:
    """Drop unreachable blocks, and join each block to an only predecessor that just jumps to it."""
    reachable = reverse_postorder(region.blocks[:1])
    kept = set(reachable)
    for block in region.blocks:
        for op in block.ops() if block not in kept else ():
            op.erase()
    before = predecessors(reachable)
    for block in reachable if joins else ():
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
