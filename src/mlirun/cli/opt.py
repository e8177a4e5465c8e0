"""`mlirun-opt`: read MLIR, run passes, print MLIR."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from math import inf
from typing import NoReturn

from mlirun.cli import handover
from mlirun.cli.parser import Parser
from mlirun.cli.pass_reports import PassReports
from mlirun.cli.process import FAILURE, report, run_command
from mlirun.ir.core import Operation
from mlirun.ir.definition import REGISTRY
from mlirun.ir.verifier import verify
from mlirun.passes.manager import registry
from mlirun.passes.manager.base import Context, Step, run_steps
from mlirun.passes.manager.options import options_of
from mlirun.passes.manager.text import make_step, parse_pipeline, pipeline_text
from mlirun.program.compile import source
from mlirun.program.compile.source import SEPARATOR, split
from mlirun.support.errors import Error
from mlirun.support.files import write_output
from mlirun.support.text import to_bytes
from mlirun.syntax.eliding import without_large_constants
from mlirun.syntax.printer import print_module
from mlirun.targets import known
from mlirun.targets.target import DEFAULT, Target
from mlirun.testing.diagnostics import later_errors, surprises

_NAME = "mlirun-opt"
_SWITCHES = {
    "list-passes": "list the passes and their options",
    "show-dialects": "list the dialects",
    "dump-pass-pipeline": "print the passes that will run",
    "split-input-file": f"treat each part between '{SEPARATOR}' lines by itself",
    "verify-diagnostics": "check errors against 'expected-error' comments",
    "verify-each": "verify after each pass, not only after the last",
    "allow-unregistered-dialect": "keep ops of unknown dialects that are in generic form",
    "mlir-print-op-generic": "print ops in their generic form",
    "mlir-print-debuginfo": "print locations",
    "mlir-print-ir-before-all": "print the IR before each pass",
    "mlir-print-ir-after-all": "print the IR after each pass",
    "mlir-print-ir-after-change": "print the IR after a pass only if the pass changed it",
    "mlir-print-ir-after-failure": "print the IR after a pass only if the pass failed",
    "mlir-print-ir-module-scope": "print the whole module around a pass, as always",
    "mlir-timing": "print how long each pass took",
    "mlir-print-local-scope": "print no aliases, as always",
    "mlir-disable-threading": "run passes in one thread, as always",
}


def main() -> NoReturn:
    run_command(_NAME, command)


def _parser() -> Parser:
    parser = Parser(
        _NAME,
        "Run passes on MLIR. Each pass is a flag: --cse, --nvvm-attach-target='chip=sm_90 O=3'.",
    )
    add = parser.add_argument
    add("file", nargs="?", default="-", help="by default, standard input")
    add("-o", dest="output", default="-", metavar="FILE", help="by default, standard output")
    add("--pass-pipeline", "-p", metavar="TEXT", help="such as 'builtin.module(gpu.module(cse))'")
    add("--target", help=f"what mlirun's own passes compile for: {known.NAMES}")
    for name, help in _SWITCHES.items():
        add(f"--{name}", action="store_true", help=help)
    for moment in ("before", "after"):
        help = f"print the IR {moment} these passes"
        add(f"--mlir-print-ir-{moment}", action="append", default=[], metavar="PASS,...", help=help)
    for what, help in (
        ("elementsattrs", "leave out the data of constants with more elements"),
        ("resource-strings", "leave out resources with more characters"),
    ):
        add(f"--mlir-elide-{what}-if-larger", type=int, metavar="N", help=help)
    return parser


def _pass_list() -> str:
    lines = []
    for name in (*sorted(registry.UPSTREAM_NAMES), *sorted(registry.OWN_NAMES)):
        kind = registry.find(name)
        lines.append(f"--{name}\n    {(kind.__doc__ or '').splitlines()[0]}")
        if options := ", ".join(options_of(kind)):
            lines.append(f"    Options: {options}")
    return "\n".join(lines) + "\n"


def _find_target(name: str) -> Target:
    from mlirun.program.compile.lowering import find_target

    return find_target(name)


def _local_chip() -> str | None:
    from mlirun.program.compile.lowering import local_chip

    return local_chip()


def _read_arguments(parser: Parser, arguments: Sequence[str]) -> tuple[Namespace, list[Step]]:
    steps: list[Step] = []
    pass_flags, others = [], []
    for word in parser.with_two_dashes(arguments):
        flag, _, text = word.partition("=")
        name = flag.lstrip("-")
        if name in _SWITCHES and text in ("true", "1", "false", "0"):
            others += [flag] if text in ("true", "1") else []
        elif flag.startswith("-") and name and not parser.knows(flag):
            if name.startswith(("mlir-", "verify-", "split-", "allow-", "dump-", "emit-")):
                parser.parse([word])
            steps.append(make_step(name, text))
            pass_flags.append(word)
        else:
            others.append(word)
    options = parser.parse(others)
    if options.pass_pipeline is not None:
        if steps:
            parser.error("give either --pass-pipeline or passes as flags, not both")
        steps = parse_pipeline(options.pass_pipeline)
    if refusal := handover.refusal(steps, pass_flags, options.file, options.output):
        parser.error(refusal)
    return options, steps


def _text(options: Namespace, module: Operation) -> str:
    if (most := options.mlir_elide_elementsattrs_if_larger) is not None:
        module = without_large_constants(module, most)
    longest = options.mlir_elide_resource_strings_if_larger
    return print_module(
        module,
        generic=options.mlir_print_op_generic,
        locations=options.mlir_print_debuginfo,
        longest_resource=inf if longest is None else longest,
    )


def command(arguments: Sequence[str]) -> int:
    parser = _parser()
    try:
        options, steps = _read_arguments(parser, arguments)
        show = partial(_text, options)
        reports = PassReports(options, show)
        target = _find_target(options.target) if options.target else DEFAULT
    except (registry.PipelineError, known.UnknownTarget) as error:
        parser.error(error.message)
    if options.list_passes or options.show_dialects:
        dialects = f"Available Dialects: {','.join(sorted(REGISTRY.loaders))}\n"
        write_output("-", (_pass_list() if options.list_passes else dialects).encode())
        return 0
    if options.dump_pass_pipeline:
        print(pipeline_text(steps, target), file=sys.stderr, flush=True)
    context = Context(
        target, reports.after_pass, local_chip=_local_chip, before_pass=reports.before_pass
    )
    whole = source.read(options.file)
    outputs: list[str] = []
    errors: list[Error] = []
    for part in split(whole) if options.split_input_file else [whole]:
        failures, output = list[Error](), ""
        try:
            with reports.timing("Parser"):
                module = source.parse(part, options.allow_unregistered_dialect)
            run_steps(steps, module, context)
            with reports.timing("Output"):
                if steps:
                    verify(module)
                output = show(module)
        except Error as error:
            failures.append(error)
            reports.after_failure()
            if options.verify_diagnostics:
                allows_unknown = options.allow_unregistered_dialect
                failures += later_errors(part, allows_unknown, steps, target)
        outputs.append(output)
        errors += surprises(part, failures) if options.verify_diagnostics else failures
    for each in errors:
        report(each, _NAME)
    if options.mlir_timing:
        reports.report_times()
    if not errors or (options.output == "-" and any(outputs)):
        write_output(options.output, to_bytes(f"\n{SEPARATOR}\n".join(outputs)))
    return FAILURE if errors else 0
