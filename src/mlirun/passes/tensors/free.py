"""Freeing each buffer after the last use of all the memrefs that may show it.

At any time a buffer has one owner: a memref of one block, with a flag that says whether it does
own a buffer. When a buffer may leave its block, or goes on in the results of a loop or branch,
the memrefs are compared at run time, and the first that shows it becomes the owner.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from mlirun.analysis.tensor_flow import LOOPS, is_branch
from mlirun.builders import buffers, emit
from mlirun.builders.buffers import SameTest
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.effects import behind_views, effects_of, memrefs, pending_views, view_links, viewed
from mlirun.ir.interfaces import Link

Flag: TypeAlias = Value | Literal[True]


@dataclass(eq=False)
class _Owner:
    memref: Value
    flag: Flag
    shown_by: dict[Value, None]  # The memrefs of its block that may show it, and have uses to come.


class Freeing:
    def __init__(self, function: Operation, owned: Collection[Value], same: SameTest) -> None:
        """`owned` has the results that are new buffers, which nothing else frees or keeps."""
        self._function, self._owned, self._same = function, owned, same
        self._sources: dict[Value, list[Value]] = defaultdict(list)
        for op in function.walk()[1:]:
            for link in self._links(op):
                for source, target in zip(*link, strict=False):
                    self._sources[target].append(source)

    def run(self) -> dict[int, Flag]:
        """Gives a flag for each place among the function's results that may own its buffer."""
        return self._block(self._function.body, {})

    def _links(self, op: Operation) -> Iterable[Link]:
        effects, results = effects_of(op), memrefs(op.results)
        if op.definition.flow:
            return op.definition.flow.links(op) if memrefs(op.own_values()) else ()
        if effects is None:  # It may hand an operand back.
            unexplained = [each for each in results if each not in self._owned]
            return [([x], [y]) for x in memrefs(op.operands) for y in unexplained]
        return view_links(op, effects) if effects.views and results else ()

    def _trace(self, op: Operation, values: list[Value]) -> tuple[list[Value], bool]:
        """What some of an op's own values may have been before it, and whether a buffer from it."""
        own = {value for each in op.walk() for value in each.own_values()}
        found, pending = dict.fromkeys(values), values.copy()
        while pending:
            new = [x for x in self._sources.get(pending.pop(), ()) if x not in found]
            found.update(dict.fromkeys(new))
            pending += [x for x in new if x in own]
        return [x for x in found if x not in own], any(x in self._owned for x in found if x in own)

    def _block(self, block: Block, flags: dict[Value, Flag]) -> dict[int, Flag]:
        """`flags` is for its arguments. Gives those for its terminator's operands, by place."""
        *ops, end = block.ops()
        last_uses = _last_uses(block)
        dying: dict[Operation, list[Value]] = defaultdict(list)
        for value, op in last_uses.items():
            dying[op].append(value)
        owners: dict[Value, list[_Owner]] = defaultdict(list)  # By the memrefs that may show them.

        def adopt(b: Builder, new: dict[Value, Flag]) -> None:
            for memref, flag in new.items():
                alike = [memref] if flag is True else [x for x in new if new[x] is not True]
                owner = _Owner(memref, flag, {x: None for x in alike if x in last_uses})
                for value in owner.shown_by:
                    owners[value].append(owner)
                if not owner.shown_by:
                    self._hand_on(b, owner, [], {})

        adopt(Builder.at_start(block, end.loc), flags)
        for op in ops:
            b, new = Builder.after(op), self._new_buffers(op)
            for result in (x for x in memrefs(op.results) if x in last_uses):
                sources = self._trace(op, [result])[0] if op.regions else self._sources[result]
                for owner in dict.fromkeys(x for each in sources for x in owners.get(each, ())):
                    owner.shown_by[result] = None
                    owners[result].append(owner)
            is_view = len(op.results) == 1 and viewed(op.result) is not None
            for value in dying[op]:
                for owner in owners.pop(value, ()):
                    del owner.shown_by[value]
                    heirs = list(owner.shown_by)
                    if not heirs or (not is_view and all(x.op is op for x in heirs)):
                        for heir in heirs:
                            owners[heir].remove(owner)
                        self._hand_on(b, owner, heirs, new)
            adopt(b, new)
        return self._end(end, dict.fromkeys(x for each in owners.values() for x in each))

    def _end(self, end: Operation, owners: Iterable[_Owner]) -> dict[int, Flag]:
        b, flags = Builder.before(end), dict[Value, Flag]()
        for owner in owners:
            self._hand_on(b, owner, [x for x in owner.shown_by if x in end.operands], flags)
        return {end.operands.index(value): flag for value, flag in flags.items()}

    def _hand_on(
        self, b: Builder, owner: _Owner, heirs: Sequence[Value], flags: dict[Value, Flag]
    ) -> None:
        """Raise the flag of the first heir that shows the owner's buffer, or else free that."""
        left, buffer = owner.flag, behind_views(owner.memref)
        certain = next((heir for heir in heirs if behind_views(heir) is buffer), None)
        for heir in heirs:
            if certain:
                is_it = left if heir is certain else emit.constant(b, 0, t.i1)
            else:
                is_it = self._same(b, owner.memref, heir)
                is_it = is_it if left is True else emit.arith(b, "andi", is_it, left)
                left = emit.arith(b, "xori", is_it, left)
            if is_it is True and len(heirs) > 1:  # The others must be seen to share it.
                is_it = emit.constant(b, 1, t.i1)
            flags[heir] = emit.arith(b, "ori", flags[heir], is_it) if heir in flags else is_it
        if left is True and not certain:
            b.op("memref.dealloc", owner.memref)
        elif left is not True and not certain:
            buffers.free_if(b, left, owner.memref)

    def _new_buffers(self, op: Operation) -> dict[Value, Flag]:
        """Free what the op's regions leave behind, and give the flags of its results."""
        blocks = [block for region in op.regions for block in region.blocks if block.last]
        if op.has("isolated") or not blocks:
            return {result: True for result in op.results if result in self._owned}
        carried = memrefs(op.own_values())
        if carried and (is_branch(op) or op.name in LOOPS) and self._trace(op, carried)[1]:
            return self._carry_flags(op, blocks)
        for block in blocks:
            self._block(block, {})
        return {}

    def _carry_flags(self, op: Operation, blocks: list[Block]) -> dict[Value, Flag]:
        """Pass a flag beside each memref that enters, goes round in or leaves the op's regions."""
        if op.name in LOOPS:
            inits = op.group("inits")
            false = emit.constant(Builder.before(op), 0, t.i1)
            op.set_group("inits", inits + [false] * len(memrefs(inits)))
        for block in blocks:
            end = block.terminator
            flags = self._block(block, {x: block.add_argument(t.i1) for x in memrefs(block.args)})
            b, places = (
                Builder.before(end),
                [at for at, x in enumerate(end.operands) if memrefs([x])],
            )
            added = [emit.constant(b, flags.get(at, False), t.i1) for at in places]
            end.set_group("values", end.group("values") + added)
        results = {result: Value(t.i1, op) for result in memrefs(op.results)}
        op.results += results.values()
        return dict(results)


def _last_uses(block: Block) -> dict[Value, Operation]:
    """For each memref of the block, the op of the block during which it is used last."""
    found, end = dict[Value, Operation](), block.terminator
    for op in block.ops():
        inside = op.walk()
        lingers = any(map(_uses_later, inside))
        for value in memrefs(x for each in inside for x in each.operands):
            if value.home is block and found.get(value) is not end:
                found[value] = end if lingers else op
    return found


def _uses_later(op: Operation) -> bool:
    """Whether memory that it has seen may be in use after it, by an address, task or request."""
    effects = effects_of(op)
    if effects is None:
        return False
    is_exposing = bool(effects.exposes and memrefs(op.operands)) or bool(pending_views(op))
    return is_exposing or effects.runs_tasks or (effects.is_queued and bool(op.results))
