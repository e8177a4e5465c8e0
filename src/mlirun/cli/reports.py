"""Showing where the time went: as tables, as JSON, and as a trace that Perfetto opens."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from mlirun.program.loading import Loaded
from mlirun.runtime.profiler import Profiler
from mlirun.support.files import write_output


@contextmanager
def progress(text: str, is_wanted: bool = True) -> Iterator[None]:
    """A spinner with the time so far, if standard error is a terminal."""
    if not (is_wanted and sys.stderr.isatty()):
        yield
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.SpinnerColumn(), bars.TextColumn(text, markup=False), bars.TimeElapsedColumn()

    class KeepingTheCursor(Console):
        """A crash or an endless kernel ends the process with no chance to show it again."""

        def show_cursor(self, show: bool = True) -> bool:
            return False

    with bars.Progress(
        *columns, console=KeepingTheCursor(stderr=True), transient=True, redirect_stdout=False
    ) as shown:
        shown.add_task(text, total=None)
        yield


def summary(loaded: Loaded, profiler: Profiler) -> dict[str, Any]:
    device = loaded.executable.device
    return {
        "device": device.name,
        "clock": "device" if device.has_own_clock else "host",
        "stages": [{"name": name, "seconds": seconds} for name, _, seconds in loaded.stages],
        "kernels": [
            {"name": name, "calls": total.calls, "seconds": total.seconds, **total.resources}
            for name, total in sorted(profiler.kernels.items(), key=lambda x: -x[1].seconds)
        ],
        "copies": [
            {
                "direction": name,
                "calls": total.calls,
                "bytes": total.bytes,
                "seconds": total.seconds,
                "bytes_per_second": total.bytes / total.seconds if total.seconds else None,
            }
            for name, total in profiler.copies.items()
        ],
    }


def duration(seconds: float) -> str:
    unit, scale = next(
        x for x in (("s", 1), ("ms", 1e-3), ("us", 0)) if seconds >= x[1] or not x[1]
    )
    return f"{seconds / (scale or 1e-6):.2f} {unit}"


def _rows(report: dict[str, Any]) -> Iterator[tuple[Sequence[str], list[Sequence[object]]]]:
    if call := report.get("call"):
        times = [duration(call[f"{key}_seconds"]) for key in ("median", "least", "most")]
        yield (
            ("function", "calls", "median", "least", "most"),
            [(call["name"], call["calls"], *times)],
        )
    yield (
        ("kernel", "calls", "total", "each", "registers", "shared bytes"),
        [
            (
                *(x["name"], x["calls"], duration(x["seconds"])),
                duration(x["seconds"] / (x["calls"] or 1)),
                *(x.get("registers", "-"), x.get("shared_bytes", "-")),
            )
            for x in report["kernels"]
        ],
    )
    yield (
        ("copy", "calls", "bytes", "total", "GB/s"),
        [
            (
                *(x["direction"], x["calls"], f"{x['bytes']:,}", duration(x["seconds"])),
                f"{(x['bytes_per_second'] or 0) / 1e9:.2f}",
            )
            for x in report["copies"]
        ],
    )
    yield ("stage", "time"), [(x["name"], duration(x["seconds"])) for x in report["stages"]]


def show(report: dict[str, Any], as_json: bool, stream: TextIO) -> None:
    if as_json:
        print(json.dumps(report, indent=2), file=stream)
        return
    from rich.console import Console
    from rich.table import Table

    console = Console(
        file=stream, markup=False, highlight=False, width=None if stream.isatty() else 200
    )
    console.print(f"On {report['device']}; kernels and copies by the {report['clock']}'s clock")
    for (first, *others), rows in _rows(report):
        table = Table(first, box=None, pad_edge=False)
        for heading in others:
            table.add_column(heading, justify="right")
        for row in rows:
            table.add_row(*map(str, row))
        if rows:
            console.print()
            console.print(table)


def write_trace(path: str, loaded: Loaded, profiler: Profiler) -> None:
    """The device has a clock of its own, so its work is shown as starting when loading ended."""
    tracks = {"compile": 0}
    events: list[dict[str, Any]] = []

    def add(name: str, category: str, track: str, start: float, seconds: float) -> None:
        place = {"pid": 1, "tid": tracks.setdefault(track, len(tracks))}
        events.append(
            {
                "name": name,
                "cat": category,
                "ph": "X",
                "ts": start * 1e6,
                "dur": seconds * 1e6,
                **place,
            }
        )

    origin = loaded.stages[0][1]
    for name, start, seconds in loaded.stages:
        add(name, "compile", "compile", start - origin, seconds)
    ready = sum(loaded.stages[-1][1:]) - origin
    first = min((span.start for span in profiler.spans), default=0)
    streams: dict[int, int] = {}
    for name, is_copy, stream, start, seconds in profiler.spans:
        track = (
            f"{loaded.executable.device.name}, stream {streams.setdefault(stream, len(streams))}"
        )
        add(name, "copy" if is_copy else "kernel", track, ready + start - first, seconds)
    events += [
        {"name": "thread_name", "ph": "M", "pid": 1, "tid": number, "args": {"name": track}}
        for track, number in tracks.items()
    ]
    write_output(path, json.dumps({"traceEvents": events}).encode())
