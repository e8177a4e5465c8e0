"""Putting faults into words, one report for each source line."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from ctypes import string_at
from dataclasses import dataclass, field
from itertools import islice

from mlirun.runtime.check import native
from mlirun.runtime.check.blocks import Blocks
from mlirun.runtime.check.deadlocks import waits_of
from mlirun.runtime.check.order import Order
from mlirun.runtime.check.records import TIME_SHIFT, Checker, Fault, Sample, thread_of
from mlirun.support.errors import RunError, count
from mlirun.support.location import Position
from mlirun.support.text import from_bytes
from mlirun.targets.cpu.checking import AGENTS, FROM_ALLOC, FROM_GPU_ALLOC, SITE_MASK, Agent, Site

_OF_ACCESSES = {
    Fault.OUTSIDE_BUFFER: ("out-of-bounds", "is outside its buffer"),
    Fault.AFTER_FREE: ("use-after-free", "is in a buffer that has been freed"),
    Fault.ON_DEVICE: ("device-memory", "is in a buffer that is not 'host_shared'"),
    Fault.READ_ONLY: ("read-only", "is in a constant global"),
    Fault.OVERLAP: ("overlap", "finds an element that the same op writes at another index"),
    Fault.USED: ("uninitialized", "finds memory that nothing wrote"),
}


@dataclass
class Report:
    site: int
    fault: Fault
    at: Position
    kind: str = ""
    message: str = ""
    notes: list[tuple[str, Position | None]] = field(default_factory=list)
    rival_at: Position | None = None

    def note(self, text: str, at: str) -> None:
        self.notes.append((text, Position.parse(at)))


class Reports:
    """Those of one call."""

    def __init__(self, sites: Sequence[Site], order: Order, blocks: Blocks) -> None:
        self._sites, self._order, self._blocks = sites, order, blocks
        self.found: list[Report] = []

    def add(self, site: int, fault: Fault, detail: int, sample: Sample, words: list[int]) -> None:
        """`words` are those of `place` that were sampled."""
        report = Report(site, fault, Position.parse(self._sites[site].at))
        where = self._where(sample.step, sample.block, sample.thread)
        if fault == Fault.BARRIER:
            where = self._barrier(report, sample)
        elif fault == Fault.WRONG_FREE:
            _wrong_free(report, detail)
        elif fault == Fault.EARLY_FREE:
            other = self._rival(report, detail)
            report.kind = "race"
            report.message = (
                f"this frees a buffer whose {other} may come later, as a use-after-free"
            )
        elif self._sites[site].kind:
            self._stated(report, words if fault == Fault.USED else None)
        else:
            self._access(report, detail, words)
        if fault == Fault.USED:
            sink, _, at = from_bytes(string_at(detail)).partition("@")
            report.note(f"the value reaches {sink} here", at)
        if sample.copied_at:
            report.note("this copy only passed on such memory", self._sites[sample.copied_at].at)
        if sample.freed_at:
            report.note("the buffer is freed here", self._sites[sample.freed_at].at)
        if sample.allocated_at:
            allocation = self._sites[sample.allocated_at]
            report.note(f"the buffer is {allocation.what} here", allocation.at)
        report.message = f"{where}, {report.message}"
        self.found.append(report)

    def add_deadlock(self, state: Checker) -> None:
        step = self._order.step_at(state.step)
        assert step is not None
        first, *others = waits_of(self._blocks.current.threads[: state.thread_count], self._sites)

        def who(threads: list[int]) -> str:
            leader = f"thread {_ids(threads[0], step.block)}"
            return f"{leader} and {len(threads) - 1} more" if threads[1:] else leader

        report = Report(first.site, Fault.DEADLOCK, Position.parse(self._sites[first.site].at))
        report.kind = "byte-count" if first.lacks_only_bytes else "deadlock"
        where = self._where(state.step, state.block_number, None)
        report.message = f"{where}, {who(first.threads)} will wait for ever for {first.reason}"
        for wait in others:
            if wait.site:
                text = f"{who(wait.threads)} will wait here for {wait.reason}"
                report.note(text, self._sites[wait.site].at)
            else:
                report.notes.append((f"{who(wait.threads)} ended before that", None))
        if waiting := len(self._blocks.waiting):
            report.notes.append((f"{count(waiting, 'other block')} cannot go on either", None))
        self.found.append(report)

    def _where(self, time: int, block: int, thread: int | None) -> str:
        step = self._order.step_at(time)
        if step is None:
            return "in an earlier call"
        counters = step.counters(block)
        within = f", in iteration {counters}" if counters else ""
        if not any(step.grid):
            return ("on the device's queue" if step.grid else "on the host") + within
        if block < 0:
            return "at the start of a launch"
        in_block = f"in block {_ids(block, step.grid)}"
        of_thread = "" if thread is None else f", thread {_ids(thread, step.block)}"
        return in_block + of_thread + within

    def _stated(self, report: Report, sampled: list[int] | None) -> None:
        """The compiler has written the message, with gaps for numbers."""
        _, text, report.kind, lengths = self._sites[report.site]
        total = sum(1 if length < 0 else length for length in lengths)
        numbers = iter(native.place(total) if sampled is None else sampled)
        lists = [next(numbers) if length < 0 else [*islice(numbers, length)] for length in lengths]
        report.message = text.format(*lists)

    def _access(self, report: Report, detail: int, words: list[int]) -> None:
        what, shape = self._sites[report.site].what, words[1::2]
        access = f"the {what} at {words[::2]}"
        if report.fault == Fault.OUTSIDE_SHAPE:
            report.kind, report.message = "out-of-bounds", f"{access} is outside the shape {shape}"
            return
        if report.fault == Fault.RACE:
            other = self._rival(report, detail)
            kind, problem = "race", f"is not ordered with an earlier {other}"
            problem += ", which has not been awaited" * (other in AGENTS)
        elif report.fault == Fault.UNFENCED:
            other = self._rival(report, detail)
            kind, problem = "race", f"may miss an earlier {other}, without an 'nvvm.fence.proxy'"
        else:
            kind, problem = _OF_ACCESSES[report.fault]
        access = f"{access} of shape {shape}" if words or what not in AGENTS else f"the {what}"
        report.kind, report.message = kind, f"{access} {problem}"

    def _rival(self, report: Report, stamp: int) -> str:
        other, time = self._sites[stamp & SITE_MASK], stamp >> TIME_SHIFT
        thread = None if AGENTS.get(other.what) == Agent.MBARRIER else thread_of(stamp)
        where = self._where(time, self._order.block_at(time)[0], thread)
        is_launch = where.startswith("in block")
        of_step = " of another launch" * (is_launch and self._order.is_before_this_launch(time))
        report.note(f"that {other.what} is here, {where}{of_step}", other.at)
        report.rival_at = Position.parse(other.at)
        return other.what

    def _barrier(self, report: Report, sample: Sample) -> str:
        step = self._order.step_at(sample.step)
        assert step is not None
        x, y, z = step.block
        waiting = [thread.barrier for thread in self._blocks.current.threads[: x * y * z]]
        here = waiting.count(report.site)
        report.kind = "barrier"
        report.message = f"only {here} of {len(waiting)} threads wait here"
        for site in sorted(set(waiting) - {report.site}, reverse=True):
            others = count(waiting.count(site), "thread")
            first = f"the first is thread {_ids(waiting.index(site), step.block)}"
            if site:
                report.note(f"{others} wait here instead; {first}", self._sites[site].at)
            else:
                report.notes.append((f"{others} ended without waiting; {first}", report.at))
        return self._where(sample.step, sample.block, waiting.index(report.site))

    def errors(self, times: Callable[[Report], int]) -> list[RunError]:
        """A load that races may find nothing written, but that is only the race's effect."""
        races = [each for each in self.found if each.fault == Fault.RACE]
        racing = {at[:2] for each in races for at in (each.at, each.rival_at) if at}
        lines: dict[tuple[object, ...], list[Report]] = {}
        for each in self.found:
            if each.kind != "uninitialized" or each.at[:2] not in racing:
                lines.setdefault(each.at[:2], []).append(each)
        errors = []
        for first, *others in lines.values():
            alike = (x for x in (first, *others) if (x.kind, x.fault) == (first.kind, first.fault))
            total = sum(map(times, alike))
            error = RunError(f"{first.kind}: {first.message} ({count(total, 'time')})", first.at)
            error.notes += first.notes
            errors.append(error)
        return errors


def _wrong_free(report: Report, flags: int) -> None:
    if flags & (FROM_ALLOC | FROM_GPU_ALLOC):
        dialect = "gpu" if flags & FROM_GPU_ALLOC else "memref"
        report.kind = "device-memory"
        report.message = f"the buffer is from '{dialect}.alloc', so it needs '{dialect}.dealloc'"
    else:
        report.kind, report.message = (
            "use-after-free",
            "this frees a buffer that is not on the heap",
        )


def _ids(number: int, sizes: Sequence[int]) -> list[int]:
    width, height, _ = sizes
    return [number % width, number // width % height, number // (width * height)]
