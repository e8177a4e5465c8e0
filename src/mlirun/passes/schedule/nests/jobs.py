"""Gathering a block's groups into jobs, each of which is emitted as one."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from mlirun.ir import types as t
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.effects import behind_views, memrefs
from mlirun.ir.structure import Structure, structure_of
from mlirun.passes.schedule.nests.attention import Attention, attention_of, may_be_one_kernel
from mlirun.passes.schedule.nests.groups import Work, is_transparent, memrefs_in
from mlirun.passes.schedule.nests.operands import starts_on_16_bytes, without_unit_views
from mlirun.passes.schedule.nests.overlap import Sharing
from mlirun.passes.schedule.nests.sizes import total

_SMALL = 1 << 18  # So few elements take about as long as a launch does.
_MOST_WORDS = 400  # In the parameters of a kernel.


@dataclass
class Job:
    """It will stand where its last op does."""

    works: list[Work]
    # Its groups run at the same time, or else they are the three steps of an attention.
    kind: Literal["side by side", "attention"] = "side by side"
    frees: list[Operation] = field(default_factory=list)  # They must now come after it.

    @property
    def ops(self) -> list[Operation]:
        return [op for work in self.works for op in work.group.ops]

    def structure(self, constants: Container[Value]) -> Structure | None:
        """Jobs with equal keys become the same code. None if that rests on more than its ops."""
        ops = self.ops
        names_symbols = any(x.definition.references for op in ops for x in op.walk())
        if names_symbols or any(
            x.pairs or not x.group.members[0].loops.is_nest for x in self.works
        ):
            return None
        key, captured = structure_of(ops)
        numbers: dict[Value, int] = {}
        unread = {buffer for work in self.works for buffer in work.unread}
        facts: list[Hashable] = [self.kind, *(len(work.group.ops) for work in self.works)]
        for memref in memrefs(captured):
            buffer, root = without_unit_views(memref), behind_views(memref)
            facts += (
                numbers.setdefault(buffer, len(numbers)),
                numbers.setdefault(root, len(numbers)),
            )
            facts += buffer in unread, root in constants, starts_on_16_bytes(memref)
        return Structure((key, *facts), captured)


def frees_between(works: Sequence[Work]) -> list[Operation] | None:
    """Those from the first group to the last, if nothing else keeps them from standing as one."""
    own = {op for work in works for op in work.group.ops}
    op, frees = works[0].group.ops[-1], []
    while op is not works[-1].group.ops[-1]:
        if op.name == "memref.dealloc":
            frees.append(op)
        elif op not in own and not is_transparent(op):
            return None
        assert op.next is not None
        op = op.next
    return frees


def in_order(block: Block, works: list[Work]) -> list[Job]:
    order = {op: at for at, op in enumerate(block.ops())}
    works = sorted(works, key=lambda work: order[work.group.ops[-1]])
    return [Job([work], frees=work.frees) for work in works]


def attentions(
    jobs: list[Job], sharing: Sharing, suits: Callable[[Attention], object]
) -> list[Job]:
    joined: list[Job] = []
    for job in jobs:
        joined.append(job)
        works = [work for each in joined[-3:] for work in each.works]
        frees = frees_between(works) if len(works) == len(joined[-3:]) == 3 else None
        if frees is not None and (found := attention_of(works)):
            if suits(found) and may_be_one_kernel(found, works, sharing):
                frees += (op for each in joined[-3:] for op in each.frees)
                joined[-3:] = [Job(works, "attention", list(dict.fromkeys(frees)))]
            found.discard()
    return joined


def side_by_side(jobs: list[Job], sharing: Sharing, constant: Container[Operation]) -> list[Job]:
    """Small elementwise jobs that follow each other, and do not depend on each other, as one."""
    joined: list[Job] = []
    for job in jobs:
        last = joined[-1] if joined and _is_small(joined[-1]) and _is_small(job) else None
        if last and (last.ops[-1] in constant) == (job.ops[-1] in constant):
            frees = frees_between([last.works[-1], *job.works])
            if frees is not None and _may_join(last, job, sharing):
                last.works += job.works
                last.frees = list(dict.fromkeys(last.frees + frees + job.frees))
                continue
        joined.append(job)
    return joined


def _is_small(job: Job) -> bool:
    work = job.works[-1]
    count = total(work.group.sizes)
    is_plain = job.kind == "side by side" and not work.pairs and not work.group.inner
    is_nest = work.group.members[0].loops.is_nest and not any(x.find("func.call") for x in job.ops)
    return is_plain and is_nest and isinstance(count, int) and count <= _SMALL


def _touched(job: Job) -> list[Value]:
    return list(dict.fromkeys(x for op in job.ops for x in memrefs_in(op)))


def _may_join(first: Job, second: Job, sharing: Sharing) -> bool:
    words = sum(3 + 2 * t.as_memref(x.type).rank for x in _touched(first) + _touched(second))
    return words <= _MOST_WORDS and not any(
        sharing.may_overlap(touch.operand.memref, other)
        for writer, reader in ((first, second), (second, first))
        for other in _touched(reader)
        for work in writer.works
        for touch in work.group.touches
        if touch.is_write
    )
