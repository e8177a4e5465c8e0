"""Structured linalg ops as loops."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.analysis.effects import effects_within
from mlirun.builders import emit
from mlirun.builders.blocks import move_body
from mlirun.builders.emit import Size, evaluate
from mlirun.builders.nests import Range, for_nest, parallel
from mlirun.dialects.linalg.model import NESTS, ins_and_outs, loop_sources, nest_of, shape_of
from mlirun.dialects.mlirun import IS_INSIDE, LOAD_INSIDE
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Dim, Expr, Symbol, dims_in
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.effects import allocation_kind, behind_views
from mlirun.ir.interfaces import selected
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.ir.symbols import function_of

SEQUENTIAL = Patterns()
PARALLEL = Patterns()
AFFINE = Patterns()


def is_ordered(op: Operation) -> bool:
    """Whether the body uses memory in such a way that the order of the iterations may show."""
    is_parallel = all(nest_of(op).is_parallel)
    outputs = {behind_views(value) for value in ins_and_outs(op)[1]}
    for inner, effects in effects_within(op):
        if effects is None:
            return True
        written = selected(inner, effects.writes)
        if any(behind_views(x) in outputs for x in (*selected(inner, effects.reads), *written)):
            return True
        is_private = all(_is_scratch(x, op) for x in written)
        if not is_private and not (is_parallel and effects.is_atomic):
            return True
    return False


def _is_scratch(memref: Value, nest: Operation) -> bool:
    """Whether each iteration has its own: it is on the stack of the body, or of a callee."""
    buffer = behind_views(memref)
    if buffer.op is None or allocation_kind(buffer) != "stack":
        return False
    function = function_of(buffer.op)
    return nest.defines(buffer) or function not in nest.ancestors()


class Structured:
    """Builds the iterations of one op. Its body can be placed once."""

    def __init__(self, b: Builder, op: Operation) -> None:
        self.b, self.op, self.nest = b, op, nest_of(op)
        self.inputs = len(ins_and_outs(op)[0])
        self.outputs = range(self.inputs, len(op.operands))
        written = [self.nest.maps[at].results for at in self.outputs]
        # A loop is only as parallel as its writes are distinct, whatever the op declares.
        self.parallel = [
            loop
            for loop, is_parallel in enumerate(self.nest.is_parallel)
            if is_parallel and all(Dim(loop) in results for results in written)
        ]
        self.serial = [at for at in range(len(self.nest.is_parallel)) if at not in self.parallel]
        moving = {loop for results in written for expr in results for loop in dims_in(expr)}
        self.can_accumulate = moving.isdisjoint(self.serial) and not is_ordered(op)

    def extents(self) -> list[Size]:
        return [
            self.b("memref.dim", value, emit.constant(self.b, dim))
            if (size := shape_of(value)[dim]) is None
            else size
            for value, dim in loop_sources(self.op, self.nest)
        ]

    def _indices(self, operand: int, counters: Sequence[Value]) -> list[Value]:
        return [evaluate(self.b, expr, counters, ()) for expr in self.nest.maps[operand].results]

    def load(self, operand: int, counters: Sequence[Value]) -> Value:
        return self.b("memref.load", self.op.operands[operand], self._indices(operand, counters))

    def store(self, operand: int, counters: Sequence[Value], value: Value) -> None:
        self.b.op(
            "memref.store", value, self.op.operands[operand], self._indices(operand, counters)
        )

    def compute(self, counters: Sequence[Value], outputs: Sequence[Value] = ()) -> list[Value]:
        """What the body yields. It sees `outputs`, if given, instead of what memory holds."""
        body = self.op.body
        for op in body.ops():
            if op.name == "linalg.index":
                op.replace_with([counters[op["dim"]]])
            elif op.name in (IS_INSIDE, LOAD_INSIDE):
                op.replace_with([_guarded(Builder.before(op), op, counters)])
        arguments = []
        for at, (argument, operand) in enumerate(zip(body.args, self.op.operands, strict=True)):
            if at >= self.inputs and outputs:
                arguments.append(outputs[at - self.inputs])
            elif argument.users and isinstance(operand.type, t.MemRefType):
                arguments.append(self.load(at, counters))
            else:
                arguments.append(operand)
        return move_body(self.b, body, arguments)

    def store_all(self, counters: Sequence[Value], values: Sequence[Value]) -> Sequence[Value]:
        for at, value in zip(self.outputs, values, strict=True):
            self.store(at, counters, value)
        return ()

    def iterate(self, counters: Sequence[Value]) -> Sequence[Value]:
        return self.store_all(counters, self.compute(counters))


def _guarded(b: Builder, op: Operation, counters: Sequence[Value]) -> Value:
    is_inside = emit.constant(b, 1, t.i1)
    for guard, limit in zip(op["guards"].results, op["limits"], strict=True):
        holds = emit.compare(b, "ult", evaluate(b, guard, counters, ()), limit)
        is_inside = emit.arith(b, "andi", is_inside, holds)
    if op.name == IS_INSIDE:
        return is_inside

    def load() -> list[Value]:
        indices = [evaluate(b, expr, counters, ()) for expr in op["map"].results]
        return [b("memref.load", op.operands[0], indices)]

    return emit.if_(b, is_inside, load, lambda: [emit.constant(b, 0, op.result.type)])[0]


@SEQUENTIAL(*NESTS)
def _sequential(rw: Rewriter, op: Operation) -> None:
    loops = Structured(rw, op)
    for_nest(rw, [Range(0, extent) for extent in loops.extents()], lambda at, _: loops.iterate(at))


@PARALLEL(*NESTS)
def _parallel(rw: Rewriter, op: Operation) -> None:
    to_parallel_loops(rw, op)


def to_parallel_loops(b: Builder, op: Operation) -> Operation | None:
    """Build the parallel loops, if any, around the others, which keep their sums in registers."""
    loops = Structured(b, op)
    ranges = [Range(0, extent) for extent in loops.extents()]
    inner = [ranges[at] for at in loops.serial]

    def body(outer: list[Value]) -> Sequence[Value]:
        def counters(serial: list[Value]) -> list[Value]:
            known = dict(zip(loops.parallel + loops.serial, outer + serial, strict=True))
            return [known[at] for at in range(len(ranges))]

        if not inner or not loops.can_accumulate:
            return for_nest(b, inner, lambda at, _: loops.iterate(counters(at)))
        place = counters([emit.constant(b, 0)] * len(inner))
        starts = [loops.load(at, place) for at in loops.outputs]
        totals = for_nest(b, inner, lambda at, sums: loops.compute(counters(at), sums), starts)
        return loops.store_all(place, totals)

    if loops.parallel:
        return parallel(b, [ranges[at] for at in loops.parallel], body)
    body([])
    return None


class _Affine(Structured):
    def load(self, operand: int, counters: Sequence[Value]) -> Value:
        memref, map = self.op.operands[operand], self.nest.maps[operand]
        return self.b("affine.load", memref, counters, map=map)

    def store(self, operand: int, counters: Sequence[Value], value: Value) -> None:
        memref, map = self.op.operands[operand], self.nest.maps[operand]
        self.b.op("affine.store", value, memref, counters, map=map)


@AFFINE(*NESTS)
def _affine(rw: Rewriter, op: Operation) -> None:
    loops, counters = _Affine(rw, op), []
    for extent in loops.extents():
        operands = [extent] if isinstance(extent, Value) else []
        upper: Expr = Symbol(0) if isinstance(extent, Value) else extent
        body = Block([t.index])
        rw.op(
            "affine.for",
            (),
            operands,
            to=(),
            regions=[Region([body])],
            lowerBoundMap=AffineMap(0, 0, (0,)),
            upperBoundMap=AffineMap(0, len(operands), (upper,)),
            step=1,
        )
        rw.block, rw.anchor = body, None
        rw.anchor = rw.op("affine.yield")
        counters.append(body.args[0])
    loops.iterate(counters)
