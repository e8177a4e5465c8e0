"""Computing a tensor in the slice that it is inserted into, instead of in a `tensor.empty`."""

from __future__ import annotations

from mlirun.builders import tensors
from mlirun.dialects.slices import Slice
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.passes.tensors.storage import INSERTIONS

_MATERIALIZE = "bufferization.materialize_in_destination"


def eliminate_empty_tensors(root: Operation) -> None:
    ops = root.walk()
    order = {op: number for number, op in enumerate(ops)}
    for op in ops:
        if op.name in INSERTIONS or (op.name == _MATERIALIZE and op.results):
            _eliminate(op, order)


def _first_update(value: Value) -> tuple[Operation, int] | None:
    """The op and operand at which the chain that makes only this value begins with nothing."""
    while (op := value.op) and op.definition.updates and len(value.users) == 1:
        at = op.definition.updates.destinations(op)[op.results.index(value)]
        value = op.operands[at]
        if value.made_by("tensor.empty"):
            return op, at
    return None


def _eliminate(insertion: Operation, order: dict[Operation, int]) -> None:
    source, dest, *_ = insertion.operands
    found = _first_update(source)
    holder = insertion if insertion.results else insertion.parent
    if found is None or holder is None or found[0].block is not holder.block:
        return
    user, at = found
    if any(x.op and order.get(x.op, 0) >= order[user] for x in insertion.operands[1:]):
        return
    b = Builder.before(user)
    if insertion.name == _MATERIALIZE:
        place = tensors.cast(b, dest, source.type)
    else:
        place = tensors.extract_slice(b, dest, Slice.of(insertion), source.type)
    user.set_operands([*user.operands[:at], place, *user.operands[at + 1 :]])


def repeat_fills(root: Operation) -> None:
    """Give each op that updates a filled tensor a fill of its own, where it would get a copy."""
    for fill in root.find("linalg.fill"):
        is_fresh = fill.results and fill.operands[1].made_by("tensor.empty")
        for user in list(fill.result.users) if is_fresh else ():
            updates = user.definition.updates
            places = updates.destinations(user) if updates else ()
            for at in (x for x in places if user.operands[x] is fill.result):
                own = Builder.before(user).copy(fill, {}).result
                user.set_operands([*user.operands[:at], own, *user.operands[at + 1 :]])
        if is_fresh and not fill.result.users:
            fill.erase()
