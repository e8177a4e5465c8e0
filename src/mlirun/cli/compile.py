"""`mlirun compile`"""

from __future__ import annotations

import sys
from argparse import Namespace

from mlirun.cli.parser import Parser
from mlirun.program.compile import lowering, source
from mlirun.program.compile.ahead_of_time import compile_as
from mlirun.support.files import write_output
from mlirun.targets import known
from mlirun.targets.llvm import backend


def describe(parser: Parser) -> None:
    add = parser.add_argument
    add("file", help="the program; - is standard input")
    add("--target", required=True, help=known.NAMES)
    add(
        "--emit",
        choices=("mlir", "llvm", "asm", "binary"),
        default="mlir",
        help="the whole program, lowered for mlirun-runner (the default); or the kernels alone,"
        " as optimised LLVM IR, as assembly, or as the binary that a driver loads",
    )
    add("-o", dest="output", default="-", metavar="OUT", help="by default, standard output")


def command(options: Namespace, parser: Parser) -> int:
    if options.emit == "binary" and options.output == "-" and sys.stdout.isatty():
        parser.error("a binary is not for a terminal; name a file with -o")
    parser.protect(options.file, options.output)
    try:
        target = lowering.find_target(options.target)
    except known.UnknownTarget as error:
        parser.error(error.message)
    backend.start()
    module = source.parse_program(source.read(options.file))
    write_output(options.output, compile_as(module, target, options.emit))
    return 0
