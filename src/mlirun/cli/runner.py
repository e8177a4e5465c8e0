"""`mlirun-runner`: run MLIR that is lowered to the llvm dialect and binaries."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from mlirun.cli.parser import Parser
from mlirun.cli.process import FAILURE, report, run_command
from mlirun.targets.llvm import backend


def main() -> NoReturn:
    run_command("mlirun-runner", command)


def _parser() -> Parser:
    parser = Parser("mlirun-runner", "Run lowered MLIR on any device.")
    add = parser.add_argument
    add("file", nargs="?", default="-", help="by default, standard input")
    add("-e", "--e", dest="entry", default="main", metavar="NAME", help="the function to call")
    add(
        "--entry-point-result",
        choices=("f32", "i32", "i64", "void"),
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
    add("--dump-object-file", action="store_true", help="also write the host's object file")
    add("--object-filename", metavar="FILE", help="its name; by default, the input's with .o")
    parser.set_defaults(level=2)
    return parser


def command(arguments: Sequence[str]) -> int:
    parser = _parser()
    options = parser.parse(arguments)
    parser.protect(options.file, options.object_filename)
    backend.start()

    from mlirun.cli.entry import handle_interrupts, named_libraries
    from mlirun.program.compile import source
    from mlirun.program.runner import LoweredProgram
    from mlirun.runtime.session.crashes import handle_crashes
    from mlirun.support import ranks
    from mlirun.support.errors import KernelAssertionError, errors_in

    text, result = source.read(options.file), options.entry_point_result
    module = source.parse_program(text)
    if options.link_nested_modules:
        from mlirun.passes.to_llvm.link_modules import link_nested_modules

        link_nested_modules(module)
    if options.dump_object_file:
        from mlirun.support.files import write_output
        from mlirun.targets.standalone import host_object

        path = options.object_filename or f"{options.file}.o"
        write_output(path, host_object(module, options.level))
    handle_interrupts()
    try:
        with errors_in(text):
            libraries = named_libraries(options)
            program = LoweredProgram(module, options.entry, result, libraries, options.level)
            program.device.reports_launch_times = not options.no_vulkan_timing
            handle_crashes()
            value = program.run()
    except KernelAssertionError as error:
        report(error, "mlirun-runner")
        return FAILURE if ranks.size() > 1 else 0  # Upstream's tests expect 0; a job must end.
    if value is not None:
        print(f"{value:e}" if result == "f32" else value)
    return 0
