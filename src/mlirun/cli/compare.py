"""`mlirun compare`"""

from __future__ import annotations

import tempfile
from argparse import Namespace
from contextlib import ExitStack
from functools import cached_property, partial

from mlirun.cli import flags
from mlirun.cli.entry import load_entry
from mlirun.cli.parser import Parser
from mlirun.cli.process import FAILURE, report
from mlirun.program import api
from mlirun.program.compile import source
from mlirun.runtime import devices
from mlirun.support.errors import Error
from mlirun.support.location import Source
from mlirun.support.progress import progress
from mlirun.testing import values
from mlirun.testing.agreement import Outcome, Tolerances, judge
from mlirun.testing.launches.differences import Comparison, Finished, Recording
from mlirun.testing.launches.watcher import Watcher

_ALONE = "; there is no other device, but --no-optimize would compare the cpu with itself"
_ONLY_UNWATCHED = (
    "no launch differs when each is waited for and new buffers hold zeros; suspect host code,\n"
    "a missing wait or an undefined value, and try `mlirun run --check`"
)


def describe(parser: Parser) -> None:
    flags.add_program(parser)
    parser.add_argument(
        "--device",
        "--devices",
        dest="devices",
        action="append",
        default=[],
        metavar="NAME,...",
        help="the devices to try; by default all that are present",
    )
    parser.add_argument(
        "--no-optimize",
        action="store_true",
        help="compare each device with itself under --no-optimize, instead of with the cpu",
    )
    flags.add_tolerances(parser)


def command(options: Namespace, parser: Parser) -> int:
    names, text = _device_names(options, parser), source.read(options.file)
    width = max(map(len, ["cpu", *names]))

    def show(name: str, verdict: str) -> None:
        print(f"{name:{width}}  " + verdict.replace("\n", "\n" + " " * (width + 4)), flush=True)

    status, failure, refusals = 0, None, []
    with ExitStack() as files:
        subject = partial(_Subject, options, text, files)
        cpu = None if options.no_optimize else subject("cpu")
        if cpu:
            failure, names = cpu.outcome.failure, [name for name in names if name != "cpu"]
            show("cpu", "the reference" + _ALONE * (not names))
        for name in names:
            reference = cpu or subject(name, optimizes=False)
            try:
                agrees, verdict = subject(name).compare_with(reference)
                failure = failure or reference.outcome.failure
            except Error as error:
                refusals.append(error)
                agrees, verdict = not options.devices, f"cannot run it: {_first_line(error)}"
            show(name, verdict)
            status = status if agrees else FAILURE
    if not cpu and len(refusals) == len(names):
        failure = refusals[-1]
    if failure:
        report(failure, "mlirun")
    return FAILURE if failure else status


def _device_names(options: Namespace, parser: Parser) -> list[str]:
    """A device that is named must be present."""
    names = list(dict.fromkeys(name for names in options.devices for name in names.split(",")))
    try:
        for name in names:
            devices.open_device(*devices.parse_name(name))
    except devices.UnknownDevice as error:
        parser.error(error.message)
    return names or api.devices()


def _first_line(error: Error) -> str:
    return str(error).splitlines()[0]


class _Subject:
    """The program on one device. Watching it changes its timing, so it also runs unwatched."""

    def __init__(
        self,
        options: Namespace,
        text: Source,
        files: ExitStack,
        device: str,
        optimizes: bool = True,
    ) -> None:
        self._options = Namespace(**vars(options) | {"no_optimize": not optimizes})
        self._text, self._device, self._files = text, device, files
        self._name = device if optimizes else "--no-optimize"

    @cached_property
    def outcome(self) -> Outcome:
        return self._run()

    @cached_property
    def recording(self) -> Recording:
        recording = Recording(self._files)
        self._watch(recording)
        return recording

    def compare_with(self, reference: _Subject) -> tuple[bool, str]:
        tolerances = Tolerances(self._options.rtol, self._options.atol)
        agrees, verdict = judge(self.outcome, reference.outcome, tolerances, reference._name)
        try:
            recording = reference.recording
            if recording.is_empty:
                return agrees, verdict
            self._watch(comparison := Comparison(recording, tolerances))
        except Error as error:
            return agrees, f"{verdict}\nits launches cannot be compared: {_first_line(error)}"
        notes = comparison.reports
        if agrees and comparison.found_fault:
            agrees, verdict = False, "differs in a launch, though not in its outputs"
        elif not agrees and not notes and not recording.lost_launch:
            notes.append(_ONLY_UNWATCHED)
        if recording.lost_launch and not comparison.found_fault:
            lost = f"launch {recording.lost_launch} and later ones were not compared"
            notes.append(f"{lost}: {tempfile.gettempdir()} has too little room")
        return agrees, "\n".join([verdict, *notes])

    def _watch(self, watcher: Watcher) -> None:
        """Raises if watching makes it fail."""
        failure = self._run(watcher).failure
        if failure and not isinstance(failure, Finished) and not self.outcome.failure:
            raise failure

    def _run(self, watcher: Watcher | None = None) -> Outcome:
        """Raises if the program cannot start there."""
        printed: list[str] = []
        with progress(lambda: f"running on {self._device}"):
            entry = load_entry(self._options, self._text, self._device, printed.append, watcher)
            try:
                outputs = entry.call()
            except Error as error:
                if isinstance(error, TypeError):
                    raise
                return Outcome("".join(printed), [], error)
        arrays = [(name, values.as_array(value, element)) for name, element, value in outputs]
        return Outcome("".join(printed), arrays, None)
