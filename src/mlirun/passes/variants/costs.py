"""What the steps of tuning ask about an op."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from mlirun.analysis.aliases import behind_views
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value

STRUCTURE = ("scf.if", "scf.yield", "gpu.return")
WRITES = (
    "memref.store", "memref.atomic_rmw", "vector.store", "vector.maskedstore",
    "vector.transfer_write",
)  # fmt: skip

_LOADS = ("memref.load", "vector.load", "vector.maskedload", "vector.transfer_read")
_SLOW = ("arith.div", "arith.rem", "arith.ceildiv", "arith.floordiv", "math.")
_COSTLY, _LONG = 12, 250


def is_quiet(op: Operation) -> bool:
    """Whether an op, apart from those inside it, changes nothing."""
    return op.has("pure") or op.has("reads") or op.name in STRUCTURE


def loads_from(ops: list[Operation], buffers: Collection[Value]) -> list[Operation]:
    return [x for x in ops if x.name in _LOADS and behind_views(x.operand("memref")) in buffers]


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
