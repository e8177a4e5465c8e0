"""Spreading iterations over the threads of a launch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from mlirun.builders import emit
from mlirun.builders.emit import Size, product
from mlirun.builders.nests import Range, for_nest
from mlirun.dialects.gpu import kernels
from mlirun.dialects.mlirun import OPS
from mlirun.ir import types as t
from mlirun.ir.attributes import DictAttr, IntegerAttr, StringAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value

BLOCK = 256
_MOST_WORDS_IN_NAME = 3

WIDEST_GRID = 65535  # What every device allows along each axis.
_MOST_STRIDING_BLOCKS = 32768


def launch(b: Builder, grid: Sequence[Size], block: Sequence[Size]) -> Operation:
    """A launch with nothing but a terminator in its body. Missing sizes are 1."""
    sizes = [emit.constant(b, size) for each in (grid, block) for size in [*each, 1, 1, 1][:3]]
    body = Block([t.index] * 12)
    with b.at(body):
        b.op("gpu.terminator")
    attrs = {kernels.WORKGROUP_COUNT: IntegerAttr(0)}
    return b.op("gpu.launch", (), *sizes, to=(), regions=[Region([body])], attrs=dict(attrs))


def describe(op: Operation, words: Iterable[str]) -> None:
    """Mark a launch as the compiler's own, and name its kernel after what is in it."""
    listed = list(dict.fromkeys(words)) or ["copy"]
    op.attrs[OPS] = StringAttr(" ".join(listed))
    op.props["function"] = "_".join([*listed[:_MOST_WORDS_IN_NAME], "kernel"])


def parts_of(b: Builder, count: Size, part: Size) -> Size:
    """How many parts cover `count`; at least one."""
    if isinstance(count, int) and isinstance(part, int):
        return max(1, -(-count // part))
    return emit.arith(b, "maxui", emit.arith(b, "ceildivui", count, part), 1)


def launch_each(
    b: Builder, count: Size, visit: Callable[[Value], object], per_block: int = BLOCK
) -> Operation:
    """Visit each number below `count` in its own thread, or block if `per_block` is 1."""
    blocks = parts_of(b, count, per_block)
    rows = parts_of(b, blocks, WIDEST_GRID)
    columns = parts_of(b, blocks, rows)
    op = launch(b, (columns, rows), (BLOCK,))
    body = op.body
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
    return op


def launch_over(
    b: Builder, sizes: list[Value], visit: Callable[[list[Value]], None], instead_of: Operation
) -> Operation:
    """A launch that visits each index below `sizes`, with the tokens of the op that it replaces."""
    space = Space(b, [Range(0, size) for size in sizes], range(len(sizes)))
    blocks = emit.arith(b, "minui", parts_of(b, space.count, BLOCK), _MOST_STRIDING_BLOCKS)
    op = launch(b, (blocks,), (BLOCK,))
    op.set_group("after", instead_of.group("after"))
    op.results += [Value(token.type, op) for token in instead_of.results]

    def step(at: list[Value], _: object) -> list[Value]:
        visit(space.counters(at[0]))
        return []

    with b.at(op.body, op.body.first):
        mine = Range(
            b("gpu.global_id", dimension="x"), space.count, emit.multiply(b, blocks, BLOCK)
        )
        for_nest(b, [mine], step)
    return op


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


def add_parameter(kernel: Operation, type: Type) -> Value:
    """A new last parameter. The caller gives each launch its argument."""
    inputs = kernel["function_type"].inputs
    kernel.props["function_type"] = t.FunctionType((*inputs, type), ())
    if kernel["arg_attrs"]:
        kernel.props["arg_attrs"] += (DictAttr(),)
    return kernel.body.add_argument(type, len(inputs))
