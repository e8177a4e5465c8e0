"""Sets of steps that hold all that precedes each member, as vector clocks.

Steps are numbered as they run, and dealt into *chains*, in each of which every step follows the one
before. Most programs need few chains, however many steps they have.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class Clock(NamedTuple):
    """All steps below `floor`, and from there on each chain up to its step in `latest`."""

    floor: int
    latest: Mapping[int, int]


NOTHING = Clock(0, {})


class Chains:
    def __init__(self) -> None:
        self._chain_of: list[int] = []  # A chain has the number of its first step.
        self._ends: dict[int, int] = {}
        self._held: set[int] = set()

    def has(self, clock: Clock, step: int) -> bool:
        return step < clock.floor or step <= clock.latest.get(self._chain_of[step], -1)

    def union(self, *clocks: Clock) -> Clock:
        floor, latest = max(each.floor for each in clocks), dict[int, int]()
        for each in clocks:
            for chain, step in each.latest.items():
                if step >= latest.get(chain, floor):
                    latest[chain] = step
        while floor < len(self._chain_of) and floor <= latest.get(self._chain_of[floor], -1):
            floor += 1
        return Clock(floor, {chain: step for chain, step in latest.items() if step >= floor})

    def add(self, after: Clock, chain: int | None = None) -> tuple[Clock, int]:
        """A new step's clock and chain. By default that is any which it can extend."""
        step = len(self._chain_of)
        if chain is None:
            free = (
                x for x, y in after.latest.items() if self._ends[x] == y and x not in self._held
            )
            chain = next(free, step)
        self._chain_of.append(chain)
        self._ends[chain] = step
        return self.union(after, Clock(0, {chain: step})), chain

    def gather(self, first: int, chain: int, *clocks: Clock) -> list[Clock]:
        """The same clocks but shorter, if they have all steps from `first` on: those join `chain`.

        It must be the chain of the last step. Any other clock may lose those steps.
        """
        steps = range(first, len(self._chain_of))
        if not all(self.has(clock, step) for clock in clocks for step in steps):
            return list(clocks)
        self._chain_of[first:] = [chain] * len(steps)
        return [
            Clock(floor, {x: y for x, y in latest.items() if x < first or x == chain})
            for floor, latest in clocks
        ]

    def hold(self, chain: int) -> None:
        """Keep a chain for the task that is on it."""
        self._held.add(chain)

    def release(self, chain: int) -> None:
        self._held.discard(chain)
