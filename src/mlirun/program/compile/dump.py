"""Writing each stage of a compile into a folder."""

from __future__ import annotations

import os
import re
from math import inf

from mlirun.ir.core import Operation
from mlirun.support.errors import Error
from mlirun.support.text import to_bytes
from mlirun.syntax.printer import print_module

_LONGEST_NAME = 120
_MOST_BLOB_BYTES = 16 << 20  # A model's weights, once for each pass, would fill the disk.


class Dump:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._count = 0

    def stage(self, name: str, module: Operation) -> None:
        is_light = sum(len(blob.data) for blob in module.loc.source.blobs) <= _MOST_BLOB_BYTES
        self.file(
            f"{name}.mlir", to_bytes(print_module(module, longest_resource=inf if is_light else 0))
        )

    def file(self, name: str, data: bytes) -> None:
        """Files are numbered in the order in which they were made."""
        safe = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[-_LONGEST_NAME:]
        path = os.path.join(self._folder, f"{self._count:02}-{safe}")
        self._count += 1
        try:
            os.makedirs(self._folder, exist_ok=True)
            with open(path, "wb") as file:
                file.write(data)
        except OSError as error:
            raise Error(f"cannot write '{path}': {error.strerror}") from None
