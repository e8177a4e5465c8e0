"""Showing what a job has stored, under the names that the user's file has for it."""

from __future__ import annotations

from mlirun.builders.watching import show_written
from mlirun.dialects.linalg.model import ins_and_outs
from mlirun.dialects.linalg.watched import mark_of, user_ops
from mlirun.ir.builder import Builder
from mlirun.ir.core import Value
from mlirun.ir.effects import behind_views
from mlirun.passes.schedule.nests.jobs import Job
from mlirun.support.watching import Written


def watch_job(b: Builder, job: Job) -> None:
    """Only what is sure to be in memory: no value that stays in registers, or is overwritten."""
    is_attention, outputs = job.kind == "attention", list[tuple[Value, Written]]()
    for work in job.works[-1:] if is_attention else job.works:
        ops = work.group.ops
        fused = user_ops(job.ops if is_attention else ops)
        last_writers = {behind_views(x): op for op in ops for x in ins_and_outs(op)[1]}
        unread = set(map(behind_views, work.unread))
        for op in ops:
            mark = mark_of(op)
            for memref, facts in zip(
                ins_and_outs(op)[1], mark.outputs if mark else (), strict=False
            ):
                buffer = behind_views(memref)
                if facts and last_writers[buffer] is op and buffer not in unread:
                    outputs.append((memref, facts._replace(fused=fused)))
    show_written(b, outputs)
