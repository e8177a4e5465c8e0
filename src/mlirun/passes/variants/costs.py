"""What the steps of tuning ask about an op."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from mlirun.analysis.strides import is_indexed_access
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import behind_views, effects_of, is_passive, only_loads

_SLOW = ("arith.div", "arith.rem", "arith.ceildiv", "arith.floordiv", "math.")
_COSTLY, _LONG = 12, 250


def is_quiet(op: Operation) -> bool:
    """Whether an op, apart from those inside it, changes nothing and runs nothing twice."""
    return is_passive(op) and not op.has("loop")


def is_write(op: Operation) -> bool:
    """Whether all that it does is to write, or update, elements of one memref."""
    effects = effects_of(op)
    is_plain = is_indexed_access(op) and "value" in op.definition.positions
    return is_plain and effects is not None and bool(effects.writes) and not effects.orders


def loads_from(ops: list[Operation], buffers: Collection[Value]) -> list[Operation]:
    loads = (op for op in ops if only_loads(op) and is_indexed_access(op))
    return [op for op in loads if behind_views(op.operand("memref")) in buffers]


@dataclass(frozen=True)
class Weigher:
    """Tells roughly how many instructions some ops become."""

    long_ops: frozenset[str] = frozenset()  # Those that the device expands into hundreds.

    def __call__(self, ops: list[Operation]) -> int:
        return sum(
            self._of(op) for op in ops if not op.has("constant") and not op.has("terminator")
        )

    def _of(self, op: Operation) -> int:
        type = op.result.type if op.results else None
        each = _LONG if op.name in self.long_ops else _COSTLY if op.name.startswith(_SLOW) else 1
        return each * (type.count if isinstance(type, t.VectorType) else 1)
