"""Saying who waits for what, once no thread can go on."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import c_int64
from typing import NamedTuple

from mlirun.runtime.check.records import Thread
from mlirun.support.errors import count
from mlirun.targets.cpu.checking import BARRIER_FIELDS, Awaited, Site


class Wait(NamedTuple):
    """Threads of one block that wait for the same thing at one site. At site 0 they have ended."""

    site: int
    threads: list[int]
    reason: str
    lacks_only_bytes: bool = False


def waits_of(threads: Sequence[Thread], sites: Sequence[Site]) -> list[Wait]:
    """The likeliest cause comes first, and the threads that are not paused last."""
    groups: dict[tuple[int, int], list[int]] = {}
    for number, thread in enumerate(threads):
        site = thread.paused_at or thread.barrier or thread.subgroup_op
        groups.setdefault((site, thread.paused_at and thread.awaited), []).append(number)
    waits = [
        _wait(site, numbers, threads[numbers[0]], sites) for (site, _), numbers in groups.items()
    ]
    return sorted(
        waits, key=lambda x: (not x.lacks_only_bytes, not threads[x.threads[0]].paused_at)
    )


def _wait(site: int, numbers: list[int], first: Thread, sites: Sequence[Site]) -> Wait:
    if not first.paused_at:
        return Wait(site, numbers, "the rest of the block" if first.barrier else "the other lanes")
    if sites[site].what == Awaited.LOOP:
        return Wait(site, numbers, "a change of memory that no thread makes")
    word = c_int64.from_address(first.awaited).value
    fields = {name: word >> at & (1 << bits) - 1 for name, (at, bits) in BARRIER_FIELDS.items()}
    name, bytes = f"{sites[site].what} {first.awaited_id}", word >> BARRIER_FIELDS["bytes"][0]
    if not fields["count"]:
        return Wait(site, numbers, f"{name}, which has not been initialised")
    arrivals = f"{count(fields['pending'], 'arrival')} of {fields['count']}"
    amounts = {arrivals: fields["pending"], f"{bytes} of the bytes that it expects": bytes}
    lacks = " and ".join(text for text, amount in amounts.items() if amount > 0)
    if sites[site].what == Awaited.MBARRIER:
        lacks += f" to end its phase of parity {fields['phase']}"
    return Wait(site, numbers, f"{name}, which lacks {lacks}", not fields["pending"])
