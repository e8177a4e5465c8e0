"""Counting the references to tokens, values and groups.

Each SSA value owns one reference, which is dropped where the value dies. An op that passes a value
on (a call, a branch, a return) is given a reference of its own. Upstream's functions agree.
"""

from __future__ import annotations

from collections import Counter

from mlirun.dialects.asynchronous import is_counted
from mlirun.ir.builder import Builder
from mlirun.ir.cfg import edges, predecessors, set_edges
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.passes.manager.base import Context, Pass

_ADD, _DROP = "async.runtime.add_ref", "async.runtime.drop_ref"
_HIGH_LEVEL = ("execute", "await", "await_all", "create_group", "add_to_group", "func", "call")
_GIVE_REFERENCES = (
    "async.runtime.create", "async.runtime.create_group", "func.call", "func.call_indirect",
)  # fmt: skip


class CountReferences(Pass):
    """Add the reference counting of async tokens, values and groups."""

    name = "async-runtime-ref-counting"

    def run(self, op: Operation, context: Context) -> None:
        refuse_high_level_ops(op)
        for holder in op.walk("gpu.module"):
            for region in holder.regions:
                _count_in(region)


def refuse_high_level_ops(root: Operation) -> None:
    for op in root.find(*(f"async.{name}" for name in _HIGH_LEVEL)):
        prefix = "async-func" if op.name in ("async.func", "async.call") else "async"
        raise op.error(f"must be lowered first, by '{prefix}-to-async-runtime'")


def _taken(op: Operation) -> list[Value]:
    """The operands that `op` passes on, each with a reference."""
    if op.name.startswith("async."):
        return op.operands[:1] if op.name == "async.runtime.store" else []
    return [] if op.name == "arith.select" else op.operands


def _change(b: Builder, value: Value, amount: int) -> None:
    if amount:
        b.op(_ADD if amount > 0 else _DROP, value, count=abs(amount))


def _count_in(region: Region) -> None:
    values = [
        value
        for block in region.blocks
        for value in block.args + [result for op in block.ops() for result in op.results]
        if is_counted(value.type)
    ]
    if not values:
        return
    before = predecessors(region.blocks)
    position = {op: at for block in region.blocks for at, op in enumerate(block.ops())}
    # What happens to each count on the way out of a block, to each successor or else to the parent.
    leaving: dict[tuple[Block, int], Counter[Value]] = {}
    for value in values:
        last_uses: dict[Block | None, Operation] = {}
        for user in list(value.users):
            holder = next(op for op in (user, *user.ancestors()) if op in position)
            last_uses[holder.block] = max(
                holder, last_uses.get(holder.block, holder), key=position.__getitem__
            )
            if holder is not user and user.successors:
                raise user.error("passes on an async value from an outer region; lower scf first")
            if holder is not user or not user.has("terminator"):
                _change(Builder.before(user), value, _taken(user).count(value))
        live_in = _live_in(value, [block for block in last_uses if block], before)
        for block in [value.home, *live_in]:
            assert block is not None
            exit, last = block.terminator, last_uses.get(block)
            if last is exit or any(each in live_in for each in exit.successors):
                for at, (target, passed) in enumerate(edges(exit) or [(block, exit.operands)]):
                    dies = not exit.successors or target not in live_in
                    leaving.setdefault((block, at), Counter())[value] = passed.count(value) - dies
            elif maker := last or value.op:
                _change(Builder.after(maker), value, -1)
            else:
                _change(Builder.at_start(block, exit.loc), value, -1)
        if value.op and value.op.name not in _GIVE_REFERENCES and not value.op.regions:
            _change(Builder.after(value.op), value, 1)
    for (block, at), changes in leaving.items():
        _change_on_edge(block.terminator, at, changes)


def _live_in(
    value: Value, users: list[Block], before: dict[Block, list[Block]]
) -> dict[Block, None]:
    found: dict[Block, None] = {}
    while users:
        block = users.pop()
        if block is not value.home and block not in found:
            found[block] = None
            users += before[block]
    return found


def _change_on_edge(exit: Operation, at: int, changes: Counter[Value]) -> None:
    # A suspended coroutine keeps its references, and the runtime never destroys one.
    if not any(changes.values()) or (exit.name == "async.coro.suspend" and at != 1):
        return
    b = Builder.before(exit)
    if len(exit.successors) > 1:
        assert exit.block is not None and exit.block.region is not None
        on_edge, ways = Block(), edges(exit)
        exit.block.region.insert([on_edge])
        b = Builder.before(
            Builder(exit.loc, on_edge).op("cf.br", ways[at][1], successors=[ways[at][0]])
        )
        set_edges(exit, [*ways[:at], (on_edge, []), *ways[at + 1 :]])
    for value, amount in changes.items():
        _change(b, value, amount)


class CancelReferences(Pass):
    """Remove each add_ref that a later drop_ref makes needless."""

    name = "async-runtime-ref-counting-opt"

    def run(self, op: Operation, context: Context) -> None:
        for block in dict.fromkeys(each.block for each in op.find(_ADD)):
            assert block is not None
            _cancel_in(block)


def _cancel_in(block: Block) -> None:
    """Where the last use of a value takes a reference, it can have the value's own."""
    added: dict[Value, Operation] = {}
    taken: dict[Value, Operation] = {}
    for op in block.ops():
        if op.name == _DROP:
            value = op.operands[0]
            earlier = taken.pop(value, None) or (op.previous is added.get(value) and op.previous)
            added.pop(value, None)
            if earlier and earlier["count"] == op["count"] == 1:
                earlier.erase()
                op.erase()
            continue
        passed_on = {x: added[x] for x in _taken(op) if x in added and not op.regions}
        for value in (value for inner in op.walk() for value in inner.operands):
            added.pop(value, None)
            taken.pop(value, None)
        taken.update(passed_on)
        if op.name == _ADD:
            added[op.operands[0]] = op
