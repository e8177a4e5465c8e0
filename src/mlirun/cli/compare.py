"""`mlirun compare`"""

from __future__ import annotations

from argparse import Namespace
from typing import Any, NamedTuple

from mlirun.cli import agreement, flags, reports, values
from mlirun.cli.entry import Entry
from mlirun.cli.parser import Parser
from mlirun.cli.process import FAILURE, report
from mlirun.program import api, source
from mlirun.support.errors import Error
from mlirun.support.location import Source


class _Outcome(NamedTuple):
    output: str
    values: list[tuple[str, Any]]
    failure: Error | None


def describe(parser: Parser) -> None:
    flags.add_program(parser)
    flags.add_tolerances(parser)


def command(options: Namespace, parser: Parser) -> int:
    text = source.read(options.file)
    tolerances = agreement.Tolerances(options.rtol, options.atol)
    others = [name for name in api.devices() if name != "cpu"]
    width = max(map(len, ["cpu", *others]))
    reference = _run(options, text, "cpu")
    print(f"{'cpu':{width}}  the reference" + ("" if others else "; no other device is present"))
    status = 0
    for name in others:
        try:
            outcome = _run(options, text, name)
        except Error as error:
            print(f"{name:{width}}  cannot run it: {str(error).splitlines()[0]}", flush=True)
            continue
        agrees, verdict = _judge(outcome, reference, tolerances)
        print(f"{name:{width}}  " + verdict.replace("\n", "\n" + " " * (width + 4)), flush=True)
        status = status if agrees else FAILURE
    if reference.failure:
        report(reference.failure, "mlirun")
    return FAILURE if reference.failure else status


def _run(options: Namespace, text: Source, device: str) -> _Outcome:
    """Raises if the program cannot start there."""
    printed: list[str] = []
    with reports.progress(f"running on {device}"):
        entry = Entry(options, text, device, printed.append)
        try:
            outputs = entry.call()
        except Error as error:
            if isinstance(error, TypeError):
                raise
            return _Outcome("".join(printed), [], error)
    arrays = [(name, values.as_array(value, element)) for name, element, value in outputs]
    return _Outcome("".join(printed), arrays, None)


def _judge(
    outcome: _Outcome, reference: _Outcome, tolerances: agreement.Tolerances
) -> tuple[bool, str]:
    verdict = "agrees"
    if found := agreement.output_difference(outcome.output, reference.output, tolerances):
        # Threads print in any order.
        ours, theirs = ("\n".join(sorted(x.output.splitlines())) for x in (outcome, reference))
        if agreement.output_difference(ours, theirs, tolerances):
            return False, "differs at line {} of the output\nhere: {}\ncpu:  {}".format(*found)
        verdict = "agrees, but prints its lines in another order"
    failures = [each.failure.message if each.failure else None for each in (outcome, reference)]
    if failures[0] != failures[1]:
        how = f"fails: {str(outcome.failure).splitlines()[0]}" if failures[0] else "does not fail"
        return False, f"differs: it {how}"
    for (name, actual), (_, expected) in zip(outcome.values, reference.values, strict=True):
        if difference := agreement.array_difference(actual, expected, tolerances):
            return False, f"differs in {name}: {difference[1]}"
    return True, verdict
