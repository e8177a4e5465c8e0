"""What one op's declarations say about it. `analysis` follows values further."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from mlirun.ir.core import Operation, Value
from mlirun.ir.interfaces import Effects, Link, selected
from mlirun.ir.types import AnyMemRefType


def effects_of(op: Operation) -> Effects | None:
    """None if they are unknown."""
    effects = op.definition.effects
    return effects(op) if callable(effects) else effects


def memrefs(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if isinstance(value.type, AnyMemRefType)]


def memory_holders(values: Iterable[Value]) -> list[Value]:
    """The memrefs, and the other values through which memory can be reached."""
    return [value for value in values if value.type.holds_memory]


def is_passive(op: Operation) -> bool:
    """Whether an op at most reads memory. Those in its regions may do more."""
    effects = effects_of(op)
    return effects is not None and effects.is_passive


def is_wholly_passive(op: Operation) -> bool:
    effects = effects_of(op)
    if effects is None or not effects.is_passive:
        return False
    for region in op.regions if effects.regions else ():
        for block in region.blocks:
            inner = block.last
            while inner is not None:
                if not is_wholly_passive(inner):
                    return False
                inner = inner.previous
    return True


def is_dead(op: Operation) -> bool:
    """Whether the program does the same without it."""
    for result in op.results:
        if result.users:
            return False
    if "pure" in op.definition.traits:
        return True
    effects = effects_of(op)
    is_code = effects is not None and (op.results or effects.regions) and not op.has("terminator")
    return bool(is_code) and is_wholly_passive(op)


def only_loads(op: Operation) -> bool:
    effects = effects_of(op)
    return effects is not None and bool(effects.reads) and effects.is_passive and not op.regions


def meets_others(op: Operation) -> bool:
    """Whether several threads run it together."""
    effects = effects_of(op)
    return effects is not None and bool(effects.meets)


def view_links(op: Operation, effects: Effects) -> Iterator[Link]:
    sources, results = selected(op, effects.views), memory_holders(op.results)
    if len(sources) == len(results):
        yield sources, results
    else:
        yield from (([source], [result]) for source in sources for result in results)


def pending_views(op: Operation) -> list[Value]:
    """Its results that show an operand's memory and are no memrefs, such as MPI's requests."""
    effects = effects_of(op)
    shown = memory_holders(op.results) if effects and effects.views and memrefs(op.operands) else ()
    return [value for value in shown if not memrefs([value])]


def viewed(value: Value) -> Value | None:
    """The one value whose memory this one shows, if its op says so."""
    op = value.op
    effects = effects_of(op) if op else None
    if op is None or effects is None or not effects.views:
        return None
    pairs = (pair for link in view_links(op, effects) for pair in zip(*link, strict=True))
    sources = [source for source, result in pairs if result is value]
    return sources[0] if len(sources) == 1 else None


def behind_views(value: Value) -> Value:
    while source := viewed(value):
        value = source
    return value


def allocation_kind(value: Value) -> str:
    """The `allocates` of the op that makes this very value, or else ""."""
    effects = effects_of(value.op) if value.op else None
    return effects.allocates if effects else ""


def is_device_only(memref: Value) -> bool:
    """Whether it is plain to see that the host cannot touch it."""
    return allocation_kind(behind_views(memref)) in ("device", "resident")
