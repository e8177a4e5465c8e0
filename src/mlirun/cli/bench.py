"""`mlirun bench`"""

from __future__ import annotations

import statistics
import sys
import time
from argparse import Namespace
from collections.abc import Callable

from mlirun.cli import flags, reports
from mlirun.cli.entry import Entry
from mlirun.cli.parser import Parser
from mlirun.program import source
from mlirun.runtime.profiler import Profiler

_SECONDS, _FEWEST_CALLS, _MOST_CALLS = 1.0, 3, 10_000


def describe(parser: Parser) -> None:
    flags.add_program(parser)
    flags.add_device(parser)
    add = parser.add_argument
    add("--repeat", type=int, metavar="N", help="the number of calls; by default a second's worth")
    add("--json", action="store_true", help="give the timings as JSON")
    add("--trace", metavar="FILE", help="write a trace that Perfetto opens")


def command(options: Namespace, parser: Parser) -> int:
    if options.repeat is not None and options.repeat < 1:
        parser.error("--repeat needs at least 1")
    parser.protect(options.file, options.trace)
    device = flags.device_name(options, parser)
    text = source.read(options.file)
    with reports.progress("compiling"):
        entry = Entry(options, text, device, receive=lambda _: None)
    call = entry.function.bind(*entry.arguments)
    with reports.progress("timing whole calls"):
        call()
        times = _time(call, options.repeat)
    # Kernels are timed in calls of their own, since timing them slows the call.
    profiler = Profiler(entry.loaded.executable.idle[0])
    with reports.progress("timing kernels"):
        _time(call, len(times))
        profiler.stop()
    report = reports.summary(entry.loaded, profiler)
    report["call"] = {
        "name": entry.signature.name,
        "calls": len(times),
        "median_seconds": statistics.median(times),
        "least_seconds": min(times),
        "most_seconds": max(times),
    }
    reports.show(report, options.json, sys.stdout)
    if options.trace:
        reports.write_trace(options.trace, entry.loaded, profiler)
    return 0


def _time(call: Callable[[], object], repeat: int | None) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + _SECONDS
    while len(times) < (repeat or _MOST_CALLS):
        start = time.perf_counter()
        if not repeat and len(times) >= _FEWEST_CALLS and start > deadline:
            break
        call()
        times.append(time.perf_counter() - start)
    return times
