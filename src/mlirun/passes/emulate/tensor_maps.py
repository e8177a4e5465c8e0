"""Tensor maps, and the copy engine (TMA) that moves their boxes."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from math import nan

from mlirun.builders import emit
from mlirun.builders.buffers import any_of_rank
from mlirun.builders.formula import Term
from mlirun.builders.memrefs import for_each_index, metadata
from mlirun.dialects.nvgpu import types as nvgpu
from mlirun.dialects.nvgpu.copies import CREATE_MAP, MOST_IN_BOX
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.emulate.barriers import mbarrier
from mlirun.passes.emulate.copies import whole_bytes
from mlirun.passes.emulate.emulator import Emulator, element_bytes
from mlirun.targets.cpu.checking import Access, Agent

PATTERNS = Patterns()

_CHUNK = 16  # The bytes that a swizzle keeps together.
_TILE_ALIGNMENT = 128


class Swizzled:
    """A tile whose chunks have changed places: bits 7 and up of an address flip bits 4 and up."""

    def __init__(self, rw: Emulator, op: Operation, tile: Value, width: int) -> None:
        self.elements, self._start = rw.view(op, tile, [0], [1]), rw.address(op, tile)
        self._mask, self._shift = width - _CHUNK, element_bytes(tile).bit_length() - 1

    def index(self, byte: Term) -> Term:
        address = self._start + byte
        return ((address ^ address >> 3 & self._mask) - self._start).apply(
            "arith.shrsi", self._shift
        )


def map_of(rw: Emulator, op: Operation) -> nvgpu.TensorMap:
    map = next(type for type in rw.former[op] if isinstance(type, nvgpu.TensorMap))
    if map.interleave != "none":
        raise op.error("with an interleaved tensor map cannot run on the CPU device")
    return map


def _swizzle_width(map: nvgpu.TensorMap) -> int:
    return _CHUNK << nvgpu.MAP_OPTIONS["swizzle"].cases.index(map.swizzle)


def _pitch(map: nvgpu.TensorMap, row_bytes: Term) -> Term:
    return row_bytes if map.swizzle == "none" else row_bytes.like(_swizzle_width(map))


@PATTERNS(CREATE_MAP)
def _create(rw: Emulator, op: Operation) -> Value:
    map, box, type = map_of(rw, op), op.group("box"), t.as_any_memref(op.operands[0].type)
    if type.element is not map.tensor.element:
        raise op.error(f"cannot move a {map.tensor} from or to {type}")
    cast = op.operands[0].made_by("memref.cast")
    if cast and getattr(cast.operands[0].type, "rank", len(box)) != len(box):
        raise op.error(f"has a box of rank {len(box)} for {cast.operands[0].type}")
    tensor = rw("memref.cast", op.operands[0], to=any_of_rank(op.operands[0], len(box)))
    whole_bytes(op, tensor)
    parts = metadata(rw, op, tensor)
    _check_tensor(rw, op, tensor)
    _check_box(rw, map, [rw.term(size) for size in box], element_bytes(tensor))
    both = rw.view(op, tensor, [*parts.sizes, *box], [*parts.strides, *[0] * len(box)])
    return rw.in_space(both, None)


def _check_tensor(rw: Emulator, op: Operation, tensor: Value) -> None:
    parts = metadata(rw, op, tensor)
    *outer, last = map(rw.term, parts.strides)
    has_elements = reduce(Term.__and__, (rw.term(size) > 0 for size in parts.sizes))
    rw.require(has_elements, "box", "a tensor map cannot be made from an empty memref")
    rule = "a tensor map needs a last stride of 1"
    rw.require(last.equals(1), "misaligned", rule, "this has {}", last)
    rw.require_aligned(op, "a tensor map's memref", _CHUNK, tensor)
    for step in (stride * element_bytes(tensor) for stride in outer):
        rule = f"a tensor map needs each row to start at a multiple of {_CHUNK} bytes"
        holds = (step & _CHUNK - 1).equals(0) & (step >= 0)
        rw.require(holds, "misaligned", rule, "a stride has {}", step)


def _check_box(rw: Emulator, map: nvgpu.TensorMap, box: list[Term], element: int) -> None:
    for size in box:
        rule = f"a tensor map needs a box of sizes from 1 to {MOST_IN_BOX}"
        rw.require((size - 1).compare("ult", MOST_IN_BOX), "box", rule, "this has {}", size)
    row = box[-1] * element
    rule = f"a box needs rows of a multiple of {_CHUNK} bytes"
    rw.require((row & _CHUNK - 1).equals(0), "box", rule, "these have {}", row)
    if map.swizzle != "none":
        rule = f"this swizzle allows a box with rows of {_swizzle_width(map)} bytes"
        rw.require(~(row > _swizzle_width(map)), "box", rule, "these have {}", row)


class _Transfer:
    """The box at some coordinates of a tensor, and its tile in workgroup memory."""

    def __init__(self, rw: Emulator, op: Operation) -> None:
        self.rw, self.map, tile = rw, map_of(rw, op), op.operand("tile")
        parts, rank = metadata(rw, op, op.operand("map")), self.map.tensor.rank
        self.size, self.shape = element_bytes(tile), [rw.term(x) for x in parts.sizes[:rank]]
        self.box = [rw.term(x) for x in parts.sizes[rank:]]
        self.tensor = rw.view(op, op.operand("map"), self.shape, parts.strides[:rank])
        given = (rw.term(each).resized(t.i32) for each in op.group("coordinates")[::-1])
        self.corner = [each.resized(t.index, signed=True) for each in given]
        self.tile = Swizzled(rw, op, tile, _swizzle_width(self.map))
        self.pitch = _pitch(self.map, self.box[-1] * self.size)
        rows = reduce(Term.__mul__, self.box[:-1], rw.term(1))
        self.bytes, room = rows * self.box[-1] * self.size, (self.map.tensor.count or 0) * self.size
        rule = f"the box must fit in its tile of {room} bytes"
        rw.require(~(rows * self.pitch > room), "box", rule, "it takes {}", rows * self.pitch)
        rw.require_aligned(op, "the tile", _TILE_ALIGNMENT, tile)
        rule = f"a box's first coordinate must be a multiple of {_CHUNK} bytes"
        first = self.corner[-1] * self.size
        rw.require((first & _CHUNK - 1).equals(0), "misaligned", rule, "this is {}", first)

    def require_whole_chunks(self) -> None:
        """A card stores the last chunk of a row whole, over whatever follows the row."""
        length, first = self.shape[-1], self.corner[-1]
        beyond = -length * self.size & _CHUNK - 1
        spills = (first < length) & (first + self.box[-1] > length) & (beyond > 0)
        rule = f"a box that is stored across the end of a row needs rows of whole {_CHUNK} bytes"
        self.rw.require(~spills, "out-of-bounds", rule, "a card would write {} more", beyond)

    def for_each(self, visit: Callable[[list[Term], Term, Term], None]) -> None:
        """`visit` gets an element's indices, whether it exists, and its place in the tile."""

        def one(counters: list[Value]) -> None:
            within = list(map(self.rw.term, counters))
            indices = [x + y for x, y in zip(self.corner, within, strict=True)]
            tests = (x.compare("ult", size) for x, size in zip(indices, self.shape, strict=True))
            row = self.rw.term(0)
            for counter, size in zip(within[:-1], self.box, strict=False):
                row = row * size + counter
            place = self.tile.index(row * self.pitch + within[-1] * self.size)
            visit(indices, reduce(Term.__and__, tests), place)

        for_each_index(self.rw, self.rw.values(self.box), one)


@PATTERNS("nvgpu.tma.async.load")
def _load(rw: Emulator, op: Operation) -> None:
    if op.optional("multicast"):
        raise op.error("with a multicast mask cannot run on the CPU device")

    def load() -> None:
        transfer, barrier = _Transfer(rw, op), mbarrier(rw, op)
        type, is_nan = transfer.map.tensor.element, transfer.map.oob == "nan"
        if is_nan and (transfer.size < 2 or not t.is_float_like(type)):
            raise op.error(f"cannot fill elements of {type} with NaN")

        def move(indices: list[Term], exists: Term, place: Term) -> None:
            [value] = emit.if_(
                rw,
                exists.value,
                lambda: [rw.load(transfer.tensor, indices, Access.TMA_LOAD_READ)],
                lambda: [emit.constant(rw, nan if is_nan else 0, type)],
            )
            rw.store(value, transfer.tile.elements, [place], Access.TMA_LOAD_WRITE)

        rw.tell("act_as", Agent.MBARRIER, barrier.address)
        transfer.for_each(move)
        barrier.land(transfer.bytes)

    rw.when(op.optional("predicate"), load)


@PATTERNS("nvgpu.tma.async.store")
def _store(rw: Emulator, op: Operation) -> None:
    def store() -> None:
        transfer = _Transfer(rw, op)
        for each in transfer.corner:
            rule = "a box that is stored cannot start before its tensor"
            rw.require(each >= 0, "box", rule, "a coordinate is {}", each)

        if rw.checks:
            transfer.require_whole_chunks()

        def move(indices: list[Term], exists: Term, place: Term) -> None:
            def inside() -> None:
                value = rw.load(transfer.tile.elements, [place], Access.TMA_STORE_READ)
                rw.store(value, transfer.tensor, indices, Access.TMA_STORE_WRITE)

            rw.when(exists, inside)

        rw.tell("act_as", Agent.BULK_READS, 0)
        transfer.for_each(move)

    rw.when(op.optional("predicate"), store)
