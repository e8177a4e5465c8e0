"""Emitting the code for equal jobs once. The layers of a model repeat the same few."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.structure import Structure
from mlirun.passes.kernels.launches import sink_constants
from mlirun.passes.kernels.outline import Outliner


class _Template(NamedTuple):
    ops: list[Operation]  # The host's. Their kernels are outlined.
    captured: list[Value]


class Templates:
    def __init__(self, structures: Iterable[Structure]) -> None:
        self._counts = Counter(each.key for each in structures)
        self._known: dict[Hashable, _Template] = {}
        self._outliner = Outliner()

    def emit(self, structure: Structure | None, at: Operation, emit: Callable[[], None]) -> None:
        """`emit` builds in front of `at`, and is called only for the first of its kind."""
        if structure is None or self._counts[structure.key] == 1:
            emit()
        elif template := self._known.get(structure.key):
            b, values = (
                Builder.before(at),
                dict(zip(template.captured, structure.captured, strict=True)),
            )
            for op in template.ops:
                for copy in b.copy(op, values).walk():
                    copy.loc = at.loc
        else:
            start = at.previous
            emit()
            for launch in [x for op in _between(start, at) for x in op.find("gpu.launch")]:
                sink_constants(launch)
                self._outliner.outline(launch)
            self._known[structure.key] = _Template(_between(start, at), structure.captured)


def _between(start: Operation | None, end: Operation) -> list[Operation]:
    ops, op = [], end.previous
    while op is not None and op is not start:
        ops.append(op)
        op = op.previous
    return ops[::-1]
