"""Finding in a block the linalg ops that become one nest each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.effects import behind_views, effects_of, memory_holders, memrefs, viewed
from mlirun.ir.interfaces import selected
from mlirun.passes.schedule.nests.fusion import Group, Member, touches_of
from mlirun.passes.schedule.nests.operands import Loops
from mlirun.passes.schedule.nests.overlap import Pair, Sharing


@dataclass
class Work:
    """A group, which will stand where its last op does."""

    group: Group = field(default_factory=Group)
    pairs: list[Pair] = field(default_factory=list)  # It is right only if these are harmless.
    has_crossing_pairs: bool = False  # Whether fusing has added some.
    frees: list[Operation] = field(default_factory=list)  # They must now come after it.
    unread: list[Value] = field(default_factory=list)  # Buffers whose new contents nobody reads.


def alone(loops: Loops, sharing: Sharing) -> Work:
    work = Work(pairs=list(sharing.within(loops)))
    work.group.add(Member(loops, {loop: axis for axis, loop in enumerate(loops.sizes)}, {}))
    return work


def find_work(
    block: Block, candidates: Callable[[Operation], Loops | None], sharing: Sharing, fuses: bool
) -> list[Work]:
    finder = _Finder(sharing)
    for op in block.ops():
        if (loops := candidates(op)) is None:
            finder.pass_by(op)
        else:
            finder.take(loops)
            if not fuses:
                finder.close_all()
    finder.close_all()
    order = {op: at for at, op in enumerate(block.ops())}
    for work in finder.found if fuses else ():
        written = {touch.operand.buffer for touch in work.group.touches if touch.is_write}
        work.unread = [buffer for buffer in written if _is_unread(buffer, [work.group], order)]
    return finder.found


class _Finder:
    def __init__(self, sharing: Sharing) -> None:
        self.sharing = sharing
        self.found: list[Work] = []
        self.work = Work()
        self.fills: dict[Value, Loops] = {}  # They wait for an op that starts from them.
        self.frees: list[Operation] = []  # Since the group's last op.

    def _overlap(self, first: Iterable[Value], second: list[Value]) -> bool:
        return any(self.sharing.may_overlap(x, y) for x in first for y in second)

    def _close(self) -> None:
        self.found += [self.work] if self.work.group.members else []
        self.work, self.frees = Work(), []

    def _place_fills(self, touched: list[Value] | None = None) -> None:
        for buffer in [x for x in self.fills if touched is None or self._overlap([x], touched)]:
            self.found.append(alone(self.fills.pop(buffer), self.sharing))

    def close_all(self) -> None:
        self._close()
        self._place_fills()

    def pass_by(self, op: Operation) -> None:
        if op.name == "memref.dealloc":
            self._place_fills(op.operands)
            self.frees.append(op)
        elif not is_transparent(op):
            self.close_all()

    def take(self, loops: Loops) -> None:
        touched = [x for op in loops.op.walk() for x in memrefs(op.operands)]
        if loops.op.find("func.call"):
            self.close_all()
        if loops.filler:
            if self._overlap((x for op in self.work.group.ops for x in memrefs_in(op)), touched):
                self._close()
            self._place_fills(touched)
            self.fills[loops.outputs[0].buffer] = loops
            return
        inputs = {each.buffer for each in loops.used[: -len(loops.outputs)]}
        covered = (x.buffer for x in loops.outputs if x.is_whole and x.buffer not in inputs)
        fills = {x: self.fills.pop(x) for x in covered if x in self.fills}
        self._place_fills(touched)
        own = list(self.sharing.within(loops))
        if not self._join(loops, fills, own):
            self._close()
            self._join(loops, fills, own)

    def _join(self, loops: Loops, fills: dict[Value, Loops], own: list[Pair]) -> bool:
        work, group = self.work, self.work.group
        axes = group.axes_for(loops)
        if axes is None:
            return False
        member, known = Member(loops, axes, fills), [*work.pairs, *own]
        crossing = list(self.sharing.across(group.touches, list(touches_of(member, 0))))
        if group.members and any(map(_is_plainly_shared, known + crossing)):
            return False  # Such operands may well overlap, which would slow all the ops down.
        tested = {frozenset(pair[:2]) for pair in known}
        is_new = [frozenset(pair[:2]) not in tested for pair in crossing]
        written = {touch.operand.memref for touch in group.touches if touch.is_write}
        if any(x and pair.written in written for x, pair in zip(is_new, crossing, strict=True)):
            return False  # An op may be handed what an earlier one wrote, under another name.
        work.pairs, work.frees = list(dict.fromkeys(known + crossing)), work.frees + self.frees
        work.has_crossing_pairs |= any(is_new)
        work.frees, self.frees = work.frees if group.members else [], []
        group.add(member)
        return True


def is_transparent(op: Operation) -> bool:
    """Whether a linalg op may move past it."""
    effects = effects_of(op)
    is_pure = op.has("pure") and not op.regions and not (effects and effects.exposes)
    return is_pure or op.name in ("memref.alloc", "memref.alloca", "memref.get_global", "cf.assert")


def memrefs_in(op: Operation) -> list[Value]:
    return [value for each in op.walk() for value in memrefs(each.operands)]


def _is_plainly_shared(pair: Pair) -> bool:
    return pair.other is not None and behind_views(pair.written) is behind_views(pair.other)


def is_unread_after(buffer: Value, groups: Sequence[Group]) -> bool:
    block = groups[0].ops[-1].block
    assert block is not None
    return _is_unread(buffer, groups, {op: at for at, op in enumerate(block.ops())})


def _is_unread(buffer: Value, groups: Sequence[Group], order: dict[Operation, int]) -> bool:
    """Whether it is an allocation of this block that no op after the groups' first can look at."""
    root = behind_views(buffer)
    if not root.made_by("memref.alloc", "memref.alloca") or root.op not in order:
        return False
    members, pending = {op for group in groups for op in group.ops}, [root]
    first = order[groups[0].members[0].loops.op]
    while pending:
        memref = pending.pop()
        for user in memref.users:
            effects, views = effects_of(user), [x for x in user.results if viewed(x) is memref]
            pending += views
            if effects is None or effects.keeps or effects.exposes or user.has("terminator"):
                return False
            if user.definition.call or len(memory_holders(user.results)) > len(views):
                return False
            place = next((order[x] for x in (user, *user.ancestors()) if x in order), first)
            looks = memref in selected(user, effects.reads) or user.regions
            if user not in members and looks and place >= first:
                return False
    return True
