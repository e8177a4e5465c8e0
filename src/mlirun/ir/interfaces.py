"""What an op can declare about itself, so that no pass needs a list of op names.

The unknown is unsafe. An op without `Effects` reads, writes and keeps all the memory that it can
reach, and so does a declared op with each operand that its declarations leave out.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from mlirun.ir.core import Operation, Value

# Some of an op's operands: the names of their groups, or a function that finds them.
Selector: TypeAlias = "str | Callable[[Operation], Sequence[Value]]"
# Values, and the values that each of them becomes.
Link: TypeAlias = "tuple[Sequence[Value], Sequence[Value]]"


def selected(op: Operation, selector: Selector) -> Sequence[Value]:
    if not isinstance(selector, str):
        return selector(op)
    names = selector.split()
    return op.group(selector) if len(names) == 1 else [x for name in names for x in op.group(name)]


class Effects(NamedTuple):
    """All that an op does besides computing its results."""

    # What it does with the memory behind its operands.
    reads: Selector = ""
    writes: Selector = ""
    frees: Selector = ""
    inspects: Selector = ""  # It looks at no more than their shape.
    views: Selector = ""  # Its results show the same memory; one each, if they are as many.
    keeps: Selector = ""  # It puts them where they cannot be followed.
    exposes: Selector = ""  # It converts between them and plain addresses.
    reaches_beyond: bool = False  # Past an operand's own elements, into the rest of its allocation.
    is_atomic: bool = False
    finds_contents: bool = False  # On the host or in a mirror, so it needs no host access.

    # Where the memory of its first result comes from. "shared" is a device's that the host can
    # touch too. "static" exists anyway, and is the same for all ops that name the same symbol.
    # "resident" is a device's that only kernels see, and whose address is the one they use.
    allocates: Literal["", "heap", "stack", "device", "shared", "static", "resident"] = ""

    regions: bool = False  # The ops in its regions add their effects.
    is_queued: bool = False  # The device does it, perhaps later.
    waits: bool = False  # For the device, or for copies that are under way.
    runs_tasks: bool = False  # Other tasks may run before it returns.
    meets: Literal["", "subgroup", "block"] = ""  # These threads run it together.
    prints: bool = False
    stops: bool = False  # It may end the thread or the program, or go on for ever.

    @property
    def changes_memory(self) -> bool:
        return bool(self.writes or self.frees or self.is_atomic)

    @property
    def orders(self) -> bool:
        """Whether it has a place in time, apart from the memory that it names."""
        involves_others = self.is_queued or self.waits or self.runs_tasks or bool(self.meets)
        return involves_others or self.prints or self.stops

    @property
    def is_passive(self) -> bool:
        """Whether it at most reads. Its regions may do more."""
        return not (self.changes_memory or self.orders or self.allocates not in ("", "static"))

    @property
    def operands(self) -> tuple[Selector, ...]:
        return self[:7]


NO_EFFECTS = Effects()
OF_REGIONS = Effects(regions=True)


class Flow(NamedTuple):
    """How values enter an op's regions, go round in them, and leave them."""

    links: Callable[[Operation], Iterable[Link]]
    # The values that decide which of its regions run, and how often.
    controls: Callable[[Operation], Sequence[Value]] = attrgetter("operands")


def exits(op: Operation) -> Iterator[Operation]:
    """The terminators that end one of an op's regions, and do not branch within it."""
    for region in op.regions:
        for block in region.blocks:
            if block.last is not None and not block.last.successors and not _stops(block.last):
                yield block.last


def _stops(terminator: Operation) -> bool:
    effects = terminator.definition.effects
    return isinstance(effects, Effects) and effects.stops


def _yielded(op: Operation) -> list[Link]:
    return [(exit.operands, op.results) for exit in exits(op)]


NO_FLOW = Flow(lambda op: ())
YIELDS = Flow(_yielded)


class Call(NamedTuple):
    """An op that runs a function. Its results are what that returns."""

    arguments: Selector
    callee: str = "callee"  # The property with the symbol. Without it, the call is indirect.


class Updates(NamedTuple):
    """An op whose results are changed copies of tensors, its destinations, so it can work in place.

    Without a pattern of its own, it is bufferised by giving it memrefs and dropping its results.
    """

    destinations: Callable[[Operation], Sequence[int]]  # Their places among the operands.
    # Whether it sets all elements of the destination at a place, and reads none.
    overwrites: Callable[[Operation, int], bool] = lambda op, at: False
    # Whether it reads each element of the first operand just before it writes that of the second.
    is_in_step: Callable[[Operation, int, int], bool] = lambda op, read, written: False


def updating(group: str) -> Updates:
    return Updates(lambda op: op.places(group))


ONLY_READS = Updates(lambda op: ())
