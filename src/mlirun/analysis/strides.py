"""How far apart in memory the accesses of neighbouring threads or iterations usually lie.

These are estimates, for choosing among forms of a kernel that are all right.
"""

from __future__ import annotations

from collections.abc import Collection
from math import inf

from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import effects_of
from mlirun.ir.index_reader import IndexReader, is_countable
from mlirun.ir.indexing import Atom, Division, Index

_USUAL_SIZE = 1024  # Of a dimension that is dynamic.


def is_indexed_access(op: Operation) -> bool:
    return "memref" in op.definition.positions and "indices" in op.definition.positions


class Strides:
    """How much each value in `root` changes when the `counters` grow by one."""

    def __init__(self, root: Operation, counters: Collection[Value]) -> None:
        self._reader = IndexReader()
        self._steps: dict[Value, float] = dict.fromkeys(counters, 1)
        for op in root.walk()[1:]:
            moved = [self._steps.get(value, 0) for value in op.operands]
            effects = effects_of(op)
            if any(moved) or (effects and effects.is_atomic):
                for value in op.own_values():
                    self._steps.setdefault(value, self._step(op, value, moved))

    def of_access(self, op: Operation) -> float:
        """In elements."""
        layout, indices = t.as_memref(op.operand("memref").type).strided, op.group("indices")
        total = 0.0
        for at, index in enumerate(indices):
            stride = layout.strides[at] if layout and at < len(layout.strides) else None
            usual = _USUAL_SIZE ** (len(indices) - 1 - at)
            if stride != 0:
                total += self._steps.get(index, 0) * abs(stride or usual)
        return total

    def _step(self, op: Operation, value: Value, moved: list[float]) -> float:
        if value.op is None and op.has("loop"):
            return max(moved)
        if not op.has("pure") or not is_countable(value.type):
            return inf
        form = self._reader.read(value).form
        if all(atom.name is not value or isinstance(atom, Division) for atom in form.terms):
            return self._of_index(form)
        if "div" in op.name or "shr" in op.name:  # Neighbours mostly get the same quotient.
            return 0 if max(moved) < inf else inf
        return inf if "mul" in op.name or "shl" in op.name else max(moved)

    def _of_index(self, index: Index) -> float:
        return sum(self._of_atom(atom) * abs(factor) for atom, factor in index.terms.items())

    def _of_atom(self, atom: Atom) -> float:
        if not isinstance(atom, Division):
            return self._steps.get(atom.name, 0) if isinstance(atom.name, Value) else 0
        step = self._of_index(atom.of)
        return step if atom.is_remainder or step == inf else step // atom.by
