"""Choosing the ops that are computed where their elements are needed, and so are never stored.

An op is inlined if that repeats no work to speak of: it only moves, widens or scales elements, or
else one stored op needs each of them once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from mlirun.ir.core import Operation, Value
from mlirun.passes.tensors.fusion.computations import Computation, captured_by, used_by
from mlirun.passes.tensors.fusion.stretches import Stretch

_MOST_OPS, _MOST_OPERANDS = 64, 16  # That are inlined into one op.
_CHEAP = 2  # Each part of a concatenation is computed for all of its elements.


class _Use(NamedTuple):
    root: Operation | None  # The stored op that needs the elements. None for several.
    path: tuple[Hashable, ...] = ()  # Equal for uses that need the same element at each point.
    repeats: bool = False
    is_guarded: bool = False
    depth: int = 0


def choose_inlined(stretch: Stretch) -> set[Operation]:
    chooser = _Chooser(stretch)
    for op in reversed(stretch.ops):
        chooser.decide(op)
    return chooser.inlined


class _Chooser:
    def __init__(self, stretch: Stretch) -> None:
        self.stretch = stretch
        self.inlined: set[Operation] = set()
        self._uses: dict[Value, _Use] = {}
        self._stored = set(stretch.leaving)
        self._ops: Counter[Operation | None] = Counter()
        self._operands: Counter[Operation | None] = Counter()

    def _note(self, tensor: Value, use: _Use) -> None:
        old = self._uses.setdefault(tensor, use)
        if old[:2] != use[:2]:
            use = _Use(None, repeats=True, depth=use.depth)
        self._uses[tensor] = use._replace(
            repeats=old.repeats or use.repeats,
            is_guarded=old.is_guarded or use.is_guarded,
            depth=max(old.depth, use.depth),
        )

    def decide(self, op: Operation) -> None:
        stretch, use = self.stretch, self._uses.get(op.result) if op.results else None
        is_stored = not self._stored.isdisjoint(op.results)
        if use and use.depth >= _MOST_OPS:
            use, is_stored = None, True
        if computation := stretch.computations.get(op):
            self._compute(computation, use, is_stored)
            return
        if use and op in stretch.views:
            self.inlined.add(op)
            self._note(op.operands[0], self._deeper(use, op))
        elif use and op in stretch.backgrounds and self._may_insert(op, use, is_stored):
            self.inlined.add(op)
            self._note(op.operands[0], self._deeper(use, op)._replace(is_guarded=True))
            self._note(op.operands[1], self._deeper(use))
        if is_stored or op not in self.inlined:
            self._stored.update(used_by(op))

    def _deeper(self, use: _Use, *steps: Hashable) -> _Use:
        return use._replace(path=(*use.path, *steps), depth=use.depth + 1)

    def _may_insert(self, op: Operation, use: _Use, is_stored: bool) -> bool:
        is_padding = op.operands[1].op is self.stretch.backgrounds[op]
        return not is_stored and (is_padding or not use.repeats)

    def _may_inline(self, computation: Computation, use: _Use, is_stored: bool) -> bool:
        op, constants = computation.op, self.stretch.constants
        if not computation.can_be_inlined:
            return False
        if not computation.cost and len(computation.read) < 2:
            return True
        if is_stored or use.repeats or (use.is_guarded and computation.cost > _CHEAP):
            return False
        is_full = self._ops[use.root] >= _MOST_OPS or self._operands[use.root] >= _MOST_OPERANDS
        return not is_full and (op not in constants or use.root in constants)

    def _compute(self, computation: Computation, use: _Use | None, is_stored: bool) -> None:
        op, read = computation.op, computation.read
        if use and self._may_inline(computation, use, is_stored):
            self.inlined.add(op)
            self._ops[use.root] += 1
            self._operands[use.root] += max(len(read) - 1, 0)
            self._note_operands(computation, use)
        if is_stored or op not in self.inlined:
            self._note_operands(computation, _Use(op))
            self._stored.update(captured_by(op))

    def _note_operands(self, computation: Computation, use: _Use) -> None:
        own = computation.walk(computation.inputs)
        for at in computation.read:
            walk = computation.walk(at)
            inner = self._deeper(use, *([] if walk == own else [walk, own]))
            repeats = use.repeats or (at < computation.inputs and computation.repeats(at))
            self._note(computation.op.operands[at], inner._replace(repeats=repeats))
