"""`mlirun compile`"""

from __future__ import annotations

import sys
from argparse import Namespace

from mlirun.cli.parser import Parser
from mlirun.dialects.gpu.kernels import selected_object
from mlirun.passes.manager.base import Context, run_steps
from mlirun.program import lowering, source
from mlirun.runtime import native
from mlirun.support.errors import CompileError
from mlirun.support.files import write_output
from mlirun.support.text import to_bytes
from mlirun.syntax.printer import print_module
from mlirun.targets.llvm import backend


def describe(parser: Parser) -> None:
    add = parser.add_argument
    add("file", help="the program; - is standard input")
    add("--target", required=True, help=lowering.TARGETS)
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
        steps = lowering.steps_for_target(options.target, options.emit == "binary")
    except lowering.UnknownTarget as error:
        parser.error(error.message)
    backend.start()
    module = source.parse_program(source.read(options.file))
    lowering.match_interfaces(module, native.provided().__contains__)
    texts: dict[str, bytes] = {}

    def keep(name: str, data: bytes) -> None:
        texts["llvm" if name.endswith(".ll") else "asm"] = data

    run_steps(steps, module, Context(keep=keep if options.emit in ("llvm", "asm") else None))
    binaries = module.find("gpu.binary")
    if options.emit == "mlir":
        output = to_bytes(print_module(module, locations=True))
    elif not binaries:
        raise CompileError(
            "the program has no kernels; --emit mlir shows its host code", module.loc
        )
    elif options.emit == "binary":
        output = selected_object(binaries[0]).data
    elif options.emit in texts:
        output = texts[options.emit]
    else:
        raise binaries[0].error(
            f"for {options.target} has no form as {options.emit}; use --emit binary or --emit mlir"
        )
    write_output(options.output, output)
    return 0
