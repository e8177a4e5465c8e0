"""Spreading iterations over the threads of a launch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias

from mlirun.dialects.gpu import kernels
from mlirun.ir import types as t
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.passes import emit
from mlirun.passes.expand.memref import product
from mlirun.passes.loops.nests import Range, Size, for_nest

BLOCK = 256

_WIDEST_GRID = 65535  # What every device allows along each axis.
# A reduction leaves this many partial results after its first and its second launch.
_PARTIALS = (1024 * BLOCK, 4 * BLOCK)

Terms: TypeAlias = Callable[[Value], Sequence[Value]]
Combine: TypeAlias = Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]]


def launch(b: Builder, grid: Sequence[Size], block: Sequence[Size]) -> Operation:
    """A launch with nothing but a terminator in its body. Missing sizes are 1."""
    sizes = [emit.constant(b, size) for each in (grid, block) for size in [*each, 1, 1, 1][:3]]
    body = Block([t.index] * 12)
    with b.at(body):
        b.op("gpu.terminator")
    attrs = {kernels.WORKGROUP_COUNT: IntegerAttr(0)}
    return b.op("gpu.launch", (), *sizes, to=(), regions=[Region([body])], attrs=dict(attrs))


def parts_of(b: Builder, count: Size, part: Size) -> Size:
    """How many parts cover `count`; at least one."""
    if isinstance(count, int) and isinstance(part, int):
        return max(1, -(-count // part))
    return emit.arith(b, "maxui", emit.arith(b, "ceildivui", count, part), 1)


def launch_each(
    b: Builder, count: Size, visit: Callable[[Value], object], per_block: int = BLOCK
) -> None:
    """Visit each number below `count` in a thread of its own or, one `per_block`, in a block."""
    blocks = parts_of(b, count, per_block)
    rows = parts_of(b, blocks, _WIDEST_GRID)
    columns = parts_of(b, blocks, rows)
    body = launch(b, (columns, rows), (BLOCK,)).body
    x, y, _, thread, _, _, width = body.args[:7]
    is_exact = (
        isinstance(rows, int) and isinstance(columns, int) and count == rows * columns * per_block
    )
    with b.at(body, body.first):
        block = x if rows == 1 else emit.add(b, emit.multiply(b, y, width), x)
        first = emit.multiply(b, block, per_block)
        number = emit.constant(b, first if per_block == 1 else emit.add(b, first, thread))

        def run() -> None:
            visit(number)

        if is_exact:
            run()
        else:
            emit.if_(b, emit.compare(b, "ult", number, count), run)


class Space:
    """The iterations of a nest, numbered so that the last loop in `order` changes fastest."""

    def __init__(self, b: Builder, ranges: Sequence[Range], order: Sequence[int]) -> None:
        self.b, self.ranges, self.order = b, ranges, order
        self.trips = [each.trips(b) for each in ranges]
        self.count = product(b, self.trips)

    def counters(self, number: Value) -> list[Value]:
        b, trips = self.b, {}
        for loop in self.order[:0:-1]:
            size = self.trips[loop] or 1
            trips[loop] = emit.arith(b, "remui", number, size)
            number = emit.arith(b, "divui", number, size)
        return [each.counter(b, trips.get(at, number)) for at, each in enumerate(self.ranges)]


def coalescing_order(loop: Operation) -> list[int]:
    """A loop's counters, with those last that move its accesses by the shortest distances."""
    counters: dict[Value, frozenset[int]] = {
        value: frozenset({at}) for at, value in enumerate(loop.body.args)
    }
    votes = Counter[int]()
    for op in loop.walk()[1:]:
        if op.has("pure") and op.results:
            used = frozenset[int]().union(*(counters.get(value, ()) for value in op.operands))
            counters.update(dict.fromkeys(op.results, used))
        elif {"memref", "indices"} <= op.definition.positions.keys() and op.group("indices"):
            layout = t.as_memref(op.operand("memref").type).strided
            strides = layout.strides if layout else ()
            densest = max((at for at, stride in enumerate(strides) if stride == 1), default=-1)
            is_repeated = op.enclosing("scf.for", loop.name) is not loop
            for at in counters.get(op.group("indices")[densest], ()):
                votes[at] += (2 if op.results else 3) * (1 + is_repeated)
    return sorted(range(len(loop.body.args)), key=lambda at: (votes[at], at))


def reduce_on_device(
    b: Builder, count: Size, types: Sequence[Type], terms: Terms, combine: Combine
) -> tuple[list[Value], Size]:
    """Buffers with a few partial results of a reduction, and how many. The caller frees them.

    The order of combining depends only on `count`, so every device gives the same answer.
    """
    buffers: list[Value] = []
    for most in _PARTIALS:
        if most != _PARTIALS[-1] and isinstance(count, int) and count <= _PARTIALS[-1] * 16:
            continue
        threads = (
            min(count, most) if isinstance(count, int) else emit.arith(b, "minui", count, most)
        )
        size = max(threads, 1) if isinstance(threads, int) else most
        partials = [b("memref.alloc", to=t.MemRefType((size,), type)) for type in types]
        _reduce_strided(b, count, threads, terms, combine, partials)
        free(b, buffers)
        buffers, count, terms = partials, threads, elements_of(b, partials)
    return buffers, count


def _reduce_strided(
    b: Builder, count: Size, threads: Size, terms: Terms, combine: Combine, partials: list[Value]
) -> None:
    def visit(thread: Value) -> None:
        rest = Range(emit.add(b, thread, threads), count, threads or 1)
        totals = for_nest(b, [rest], lambda at, sums: combine(sums, terms(at[0])), terms(thread))
        for total, buffer in zip(totals, partials, strict=True):
            b.op("memref.store", total, buffer, [thread])

    launch_each(b, threads, visit)


def elements_of(b: Builder, buffers: Sequence[Value]) -> Terms:
    return lambda at: [b("memref.load", buffer, [at]) for buffer in buffers]


def fold_partials(
    b: Builder, buffers: Sequence[Value], count: Size, combine: Combine, inits: Sequence[Value]
) -> list[Value]:
    read = elements_of(b, buffers)
    return for_nest(b, [Range(0, count)], lambda at, sums: combine(sums, read(at[0])), inits)


def free(b: Builder, buffers: Sequence[Value]) -> None:
    for buffer in buffers:
        b.op("memref.dealloc", buffer)
