"""Starting several loads before waiting for any. A GPU does not look past a store or a branch."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import TypeAlias

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value

_LONGEST_CHAIN = 3  # Of loads whose addresses come from loads.

_Copies: TypeAlias = dict[Value, Value]


def load_early(block: Block, loads: Iterable[Operation]) -> None:
    """Move `loads`, which nothing in `block` may affect, to its start, each under its conditions.

    One that needs more than arithmetic on earlier values, or that is in a loop, stays.
    """
    start, waiting = block.first, list(loads)
    assert start is not None
    start = Builder.before(start).op("ub.poison", to=t.i1)  # Marks the place.
    for _ in range(_LONGEST_CHAIN):
        moved = _Mover(start).move(waiting)
        waiting = [load for load in waiting if load not in moved]
    start.erase()


class _Mover:
    """Builds in front of `start`, copying the arithmetic that it needs from behind it."""

    def __init__(self, start: Operation) -> None:
        self.b, self.ops = Builder.before(start), [start]
        while following := self.ops[-1].next:
            self.ops.append(following)
        self.later = {inner for op in self.ops for inner in op.walk()}
        self.can_compute = cache(self._can_compute)
        self.ready: set[Operation] = set()

    def _can_compute(self, value: Value) -> bool:
        op = value.op
        if op is None or op not in self.later:
            return True
        return op.has("pure") and not op.regions and all(map(self.can_compute, op.operands))

    def _is_ready(self, load: Operation) -> bool:
        around = [outer for outer in load.ancestors() if outer in self.later]
        needed = [value for op in (load, *around) for value in op.operands]
        return all(op.name == "scf.if" for op in around) and all(map(self.can_compute, needed))

    def move(self, loads: list[Operation]) -> list[Operation]:
        """Gives the loads that have moved.

        Their conditions are usually bounds that all hold, so one branch loads them together.
        """
        self.ready = set(filter(self._is_ready, loads))
        loads, copies = self._among(self.ops), _Copies()
        branches = self._likely_branches(self.ops)
        if len(branches) < 2:
            values = self._load_each(self.ops, copies)
        else:
            all_hold = emit.constant(self.b, 1, t.i1)
            for branch, side in reversed(branches.items()):
                # A select, since an inner condition may be poison where an outer one fails.
                sides = (all_hold, 0) if side is branch.body else (0, all_hold)
                all_hold = emit.select(self.b, self._computed(branch.operands[0], copies), *sides)
            taken = {self.ops[0].block, *branches.values()}
            values = emit.if_(
                self.b,
                all_hold,
                lambda: self._load_together(loads, taken, dict(copies)),
                lambda: self._load_each(self.ops, dict(copies)),
            )
        for load, value in zip(loads, values, strict=True):
            load.replace_with([value])
        return loads

    def _among(self, ops: list[Operation]) -> list[Operation]:
        return [inner for op in ops for inner in op.walk() if inner in self.ready]

    def _sides_with_loads(self, op: Operation) -> list[Block]:
        return [x for region in op.regions for x in region.blocks if self._among(x.ops())]

    def _likely_branches(self, ops: list[Operation]) -> dict[Operation, Block]:
        found: dict[Operation, Block] = {}
        for op in ops:
            for side in self._sides_with_loads(op)[:1]:
                found |= {op: side} | self._likely_branches(side.ops())
        return found

    def _computed(self, value: Value, copies: _Copies) -> Value:
        if value not in copies and value.op is not None and value.op in self.later:
            self._copy(value.op, copies)
        return copies.get(value, value)

    def _copy(self, op: Operation, copies: _Copies) -> Value:
        for operand in op.operands:
            self._computed(operand, copies)
        return self.b.insert(op.clone(copies)).result

    def _unloaded(self, load: Operation) -> Value:
        return self.b("ub.poison", to=load.result.type)

    def _load_together(
        self, loads: list[Operation], taken: set[Block | None], copies: _Copies
    ) -> list[Value]:
        return [self._copy(x, copies) if x.block in taken else self._unloaded(x) for x in loads]

    def _load_each(self, ops: list[Operation], copies: _Copies) -> list[Value]:
        values = []
        for op in ops:
            if op in self.ready:
                values.append(self._copy(op, copies))
            for side in self._sides_with_loads(op):
                values += self._load_if(op, side, copies)
        return values

    def _load_if(self, branch: Operation, side: Block, copies: _Copies) -> list[Value]:
        sides = [
            lambda: self._load_each(side.ops(), dict(copies)),
            lambda: list(map(self._unloaded, self._among(side.ops()))),
        ]
        condition = self._computed(branch.operands[0], copies)
        return emit.if_(self.b, condition, *(sides if side is branch.body else sides[::-1]))
