"""Timing calls."""

from __future__ import annotations

import time
from collections.abc import Callable

_SECONDS, _FEWEST_CALLS, _MOST_CALLS = 1.0, 3, 10_000


def time_calls(call: Callable[[], object], repeat: int | None) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + _SECONDS
    while len(times) < (repeat or _MOST_CALLS):
        start = time.perf_counter()
        if not repeat and len(times) >= _FEWEST_CALLS and start > deadline:
            break
        call()
        times.append(time.perf_counter() - start)
    return times
