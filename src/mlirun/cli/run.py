"""`mlirun run`"""

from __future__ import annotations

import ctypes
from argparse import Namespace

from mlirun.cli.common import FAILURE, Parser
from mlirun.targets.llvm import backend


def describe(parser: Parser) -> None:
    add = parser.add_argument
    add("file", help="the program; - is standard input")
    add(
        "--device", metavar="NAME[:N]", help="by default MLIRUN_DEVICE, else the best GPU, else cpu"
    )
    add("-e", dest="entry", default="main", metavar="ENTRY", help="the function to call")
    add("--shared-libs", action="append", default=[], metavar="LIB,...", help="libraries to load")
    add("--dump-dir", metavar="DIR", help="write the IR after each pass, and the generated code")


def command(options: Namespace, parser: Parser) -> int:
    backend.start()

    from mlirun.cli.execution import errors_in, handle_crashes
    from mlirun.program import linking, lowering, results, source
    from mlirun.program.dump import Dump
    from mlirun.runtime import devices
    from mlirun.runtime.libraries import Libraries

    try:
        kind, ordinal = devices.parse_name(options.device or devices.default_name())
    except devices.UnknownDevice as error:
        parser.error(error.message)
    text = source.read(options.file)
    module = source.parse(text)
    entry = linking.find_entry(module, options.entry)
    if entry["function_type"].inputs:
        raise entry.error("is the entry point, so it cannot take arguments")
    returned = results.Results(entry)
    device = devices.open_device(kind, ordinal)
    libraries = Libraries(path for paths in options.shared_libs for path in paths.split(","))
    dump = Dump(options.dump_dir) if options.dump_dir else None
    lowering.match_interfaces(module, libraries.has)
    lowering.lower(module, device.steps(), dump)
    with errors_in(text):
        program = linking.link(module, [options.entry], device, libraries, dump=dump)
        handle_crashes(
            FAILURE, f"{text.name}: error: the program crashed, perhaps by a bad address\n"
        )
        program.call(options.entry, (ctypes.c_uint64 * 1)(returned.address))
        program.finish()
    for line in returned.texts():
        print(line)
    return 0
