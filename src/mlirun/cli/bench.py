"""`mlirun bench`"""

from __future__ import annotations

import statistics
import sys
from argparse import Namespace

from mlirun.cli import flags, reports
from mlirun.cli.entry import load_entry
from mlirun.cli.parser import Parser
from mlirun.program.call.profiles import summary, write_trace
from mlirun.program.compile import source
from mlirun.runtime.session.profiler import Profiler
from mlirun.support import ranks
from mlirun.support.progress import progress
from mlirun.testing.timing import time_calls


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
    if options.repeat is None and ranks.size() > 1:
        parser.error("a job of several ranks needs --repeat, so that all make as many calls")
    parser.protect(options.file, options.trace)
    device = flags.device_name(options, parser)
    text = source.read(options.file)
    entry = load_entry(options, text, device, receive=lambda _: None)
    call = entry.function.bind(*entry.arguments)
    with progress(lambda: "timing whole calls"):
        call()
        times = time_calls(call, options.repeat)
    # Kernels are timed in calls of their own, since timing them slows the call.
    profiler = Profiler(entry.loaded.executable.idle[0])
    with progress(lambda: "timing kernels"):
        time_calls(call, len(times))
        profiler.stop()
    report = summary(entry.loaded, profiler)
    report["call"] = {
        "name": entry.signature.name,
        "calls": len(times),
        "median_seconds": statistics.median(times),
        "least_seconds": min(times),
        "most_seconds": max(times),
    }
    reports.show(report, options.json, sys.stdout)
    if options.trace:
        write_trace(options.trace, entry.loaded, profiler)
    return 0
