"""Which scalar ops can run on whole vectors, or wherever else their result may be thrown away."""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.ir.core import Operation
from mlirun.ir.folding import known_integer


def works_on_lanes(op: Operation) -> bool:
    """Whether it can run on vectors, some of whose lanes hold nonsense."""
    if op.has("divides") and (known_integer(op.operands[1]) or 0) < 1:
        return False
    is_plain = op.has("constant") or (op.has("elementwise") and op.name != "math.ipowi")
    return is_plain and all(t.is_signless_number(x.type) for x in op.operands + op.results)
