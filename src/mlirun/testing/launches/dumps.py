"""`--dump-buffers`: a `.npy` file for each output of each launch, and a table of them."""

from __future__ import annotations

import os
import re
from itertools import count

from mlirun.support import ranks
from mlirun.support.errors import Error
from mlirun.support.files import write_output, writing
from mlirun.support.location import Position
from mlirun.support.text import to_bytes
from mlirun.testing.launches.watcher import Array, Output, Watcher
from mlirun.testing.launches.wording import buffer_text, ops_text
from mlirun.testing.values import to_npy

_TABLE = "launches.tsv"
_LONGEST_NAME = 100


class BufferDump(Watcher):
    def __init__(self, folder: str) -> None:
        """The folder must be new or empty, so that no file is lost, and no two runs are mixed."""
        super().__init__()
        self._folder = os.path.join(folder, f"rank{ranks.rank()}") if ranks.size() > 1 else folder
        self.is_empty = True
        with writing(self._folder):
            os.makedirs(self._folder, exist_ok=True)
            if os.listdir(self._folder):
                raise Error(f"'{self._folder}' is not empty; name a new folder for the buffers")

    def receive(self, output: Output, array: Array) -> None:
        written = output.written
        name = self._new_name(output)
        write_output(os.path.join(self._folder, name), to_npy(array))
        if self.is_empty:
            self.is_empty = False
            self._add_row("file", "place", "buffer", "ops")
        ops = ops_text([written.op, *written.fused])
        self._add_row(name, written.op.at, buffer_text(written), ops)

    def _new_name(self, output: Output) -> str:
        buffer = re.sub(r"[^\w.-]+", "_", output.written.buffer.name).strip("_")[:_LONGEST_NAME]
        line = Position.parse(output.written.op.at).line
        stem = f"{output.launch:06}-line{line}-{buffer or 'buffer'}"
        # One launch may write several views of a buffer.
        names = (f"{stem}-{at}.npy" if at > 1 else f"{stem}.npy" for at in count(1))
        return next(x for x in names if not os.path.exists(os.path.join(self._folder, x)))

    def _add_row(self, *cells: str) -> None:
        path = os.path.join(self._folder, _TABLE)
        with writing(path), open(path, "ab") as file:
            file.write(to_bytes("\t".join(cells) + "\n"))
