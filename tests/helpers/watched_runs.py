"""Comparing the launches of two runs as `mlirun compare` does, but within this process."""

from contextlib import ExitStack, suppress

from mlirun.program.call.function import Function
from mlirun.program.call.loading import Loaded
from mlirun.program.compile import source
from mlirun.program.compile.request import Request
from mlirun.program.selection import select
from mlirun.runtime.link.libraries import Libraries
from mlirun.testing.agreement import Tolerances
from mlirun.testing.launches.differences import Comparison, Finished, Recording


class _Counting(Recording):
    found = 0

    def find(self, output):
        kept = super().find(output)
        self.found += kept is not None
        return kept


def _run(text, arguments, device, optimizes, watcher):
    text = source.from_memory("<string>", text)
    request = Request(text, select(device), Libraries(), "", optimizes=optimizes, watches=True)
    loaded = Loaded(request, lambda _: None)
    loaded.executable.idle[0].watcher = watcher
    copies = [x.copy() if hasattr(x, "copy") else x for x in arguments]
    with suppress(Finished):
        Function(loaded, loaded.compiled.functions[0])(*copies)


def against_unoptimized_cpu(text, arguments, device, tolerance=0):
    """The report of the first difference or None, and how many outputs were compared."""
    with ExitStack() as files:
        recording = _Counting(files)
        comparison = Comparison(recording, Tolerances(tolerance, tolerance))
        _run(text, arguments, "cpu", False, recording)
        _run(text, arguments, device, True, comparison)
    return "\n".join(comparison.reports) or None, recording.found
