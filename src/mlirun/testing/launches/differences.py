"""The first launch whose output differs between two runs."""

from __future__ import annotations

import math
import shutil
import tempfile
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from mlirun.support.errors import Error
from mlirun.support.files import writing
from mlirun.testing.agreement import Tolerances, array_difference, for_rounding
from mlirun.testing.launches.watcher import Array, Output, Watcher
from mlirun.testing.launches.wording import buffer_text, ops_text


class _Kept(NamedTuple):
    output: Output
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Recording(Watcher):
    """The reference's outputs. A loop may write more than fits in memory, so they go to a file."""

    clears = True

    def __init__(self, files: ExitStack) -> None:
        super().__init__()
        self._file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._kept: dict[tuple[int, int], _Kept] = {}
        self._room = shutil.disk_usage(tempfile.gettempdir()).free // 2
        self.lost_launch: int | None = None  # The first for which there was no room.

    @property
    def is_empty(self) -> bool:
        return not self._kept

    def receive(self, output: Output, array: Array) -> None:
        offset = self._file.tell()
        if offset + array.nbytes > self._room:
            self.lost_launch = output.launch
            raise Finished
        with writing(tempfile.gettempdir()):
            self._file.write(array.tobytes())
        self._kept[_key(output)] = _Kept(output, offset, array.shape, array.dtype)

    def find(self, output: Output) -> tuple[Output, Array] | None:
        """None if the reference did not store that result."""
        if (kept := self._kept.get(_key(output))) is None:
            return None
        self._file.seek(kept.offset)
        data = self._file.read(math.prod(kept.shape) * kept.dtype.itemsize)
        return kept.output, np.frombuffer(data, kept.dtype).reshape(kept.shape)


def _key(output: Output) -> tuple[int, int]:
    return output.written.number, output.repeat


class Finished(Error):
    """A watcher has seen enough, and ends the run."""

    def __init__(self) -> None:
        super().__init__("the run was ended")


class Comparison(Watcher):
    """In a model, rounding soon exceeds the default tolerances. That must hide no later fault."""

    clears = True

    def __init__(self, reference: Recording, tolerances: Tolerances) -> None:
        super().__init__()
        self._reference, self._tolerances = reference, tolerances
        self.reports: list[str] = []
        self.found_fault = False  # A difference that rounding does not explain.

    def receive(self, output: Output, array: Array) -> None:
        if (found := self._reference.find(output)) is None:
            return
        other, expected = found
        if not (difference := array_difference(array, expected, self._tolerances)):
            return
        fault: tuple[str, str] | None = difference
        if self._tolerances == Tolerances():
            fault = array_difference(array, expected, for_rounding(expected))
        if not self.reports:
            heading = "first" if fault else "first, perhaps by rounding,"
            self.reports.append(_report(heading, output, other, difference[1]))
        elif fault:
            self.reports.append(_report("by more than rounding", output, other, fault[1]))
        if fault:
            self.found_fault = True
            raise Finished


def _report(heading: str, output: Output, other: Output, difference: str) -> str:
    written = output.written
    repeat = f", in its run {output.repeat}" * (output.repeat > 1)
    lines = [
        f"{heading} in launch {output.launch}: {written.op.name} at {written.op.at}{repeat}",
        f"buffer: {buffer_text(written)}",
        difference,
    ]
    # What either side has fused was not compared on its own.
    if len(fused := {written.op, *written.fused, *other.written.fused}) > 1:
        lines.append(f"fused: {ops_text(fused)}")
    return "\n".join(lines)
