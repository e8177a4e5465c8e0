"""Every access of a memref as checked loads and stores of scalars."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mlirun.builders import emit
from mlirun.builders.atomics import updated
from mlirun.dialects.memref.patterns import WITHIN
from mlirun.dialects.mlirun import ACCESS
from mlirun.ir import types as t
from mlirun.ir.attributes import StringAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.check.instrumenter import Instrumenter, Sites, Word
from mlirun.passes.expand.vector import TRANSFERS
from mlirun.passes.to_llvm.descriptor import Descriptor
from mlirun.targets.cpu import checking

ATOMICS = ("memref.atomic_rmw", "memref.generic_atomic_rmw")

_PATTERNS = Patterns(TRANSFERS)
_MOST_DIMENSIONS = 255


class _Accesses(Instrumenter):
    releases = False


def instrument(module: Operation, sites: Sites, releases: bool) -> None:
    """Atomics need to be logged only if the program `releases`: some result of one is used."""
    rw = _Accesses(module, sites)
    rw.releases = releases
    rw.run(_PATTERNS, skip="gpu.module")


class _Place:
    """What an op accesses. Lanes go along the last dimension, or through a vector element."""

    def __init__(self, rw: Instrumenter, op: Operation, what: str, flags: int = 0) -> None:
        self.rw, memref = rw, op.operand("memref")
        if isinstance(part := op.attrs.get(ACCESS), StringAttr):
            what, flags = part.value, checking.ACCESS_FLAGS.get(part.value, 0)
        self.memref, self.element = Descriptor(rw, memref), rw.element_of(memref.type)
        self.indices: list[Word] = [*rw.all_converted(op.group("indices"))]
        if len(self.indices) > _MOST_DIMENSIONS:
            raise op.error("has too many dimensions to be checked")
        # The scheduler's own view has no shape to keep to, only the buffer.
        self.rank = 0 if memref.op and WITHIN in memref.op.attrs else len(self.indices)
        self.access = rw.access(what, memref, flags | self.rank << checking.RANK_SHIFT)
        self.buffer = rw.buffer_of(memref)
        self.has_vectors = isinstance(self.memref.element, t.VectorType)

    def _address(self, lane: Word) -> Value:
        rw, memref, indices = self.rw, self.memref, self.indices
        if indices and not self.has_vectors:
            indices = [*indices[:-1], rw.add(indices[-1], lane)]
        address = rw.address(memref, indices, self.element.size)
        if self.has_vectors:
            address = rw.constant(rw.add(address, rw.multiply(lane, self.element.part_size)))
        rw.use(address, "an address")
        rw.put([x for pair in zip(indices, memref.sizes, strict=True) for x in pair])
        return address

    def load(self, type: Type, lane: Word = 0) -> Value:
        rw = self.rw
        origin = rw.call_checker("load", self.access, self.buffer, self._address(lane), to=t.i32)
        return rw("mlirun.with_origin", rw("llvm.load", rw.scratch("value"), to=type), origin)

    def store(self, value: Value, lane: Word = 0) -> None:
        rw, address = self.rw, self._address(lane)
        rw.op("llvm.store", value, rw.scratch("value"))
        rw.call_checker("store", self.access, self.buffer, address, rw.origin_of(value))

    def is_whole(self, type: Type) -> bool:
        """Whether one access moves a value of this type."""
        return not isinstance(type, t.VectorType) or (self.has_vectors and self.element.parts == 1)


def _each_lane(
    rw: Instrumenter,
    op: Operation,
    type: t.VectorType,
    visit: Callable[..., Sequence[Value] | None],
    inits: Sequence[Value] = (),
) -> list[Value]:
    """`visit(lane, *carried)` for each lane that the op's mask, if it has one, leaves on."""
    mask = rw.converted(op.operand("mask")) if "mask" in op.definition.positions else None

    def masked(lane: Value, *carried: Value) -> Sequence[Value] | None:
        assert mask is not None
        is_on = rw("llvm.extractelement", mask, lane)
        return emit.if_(rw, is_on, lambda: visit(lane, *carried), lambda: carried)

    return emit.for_(rw, rw.constant(0), type.count, masked if mask else visit, inits)


def _is_copied(load: Operation) -> bool:
    """Whether the load is half of an op that copies, such as `memref.realloc`."""
    users = load.result.users
    return bool(users) and all(
        each.name == "memref.store"
        and each.loc == load.loc
        and load.result not in each.operands[1:]
        for each in users
    )


@_PATTERNS("memref.load", "vector.load", "vector.maskedload")
def _load(rw: Instrumenter, op: Operation) -> Value:
    place = _Place(rw, op, "load", checking.COPIES * _is_copied(op))
    type = rw.convert(op.result.type)
    if place.is_whole(type):
        return place.load(type)

    def fill(lane: Value, vector: Value) -> list[Value]:
        return [rw("llvm.insertelement", vector, place.load(t.scalar_of(type), lane), lane)]

    is_masked = op.name == "vector.maskedload"
    start = rw.converted(op.operand("pass_thru")) if is_masked else rw("llvm.mlir.zero", to=type)
    return _each_lane(rw, op, t.as_vector(type), fill, [start])[0]


@_PATTERNS("memref.store", "vector.store", "vector.maskedstore")
def _store(rw: Instrumenter, op: Operation) -> None:
    place, value = _Place(rw, op, "store"), rw.converted(op.operand("value"))

    def store(lane: Value) -> None:
        place.store(rw("llvm.extractelement", value, lane), lane)

    if place.is_whole(value.type):
        place.store(value)
    else:
        _each_lane(rw, op, t.as_vector(value.type), store)


@_PATTERNS(*ATOMICS)
def _atomic(rw: _Accesses, op: Operation) -> Value:
    """Only one thread runs at a time, so a load and a store will do."""
    flags = checking.ATOMIC | checking.RELEASES * rw.releases
    place = _Place(rw, op, "atomic", flags | checking.ACQUIRES * bool(op.result.users))
    if not place.is_whole(op.result.type):
        raise op.error(f"cannot update {op.result.type} atomically")
    old = rw.cast(place.load(rw.convert(op.result.type)), op.result.type)
    place.store(rw.converted(updated(rw, op, old)))
    return old


@_PATTERNS("memref.copy")
def _copy(rw: Instrumenter, op: Operation) -> None:
    source, target = op.operands
    (rank, from_), (other_rank, to) = map(rw.rank_and_descriptor, op.operands)
    if not all(isinstance(each.type, t.MemRefType) for each in op.operands):
        agree = emit.compare(rw, "eq", rank, other_rank)
        message = "the copy is from rank {} to rank {}"
        rw.require(agree, "out-of-bounds", message, rank, other_rank, memref=source)
        rank = emit.arith(rw, "minui", rank, other_rank)
    for memref in op.operands:
        rw.use(memref, "an address")
    reading = rw.access("copy's load", source, checking.COPIES)
    writing, element = rw.access("copy's store", target), rw.element_of(source.type)
    rw.call_checker("copy", reading, element.size, element.parts, rank, from_, to, writing)
