"""Marking where memory passes between the host and the device, so that it moves only then.

The marks name memrefs; the runtime compares their addresses with what it has mirrored. So the
analysis decides only where a mark can be left out, and how far out of loops it can move.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass

from mlirun.analysis.aliases import (
    OUTSIDE,
    POINTER_MAKERS,
    READERS,
    REGISTRATION,
    Aliases,
    effects,
    is_device_only,
    memrefs,
    only_reads,
    viewed,
)
from mlirun.dialects.gpu import launch
from mlirun.dialects.llvm.types import PointerType
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.symbols import Symbols
from mlirun.passes.host.queueing import leaves_program
from mlirun.passes.host.repeated_accesses import drop_repeated_marks
from mlirun.passes.kernels.lowered import CONVENTION, WITH_SIZES
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.inline import CallGraph

ALIGNMENT = 256  # Of buffers that reach a device. Their mirrors keep it.
_TILE_ALIGNMENT = 32  # Of those on the stack: enough for matrix units and tensor maps.

_NO_ACCESS = frozenset({*REGISTRATION, "gpu.dealloc", "gpu.memset", "memref.dealloc"})
# Like the readers, these keep no pointer after they return.
_WRITERS = re.compile(r"(_mlir_ciface_)?fill(Resource|[IF]32Buffer)")


@dataclass(frozen=True)
class TrackHostAccesses(Pass):
    name = "mlirun-track-host-accesses"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        if not any(map(_shows_tracking, op.walk("gpu.module"))):
            _Tracker(op).run()


def _shows_tracking(op: Operation) -> bool:
    """Whether the program is what this pass, and perhaps those after it, have made."""
    if op.name == "llvm.call":
        return op["callee"] in ("mlirunToDevice", "mlirunOutputBuffer")
    return op.name in ("mlirun.to_device", "mlirun.output_buffer")


class _Tracker:
    def __init__(self, module: Operation) -> None:
        self.module = module
        self.symbols = Symbols()
        self.ops = module.walk("gpu.module")[1:]
        self.aliases = Aliases(self.ops, self.symbols)
        self.launches = [op for op in self.ops if _uses_mirrors(op)]
        arguments = [value for op in self.launches for value in op.group("args")]
        self.shared = {self.aliases.of(value) for value in memrefs(arguments)}
        self.shared.add(self.aliases.of(OUTSIDE))  # A caller's array may be on the device.
        self.has_raw_pointers = any(isinstance(x.type, PointerType) for x in arguments) or any(
            op.name in POINTER_MAKERS and memrefs(op.operands + op.results) for op in self.ops
        )
        self.has_escapes = self.has_raw_pointers or any(map(self._may_keep_pointer, self.ops))
        self.holds_launch = self._holders_of_launches()
        self.has_host_data: set[Hashable] = {self.aliases.of(OUTSIDE)}

    def run(self) -> None:
        for op in self.ops:
            if op.name in REGISTRATION and not self.has_raw_pointers:
                op.erase()
            elif not _uses_mirrors(op):
                self._visit(op)
        drop_repeated_marks(self.module, self.holds_launch)
        for op in self.launches:
            self._bring_arguments(op)

    def _is_shared(self, memref: Value) -> bool:
        is_listed = self.has_raw_pointers or self.aliases.of(memref) in self.shared
        return is_listed and not is_device_only(memref)

    def _is_unknown_call(self, op: Operation) -> bool:
        name = op.props.get("callee") or ""
        is_known = READERS.match(name) or _WRITERS.match(name)
        return leaves_program(op, self.symbols) and not is_known

    def _may_keep_pointer(self, op: Operation) -> bool:
        return self._is_unknown_call(op) and any(map(self._is_shared, memrefs(op.operands)))

    def _holders_of_launches(self) -> set[Operation]:
        """The ops during which the device may take a buffer, or a buffer's storage may end."""
        graph = CallGraph(self.module)
        direct = [op for op in self.ops if op.name in ("gpu.launch_func", "func.call_indirect")]
        direct += [op for op in self.ops if op.name.startswith("async.")]  # Other tasks may run.
        functions = graph.callers_of([f for op in direct if (f := op.enclosing("func.func"))])
        direct += [call for calls in graph.calls.values() for call, to in calls if to in functions]
        direct += [op for op in self.ops if op.name == "llvm.call"]
        return {holder for op in direct for holder in (op, *op.ancestors())}

    def _visit(self, op: Operation) -> None:
        if op.name in ("memref.alloc", "memref.alloca", "memref.realloc", "memref.get_global"):
            self._visit_storage(op)
        if op.name in ("memref.dealloc", "memref.realloc") and self._is_shared(op.operands[0]):
            if op.results:
                self._mark(op, op.operands[0], writes=False)
            Builder.before(op).op("mlirun.release", op.operands[0])
        elif self.has_escapes and (self._is_unknown_call(op) or _is_raw_access(op)):
            self._mark(op, None, writes=True)
        elif self._touches_operands(op):
            for memref in filter(self._is_shared, memrefs(op.operands)):
                self._mark(op, memref, writes=not only_reads(op, memref))

    def _touches_operands(self, op: Operation) -> bool:
        if op.name in _NO_ACCESS or op.has("pure") or op.has("terminator"):
            return False
        if op.name == "func.call":
            return leaves_program(op, self.symbols)
        return not op.regions or op.name == "memref.generic_atomic_rmw"

    def _visit_storage(self, op: Operation) -> None:
        if not self._is_shared(op.result):
            return
        if op.name != "memref.alloc" and op.name != "memref.alloca":
            self.has_host_data.add(self.aliases.of(op.result))
        if op.name == "memref.get_global":
            # A mirror that overlaps may be written back.
            storage = self.symbols.resolve(op, op["name"], "memref.global")
            storage.props.update(
                constant=False, alignment=max(storage["alignment"] or 1, ALIGNMENT)
            )
        elif op.name != "memref.alloca":
            op.props["alignment"] = max(op["alignment"] or 1, ALIGNMENT)
        else:
            op.props["alignment"] = max(op["alignment"] or 1, _TILE_ALIGNMENT)
            scope = op.enclosing("memref.alloca_scope", "async.execute", "func.func", "llvm.func")
            assert scope is not None
            is_visible_at_exits = op.block is scope.body
            for block in scope.regions[0].blocks:
                if not block.terminator.successors:
                    Builder.before(block.terminator).op(
                        "mlirun.release", op.result if is_visible_at_exits else None, on_stack=True
                    )

    def _mark(self, op: Operation, memref: Value | None, writes: bool) -> None:
        """Announce an access, in front of the outermost loop in which the device does nothing."""
        if writes and memref is not None:
            self.has_host_data.add(self.aliases.of(memref))
        place, named = op, memref
        for outer in op.ancestors():
            while memref is not None and outer.defines(memref) and (source := viewed(memref)):
                if memref.made_by("memref.reinterpret_cast"):  # It may reach beyond its source.
                    break
                memref = source
            is_inner = memref is not None and outer.defines(memref)
            if outer in self.holds_launch or outer.has("isolated") or is_inner:
                break
            if outer.has("loop"):
                place, named = outer, memref
        Builder.before(place).op("mlirun.host_access", named, writes=writes)

    def _bring_arguments(self, op: Operation) -> None:
        kernel, arguments = launch.launched(op, self.symbols), op.group("args")
        places = [at for at, value in enumerate(arguments) if memrefs([value])]
        is_readable = kernel is not None and kernel.name == "gpu.func"
        if places:
            buffers = [arguments[at] for at in places]
            brought = Builder.before(op).op(
                "mlirun.to_device",
                buffers,
                to=types_of(buffers),
                written=tuple(
                    not (kernel and is_readable)
                    or "written" in effects(kernel.body.args[at], self.symbols)
                    for at in places
                ),
                blank=tuple(
                    not self.has_escapes and self.aliases.of(value) not in self.has_host_data
                    for value in buffers
                ),
            )
            for at, value in zip(places, brought.results, strict=True):
                arguments[at] = value
            op.set_group("args", arguments)
        if self.has_raw_pointers and not op.results:
            after = Builder.after(op)  # The host may free any of it unseen.
            after.op("mlirun.release")
            after.op("mlirun.wait")


def _uses_mirrors(op: Operation) -> bool:
    """A launch in upstream's Vulkan convention copies its buffers itself, like host code."""
    return op.name == "gpu.launch_func" and op.attrs.get(CONVENTION) != WITH_SIZES


def _is_raw_access(op: Operation) -> bool:
    has_pointer = any(isinstance(value.type, PointerType) for value in op.operands)
    return has_pointer and op.name.startswith("llvm.") and not op.has("pure") and not op.successors
