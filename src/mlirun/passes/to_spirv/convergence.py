"""Bringing all threads of a block to each op at which they meet.

A branch or loop around such an op is followed by the whole block. A flag says whether a thread is
really there. One that is not touches no memory, and adds nothing to a reduction.
"""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.analysis.flow import affected_by, controls
from mlirun.analysis.uniformity import varying_in_block
from mlirun.builders import emit
from mlirun.builders.blocks import move_body, skip_unless
from mlirun.builders.combiners import exact_neutral
from mlirun.dialects.gpu.device import MOST_THREADS, SUBGROUP_OPS
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.effects import meets_others, memrefs


def converge_at_subgroup_ops(kernel: Operation) -> None:
    """Then barriers can emulate them. Control flow must be all `scf.if`, `for` and `while`."""
    around = {outer for op in kernel.find(*SUBGROUP_OPS) for outer in op.ancestors()}
    if not any(op.name.startswith("scf.") for op in around):
        return
    varying = varying_in_block(kernel)
    divergent = [op for op in kernel.walk() if op in around and varying.intersection(controls(op))]
    inside = (inner for op in divergent for inner in op.walk() if not inner.has("pure"))
    varying |= affected_by(kernel, (value for op in inside for value in op.results))
    _Follower(divergent, varying).run()


def lift_barriers_from_branches(kernel: Operation) -> None:
    around = {outer for op in kernel.find("gpu.barrier") for outer in op.ancestors()}
    _Follower([op for op in kernel.find("scf.if") if op in around], None).run()


class _Follower:
    def __init__(self, roots: list[Operation], varying: set[Value] | None) -> None:
        """Without `varying` values, all threads take the same way, and no loop needs a vote."""
        all_roots = set(roots)
        self._roots = [op for op in roots if all_roots.isdisjoint(op.ancestors())]
        ops = [inner for op in self._roots for inner in op.walk()]
        # No value could stand for a memref that a skipped op gives.
        reached = (op for op in ops if meets_others(op) or (op.regions and memrefs(op.results)))
        self._followed = {each for op in reached for each in (op, *op.ancestors())}
        self._votes = varying is not None
        loops = (op for op in ops if op.name == "scf.for")
        self._uniform = {
            x for x in loops if varying is not None and varying.isdisjoint(controls(x))
        }

    def run(self) -> None:
        for op in self._roots:
            self.follow(op, emit.constant(Builder.before(op), 1, t.i1))

    def follow(self, op: Operation, is_here: Value) -> None:
        b = Builder.before(op)
        if op in self._uniform:
            self._mask(op.body, is_here)
        elif op.name == "scf.if":
            op.replace_with(self._branch(b, op, is_here))
        elif op.name == "scf.for":
            op.replace_with(self._counted_loop(b, op, is_here))
        elif op.name == "scf.while":
            op.replace_with(self._loop(b, op, is_here))
        elif op.name == "gpu.subgroup_reduce":
            nothing = exact_neutral(b, op["op"], op.result.type)
            op.set_operands([emit.select(b, is_here, op.operands[0], nothing)])
        elif op.name == "gpu.subgroup_broadcast" and not op.optional("lane"):
            own = emit.select(b, is_here, emit.resize(b, b("gpu.lane_id"), t.i32), MOST_THREADS)
            op.set_group("lane", [b("gpu.subgroup_reduce", own, op="minui")])
            op.props["broadcast_type"] = "specific_lane"

    def _mask(self, block: Block, is_here: Value) -> None:
        for op in block.ops()[:-1]:
            if op in self._followed:
                self.follow(op, is_here)
            elif not op.has("pure") and not memrefs(op.results):
                skip_unless(Builder.after(op), op, is_here)

    def _masked(
        self, b: Builder, block: Block, is_here: Value, arguments: Sequence[Value] = ()
    ) -> list[Value]:
        self._mask(block, is_here)
        return move_body(b, block, arguments)

    def _branch(self, b: Builder, op: Operation, is_here: Value) -> list[Value]:
        conditions = op.operands[0], emit.arith(b, "xori", op.operands[0], 1)
        sides = [
            self._masked(b, region.blocks[0], _both(b, is_here, condition))
            for region, condition in zip(op.regions, conditions, strict=True)
            if region.blocks
        ]
        return _chosen(b, conditions[0], sides[0], sides[-1])

    def _counted_loop(self, b: Builder, op: Operation, is_here: Value) -> list[Value]:
        lower, upper, step, *inits = op.operands

        def goes_on(was_here: Value, counter: Value) -> Value:
            return _both(
                b, was_here, emit.compare(b, "ult" if op["unsignedCmp"] else "slt", counter, upper)
            )

        def once(is_in: Value, counter: Value, *carried: Value) -> list[Value]:
            following = emit.arith(b, "addi", counter, step)
            new = self._masked(b, op.body, is_in, [counter, *carried])
            return [goes_on(is_in, following), following, *_chosen(b, is_in, new, carried)]

        return self._while_any(b, [goes_on(is_here, lower), lower, *inits], once)[2:]

    def _loop(self, b: Builder, op: Operation, is_here: Value) -> list[Value]:
        before, after = (region.blocks[0] for region in op.regions)
        count = len(op.operands)

        def once(is_in: Value, *state: Value) -> list[Value]:
            condition, *passed = self._masked(b, before, is_in, state[:count])
            stays = _both(b, is_in, condition)
            carried = self._masked(b, after, stays, passed)
            return [stays, *carried, *_chosen(b, is_in, passed, state[count:])]

        given = {value.type: value for value in op.operands}
        unset = [given.get(x.type) or _placeholder(b, op, x) for x in op.results]
        return self._while_any(b, [is_here, *op.operands, *unset], once)[1 + count :]

    def _while_any(self, b: Builder, inits: Sequence[Value], body: emit.Body) -> list[Value]:
        """A loop that goes on while its first value is true in any thread."""

        def is_anyone_in(is_in: Value, *_: Value) -> Value:
            return b("gpu.all_reduce", is_in, op="or", regions=[Region()]) if self._votes else is_in

        return emit.while_(b, inits, is_anyone_in, body)


def _both(b: Builder, is_here: Value, condition: Value) -> Value:
    return emit.select(b, is_here, condition, 0)


def _chosen(
    b: Builder, condition: Value, firsts: Sequence[Value], seconds: Sequence[Value]
) -> list[Value]:
    return [emit.select(b, condition, *pair) for pair in zip(firsts, seconds, strict=True)]


def _placeholder(b: Builder, op: Operation, value: Value) -> Value:
    if memrefs([value]):
        raise op.error(f"cannot give {value.type} while threads meet in it, on this device")
    return emit.constant(b, 0, value.type)
