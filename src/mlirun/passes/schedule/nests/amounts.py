"""How much a nest has to do, from which a profile works out its rates."""

from __future__ import annotations

from typing import NamedTuple

from mlirun.ir import types as t
from mlirun.passes.schedule.nests.model import Access, Combining, Nest
from mlirun.passes.schedule.nests.sizes import Size, total

_FREE = ("arith.constant", "arith.ext", "arith.trunc", "arith.index_cast")


class Amount(NamedTuple):
    words: tuple[str, ...] = ()
    bytes: Size = 0  # Each element that is read or written counts once.
    operations: Size = 0

    def plus(self, other: Amount) -> Amount:
        moved, computed = self.bytes + other.bytes, self.operations + other.operations
        return Amount(self.words + other.words, moved, computed)


def amount_of(nest: Nest) -> Amount:
    body, every = nest.body, {*nest.parallel, *nest.inner}
    terms = [x for each in nest.reductions for x in each.terms]
    values = body.behind([*terms, *(value for _, value in nest.writes)])
    computed = (x for x in values if x.op and not x.op.name.startswith(_FREE))
    steps = sum(len(x.terms) if isinstance(x, Combining) else 0 for x in nest.reductions)
    operations = sum(nest.count(body.axes(x) & every) for x in computed)
    return Amount(
        (nest.role, *body.words) if nest.role else tuple(body.words),
        sum(bytes_of(nest, each) for each in nest.accesses if each.memref),
        operations + steps * nest.count(every),
    )


def bytes_of(nest: Nest, access: Access) -> Size:
    sizes = (each.size for each in access.dimensions)
    count = total(sizes) if access.is_window else nest.count(access.strides)
    return count * t.byte_size(access.element)
