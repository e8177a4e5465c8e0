"""Showing buffers to the watcher of a running program."""

from __future__ import annotations

import json
from collections.abc import Iterable

from mlirun.ir.builder import Builder
from mlirun.ir.core import Value
from mlirun.support.watching import Buffer, Event, Written


def tell(b: Builder, event: Event, buffer: Value, facts: Buffer | Written | None = None) -> None:
    b.op("mlirun.watch", buffer, event=event, facts=json.dumps([event, facts]))


def show_written(b: Builder, outputs: Iterable[tuple[Value, Written]]) -> None:
    """Those of one launch."""
    for at, (buffer, facts) in enumerate(outputs):
        tell(b, "written", buffer, facts._replace(begins_launch=not at))
