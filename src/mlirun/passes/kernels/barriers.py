"""Removing the barriers across which no thread can see what another did."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Iterator
from itertools import product
from typing import Literal, NamedTuple

from mlirun.dialects.gpu import kernels
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import allocation_kind, behind_views, effects_of
from mlirun.ir.interfaces import OF_REGIONS, selected
from mlirun.ir.symbols import own_references
from mlirun.passes.manager.base import Context, Pass

_BARRIER = "gpu.barrier"
_Way = Literal["previous", "next"]
# Memory that the kernel was given or names, any of which may be the same.
_OUTSIDE = "outside"


class _Touch(NamedTuple):
    memory: Hashable  # None if it may be any.
    writes: bool


class EliminateBarriers(Pass):
    """Remove each gpu.barrier that separates no conflicting accesses."""

    name = "gpu-eliminate-barriers"

    def run(self, op: Operation, context: Context) -> None:
        for barrier in op.find(_BARRIER):
            before, after = (set(_touches_from(barrier, way)) for way in ("previous", "next"))
            if not any(_conflict(*pair) for pair in product(before, after)):
                barrier.erase()


def _conflict(first: _Touch, second: _Touch) -> bool:
    may_be_same = first.memory == second.memory or None in (first.memory, second.memory)
    return may_be_same and (first.writes or second.writes)


def _touches_from(start: Operation, way: _Way) -> Iterator[_Touch]:
    """Of all that may run between an op and the nearest barrier in one direction."""
    block, holder = start.block, start.parent
    assert block and block.region and holder
    if block.region.blocks[1:]:
        yield _Touch(None, True)
    elif not (yield from _touches_along(getattr(start, way), way)):
        return
    if holder.name == "gpu.launch" or kernels.is_kernel(holder):
        return
    if effects_of(holder) is not OF_REGIONS:
        yield _Touch(None, True)
        return
    if holder.has("loop") and len(holder.regions) == 1:
        yield from _touches_along(block.last if way == "previous" else block.first, way)
    elif holder.has("loop"):
        yield from _touches_of(holder)
    yield from _touches_from(holder, way)


def _touches_along(op: Operation | None, way: _Way) -> Generator[_Touch, None, bool]:
    """Returns whether the block ended before a barrier came."""
    while op and op.name != _BARRIER:
        yield from _touches_of(op)
        op = getattr(op, way)
    return op is None


def _touches_of(outer: Operation) -> Iterator[_Touch]:
    for op in outer.walk():
        effects = effects_of(op)
        if effects is None or effects._replace(meets="").orders:
            yield _Touch(None, True)
            continue
        for selector, writes in (
            (effects.reads, False),
            (effects.writes, True),
            (effects.frees, True),
        ):
            buffers = map(behind_views, selected(op, selector))
            yield from (_Touch(_memory(x), writes) for x in buffers if not _is_private(x))


def _is_private(buffer: Value) -> bool:
    """Whether each thread has its own."""
    is_in_kernel = buffer.op is not None and buffer.op.enclosing("gpu.launch", "gpu.module")
    return (
        bool(is_in_kernel) and allocation_kind(buffer) == "stack" and not is_workgroup(buffer.type)
    )


def _memory(buffer: Value) -> Hashable:
    """Equal for two buffers that may overlap."""
    owner = buffer.owner
    assert owner is not None
    if not buffer.op and owner.name == "gpu.launch" and buffer.block is owner.body:
        return buffer
    if not buffer.op and kernels.is_kernel(owner) and buffer.block is owner.body:
        described = dict(zip(owner.body.args, owner["arg_attrs"] or (), strict=False))
        is_alone = buffer in described and described[buffer].get("llvm.noalias")
        return _OUTSIDE if buffer in kernels.parameters_of(owner) and not is_alone else buffer
    kind = allocation_kind(buffer)
    if is_workgroup(buffer.type) and kind:
        return (owner.name, *own_references(owner)) if kind == "static" else buffer
    is_on_host = not owner.enclosing("gpu.launch", "gpu.module") and owner.name != "gpu.launch"
    return _OUTSIDE if kind == "static" or is_on_host else None
