"""Integer atomics on a small buffer that a kernel does nothing else with, as in a histogram.

Nobody can see their order. So the blocks that one processor runs in a row update a copy of their
own, without atomic instructions, and the last of them adds it to the buffer.
"""

from __future__ import annotations

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.effects import Use, effects_within
from mlirun.builders import emit
from mlirun.builders.combiners import neutral
from mlirun.builders.emit import arith, compare, product
from mlirun.builders.memrefs import metadata
from mlirun.builders.spans import are_apart, has_span, span_of
from mlirun.dialects.gpu.attributes import WORKGROUP, is_workgroup
from mlirun.dialects.gpu.kernels import parameters_of
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import memory_holders, memrefs

_MOST_ELEMENTS, _MOST_BUFFERS = 4096, 4
_KINDS = ("addi", "andi", "ori", "xori", "mins", "minu", "maxs", "maxu")


def use_private_counters(kernel: Operation) -> list[Counters]:
    """Makes the threads use them."""
    parameters = parameters_of(kernel)
    buffers = [each for each in parameters if not t.is_number(t.scalar_of(each.type))]
    chosen = list(filter(_is_only_updated, buffers))[:_MOST_BUFFERS]
    if not chosen or not all(map(has_span, buffers)) or _may_reach_anything(kernel, buffers):
        return []
    # Each copy gives all the buffers more users.
    updates = {each: _updates(each) for each in chosen}
    return [
        Counters(kernel, each, updates[each], [x for x in buffers if x is not each])
        for each in chosen
    ]


def _may_reach_anything(kernel: Operation, buffers: list[Value]) -> bool:
    """Whether it may touch memory outside the spans of its arguments and its own buffers."""
    for op, effects in effects_within(kernel):
        is_raw = len(memory_holders(op.results)) > len(memrefs(op.results))
        if effects is None or effects.exposes or is_raw:
            return True
    return any(Use.WIDENED in usage for usage in map(Aliases(kernel).usage, buffers))


def _updates(buffer: Value) -> list[Operation]:
    return [user for user in buffer.users if user.name != "memref.dim"]


def _is_only_updated(buffer: Value) -> bool:
    type, updates = buffer.type, _updates(buffer)
    if not isinstance(type, t.MemRefType) or type.layout or (type.count or 0) > _MOST_ELEMENTS:
        return False
    kinds = {
        x["kind"] if x.name == "memref.atomic_rmw" and not x.result.users else "" for x in updates
    }
    return len(kinds) == 1 and kinds.pop() in _KINDS and not is_workgroup(type)


class Counters:
    def __init__(
        self, kernel: Operation, buffer: Value, updates: list[Operation], others: list[Value]
    ) -> None:
        self.kernel, self.buffer, self.others = kernel, buffer, others
        self.element = t.as_memref(buffer.type).element
        self.kind = updates[0]["kind"]
        b = Builder.at_start(kernel.body, updates[0].loc)
        type = t.MemRefType((_MOST_ELEMENTS,), self.element, None, WORKGROUP)
        self.memory, is_used = b("memref.alloc", to=type), self._is_used(b)
        for op in updates:
            self._redirect(op, is_used)

    def _count(self, b: Builder) -> Value:
        return emit.constant(b, product(b, metadata(b, self.kernel, self.buffer).sizes))

    def _is_used(self, b: Builder) -> Value:
        """Whether the buffer is small enough, and no other argument overlaps it."""
        own = span_of(b, self.kernel, self.buffer)
        checks = [compare(b, "ule", self._count(b), _MOST_ELEMENTS)]
        checks += [are_apart(b, own, span_of(b, self.kernel, other)) for other in self.others]
        return emit.all_of(b, checks)

    def _redirect(self, op: Operation, is_used: Value) -> None:
        b = Builder.before(op)

        def in_private_copy() -> None:
            strides = metadata(b, op, self.buffer).strides
            at = emit.strided_offset(b, 0, op.group("indices"), strides)
            place = self.memory, [emit.constant(b, at)]
            b.op("memref.atomic_rmw", op.operands[0], *place, kind=self.kind)

        def in_buffer() -> None:
            b.insert(op)

        b.anchor = op.next
        emit.if_(b, is_used, in_private_copy, in_buffer)

    def open_and_close(self) -> None:
        """For a kernel that runs a whole block by now."""
        first, b = self.memory.op, Builder.before(self.kernel.body.terminator)
        assert first is not None
        self.kernel.body.insert(first, self.kernel.body.first)

        def clear(at: Value) -> None:
            b.op("memref.store", neutral(b, self.kind, self.element), self.memory, [at])

        def hand_over(at: Value) -> None:
            value = b("memref.load", self.memory, [at])
            indices: list[Value] = []
            for size in metadata(b, self.kernel, self.buffer).sizes[::-1]:
                indices.insert(0, arith(b, "remui", at, size))
                at = arith(b, "divui", at, size)

            def update() -> None:
                b.op("memref.atomic_rmw", value, self.buffer, indices, kind=self.kind)

            empty = neutral(b, self.kind, self.element)
            emit.if_(b, compare(b, "ne", value, empty), update)

        for anchor, place, visit in ((b.anchor, "last", hand_over), (first.next, "first", clear)):
            b.anchor = anchor
            is_due = arith(b, "andi", b(f"mlirun.is_{place}_block"), self._is_used(b))
            emit.for_(b, 0, emit.select(b, is_due, self._count(b), 0), visit)
