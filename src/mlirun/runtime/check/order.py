"""What tokens, waits and tasks order.

A run is a series of *steps*: queued ops, and the stretches of host code between them. The CPU runs
each at once, but the order that counts is the one that the program states.

A parallel loop on the host is one step, with a block for each iteration. If its body has steps of
its own, each iteration is like a task instead.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import prod
from operator import itemgetter
from typing import Any, NamedTuple

from mlirun.runtime.check import native
from mlirun.runtime.check.clocks import NOTHING, Chains, Clock
from mlirun.runtime.check.records import ANSWERS, LAST_TIME, Answer, Checker, List
from mlirun.support.errors import RunError
from mlirun.targets.cpu.checking import DEVICE_ONLY


class Knowledge(NamedTuple):
    """What host code knows to be `done`, and to be `queued`, which includes that."""

    done: Clock = NOTHING
    queued: Clock = NOTHING


@dataclass
class Future:
    """An async token, value or group."""

    known: Knowledge = field(default_factory=Knowledge)
    members: list[Future] = field(default_factory=list)


class _Paused(NamedTuple):
    known: Knowledge
    awaited: list[Future]
    chain: int | None  # None for a task that has not begun.
    iteration: tuple[int, ...]
    step_count: int


class Step(NamedTuple):
    blocks_before: int = 0  # In the list of the times at which blocks began.
    grid: tuple[int, ...] = ()  # Empty on the host; all zeros for an op that is no launch.
    block: tuple[int, ...] = ()
    iteration: tuple[int, ...] = ()  # The counters of the host's parallel loops around it.
    loop: tuple[int, ...] = ()  # For a parallel loop, the arguments of `Event.ENTER`.

    def counters(self, block: int) -> list[int]:
        """Those of all parallel loops on the host, during one of its blocks."""
        own: list[int] = []
        for at in range(len(self.loop), 0, -3) if block >= 0 else ():
            lower, upper, step = self.loop[at - 3 : at]
            values = range(lower, upper, max(step, 1))
            block, trip = divmod(block, len(values))
            own.insert(0, values[trip])
        return [*self.iteration, *own]


class Order:
    """Follows one call. The methods that are named after events take those events' arguments."""

    def __init__(self, state: Checker, answers: Any) -> None:
        self._state, self._answers = state, answers
        self._logs = [List.from_address(x) for x in (state.blocks, state.atomics, state.readers)]
        self._blocks = self._logs[0]
        # When a block went on; its number and start.
        self._returns: list[tuple[int, int, int]] = []
        self._starts: list[int] = []
        self._steps: list[Step] = []
        self._chains = Chains()
        self._clock = NOTHING  # Of the current step.
        self._is_blocking = False
        self._tokens = [NOTHING]
        self._futures: dict[int, Future] = {}
        self._paused: dict[int, _Paused] = {}
        self._tasks: dict[int, Future] = {}
        self._ticket_count = self._answer_count = 0
        self._iteration: tuple[int, ...] = ()
        self._go_on(NOTHING, NOTHING, None)

    def _begin(self, step: Step, after: Clock, chain: int | None = None) -> int:
        state = self._state
        if state.time >= LAST_TIME:
            raise RunError("this program has run for too long to be checked")
        state.time = state.step = state.block = state.phase = state.last_barrier = start = (
            state.time + 1
        )
        self._clock, chain = self._chains.add(after, chain)
        self._steps.append(step)
        self._starts.append(start)
        state.floor = self._starts[min(self._clock.floor, len(self._steps) - 1)]
        state.block_number, state.covering = -1, 1
        state.block_count = state.thread = state.proved = state.is_intricate = 0
        state.thread_count = prod(step.block)
        state.forbidden = 0 if step.grid else DEVICE_ONLY
        for answer in self._answers[: self._answer_count]:
            answer.end = 0
        self._answer_count = 0
        return chain

    def _go_on(
        self, done: Clock, queued: Clock, chain: int | None, loop: tuple[int, ...] = ()
    ) -> None:
        """Begin a stretch of host code."""
        if done.floor == len(self._steps) and not self._paused:
            self._returns.clear()  # Nothing can race with the past any more.
            for log in self._logs:
                log.count = 0
        step = Step(self._blocks.count, iteration=self._iteration, loop=loop)
        self._chain = self._begin(step, done, chain)
        self._chains.hold(self._chain)
        self._host = Knowledge(self._clock, self._chains.union(queued, self._clock))

    def _after(self, tokens: Iterable[int]) -> Clock:
        known = (self._tokens[x] for x in tokens if 0 < x < len(self._tokens))
        return self._chains.union(self._host.done, *known)

    def _token(self, clock: Clock) -> int:
        self._tokens.append(clock)
        return len(self._tokens) - 1

    def queue(self, is_blocking: int, *numbers: int) -> None:
        self._is_blocking = bool(is_blocking)
        after = self._after(numbers[6:])
        step = Step(self._blocks.count, numbers[:3], numbers[3:6], self._iteration)
        self._begin(step, self._chains.union(after, self._host.queued) if is_blocking else after)

    def done(self) -> int:
        op = self._clock
        if self._is_blocking:
            self._go_on(op, op, self._chain)
            return 0
        self._go_on(self._host.done, self._chains.union(self._host.queued, op), self._chain)
        return self._token(op)

    def join(self, *tokens: int) -> int:
        return self._token(self._after(tokens))

    def wait(self, *tokens: int) -> None:
        queued = self._host.queued
        self._go_on(self._after(tokens) if tokens else queued, queued, self._chain)

    def end(self) -> None:
        """The caller waits for everything, and can be handed any memory."""
        self._begin(Step(), Clock(len(self._steps), {}))
        self._state.forbidden = 0

    def _future(self, address: int) -> Future:
        return self._futures.setdefault(address, Future())

    def _ticket(self, futures: Iterable[int], chain: int | None) -> int:
        self._ticket_count += 1
        awaited = list(map(self._future, futures))
        self._paused[self._ticket_count] = _Paused(
            self._host, awaited, chain, self._iteration, len(self._steps)
        )
        return self._ticket_count

    def fork(self, *futures: int) -> int:
        return self._ticket(futures, None)

    def pause(self, *futures: int) -> int:
        return self._ticket(futures, self._chain)

    def resume(self, ticket: int) -> None:
        own, awaited, chain, self._iteration, _ = self._paused.pop(ticket)
        known = [own, *(each.known for future in awaited for each in (future, *future.members))]
        done, queued = (self._chains.union(*clocks) for clocks in zip(*known, strict=True))
        self._go_on(done, queued, chain)

    def _task(self, ticket: int) -> Future:
        """It is asked for twice, in either order: when it ends, and when its results are known."""
        return self._tasks.pop(ticket, None) or self._tasks.setdefault(ticket, Future())

    def finish(self, ticket: int) -> None:
        self._task(ticket).known = self._host
        self._chains.release(self._chain)

    def promise(self, ticket: int, *futures: int) -> None:
        self._futures.update(dict.fromkeys(futures, self._task(ticket) if ticket else Future()))

    def fulfil(self, future: int) -> None:
        self._future(future).known = self._host

    def group(self, member: int, group: int) -> None:
        self._future(group).members.append(self._future(member))

    def message(self) -> None:
        self._state.forbidden = 0

    def enter(self, *loop: int) -> int:
        ticket = self.pause()
        self._go_on(*self._host, self._chain, loop)
        return ticket

    def _end_iteration(self, loop: _Paused) -> None:
        loop.awaited.append(Future(self._host))
        if self._chain != loop.chain:
            self._chains.release(self._chain)

    def iterate(self, ticket: int, *counters: int) -> None:
        loop = self._paused[ticket]
        self._end_iteration(loop)
        self._iteration = loop.iteration + counters
        self._go_on(*loop.awaited[0].known, None)

    def leave(self, ticket: int) -> None:
        loop = self._paused[ticket]
        self._end_iteration(loop)
        self.resume(ticket)
        # Each iteration had a chain, which every clock would list until the outer loops end.
        if loop.iteration and not self._futures and not self._tasks:
            self._host = Knowledge(*self._chains.gather(loop.step_count, self._chain, *self._host))

    def follows(self, time: int) -> bool:
        """Whether the current step follows the one that had this time."""
        number = bisect_right(self._starts, time) - 1
        is_ordered = self._chains.has(self._clock, number)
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

    def note_return(self) -> None:
        """A block that has let others run goes on."""
        self._returns.append((self._state.time, self._state.block_number, self._state.block))

    @property
    def has_interleaved(self) -> bool:
        return bool(self._returns)

    def block_at(self, time: int) -> tuple[int, int]:
        """The number and start of the block that had a time, or of its step if that has none."""
        step = bisect_right(self._starts, time) - 1
        starts = native.words_of(self._blocks)
        number = bisect_right(starts, time) - 1
        if number < 0 or starts[number] < self._starts[step]:
            return 0, self._starts[step]
        turn = bisect_right(self._returns, time, key=itemgetter(0)) - 1
        if turn >= 0 and self._returns[turn][0] > starts[number]:
            return self._returns[turn][1:]
        return number - self._steps[step].blocks_before, starts[number]
