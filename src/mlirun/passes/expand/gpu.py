"""Expansions of ops that combine threads, into barriers and reads of another lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import TypeAlias

from mlirun.builders import emit
from mlirun.builders.blocks import replace_with_yield
from mlirun.builders.combiners import combine
from mlirun.builders.emit import arith, compare, constant, resize, select
from mlirun.builders.memrefs import define_global
from mlirun.dialects.gpu.attributes import WORKGROUP, is_workgroup
from mlirun.dialects.gpu.device import MOST_THREADS
from mlirun.dialects.gpu.ids import AXES
from mlirun.dialects.gpu.kernels import known_size
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import known_integer
from mlirun.ir.rewrite import Patterns, Rewriter

IDS = Patterns()  # Ids and sizes that follow from those of the thread and block.
NO_CLUSTERS = Patterns()  # For devices that launch only clusters of one block.
SHUFFLES = Patterns()  # To `mlirun.read_lane`.
REDUCTIONS = Patterns()  # To shuffles, workgroup memory and barriers.

Combine: TypeAlias = Callable[[Value, Value], Value]


class SubgroupRewriter(Rewriter):
    """Rewrites for subgroups of `lanes` consecutive threads; a mask has a bit for each lane."""

    def __init__(self, root: Operation, lanes: int) -> None:
        super().__init__(root)
        self.lanes = lanes
        self.mask_type = t.i32 if lanes <= 32 else t.i64

    def lane(self) -> Value:
        return resize(self, self("gpu.lane_id"), t.i32)

    def first_lanes(self, count: Value) -> Value:
        """The mask of the first `count` lanes, of which there is at least one."""
        unused = arith(self, "subi", t.bit_width(self.mask_type), count)
        return arith(self, "shrui", -1, resize(self, unused, self.mask_type))

    def read_lane(self, value: Value, lane: Value, mask: Value) -> Value:
        return in_words(self, value, lambda word: self("mlirun.read_lane", word, lane, mask))


def in_words(b: Builder, value: Value, move: Callable[[Value], Value]) -> Value:
    """Apply `move`, which takes an i32, to all the bits of a number or vector."""

    def scalar(element: Value) -> Value:
        bits = emit.bits_of(b, element)
        moved = resize(b, move(resize(b, bits, t.i32)), bits.type)
        for shift in range(32, t.bit_width(bits.type), 32):
            word = move(resize(b, arith(b, "shrui", bits, shift), t.i32))
            moved = arith(b, "ori", moved, arith(b, "shli", resize(b, word, bits.type), shift))
        return emit.from_bits(b, moved, element.type)

    return emit.per_element(b, value.type, scalar, value)


def _known_block(op: Operation) -> tuple[int, ...] | None:
    function = op.enclosing("gpu.func", "func.func", "llvm.func")
    return known_size(function, "block") if function else None


def _block_size(b: Builder, op: Operation) -> Sequence[Value | int]:
    return _known_block(op) or [b("gpu.block_dim", dimension=axis) for axis in AXES]


def thread_count(b: Builder, op: Operation) -> Value:
    x, y, z = _block_size(b, op)
    return constant(b, emit.multiply(b, emit.multiply(b, x, y), z))


def thread_number(b: Builder, op: Operation) -> Value:
    sizes = _block_size(b, op)[::-1]
    pairs = zip(AXES[::-1], sizes, strict=True)
    ids = (0 if size == 1 else b("gpu.thread_id", dimension=axis) for axis, size in pairs)
    return constant(b, emit.row_major(b, ids, sizes))


@IDS("gpu.global_id")
def _global_id(rw: SubgroupRewriter, op: Operation) -> Value:
    block, size, thread = (
        rw(f"gpu.{name}", dimension=op["dimension"])
        for name in ("block_id", "block_dim", "thread_id")
    )
    return arith(rw, "addi", arith(rw, "muli", block, size), thread)


@IDS("gpu.lane_id", "gpu.subgroup_id")
def _place_in_block(rw: SubgroupRewriter, op: Operation) -> Value:
    mnemonic = "remui" if op.name == "gpu.lane_id" else "divui"
    return arith(rw, mnemonic, thread_number(rw, op), rw.lanes)


@IDS("gpu.subgroup_size")
def _subgroup_size(rw: SubgroupRewriter, op: Operation) -> Value:
    return constant(rw, rw.lanes)


@IDS("gpu.num_subgroups")
def _subgroup_count(rw: SubgroupRewriter, op: Operation) -> Value:
    return arith(rw, "divui", arith(rw, "addi", thread_count(rw, op), rw.lanes - 1), rw.lanes)


@NO_CLUSTERS("gpu.cluster_id", "gpu.cluster_dim")
def _in_grid(rw: Rewriter, op: Operation) -> Value:
    name = "gpu.block_id" if op.name == "gpu.cluster_id" else "gpu.grid_dim"
    return rw(name, dimension=op["dimension"])


@NO_CLUSTERS("gpu.cluster_block_id", "gpu.cluster_dim_blocks")
def _in_cluster(rw: Rewriter, op: Operation) -> Value:
    return constant(rw, int(op.name == "gpu.cluster_dim_blocks"))


def check_width(op: Operation, width: int | None, lanes: int) -> None:
    if width is not None and width > lanes:
        raise op.error(f"spans {width} lanes, but a subgroup of this device has {lanes}")


def _read_among_first(
    rw: SubgroupRewriter, value: Value, source: Value, width: Value
) -> list[Value]:
    """`value` of lane `source`, and whether it and this lane are among the first `width`."""
    lane = rw.lane()
    width = arith(rw, "minui", width, rw.lanes)
    takes_part = compare(rw, "ult", lane, width)
    valid = arith(rw, "andi", takes_part, compare(rw, "ult", source, width))
    alone = arith(rw, "shli", 1, resize(rw, lane, rw.mask_type))
    mask = select(rw, takes_part, rw.first_lanes(width), alone)
    return [rw.read_lane(value, select(rw, valid, source, lane), mask), valid]


@SHUFFLES("gpu.shuffle")
def shuffle(rw: SubgroupRewriter, op: Operation) -> list[Value]:
    value, offset, width = op.operands
    check_width(op, known_integer(width), rw.lanes)
    mnemonic = {"xor": "xori", "up": "subi", "down": "addi"}.get(op["mode"])
    source = arith(rw, mnemonic, rw.lane(), offset) if mnemonic else offset
    return _read_among_first(rw, value, source, width)


@SHUFFLES("gpu.rotate")
def _rotate(rw: SubgroupRewriter, op: Operation) -> list[Value]:
    check_width(op, op["width"], rw.lanes)
    source = arith(rw, "andi", arith(rw, "addi", rw.lane(), op["offset"]), op["width"] - 1)
    return _read_among_first(rw, op.operands[0], source, constant(rw, op["width"], t.i32))


@SHUFFLES("gpu.subgroup_broadcast")
def _broadcast(rw: SubgroupRewriter, op: Operation) -> Value:
    mask = rw("mlirun.active_lanes", to=rw.mask_type)
    lane = op.optional("lane") or resize(rw, rw("math.cttz", mask), t.i32)
    return rw.read_lane(op.operands[0], lane, mask)


def existing_lanes(rw: SubgroupRewriter, op: Operation) -> Value | None:
    """The mask of this subgroup's threads, or None if every subgroup is full."""
    known = _known_block(op)
    if known and prod(known) % rw.lanes == 0:
        return None
    before = arith(rw, "muli", rw("gpu.subgroup_id"), rw.lanes)
    return rw.first_lanes(
        arith(rw, "minui", arith(rw, "subi", thread_count(rw, op), before), rw.lanes)
    )


def _reduce_lanes(
    rw: SubgroupRewriter, value: Value, step: Combine, mask: Value | None, differing_bits: int
) -> Value:
    """Combine the lanes in `mask` whose numbers differ from this one's only in the given bits."""

    def butterfly() -> list[Value]:
        total, width = value, constant(rw, rw.lanes, t.i32)
        for bit in range(differing_bits.bit_length()):
            if differing_bits >> bit & 1:
                offset = constant(rw, 1 << bit, t.i32)
                total = step(total, rw("gpu.shuffle", total, offset, width, mode="xor"))
        return [total]

    if mask is None:
        return butterfly()[0]

    def take_lowest(total: Value, is_started: Value, left: Value) -> list[Value]:
        lane = resize(rw, rw("math.cttz", left), t.i32)
        other = rw.read_lane(value, lane, mask)
        apart = arith(rw, "andi", arith(rw, "xori", lane, rw.lane()), ~differing_bits)
        counts = compare(rw, "eq", apart, 0)
        total = select(rw, counts, select(rw, is_started, step(total, other), other), total)
        rest = arith(rw, "andi", left, arith(rw, "subi", left, 1))
        return [total, arith(rw, "ori", is_started, counts), rest]

    def one_by_one() -> list[Value]:
        start = [value, constant(rw, 0, t.i1), mask]
        return emit.while_(rw, start, lambda *x: compare(rw, "ne", x[2], 0), take_lowest)[:1]

    return emit.if_(rw, compare(rw, "eq", mask, (1 << rw.lanes) - 1), butterfly, one_by_one)[0]


def combiner(b: Rewriter, op: Operation) -> Combine:
    def from_region(lhs: Value, rhs: Value) -> Value:
        region = op.regions[0].clone({})
        for argument, value in zip(region.blocks[0].args, (lhs, rhs), strict=True):
            argument.replace_uses(value)
        region.blocks[0].args = []
        for exit in [block.terminator for block in region.blocks]:
            if exit.name == "gpu.yield":
                replace_with_yield(exit)
        holder = b.op("scf.execute_region", to=lhs.type, regions=[region])
        for inner in holder.walk()[1:]:
            b.revisit(inner)
        return holder.result

    return (lambda lhs, rhs: combine(b, op["op"], lhs, rhs)) if op["op"] else from_region


@REDUCTIONS("gpu.subgroup_reduce")
def _subgroup_reduce(rw: SubgroupRewriter, op: Operation) -> Value:
    size, stride = op["cluster_size"] or rw.lanes, op["cluster_stride"]
    check_width(op, size * stride, rw.lanes)
    mask = existing_lanes(rw, op) if op["uniform"] else rw("mlirun.active_lanes", to=rw.mask_type)
    return _reduce_lanes(rw, op.operands[0], combiner(rw, op), mask, (size - 1) * stride)


@REDUCTIONS("gpu.all_reduce")
def _all_reduce(rw: SubgroupRewriter, op: Operation) -> Value:
    step = combiner(rw, op)
    partial = _reduce_lanes(rw, op.operands[0], step, existing_lanes(rw, op), rw.lanes - 1)
    name = "__all_reduce_" + "".join(filter(str.isalnum, str(partial.type)))
    partials = workgroup_global(
        rw, op, name, t.MemRefType((MOST_THREADS // rw.lanes,), partial.type)
    )
    emit.if_(
        rw,
        compare(rw, "eq", rw.lane(), 0),
        lambda: rw.op("memref.store", partial, partials, [rw("gpu.subgroup_id")]).results,
    )
    rw.op("gpu.barrier")
    total = emit.for_(
        rw,
        1,
        rw("gpu.num_subgroups"),
        lambda at, total: [step(total, rw("memref.load", partials, [at]))],
        [rw("memref.load", partials, [constant(rw, 0)])],
    )
    rw.op("gpu.barrier")  # The next reduction reuses the buffer.
    return total[0]


def workgroup_global(
    rw: Rewriter, op: Operation, name: str, type: t.MemRefType, alignment: int | None = None
) -> Value:
    """The buffer of that name in workgroup memory, which is defined if it is new."""
    type = type if is_workgroup(type) else t.MemRefType(type.shape, type.element, None, WORKGROUP)
    table = rw.symbols.around(op)
    if table.get(name) is None:
        define_global(table, op.loc, name, type=type, initial_value=UNIT, alignment=alignment)
    return rw("memref.get_global", to=type, name=name)
