"""`mlirun-runner`: run MLIR that is lowered to the llvm dialect and binaries."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import NoReturn

from mlirun.cli.parser import Parser
from mlirun.cli.process import report, run_command
from mlirun.targets.llvm import backend

_RESULTS = {"f32": ctypes.c_float, "i32": ctypes.c_int32, "i64": ctypes.c_int64, "void": None}


def main() -> NoReturn:
    run_command("mlirun-runner", command)


def _parser() -> Parser:
    parser = Parser("mlirun-runner", "Run lowered MLIR on any device.")
    add = parser.add_argument
    add("file", nargs="?", default="-", help="by default, standard input")
    add("-e", "--e", dest="entry", default="main", metavar="NAME", help="the function to call")
    add(
        "--entry-point-result",
        choices=_RESULTS,
        default="f32",
        help="the type that it returns, which is printed; by default, f32",
    )
    add(
        "--shared-libs",
        action="append",
        default=[],
        metavar="LIB,...",
        help="libraries to load; the name of one of upstream's runtimes selects the built-in one",
    )
    for level in range(4):
        flags = f"-O{level}", f"--O{level}"
        add(*flags, dest="level", action="store_const", const=level, help="for the host's code")
    add("--link-nested-modules", action="store_true", help="link nested modules into the outer one")
    add("--no-vulkan-timing", action="store_true", help="leave out the three lines at each launch")
    parser.set_defaults(level=2)
    return parser


def command(arguments: Sequence[str]) -> int:
    options = _parser().parse(arguments)
    backend.start()

    from mlirun.cli.execution import errors_in, handle_crashes, handle_interrupts
    from mlirun.program import linking, source
    from mlirun.runtime import devices
    from mlirun.runtime.libraries import Libraries
    from mlirun.support.errors import KernelAssertionError
    from mlirun.targets.llvm.function import not_lowered

    text = source.read(options.file)
    module = source.parse_program(text)
    if options.link_nested_modules:
        from mlirun.passes.to_llvm.link_modules import link_nested_modules

        link_nested_modules(module)
    entry = linking.find_entry(module, options.entry)
    if entry.name != "llvm.func":
        raise not_lowered(entry)
    type = entry["function_type"]
    if type.inputs:
        raise entry.error("is the entry point, so it cannot take arguments")
    if (given := str(type.result).removeprefix("!llvm.")) != options.entry_point_result:
        remedy = (
            f"pass --entry-point-result={given}" if given in _RESULTS else "no flag allows that"
        )
        raise entry.error(f"returns {given}, not {options.entry_point_result}; {remedy}")
    libraries = Libraries(path for paths in options.shared_libs for path in paths.split(","))
    device = devices.of_kind(libraries.device_kind or linking.device_kind_of(module) or "cpu")
    device.reports_launch_times = not options.no_vulkan_timing
    result = (_RESULTS[given] or ctypes.c_int32)()
    handle_interrupts()
    try:
        with errors_in(text):
            program = linking.link(module, [options.entry], device, libraries, options.level)
            handle_crashes()
            slots = ctypes.pointer(result)
            program.call(options.entry, ctypes.addressof(slots))
            program.finish()
    except KernelAssertionError as error:
        report(error, "mlirun-runner")
        return 0  # Upstream's tests expect this.
    if given != "void":
        print(f"{result.value:e}" if given == "f32" else result.value)
    return 0
