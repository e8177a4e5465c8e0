"""A thread's own asynchronous copies, and the groups in which it waits for work.

Asynchronous work is done at once. Only the checker knows that it may last until it is awaited.
"""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.formula import Term
from mlirun.dialects.nvgpu.copies import bits_in
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.emulate.emulator import Emulator, Number
from mlirun.targets.cpu.checking import Access, Agent

PATTERNS = Patterns()


def whole_bytes(op: Operation, memref: Value) -> t.MemRefType:
    type = t.as_memref(memref.type)
    if bits_in(type) % 8:
        raise op.error(f"needs elements of whole bytes on the CPU device, but got {type}")
    return type


def further(rw: Emulator, indices: list[Value], distance: Term) -> list[Number]:
    """The indices of an element further along the same row."""
    return [*indices[:-1], *(rw.term(last) + distance for last in indices[-1:])]


@PATTERNS("nvgpu.device_async_copy")
def _copy(rw: Emulator, op: Operation) -> Value:
    source, target = op.operand("source"), op.operand("target")
    from_, to, type = (
        op.group("source_indices"),
        op.group("target_indices"),
        whole_bytes(op, source),
    )
    count, available = op["dstElements"], rw.term(op.optional("available") or op["dstElements"])
    size = count * bits_in(type) // 8
    rw.require_aligned(op, "the copy's target", size, target, to)
    rw.when(available > 0, lambda: rw.require_aligned(op, "the copy's source", size, source, from_))
    rule = f"a copy of {count} elements can take no more from its source"
    rw.require(available.compare("ule", count), "out-of-bounds", rule, "this takes {}", available)

    def move(at: Term) -> None:
        [value] = emit.if_(
            rw,
            (at < available).value,
            lambda: [rw.load(source, further(rw, from_, at), Access.COPY_READ)],
            lambda: [emit.constant(rw, 0, type.element)],
        )
        rw.store(value, target, further(rw, to, at), Access.COPY_WRITE)

    rw.tell("act_as", Agent.ASYNC_COPIES, 0)
    rw.each(count, move)
    return emit.constant(rw, 0, t.i64)


@PATTERNS("nvgpu.device_async_create_group", "nvvm.cp.async.commit.group")
def _commit(rw: Emulator, op: Operation) -> list[Value]:
    rw.tell("commit", Agent.ASYNC_COPIES)
    return [emit.constant(rw, 0, t.i64) for _ in op.results]


@PATTERNS("nvgpu.device_async_wait", "nvvm.cp.async.wait.group")
def _wait(rw: Emulator, op: Operation) -> None:
    rw.tell("await", Agent.ASYNC_COPIES, op.props.get("numGroups") or op.props.get("n") or 0)


@PATTERNS("nvvm.cp.async.bulk.commit.group")
def _commit_bulk(rw: Emulator, op: Operation) -> None:
    rw.tell("commit", Agent.BULK_READS)
    rw.tell("commit", Agent.BULK_WRITES)


@PATTERNS("nvvm.cp.async.bulk.wait_group")
def _wait_for_bulk(rw: Emulator, op: Operation) -> None:
    rw.tell("await", Agent.BULK_READS, op["group"])
    if not op["read"]:
        rw.tell("await", Agent.BULK_WRITES, op["group"])


@PATTERNS("nvvm.fence.proxy")
def _fence(rw: Emulator, op: Operation) -> None:
    if op["kind"] in ("async", "async.shared"):
        rw.tell("fence_proxy")
