"""What tokens, waits and tasks order.

A run is a series of *steps*: queued ops, and the stretches of host code between them. The CPU runs
each at once, but the order that counts is the one that the program states.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from math import prod
from typing import Any, NamedTuple

from mlirun.runtime.check import native
from mlirun.runtime.check.records import ANSWERS, Answer, Checker, List
from mlirun.targets.cpu.checking import DEVICE_ONLY


class Steps(NamedTuple):
    """A set of steps by number: all below `floor`, and from there on those in `bits`."""

    floor: int = 0
    bits: int = 0

    def union(self, other: Steps) -> Steps:
        floor = max(self.floor, other.floor)
        return _trimmed(floor, self.bits >> floor - self.floor | other.bits >> floor - other.floor)

    def with_step(self, number: int) -> Steps:
        return _trimmed(self.floor, self.bits | 1 << number - self.floor)

    def has(self, number: int) -> bool:
        return number < self.floor or bool(self.bits >> number - self.floor & 1)


def _trimmed(floor: int, bits: int) -> Steps:
    leading = (bits ^ bits + 1).bit_length() - 1
    return Steps(floor + leading, bits >> leading)


class Knowledge(NamedTuple):
    """What host code knows to be `done`, and to be `queued`, which includes that."""

    done: Steps = Steps()
    queued: Steps = Steps()

    def union(self, other: Knowledge) -> Knowledge:
        return Knowledge(self.done.union(other.done), self.queued.union(other.queued))


@dataclass
class Future:
    """An async token, value or group."""

    own: Knowledge = field(default_factory=Knowledge)
    members: list[Future] = field(default_factory=list)

    def knowledge(self) -> Knowledge:
        return reduce(Knowledge.union, (each.own for each in self.members), self.own)


class Step(NamedTuple):
    blocks_before: int = 0  # In the list of the times at which blocks began.
    grid: tuple[int, ...] = ()  # Empty on the host; all zeros for an op that is no launch.
    block: tuple[int, ...] = ()


class Order:
    """Follows one call. The methods that are named after events take those events' arguments."""

    def __init__(self, state: Checker, blocks: List, atomics: List, answers: Any) -> None:
        self._state, self._blocks, self._atomics, self._answers = state, blocks, atomics, answers
        self._starts: list[int] = []
        self._steps: list[Step] = []
        self._host = Knowledge()
        self._before = Steps()  # The current step, and all that precede it.
        self._is_blocking = False
        self._tokens = [Steps()]
        self._futures: dict[int, Future] = {}
        self._paused: dict[int, tuple[Knowledge, list[Future]]] = {}
        self._tasks: dict[int, Future] = {}
        self._ticket_count = self._answer_count = 0
        self._go_on(self._host)

    def _begin(self, step: Step, after: Steps) -> None:
        state = self._state
        state.time = state.step = state.block = state.phase = start = state.time + 1
        self._before = after.with_step(len(self._steps))
        self._steps.append(step)
        self._starts.append(start)
        state.floor = self._starts[min(self._before.floor, len(self._steps) - 1)]
        state.block_number, state.thread, state.proved = -1, 0, 0
        state.thread_count = prod(step.block)
        state.forbidden = 0 if step.grid else DEVICE_ONLY
        for answer in self._answers[: self._answer_count]:
            answer.end = 0
        self._answer_count = 0

    def _go_on(self, known: Knowledge) -> None:
        """Begin a stretch of host code."""
        if known.done.floor == len(self._steps) and not self._paused:
            self._blocks.count = self._atomics.count = 0  # Nothing can race with the past any more.
        self._begin(Step(), known.done)
        self._host = Knowledge(self._before, known.queued.union(self._before))

    def _after(self, tokens: Iterable[int]) -> Steps:
        known = (self._tokens[x] for x in tokens if 0 < x < len(self._tokens))
        return reduce(Steps.union, known, self._host.done)

    def _token(self, steps: Steps) -> int:
        self._tokens.append(steps)
        return len(self._tokens) - 1

    def queue(self, is_blocking: int, *numbers: int) -> None:
        self._is_blocking = bool(is_blocking)
        after = self._after(numbers[6:])
        step = Step(self._blocks.count, numbers[:3], numbers[3:6])
        self._begin(step, after.union(self._host.queued) if is_blocking else after)

    def done(self) -> int:
        op = self._before
        self._go_on(self._host.union(Knowledge(op if self._is_blocking else Steps(), op)))
        return 0 if self._is_blocking else self._token(op)

    def join(self, *tokens: int) -> int:
        return self._token(self._after(tokens))

    def wait(self, *tokens: int) -> None:
        self._go_on(self._host._replace(done=self._after(tokens) if tokens else self._host.queued))

    def end(self) -> None:
        """The caller waits for everything, and can be handed any memory."""
        self._begin(Step(), Steps(len(self._steps)))
        self._state.forbidden = 0

    def _future(self, address: int) -> Future:
        return self._futures.setdefault(address, Future())

    def pause(self, *futures: int) -> int:
        self._ticket_count += 1
        self._paused[self._ticket_count] = self._host, list(map(self._future, futures))
        return self._ticket_count

    def resume(self, ticket: int) -> None:
        known, awaited = self._paused.pop(ticket)
        self._go_on(reduce(Knowledge.union, (each.knowledge() for each in awaited), known))

    def _task(self, ticket: int) -> Future:
        """It is asked for twice, in either order: when it ends, and when its results are known."""
        return self._tasks.pop(ticket, None) or self._tasks.setdefault(ticket, Future())

    def finish(self, ticket: int) -> None:
        self._task(ticket).own = self._host

    def promise(self, ticket: int, *futures: int) -> None:
        self._futures.update(dict.fromkeys(futures, self._task(ticket) if ticket else Future()))

    def fulfil(self, future: int) -> None:
        self._future(future).own = self._host

    def group(self, member: int, group: int) -> None:
        self._future(group).members.append(self._future(member))

    def follows(self, time: int) -> bool:
        """Whether the current step follows the one that had this time."""
        number = bisect_right(self._starts, time) - 1
        is_ordered = self._before.has(number)
        start, end = self._starts[number : number + 2]
        self._answers[self._answer_count % ANSWERS] = Answer(start, end, is_ordered)
        self._answer_count += 1
        return is_ordered

    def step_at(self, time: int) -> Step | None:
        """None for a time in an earlier call."""
        number = bisect_right(self._starts, time) - 1
        return self._steps[number] if number >= 0 else None

    def is_before_this_launch(self, time: int) -> bool:
        return any(self._steps[-1].grid) and time < self._starts[-1]

    def block_at(self, time: int) -> tuple[int, int]:
        """The number and start of the block that had a time, or of its step if that has none."""
        step = bisect_right(self._starts, time) - 1
        starts = native.words_of(self._blocks)
        number = bisect_right(starts, time) - 1
        if number < 0 or starts[number] < self._starts[step]:
            return 0, self._starts[step]
        return number - self._steps[step].blocks_before, starts[number]
