"""A spinner with the time so far, if standard error is a terminal."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

_DELAY_S, _PERIOD_S = 0.5, 0.1
_shown = threading.Lock()  # There is one at a time.


@contextmanager
def progress(text: Callable[[], str], is_wanted: bool = True) -> Iterator[None]:
    """Quick work shows none."""
    if not (is_wanted and sys.stderr and sys.stderr.isatty() and _shown.acquire(blocking=False)):
        yield
        return
    has_ended = threading.Event()
    thread = threading.Thread(target=_spin, args=(text, has_ended), daemon=True)
    try:
        thread.start()
        yield
    finally:
        has_ended.set()
        _shown.release()
        thread.join()


def _spin(text: Callable[[], str], has_ended: threading.Event) -> None:
    start = monotonic()
    if has_ended.wait(_DELAY_S):
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    class KeepingTheCursor(Console):
        """A crash or an endless kernel ends the process with no chance to show it again."""

        def show_cursor(self, show: bool = True) -> bool:
            return False

    spinner, console = Spinner("dots"), KeepingTheCursor(stderr=True)
    with Live(
        spinner, console=console, auto_refresh=False, transient=True, redirect_stdout=False
    ) as live:
        while not has_ended.wait(_PERIOD_S):
            spinner.update(text=Text(f"{text()} ({monotonic() - start:.0f} s)"))
            live.refresh()
