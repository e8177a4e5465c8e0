"""An order in which the ops that can share a kernel are neighbours, as the scheduler needs them."""

from __future__ import annotations

from math import prod

from mlirun.ir.core import Operation, Value
from mlirun.ir.types import is_tensor
from mlirun.passes.tensors.fusion.computations import used_by
from mlirun.passes.tensors.fusion.roots import Root, Roots
from mlirun.passes.tensors.fusion.terms import Read

_SMALL = 1 << 14  # Elements.


def in_order(found: Roots) -> list[Operation]:
    """An op waits for its first reader if it can go on in that one's kernel."""
    order = _Order(found)
    for op in found.stretch.ops:
        if op in found.roots:
            order.add(found.roots[op])
        elif op in found.kept:
            order.place_makers(used_by(op))
            (order.constants if op.has("constant") else order.placed).append(op)
    order.place_makers([op.results[0] for op in order.waiting])
    return order.constants + order.early + order.placed


class _Order:
    def __init__(self, found: Roots) -> None:
        self.found = found
        self.constants: list[Operation] = []
        self.early: list[Operation] = []  # Small work on arguments, which can run side by side.
        self.placed: list[Operation] = []
        self.waiting: dict[Operation, list[Operation]] = {}  # With all that will be its neighbours.
        self._own = set(found.stretch.ops)
        self._statistics: set[Operation] = set()  # The reductions of rows, and what they become.

    def place_makers(self, values: list[Value]) -> None:
        for value in values:
            for op in self.waiting.get(value.op, ()) if value.op else ():
                del self.waiting[op]
                self.placed.append(op)

    def _goes_on(self, reader: Root, read: Read) -> bool:
        if reader.computation.is_product:
            return read in (reader.arguments.get(at) for at in reader.outputs)
        is_statistic = read.tensor.op in self._statistics
        return reader.is_in_step(read) or (is_statistic and bool(read.covering(reader.loops)))

    def add(self, root: Root) -> None:
        computation, op = root.computation, root.op
        near = [read.tensor.op for read in root.reads if self._goes_on(root, read)]
        far = [read.tensor for read in root.reads if not self._goes_on(root, read)]
        self.place_makers(far + [x for x in root.whole_tensors if x.op not in near])
        groups = {id(self.waiting[x]): self.waiting[x] for x in near if x and x in self.waiting}
        group = [*(each for members in groups.values() for each in members), op]
        self.waiting.update(dict.fromkeys(group, group))
        is_rows = bool(computation.reduced) and not computation.is_product
        if is_rows or (near and all(x in self._statistics for x in near) and not far):
            self._statistics.add(op)
        readers = [self.found.readers[x][-1] for x in op.results if self.found.readers[x]]
        if any(self._goes_on(*each) for each in readers):
            return
        if self._is_early(root):
            self.early.append(self.waiting.pop(op)[0])
        else:
            self.place_makers(op.results)

    def _is_early(self, root: Root) -> bool:
        shape, ops = root.computation.shape, (root.op, *root.passed)
        if root.computation.reduced or not 0 < prod(size or 0 for size in shape) <= _SMALL:
            return False
        used = (x for op in ops for each in op.walk() for x in each.operands)
        scalars = (x for x in used if not is_tensor(x.type))
        inputs = [*scalars, *(read.tensor for read in root.reads), *root.whole_tensors]
        return all(x.op not in self._own or x.op.has("constant") for x in inputs if x.op)
