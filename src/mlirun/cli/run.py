"""`mlirun run`"""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import Any

from mlirun.cli import flags
from mlirun.cli.entry import load_entry
from mlirun.cli.parser import Parser
from mlirun.program.compile import source
from mlirun.support.errors import Error, count
from mlirun.support.files import write_outputs
from mlirun.support.progress import progress
from mlirun.targets import known
from mlirun.targets.cpu import SUBGROUP_SIZES
from mlirun.testing.entry import Entry, Output


def describe(parser: Parser) -> None:
    flags.add_program(parser)
    flags.add_device(parser)
    add = parser.add_argument
    outputs = "the next output: each returned value, then each argument that is written"
    add("--output", action="append", default=[], metavar="FILE.npy", help=f"save {outputs}")
    add("--expect", action="append", default=[], metavar="X", help=f"check {outputs}")
    flags.add_tolerances(parser)
    add(
        "--check",
        action="store_true",
        help="run on the cpu, and report races, bad indices and other faults by their line",
    )
    add(
        "--subgroup-size",
        type=int,
        choices=SUBGROUP_SIZES,
        metavar="N",
        help="run on the cpu with subgroups of 8, 16, 32 or 64 lanes",
    )
    add(
        "--target",
        metavar="CHIP",
        help="run on the cpu the kernels that linalg ops become for a chip, such as sm_90a",
    )
    add(
        "--no-optimize",
        action="store_true",
        help="run the program as it is written, with a wait and whole copies around each launch",
    )
    add(
        "--check-nan",
        action="store_true",
        help="stop at the first op that makes a NaN or an infinity from finite operands",
    )
    add("--dump-buffers", metavar="DIR", help="save what each launch writes, as .npy files")
    add("--profile", action="store_true", help="show where the time went, on standard error")
    add("--json", action="store_true", help="give the profile as JSON")
    add("--trace", metavar="FILE", help="profile, and write a trace that Perfetto opens")
    add("--dump-dir", metavar="DIR", help="write the IR after each pass, and the generated code")


def command(options: Namespace, parser: Parser) -> int:
    if options.json and not (options.profile or options.trace):
        parser.error("--json needs --profile")
    parser.protect(options.file, *options.output, options.trace)
    if options.target is not None:
        try:
            known.named(options.target)
        except known.UnknownTarget as error:
            parser.error(error.message)
    for flag in ("--check", "--subgroup-size", "--target"):
        if getattr(options, flag[2:].replace("-", "_")):
            options.device = options.device or "cpu"
            if options.device.partition(":")[0] != "cpu":
                parser.error(f"{flag} needs the cpu device, not {options.device}")
    text, device = source.read(options.file), flags.device_name(options, parser)
    watcher = None
    if options.dump_buffers is not None:
        from mlirun.testing.launches.dumps import BufferDump

        watcher = BufferDump(options.dump_buffers)
    entry = load_entry(options, text, device, watcher=watcher)
    entry.loaded.returns_data = bool(options.input)
    expected = _read_expectations(entry, options)
    outputs = _profile(entry, options) if options.profile or options.trace else entry.call()
    entry.loaded.executable.finish()
    if watcher and watcher.is_empty:
        print("mlirun: note: no launch wrote a memref, so none was saved", file=sys.stderr)
    if outputs:
        _deliver(entry, outputs, expected, options)
    return 0


def _read_expectations(entry: Entry, options: Namespace) -> list[Any]:
    name, outputs, expected = entry.signature.name, entry.describe_outputs(), []
    if options.expect:
        from mlirun.testing.values import read_values

        expected = read_values(options.expect, outputs)
    for flag, given in (("--output", options.output), ("--expect", expected)):
        if len(given) > len(outputs):
            has = count(len(outputs), "output")
            raise Error(f"'{name}' has {has}, but {flag} is given {count(len(given), 'time')}")
    return expected


def _profile(entry: Entry, options: Namespace) -> list[Output]:
    from mlirun.cli import reports
    from mlirun.program.call.profiles import summary, write_trace
    from mlirun.runtime.session.profiler import Profiler

    profiler = Profiler(entry.loaded.executable.idle[0])
    # A spinner would garble a program's own output on the same terminal.
    with progress(lambda: "running", not (entry.signature.may_print and sys.stdout.isatty())):
        outputs = entry.call()
        profiler.stop()
    reports.show(summary(entry.loaded, profiler), options.json, sys.stderr)
    if options.trace:
        write_trace(options.trace, entry.loaded, profiler)
    return outputs


def _deliver(
    entry: Entry,
    outputs: list[Output],
    expected: list[Any],
    options: Namespace,
) -> None:
    from mlirun.testing import agreement, values

    arrays = [values.as_array(value, element) for _, element, value in outputs]
    write_outputs(zip(options.output, map(values.to_npy, arrays), strict=False))
    taken = max(len(options.output), len(expected))
    # Written arguments are shown only if nothing else would be.
    is_silent = not (entry.signature.results or taken or entry.signature.may_print)
    for _, element, value in outputs[taken : None if is_silent else len(entry.signature.results)]:
        print(values.show(value, element), flush=True)
    tolerances = agreement.Tolerances(options.rtol, options.atol)
    faults = [
        f"{name} is not as expected: {difference[0]}"
        for (name, _, _), actual, wanted in zip(outputs, arrays, expected, strict=False)
        if (difference := agreement.array_difference(actual, wanted, tolerances))
    ]
    if faults:
        error = Error(faults[0])
        error.notes += [(fault, None) for fault in faults[1:]]
        raise error
