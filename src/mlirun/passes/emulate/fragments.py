"""`ldmatrix` and `mma.sync`, with the card's layout of fragments.

Four neighbouring lanes are a group. A group holds one row of each tile, and each of its lanes 32
bits of that row. The lanes exchange elements through workgroup memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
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


class _Fragments:
    """A's registers go down its tiles first, and then along k. A group holds a column of B."""

    def __init__(self, op: Operation, read: Callable[..., Value], lane: Term) -> None:
        self._read, self.lane, self.a = read, lane, t.as_vector(op.operands[0].type)
        self.halves, self.share = op["mmaShape"][0] // 8, self.a.shape[1]

    def _element(self, group: Term, k: Term, tiles: int, first: int) -> sums.Number:
        word = k >> self.share.bit_length() - 1
        slot = (word >> 2) * (tiles * self.share) + (k & self.share - 1) + first
        return sums.factor(k.new(self._read(group * 4 + (word & 3), slot)))

    def row(self, half: int, ks: Sequence[Term]) -> list[sums.Number]:
        return [self._element(self.lane >> 2, k, self.halves, half * self.share) for k in ks]

    def column(self, at: int, ks: Sequence[Term]) -> list[sums.Number]:
        return [self._element((self.lane & 3) * 2 + at, k, 1, self.a.count) for k in ks]


def _metadata(rw: Emulator, op: Operation) -> list[Value]:
    """For the lane's two rows of a sparse A, two bits for each unit that is kept."""
    a, own = t.as_vector(op.operands[0].type), rw.term(rw.lane())
    word = rw("vector.bitcast", op.operand("metadata"), to=t.VectorType((1,), t.i32))
    has_bytes = t.bit_width(a.element) <= 8
    givers = a.shape[0] if has_bytes else a.shape[0] // 2
    first, every = (own & -4) + op["sparsitySelector"] * givers % 4, rw.term(-1, t.i32).value
    words = (rw.read_lane(emit.lanes(rw, word)[0], (first + x).value, every) for x in range(givers))
    given = [rw.term(each).resized(t.index) for each in words]
    if has_bytes:  # A lane gives 32 bits for one row, or else 16 for each.
        pieces = [given[half::2] for half in range(2)]
    else:
        pieces = [[each >> 16 * half & 0xFFFF for each in given] for half in range(2)]
    step = 32 if has_bytes else 16
    return [
        reduce(Term.__or__, (x << step * at for at, x in enumerate(row))).value for row in pieces
    ]


def _dense_position(metadata: Term, at: int, bits: int) -> Term:
    """Of each four units along k, two are kept. A unit has 16 bits, or 8 for integers."""
    unit_bits = 16 if bits > 8 else 8
    unit, within = divmod(at * bits, unit_bits)
    position = ((metadata >> 2 * unit & 3) + unit // 2 * 4) * unit_bits + within
    return position >> bits.bit_length() - 1


@PATTERNS("nvgpu.mma.sync", "nvgpu.mma.sp.sync")
def _product(rw: Emulator, op: Operation) -> Value:
    check_rounding(op)
    a, b, c = (t.as_vector(each.type) for each in op.operands[:3])
    both = rw(
        "vector.shuffle",
        *(_flat(rw, each) for each in op.operands[:2]),
        mask=tuple(range(a.count + b.count)),
        to=t.VectorType((a.count + b.count,), a.element),
    )
    if t.bit_width(a.element) < 8:
        both = emit.resize(rw, both, t.i8, signed=True)
    exchange = _Exchange(rw, op, t.scalar_of(both.type), a.count + b.count)

    def multiply(read: Callable[..., Value], lane: Term, start: Value, *metadata: Value) -> Value:
        fragments, starts = _Fragments(op, read, lane), map(rw.term, emit.lanes(rw, start))
        kept = range(4 * a.count // fragments.halves)
        own, totals = [rw.term(k) for k in kept], []
        columns = [] if metadata else [fragments.column(at, own) for at in range(2)]
        for half in range(fragments.halves):
            if metadata:
                bits = t.bit_width(a.element)
                ks = [_dense_position(rw.term(metadata[half]), k, bits) for k in kept]
                columns = [fragments.column(at, ks) for at in range(2)]
            row = fragments.row(half, own)
            totals += [
                sums.add_products(next(starts), row, x, WRAPS not in op.attrs) for x in columns
            ]
        return _vector(rw, rw.values(totals))

    operands = [_flat(rw, op.operands[2]), *(_metadata(rw, op) if op.operands[3:] else ())]
    exchange.offer(both)
    rw.meet_all()
    total = exchange.take((a, b, c, WRAPS in op.attrs), multiply, *operands)
    return rw("vector.shape_cast", total, to=c)
