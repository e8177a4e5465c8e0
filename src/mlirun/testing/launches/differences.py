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
from mlirun.testing.agreement import Tolerances, array_difference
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
    clears = True

    def __init__(self, reference: Recording, tolerances: Tolerances) -> None:
        super().__init__()
        self._reference, self._tolerances = reference, tolerances
        self.difference: str | None = None

    def receive(self, output: Output, array: Array) -> None:
        if (found := self._reference.find(output)) is None:
            return
        if difference := array_difference(array, found[1], self._tolerances):
            self.difference = _report(output, found[0], difference)
            raise Finished


def _report(output: Output, other: Output, difference: tuple[str, str]) -> str:
    written = output.written
    repeat = f", in its run {output.repeat}" * (output.repeat > 1)
    lines = [
        f"first in launch {output.launch}: {written.op.name} at {written.op.at}{repeat}",
        f"buffer: {buffer_text(written)}",
        difference[1],
    ]
    # What either side has fused was not compared on its own.
    if len(fused := {written.op, *written.fused, *other.written.fused}) > 1:
        lines.append(f"fused: {ops_text(fused)}")
    return "\n".join(lines)
