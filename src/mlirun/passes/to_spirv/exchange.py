"""Subgroups and reductions for targets that have no subgroup instructions.

Threads exchange values through workgroup memory, between barriers. That is right only where the
whole block takes part, which `convergence.py` sees to.
"""

from __future__ import annotations

from collections.abc import Callable

from mlirun.builders import emit
from mlirun.builders.emit import arith
from mlirun.dialects.gpu.attributes import WORKGROUP
from mlirun.dialects.gpu.device import MOST_THREADS
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.expand import gpu
from mlirun.passes.to_spirv.rewriter import KernelRewriter

BY_MEMORY = Patterns(gpu.SHUFFLES)

EMULATED_LANES = 32
EMULATED = "mlirun.emulated_subgroups"  # On a kernel that must not use the device's own.


def _exchange(
    rw: KernelRewriter, op: Operation, value: Value, gather: Callable[[Value, Value], Value]
) -> Value:
    """`gather(values, own)`, while `values` holds each thread's value at its number."""
    type = t.MemRefType((MOST_THREADS,), value.type, None, WORKGROUP)
    values, own = rw.once(type, lambda: rw("memref.alloca", to=type)), gpu.thread_number(rw, op)
    rw.op("memref.store", value, values, [own])
    rw.op("gpu.barrier")
    result = gather(values, own)
    rw.op("gpu.barrier")
    return result


@BY_MEMORY("mlirun.read_lane")
def _read_lane(rw: KernelRewriter, op: Operation) -> Value:
    def gather(values: Value, own: Value) -> Value:
        lane = arith(rw, "andi", emit.resize(rw, op.operands[1], t.index), rw.lanes - 1)
        return rw(
            "memref.load", values, [arith(rw, "ori", arith(rw, "andi", own, -rw.lanes), lane)]
        )

    return _exchange(rw, op, op.operands[0], gather)


@BY_MEMORY("mlirun.active_lanes")
def _active_lanes(rw: KernelRewriter, op: Operation) -> Value:
    return gpu.existing_lanes(rw, op) or emit.constant(rw, (1 << rw.lanes) - 1, op.result.type)


def _fold(
    rw: KernelRewriter, op: Operation, values: Value, first: Value, end: Value, stride: int
) -> Value:
    """Combine the values at `first`, `first + stride` and so on, up to `end`."""
    step = gpu.combiner(rw, op)

    def take(at: Value, total: Value) -> list[Value]:
        place = arith(rw, "addi", first, arith(rw, "muli", at, stride))
        return [step(total, rw("memref.load", values, [place]))]

    count = arith(rw, "ceildivui", arith(rw, "subi", end, first), stride)
    return emit.for_(rw, 1, count, take, [rw("memref.load", values, [first])])[0]


@BY_MEMORY("gpu.subgroup_reduce")
def _subgroup_reduce(rw: KernelRewriter, op: Operation) -> Value:
    size, stride = op["cluster_size"] or rw.lanes, op["cluster_stride"]
    gpu.check_width(op, size * stride, rw.lanes)

    def gather(values: Value, own: Value) -> Value:
        first = arith(rw, "andi", own, ~((size - 1) * stride))
        end = arith(rw, "minui", arith(rw, "addi", first, size * stride), gpu.thread_count(rw, op))
        return _fold(rw, op, values, first, end, stride)

    return op.operands[0] if size == 1 else _exchange(rw, op, op.operands[0], gather)


def _vote(rw: KernelRewriter, op: Operation) -> Value:
    """Without a loop, which would use up the few iterations that lavapipe allows."""

    def gather(values: Value, own: Value) -> Value:
        first, yes = [emit.constant(rw, 0)], emit.constant(rw, 1, t.i32)
        emit.if_(rw, op.operands[0], lambda: rw.op("memref.store", yes, values, first).results)
        rw.op("gpu.barrier")
        return emit.compare(rw, "ne", rw("memref.load", values, first), 0)

    return _exchange(rw, op, emit.constant(rw, 0, t.i32), gather)


@BY_MEMORY("gpu.all_reduce")
def all_reduce(rw: KernelRewriter, op: Operation) -> Value:
    if op["op"] == "or" and op.result.type is t.i1:
        return _vote(rw, op)

    def gather(values: Value, own: Value) -> Value:
        zero = emit.constant(rw, 0)

        def total() -> None:
            result = _fold(rw, op, values, zero, gpu.thread_count(rw, op), 1)
            rw.op("memref.store", result, values, [zero])

        emit.if_(rw, emit.compare(rw, "eq", own, 0), total)
        rw.op("gpu.barrier")
        return rw("memref.load", values, [zero])

    return _exchange(rw, op, op.operands[0], gather)
