"""`ldmatrix` and `mma.sync`, with the card's layout of fragments.

Four neighbouring lanes are a group. A group holds one row of each tile, and each of its lanes 32
bits of that row. The lanes exchange elements through workgroup memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from mlirun.builders import emit
from mlirun.builders.formula import Term
from mlirun.dialects.gpu.device import MOST_THREADS
from mlirun.dialects.gpu.kernels import known_size
from mlirun.dialects.mlirun import ACCESS
from mlirun.dialects.nvgpu.matrices import WRAPS, check_rounding
from mlirun.ir import types as t
from mlirun.ir.attributes import StringAttr
from mlirun.ir.base import Attribute, Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.emulate import sums
from mlirun.passes.emulate.copies import whole_bytes
from mlirun.passes.emulate.emulator import Emulator
from mlirun.passes.expand.gpu import workgroup_global
from mlirun.targets.cpu import LANES
from mlirun.targets.cpu.checking import Access

PATTERNS = Patterns()

_ROW_BYTES = 16


class _Exchange:
    """`slots` elements for each lane. There are two sets, as a lane may be one op ahead."""

    def __init__(self, rw: Emulator, op: Operation, element: Type, slots: int) -> None:
        kernel = op.enclosing("gpu.func")
        assert kernel is not None
        warps = -(-prod(known_size(kernel, "block") or [MOST_THREADS]) // LANES)
        type = t.MemRefType((2 * warps * LANES, slots), element)
        if (kernel, type) not in rw.made:
            with rw.at(kernel.body, kernel.body.first):
                rw.made[kernel, type] = turn = rw("memref.alloca", to=t.MemRefType((), t.index))
                rw.store(rw.term(0).value, turn, [], Access.HIDDEN)
        name = f"__exchange_{warps}x{slots}x{element}"
        self.arguments = workgroup_global(rw, op, name, type), rw.made[kernel, type]
        self.rw, self.op, self.thread, self.half = rw, op, rw.thread(op).value, warps * LANES

    def offer(self, values: Value) -> None:
        rw = self.rw

        def body(memory: Value, turn: Value, thread: Value, values: Value) -> None:
            first = rw.term(rw.load(turn, [], Access.HIDDEN))
            for slot, value in enumerate(emit.lanes(rw, values)):
                rw.store(value, memory, [first + rw.term(thread), slot], Access.HIDDEN)

        rw.helper(self.op, self.arguments[0].type, body, *self.arguments, self.thread, values)

    def take(self, key: object, compute: Callable[..., Value], *operands: Value) -> Value:
        """`compute` gets a reader of any lane's slots, its own lane, and the operands."""
        rw = self.rw

        def body(memory: Value, turn: Value, thread: Value, *operands: Value) -> Value:
            first = rw.term(rw.load(turn, [], Access.HIDDEN))
            rw.store((self.half - first).value, turn, [], Access.HIDDEN)
            warp = first + (rw.term(thread) & -LANES)

            def read(lane: Term, slot: Term | int) -> Value:
                return rw.load(memory, [warp + lane, slot], Access.HIDDEN)

            return compute(read, rw.term(thread) & LANES - 1, *operands)

        arguments = *self.arguments, self.thread, *operands
        return rw.helper(self.op, (self.arguments[0].type, key), body, *arguments)[0]


def _flat(rw: Emulator, vector: Value) -> Value:
    type = t.as_vector(vector.type)
    return rw("vector.shape_cast", vector, to=t.VectorType((type.count,), type.element))


def _vector(rw: Emulator, values: Sequence[Value]) -> Value:
    return rw("vector.from_elements", values, to=t.VectorType((len(values),), values[0].type))


@PATTERNS("nvgpu.ldmatrix")
def _load_tiles(rw: Emulator, op: Operation) -> Value:
    """Each of the first lanes names a row: eight for each tile."""
    memref, indices, tiles = op.operands[0], op.group("indices"), op["numTiles"]
    element = whole_bytes(op, memref).element
    if isinstance(element, t.VectorType):
        raise op.error("needs a memref of scalars on the CPU device")
    length = _ROW_BYTES // t.byte_size(element)
    exchange, row_type = _Exchange(rw, op, element, length), t.VectorType((length,), element)

    def offer_row() -> None:
        rw.require_aligned(op, "each row", _ROW_BYTES, memref, indices)
        attrs: dict[str, Attribute] = {ACCESS: StringAttr(Access.MATRIX_READ)}
        exchange.offer(rw("vector.load", memref, indices, to=row_type, attrs=attrs))

    def gather(read: Callable[..., Value], lane: Term) -> Value:
        group, share = lane >> 2, length // 4
        own = [(lane & 3) * share + at for at in range(share)]
        places = [(x, group) if op["transpose"] else (group, x) for x in own]
        return _vector(rw, [read(row + 8 * at, x) for at in range(tiles) for row, x in places])

    rw.when(rw.term(rw.lane()) < 8 * tiles, offer_row)
    rw.meet_all("loads")
    gathered = exchange.take((tiles, op["transpose"]), gather)
    return rw("vector.shape_cast", gathered, to=op.result.type)


@PATTERNS("nvgpu.mma.sync")
def _product(rw: Emulator, op: Operation) -> Value:
    """A's registers go down its tiles first, and then along k. B's group holds a column."""
    check_rounding(op)
    a, b, c = (t.as_vector(each.type) for each in op.operands)
    halves, share = op["mmaShape"][0] // 8, a.shape[1]
    factors = [_flat(rw, each) for each in op.operands[:2]]
    both = rw(
        "vector.shuffle",
        *factors,
        mask=tuple(range(a.count + b.count)),
        to=t.VectorType((a.count + b.count,), a.element),
    )
    if t.bit_width(a.element) < 8:
        both = emit.resize(rw, both, t.i8, signed=True)
    exchange = _Exchange(rw, op, t.scalar_of(both.type), a.count + b.count)

    def multiply(read: Callable[..., Value], lane: Term, start: Value) -> Value:
        def step(number: Value, *totals: Value) -> list[Value]:
            k = rw.term(number)
            word = k >> share.bit_length() - 1
            within, member, register = k & share - 1, word & 3, word >> 2
            slots = [(register * halves + half) * share + within for half in range(halves)]
            rows = [read((lane & -4) + member, slot) for slot in slots]
            owners = [((lane & 3) * 2 + at) * 4 + member for at in range(2)]
            columns = [read(owner, register * share + within + a.count) for owner in owners]
            left, right = ([sums.factor(rw.term(x)) for x in each] for each in (rows, columns))
            products = [x * y for x in left for y in right]
            return [(rw.term(x) + y).value for x, y in zip(totals, products, strict=True)]

        starts = [sums.widened(rw.term(each)).value for each in emit.lanes(rw, start)]
        totals = map(rw.term, emit.for_(rw, 0, op["mmaShape"][2], step, starts))
        return _vector(
            rw, [sums.rounded(x, c.element, WRAPS not in op.attrs).value for x in totals]
        )

    exchange.offer(both)
    rw.meet_all()
    total = exchange.take((a, b, c, WRAPS in op.attrs), multiply, _flat(rw, op.operands[2]))
    return rw("vector.shape_cast", total, to=c)
