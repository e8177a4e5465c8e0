"""What ops need of their operands: views that fit their source, dimensions, divisors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from itertools import chain

from mlirun.builders import emit
from mlirun.dialects.gpu import matrices
from mlirun.dialects.llvm.types import ptr
from mlirun.dialects.memref.patterns import WITHIN
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import known_integer
from mlirun.passes.check.instrumenter import Instrumenter, Numbers, Sites, Word
from mlirun.passes.to_llvm.descriptor import OFFSET, SIZES, STRIDES, Descriptor
from mlirun.syntax.directives import mixed
from mlirun.targets.cpu import checking


def instrument(module: Operation, sites: Sites) -> None:
    rw = Instrumenter(module, sites)
    for op in rw.ops():
        check = _divisor if op.has("divides") else _CHECKS.get(op.name)
        if check:
            rw.move_after(op)
            check(rw, op)


def _compare(rw: Instrumenter, predicate: str, lhs: Word, rhs: Word) -> Value:
    return emit.compare(rw, predicate, rw.constant(lhs), rw.constant(rhs))


def _all(rw: Instrumenter, tests: Iterable[Value]) -> Value:
    return emit.all_of(rw, chain([emit.constant(rw, 1, t.i1)], tests))


def _or_empty(rw: Instrumenter, holds: Value, sizes: Sequence[Word]) -> Value:
    empty = (_compare(rw, "eq", size, 0) for size in sizes)
    return emit.any_of(rw, chain([holds], empty))


def _fits(rw: Instrumenter, source: Value, holds: Value, message: str, *lists: Numbers) -> None:
    rw.require(holds, "out-of-bounds", message, *lists, memref=source)


def _subview(rw: Instrumenter, op: Operation) -> None:
    source = op.operands[0]
    shape = Descriptor(rw, source).sizes
    offsets, sizes, strides = (
        [rw.word(each) for each in mixed(op, name, f"static_{name}")]
        for name in ("offsets", "sizes", "strides")
    )
    tests = []
    for first, size, stride, end in zip(offsets, sizes, strides, shape, strict=True):
        last = rw.add(first, rw.multiply(rw.add(size, -1), stride))
        tests += [
            _compare(rw, "sgt", size, 0),
            *(_compare(rw, "ult", x, end) for x in (first, last)),
        ]
    message = "the view with offsets {}, sizes {} and strides {} exceeds the shape {}"
    _fits(
        rw, source, _or_empty(rw, _all(rw, tests), sizes), message, offsets, sizes, strides, shape
    )


def _reinterpret(rw: Instrumenter, op: Operation) -> None:
    """This op may reach anywhere in the buffer, whatever view it is given."""
    if WITHIN in op.attrs:  # Each access is still checked against the buffer.
        return
    view, size = Descriptor(rw, op.result), rw.element_of(op.result.type).size
    low = high = view.offset
    for extent, stride in zip(view.sizes, view.strides, strict=True):
        reach = rw.constant(rw.multiply(rw.add(extent, -1), stride))
        low = rw.add(low, emit.arith(rw, "minsi", reach, 0))
        high = rw.add(high, emit.arith(rw, "maxsi", reach, 0))
    start = rw.add(rw("llvm.ptrtoint", view.aligned, to=t.i64), rw.multiply(low, size))
    span = rw.multiply(rw.add(rw.add(high, rw.multiply(low, -1)), 1), size)
    holds = rw.call_checker("holds", rw.buffer_of(op.result), start, span, to=t.i1)
    message = "the view with offset {}, sizes {} and strides {} exceeds its buffer"
    lists = view.offset, view.sizes, view.strides
    _fits(rw, op.result, _or_empty(rw, holds, view.sizes), message, *lists)


def _view(rw: Instrumenter, op: Operation) -> None:
    source, view = op.operands[0], Descriptor(rw, op.result)
    shift, (room,) = rw.word(op.operand("byte_shift")), Descriptor(rw, source).sizes
    size = rw.multiply(view.count, rw.element_of(op.result.type).size)
    holds = _all(rw, (_compare(rw, "ule", x, room) for x in (shift, size, rw.add(shift, size))))
    message = "the view of shape {} needs {} bytes from byte {} on, but its source has {}"
    _fits(rw, source, holds, message, view.sizes, size, shift, room)


def _expand_shape(rw: Instrumenter, op: Operation) -> None:
    old, new = (Descriptor(rw, each).sizes for each in (op.operands[0], op.result))
    products = (reduce(rw.multiply, (new[dim] for dim in dims)) for dims in op["reassociation"])
    holds = _all(rw, (_compare(rw, "ule", *pair) for pair in zip(products, old, strict=True)))
    _fits(rw, op.operands[0], holds, "the view of shape {} exceeds the shape {}", new, old)


def _collapse_shape(rw: Instrumenter, op: Operation) -> None:
    if t.as_memref(op.operands[0].type).is_contiguous:
        return
    old, new, tests = Descriptor(rw, op.operands[0]), Descriptor(rw, op.result), []
    for dims, stride in zip(op["reassociation"], new.strides, strict=True):
        for dim in reversed(dims):
            tests.append(_steps_alike(rw, old.sizes[dim], old.strides[dim], stride))
            stride = rw.multiply(stride, old.sizes[dim])
    message = "the view joins dimensions that have gaps, with sizes {} and strides {}"
    holds = _or_empty(rw, _all(rw, tests), old.sizes)
    _fits(rw, op.operands[0], holds, message, old.sizes, old.strides)


def _steps_alike(rw: Instrumenter, size: Word, stride: Word, other: Word) -> Value:
    return emit.arith(rw, "ori", _compare(rw, "eq", size, 1), _compare(rw, "eq", stride, other))


def _cast(rw: Instrumenter, op: Operation) -> None:
    source, type = op.operands[0], op.result.type
    if not isinstance(type, t.MemRefType):
        return
    if isinstance(source.type, t.UnrankedMemRefType):
        rank = rw.member(rw.converted(source), 0)
        message = f"the cast is from rank {{}} to rank {type.rank}"
        _fits(rw, source, _compare(rw, "eq", rank, type.rank), message, rank)
    # The descriptor keeps the numbers that it had, whatever its new type says.
    kept, new = rw.converted(op.result), Descriptor(rw, op.result)
    sizes, strides = ([rw.member(kept, x, at) for at in range(type.rank)] for x in (SIZES, STRIDES))
    if type.shape != getattr(source.type, "shape", None):
        holds = _all(rw, (_compare(rw, "sle", *x) for x in zip(new.sizes, sizes, strict=True)))
        _fits(rw, source, holds, "the cast to the shape {} exceeds the shape {}", new.sizes, sizes)
    if type.strided != getattr(source.type, "strided", None):
        offset = rw.member(kept, OFFSET)
        tests = map(partial(_steps_alike, rw), new.sizes, new.strides, strides)
        holds = _all(rw, [_compare(rw, "eq", new.offset, offset), *tests])
        message = "the cast to offset {} and strides {} is of a view with offset {} and strides {}"
        lists = new.offset, new.strides, offset, strides
        _fits(rw, source, _or_empty(rw, holds, new.sizes), message, *lists)


def _matrix(rw: Instrumenter, op: Operation) -> None:
    """If the matrix's rows are the memref's, it must stay within them; else, before its end."""
    memref, pitch = Descriptor(rw, op.operand("memref")), op["leadDimension"]
    matrix = (op.result if op.results else op.operands[0]).type
    assert isinstance(matrix, matrices.MatrixType)
    rows, columns = extents = [matrix.rows, matrix.columns][:: -1 if op["transpose"] else 1]
    indices, shape, strides = rw.all_converted(op.group("indices")), memref.sizes, memref.strides
    room: Word = 0  # How far the memref's last element is from the matrix's first.
    for at, size, stride in zip(indices, shape, strides, strict=True):
        room = rw.add(room, rw.multiply(rw.add(rw.add(size, -1), rw.multiply(at, -1)), stride))
    tests = [_compare(rw, "ult", *pair) for pair in zip(indices, shape, strict=True)]
    tests.append(_compare(rw, "sle", (rows - 1) * pitch + columns - 1, room))
    if len(indices) >= 2:
        fits_row = _compare(rw, "sle", rw.add(indices[-1], columns), shape[-1])
        fits_rows = _compare(rw, "sle", rw.add(indices[-2], rows), shape[-2])
        has_other_rows = _compare(rw, "ne", strides[-2], pitch)
        tests.append(emit.arith(rw, "ori", _all(rw, [fits_row, fits_rows]), has_other_rows))
    message = "the matrix of shape {} at {} is outside the shape {}"
    _fits(rw, op.operand("memref"), _all(rw, tests), message, extents, indices, shape)


def _dim(rw: Instrumenter, op: Operation) -> None:
    memref, dim = op.operands
    ranked = memref.type if isinstance(memref.type, t.MemRefType) else None
    if ranked and known_integer(dim) in range(ranked.rank):
        return
    rw.move_before(op)
    rw.use(dim, "an address")
    rank = ranked.rank if ranked else rw.member(rw.converted(memref), 0)
    exists = _compare(rw, "ult", rw.word(dim), rank)
    message = "the dimension {} is outside the rank {}"
    _fits(rw, memref, exists, message, dim, rank)
    # The offset comes just before the sizes, so even a descriptor of rank 0 has this word.
    op.set_operands([memref, emit.select(rw, rw("llvm.freeze", exists), dim, -1)])
    rw.move_after(op)
    origin = emit.select(rw, exists, emit.constant(rw, 0, t.i32), checking.SPOILT)
    rw.give_origin(op.result, origin)


def _assume_alignment(rw: Instrumenter, op: Operation) -> None:
    """Where a buffer itself lies is chance, so only a view that starts further on is judged."""
    view = Descriptor(rw, op.operands[0])
    address = rw.address(view, [0] * len(view.sizes), rw.element_of(op.result.type).size)
    start = rw.word(rw.call_checker("start_of", rw.buffer_of(op.operands[0]), to=ptr))
    distance = emit.arith(rw, "subi", address, start)
    address_rest, rest = (
        emit.arith(rw, "andi", x, op["alignment"] - 1) for x in (address, distance)
    )
    holds = _or_empty(rw, _compare(rw, "eq", rest, 0), [address_rest, *view.sizes])
    message = f"the view starts at byte {{}} of its buffer, and is not aligned to {op['alignment']}"
    rw.define_if(op.result, holds, "poison", message, distance)


def _divisor(rw: Instrumenter, op: Operation) -> None:
    if known_integer(op.operands[1]):
        return
    rw.move_before(op)
    holds = emit.compare(rw, "ne", rw.converted(op.operands[1]), 0)

    def judge(lane: Value) -> None:
        # An undefined divisor is reported for what it is, if the quotient is used.
        rw.require(rw.or_undefined(lane), "division-by-zero", "the divisor is 0")

    def judge_all() -> None:
        if isinstance(holds.type, t.VectorType):
            emit.for_(
                rw,
                rw.constant(0),
                holds.type.count,
                lambda at: judge(rw("llvm.extractelement", holds, at)),
            )
        else:
            judge(holds)

    emit.if_(rw, rw.in_all_lanes(holds), lambda: None, judge_all)


_CHECKS = {
    "memref.subview": _subview,
    "memref.reinterpret_cast": _reinterpret,
    "memref.view": _view,
    "memref.expand_shape": _expand_shape,
    "memref.collapse_shape": _collapse_shape,
    "memref.cast": _cast,
    "memref.dim": _dim,
    "memref.assume_alignment": _assume_alignment,
}


def instrument_matrices(module: Operation, sites: Sites) -> None:
    """Before they are expanded, since afterwards their memory is one row."""
    rw = Instrumenter(module, sites)
    for op in module.find(matrices.LOAD, matrices.STORE):
        rw.move_before(op)
        _matrix(rw, op)
