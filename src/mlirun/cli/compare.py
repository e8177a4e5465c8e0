"""`mlirun compare`"""

from __future__ import annotations

from argparse import Namespace

from mlirun.cli import flags
from mlirun.cli.entry import load_entry
from mlirun.cli.parser import Parser
from mlirun.cli.process import FAILURE, report
from mlirun.program import api
from mlirun.program.compile import source
from mlirun.support.errors import Error
from mlirun.support.location import Source
from mlirun.support.progress import progress
from mlirun.testing import agreement, values
from mlirun.testing.agreement import Outcome, judge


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
        agrees, verdict = judge(outcome, reference, tolerances)
        print(f"{name:{width}}  " + verdict.replace("\n", "\n" + " " * (width + 4)), flush=True)
        status = status if agrees else FAILURE
    if reference.failure:
        report(reference.failure, "mlirun")
    return FAILURE if reference.failure else status


def _run(options: Namespace, text: Source, device: str) -> Outcome:
    """Raises if the program cannot start there."""
    printed: list[str] = []
    with progress(lambda: f"running on {device}"):
        entry = load_entry(options, text, device, printed.append)
        try:
            outputs = entry.call()
        except Error as error:
            if isinstance(error, TypeError):
                raise
            return Outcome("".join(printed), [], error)
    arrays = [(name, values.as_array(value, element)) for name, element, value in outputs]
    return Outcome("".join(printed), arrays, None)
