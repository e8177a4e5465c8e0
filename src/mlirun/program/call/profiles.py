"""Where the time went: as plain data, and as a trace that Perfetto opens."""

from __future__ import annotations

import json
from typing import Any

from mlirun.program.call.loading import Loaded
from mlirun.runtime.session.profiler import Profiler, Total
from mlirun.support.files import write_output

_AMOUNTS = ("bytes", "operations")


def summary(loaded: Loaded, profiler: Profiler) -> dict[str, Any]:
    device, made = loaded.executable.device, _made_kernels(loaded)

    def kernel(name: str, total: Total) -> dict[str, Any]:
        shown, plan = made.get(name, (name, ""))
        row = {"name": shown, "calls": total.calls, "seconds": total.seconds, **total.resources}
        if plan:
            row |= {"plan": plan, "bytes": total.bytes, "operations": total.operations}
            row |= {f"{key}_per_second": _rate(getattr(total, key), total) for key in _AMOUNTS}
        return row

    slowest_first = sorted(profiler.kernels.items(), key=lambda each: -each[1].seconds)
    return {
        "device": device.name,
        "clock": "device" if device.has_own_clock else "host",
        "stages": [{"name": name, "seconds": seconds} for name, _, seconds in loaded.stages],
        "kernels": [kernel(*each) for each in slowest_first],
        "copies": [
            {
                "direction": name,
                "calls": total.calls,
                "bytes": total.bytes,
                "seconds": total.seconds,
                "bytes_per_second": _rate(total.bytes, total),
            }
            for name, total in profiler.copies.items()
        ],
    }


def _made_kernels(loaded: Loaded) -> dict[str, tuple[str, str]]:
    return {name: (shown, plan) for name, shown, plan in loaded.compiled.made_kernels}


def _rate(amount: int, total: Total) -> float | None:
    return amount / total.seconds if total.seconds else None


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
    streams, made = dict[int, int](), _made_kernels(loaded)
    for name, is_copy, stream, start, seconds in profiler.spans:
        track = (
            f"{loaded.executable.device.name}, stream {streams.setdefault(stream, len(streams))}"
        )
        add(
            made.get(name, (name,))[0],
            "copy" if is_copy else "kernel",
            track,
            ready + start - first,
            seconds,
        )
    events += [
        {"name": "thread_name", "ph": "M", "pid": 1, "tid": number, "args": {"name": track}}
        for track, number in tracks.items()
    ]
    write_output(path, json.dumps({"traceEvents": events}).encode())
