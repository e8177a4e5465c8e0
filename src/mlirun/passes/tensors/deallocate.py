"""Choosing the buffers that `free` takes care of, in the two conventions that it serves."""

from __future__ import annotations

from collections.abc import Container

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.calls import is_defined, is_plain_call
from mlirun.analysis.lifetimes import may_outlive_iteration
from mlirun.analysis.tensor_flow import is_sequential
from mlirun.builders import buffers, emit
from mlirun.dialects.slices import Slice
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import allocation_kind, effects_of, memrefs, pending_views
from mlirun.ir.interfaces import exits, selected
from mlirun.passes.control.structurize import structurize
from mlirun.passes.tensors.free import Flag, Freeing
from mlirun.passes.tensors.temporaries import take_temporaries
from mlirun.support.limits import MOST_THREAD_ELEMENTS


def free_temporaries(root: Operation) -> None:
    """Those of bufferisation. What the program allocates itself is its own affair."""
    spared = _managed_by_program(root)
    for function in _functions(root):
        temporaries = (x for op in function.walk() for x in take_temporaries(op))
        if owned := {x for x in temporaries if x not in spared and not _put_on_stack(x)}:
            Freeing(function, owned, buffers.same_allocation).run()


def free_all(root: Operation) -> None:
    """By upstream's convention: each memref that a function returns is its caller's to free."""
    for function in _functions(root):
        has_work = _buffers(function) or any(memrefs(x.operands) for x in exits(function))
        if has_work and any(op.successors for op in function.walk()):
            structurize(function)
            for poison in function.find("ub.poison"):
                _define(poison)
    spared = _managed_by_program(root)
    for function in _functions(root):
        owned = {each for each in _buffers(function) if each not in spared}
        if len(function.regions[0].blocks) == 1:
            flags = Freeing(function, owned, buffers.same_pointer).run() if owned else {}
            end = function.body.terminator
            b, pairs = Builder.before(end), enumerate(end.operands)
            end.set_operands(
                [
                    _as_result(b, x, flags.get(at)) if memrefs([x]) and x not in spared else x
                    for at, x in pairs
                ]
            )


def _functions(root: Operation) -> list[Operation]:
    return list(filter(is_defined, root.walk()))


def _buffers(function: Operation) -> list[Value]:
    return [
        value
        for op in function.walk()
        for value in memrefs(op.results)
        if is_plain_call(op) or allocation_kind(value) == "heap"
    ]


def _managed_by_program(root: Operation) -> Container[object]:
    """All that the program itself may free or keep, also by a request that leaves its block."""
    taken = [
        value
        for op in root.walk()
        if (effects := effects_of(op)) and (effects.frees or effects.keeps)
        for value in memrefs([*selected(op, effects.frees), *selected(op, effects.keeps)])
    ]
    taken += [x for op in root.walk() for x in pending_views(op) if may_outlive_iteration(x)]
    return Aliases(root).origins(taken) if taken else ()


def _put_on_stack(buffer: Value) -> bool:
    """A thread has no heap, so a small buffer in a parallel loop would keep it on the host."""
    op, count = buffer.op, getattr(buffer.type, "count", None)
    if op is None or op.name != "memref.alloc" or count is None or count > MOST_THREAD_ELEMENTS:
        return False
    if all(map(is_sequential, op.ancestors())) or may_outlive_iteration(buffer):
        return False
    op.replace_with([Builder.before(op)("memref.alloca", to=buffer.type)])
    return True


def _define(poison: Operation) -> None:
    """Memrefs are compared to find their owners, so each must have an address."""
    type, b = poison.result.type, Builder.before(poison)
    if isinstance(type, t.UnrankedMemRefType):
        base = b("memref.alloc", to=t.MemRefType((), type.element, None, type.space))
        poison.replace_with([b("memref.cast", base, to=type)])
    elif isinstance(type, t.MemRefType) and (layout := type.strided):
        pairs = zip(type.shape, layout.strides, strict=True)
        reach = 1 + (layout.offset or 0) + sum((n - 1) * abs(s) for n, s in pairs if n and s)
        base = b("memref.alloc", to=t.MemRefType((reach,), type.element, None, type.space))
        extents = ([layout.offset], type.shape, layout.strides)
        filled = ([emit.constant(b, 0) if x is None else x for x in each] for each in extents)
        groups, props = Slice(*filled).spelt()
        poison.replace_with([b("memref.reinterpret_cast", base, *groups, to=type, **props)])


def _as_result(b: Builder, memref: Value, flag: Flag | None) -> Value:
    def clone() -> list[Value]:
        return [buffers.clone(b, memref, memref.type)]

    if flag is None:
        return clone()[0]
    return memref if flag is True else emit.if_(b, flag, lambda: [memref], clone)[0]
