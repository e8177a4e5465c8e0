"""Announcing the host's accesses to memory that a device uses too, so that it moves only then.

The analysis decides only where an announcement can be left out, and how far out of loops it moves.
"""

from __future__ import annotations

from mlirun.analysis.aliases import CALLER, UNKNOWN
from mlirun.analysis.calls import CallGraph, is_plain_call, may_leave_program, named_callee
from mlirun.analysis.effects import Use, is_unknown, own_use
from mlirun.dialects.gpu.host import queued_effects, token_of
from mlirun.dialects.mlirun import ONE_ELEMENT
from mlirun.dialects.slices import Slice
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import allocation_kind, effects_of, memory_holders, memrefs, viewed
from mlirun.passes.host.mirrors import Mirrors, has_mirrors, uses_mirrors
from mlirun.passes.host.repeated_accesses import drop_repeated_accesses
from mlirun.passes.manager.base import Context, Pass


class TrackHostAccesses(Pass):
    """Move each buffer between the host and the device only when the other side needs it."""

    name = "mlirun-track-host-accesses"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        if not has_mirrors(op):
            _Tracker(op).run()


def _is_queued_transfer(op: Operation) -> bool:
    """Whether the device may still read or write its operands when the host goes on."""
    effects = queued_effects(op)
    return effects is not None and bool(effects.writes) and token_of(op) is not None


class _Tracker:
    def __init__(self, module: Operation) -> None:
        self.module, self.mirrors = module, Mirrors(module)
        self.ops, self.symbols = self.mirrors.ops, self.mirrors.symbols
        aliases = self.aliases = self.mirrors.aliases
        transferred = [x for op in self.ops if _is_queued_transfer(op) for x in op.operands]
        # A caller's array may be on the device from the start.
        self.shared = aliases.sharing([CALLER, *memrefs(self.mirrors.arguments + transferred)])
        self.on_host = aliases.outside_device_memory()
        self.has_escapes = self.mirrors.has_raw_pointers or any(
            isinstance(x, Value) and self._is_shared(x) for x in aliases.origins([UNKNOWN])
        )
        self.holds_launch = self._holders_of_launches()
        self.written_by_host: list[Value] = []

    def run(self) -> None:
        for op in self.ops:
            if not op.has("pure") and not uses_mirrors(op):
                self._visit(op)
        drop_repeated_accesses(self.module, self.holds_launch)
        widened = self.mirrors.arguments_with(Use.WIDENED | Use.KEPT)
        self.mirrors.manage_storage(self._is_shared, self.aliases.origins(widened))
        blank = self._blank()
        for launch, usages in self.mirrors.usages.items():
            self.mirrors.bring(launch, usages, blank)
            if self.mirrors.has_raw_pointers and not launch.results:
                after = Builder.after(launch)  # The host may free any of it unseen.
                after.op("mlirun.release")
                after.op("mlirun.wait")

    def _is_shared(self, memref: Value) -> bool:
        return (self.mirrors.has_raw_pointers or memref in self.shared) and memref in self.on_host

    def _blank(self) -> set[object]:
        """The arguments whose allocations are new, and hold nothing that the host put there."""
        origins = self.aliases.origins(memrefs(self.mirrors.arguments))
        filled = (x for x in origins if not isinstance(x, Value) or _starts_filled(x))
        has_data = self.aliases.derived([*filled, *self.aliases.origins(self.written_by_host)])
        return set() if self.has_escapes else origins - has_data

    def _holders_of_launches(self) -> set[Operation]:
        """The ops during which the device may take a buffer."""
        graph = CallGraph(self.module)
        direct = list(filter(self._may_start_device, self.ops))
        functions = graph.callers_of(_functions_around(direct))
        if not functions.isdisjoint(graph.taken):  # Outside code may call these back.
            direct += [op for op in self.ops if may_leave_program(op, self.symbols)]
            functions = graph.callers_of(_functions_around(direct))
        direct += [call for calls in graph.calls.values() for call, to in calls if to in functions]
        return {holder for op in direct for holder in (op, *op.ancestors())}

    def _may_start_device(self, op: Operation) -> bool:
        if effects := effects_of(op):
            return op.name == "gpu.launch_func" or effects.runs_tasks or _is_queued_transfer(op)
        if not is_plain_call(op) or named_callee(op, self.symbols) is None:
            return True
        return is_unknown(op, self.symbols) and bool(memory_holders(op.operands))

    def _visit(self, op: Operation) -> None:
        uses = {x: own_use(op, x, self.symbols) for x in memory_holders(op.operands)}
        if op.name == "gpu.launch_func":
            uses = dict.fromkeys(uses, Use.ANY)
        touched = {x: use for x, use in uses.items() if use & (Use.READ | Use.WRITTEN)}
        if (effects := effects_of(op)) and effects.finds_contents:
            self.written_by_host += [x for x, use in touched.items() if Use.WRITTEN in use]
            return
        is_raw = len(memrefs(touched)) < len(touched)
        if self.has_escapes and (is_raw or is_unknown(op, self.symbols)):
            self._announce(op, None, writes=True)
            return
        for memref in filter(self._is_shared, memrefs(touched)):
            self._announce(op, memref, Use.WRITTEN in touched[memref])

    def _announce(self, op: Operation, memref: Value | None, writes: bool) -> None:
        """In front of the outermost loop in which the device does nothing."""
        if writes and memref is not None:
            self.written_by_host.append(memref)
        place, named = op, memref
        for outer in op.ancestors():
            while memref is not None and outer.defines(memref) and (source := _holding(memref)):
                memref = source
            is_inner = memref is not None and outer.defines(memref)
            if outer in self.holds_launch or outer.has("isolated") or is_inner:
                break
            if outer.has("loop"):
                place, named = outer, memref
        if place is op and named and ONE_ELEMENT in op.attrs and op.group("indices"):
            b = Builder.before(op)
            b.op("mlirun.host_access", _element_view(b, op), element=True)
            return
        is_queued = _is_queued_transfer(op)
        access = Builder.before(place).op(
            "mlirun.host_access", named, writes=writes, queued=is_queued
        )
        if is_queued:  # Bringing another operand to the host may wait, which ends this access.
            Builder.after(place).copy(access, {})


def _element_view(b: Builder, load: Operation) -> Value:
    memref, indices = load.operand("memref"), load.group("indices")
    type, ones = t.as_memref(memref.type), [1] * len(indices)
    groups, props = Slice(indices, ones, ones).spelt()
    one = t.MemRefType((), type.element, t.StridedLayout((), None), type.space)
    return b("memref.subview", memref, *groups, to=one, **props)


def _starts_filled(value: Value) -> bool:
    effects = effects_of(value.op) if value.op else None
    return bool(effects and allocation_kind(value) and effects.reads)


def _functions_around(ops: list[Operation]) -> list[Operation]:
    return [outer for op in ops for outer in op.ancestors() if outer.has("function")]


def _holding(memref: Value) -> Value | None:
    """The memref of which this one shows a part."""
    source, effects = viewed(memref), effects_of(memref.op) if memref.op else None
    is_part = source is not None and effects is not None and not effects.reaches_beyond
    return source if is_part and source and memrefs([source]) else None
