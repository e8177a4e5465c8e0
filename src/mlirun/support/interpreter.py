"""Setting the interpreter up for work on IR."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_DEEPEST_RECURSION = 20_000  # Enough for the nesting that the parser allows.
_THRESHOLDS = 100_000, 50, 100  # Nearly all the IR lives until the end.

_lock = threading.Lock()
_earlier: list[tuple[int, tuple[int, ...]]] = []  # The settings that each user in turn found.


@contextmanager
def tuned_for_ir() -> Iterator[None]:
    """A deep stack and a collector that seldom runs, until the last thread has left.

    What the application sets meanwhile stays.
    """
    with _lock:
        _earlier.append((sys.getrecursionlimit(), gc.get_threshold()))
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_RECURSION))
        if gc.get_threshold()[0]:  # Otherwise it is switched off.
            gc.set_threshold(*_THRESHOLDS)
        ours = gc.get_threshold()
    try:
        yield
    finally:
        with _lock:
            limit, thresholds = _earlier.pop()
            if sys.getrecursionlimit() == _DEEPEST_RECURSION:
                sys.setrecursionlimit(limit)
            if gc.get_threshold() == ours:
                gc.set_threshold(*thresholds)
