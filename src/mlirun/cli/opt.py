"""`mlirun-opt`: read MLIR, run passes, print MLIR."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import fields
from typing import NoReturn

from mlirun.cli.common import Parser, run_command, write_output
from mlirun.ir.base import to_bytes
from mlirun.ir.verifier import verify
from mlirun.passes import registry
from mlirun.passes.base import Context, Step, run_steps
from mlirun.passes.pipeline_text import make_step, parse_pipeline, pipeline_text
from mlirun.program import source
from mlirun.syntax.printer import print_module
from mlirun.version import __version__


def main() -> NoReturn:
    run_command("mlirun-opt", command)


def _parser() -> Parser:
    parser = Parser(
        "mlirun-opt",
        "Run passes on MLIR. Each pass is a flag: --cse, --nvvm-attach-target='chip=sm_90 O=3'.",
    )
    add = parser.add_argument
    add("file", nargs="?", default="-", help="by default, standard input")
    add("-o", dest="output", default="-", metavar="FILE", help="by default, standard output")
    add("--pass-pipeline", "-p", metavar="TEXT", help="such as 'builtin.module(gpu.module(cse))'")
    add("--list-passes", action="store_true", help="list the passes and their options")
    add("--dump-pass-pipeline", action="store_true", help="print the passes that will run")
    add("--mlir-print-op-generic", action="store_true", help="print ops in their generic form")
    add("--mlir-print-debuginfo", action="store_true", help="print locations")
    add("--version", action="version", version=f"mlirun {__version__}")
    return parser


def _pass_list() -> str:
    lines = []
    for name in sorted(registry.NAMES):
        kind = registry.find(name)
        lines.append(f"--{name}\n    {(kind.__doc__ or '').splitlines()[0]}")
        if options := ", ".join(field.name.replace("_", "-") for field in fields(kind)):
            lines.append(f"    Options: {options}")
    return "\n".join(lines) + "\n"


def _local_chip() -> str | None:
    from mlirun.program.lowering import local_chip

    return local_chip()


def command(arguments: Sequence[str]) -> int:
    parser = _parser()
    steps: list[Step] = []
    others = []
    try:
        for word in parser.with_two_dashes(arguments):
            flag, _, text = word.partition("=")
            if flag.startswith("-") and flag != "-" and not parser.knows(flag):
                if flag.lstrip("-").startswith("mlir-"):
                    parser.parse([word])
                steps.append(make_step(flag.lstrip("-"), text))
            else:
                others.append(word)
        options = parser.parse(others)
        if options.pass_pipeline is not None:
            if steps:
                parser.error("give either --pass-pipeline or passes as flags, not both")
            steps = parse_pipeline(options.pass_pipeline)
    except registry.PipelineError as error:
        parser.error(error.message)
    if options.list_passes:
        write_output("-", _pass_list().encode())
        return 0
    if options.dump_pass_pipeline:
        print(pipeline_text(steps), file=sys.stderr)
    module = source.parse(source.read(options.file))
    run_steps(steps, module, Context(local_chip=_local_chip))
    if steps:
        verify(module)
    generic, locations = options.mlir_print_op_generic, options.mlir_print_debuginfo
    write_output(
        options.output, to_bytes(print_module(module, generic=generic, locations=locations))
    )
    return 0
