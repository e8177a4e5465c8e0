"""Which of the host's memrefs may be the same memory, and what happens to a parameter."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable

from mlirun.dialects.gpu.launch import launched
from mlirun.dialects.memref.views import VIEWS
from mlirun.ir import types as t
from mlirun.ir.cfg import edges
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import CAST
from mlirun.ir.symbols import Symbols
from mlirun.syntax.functions import has_body

OUTSIDE = "outside"  # Stands for memory that the program was given, or has lost track of.

REGISTRATION = ("gpu.host_register", "gpu.host_unregister")
POINTER_MAKERS = ("memref.extract_aligned_pointer_as_index", CAST)
# The runner's utilities that write no memref.
READERS = re.compile(r"(_mlir_ciface_)?(print[A-Z]|verifyMemRef|rtclock$|nanoTime$|mgpuMemGet)")

_ALLOCATIONS = ("memref.alloc", "memref.alloca", "memref.realloc", "gpu.alloc")
_FOLLOWED = frozenset({*VIEWS, "arith.select", "func.call", *_ALLOCATIONS, "memref.get_global"})


def memrefs(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if isinstance(value.type, t.AnyMemRefType)]


def viewed(memref: Value) -> Value | None:
    return memref.op.operands[0] if memref.op and memref.op.name in VIEWS else None


def behind_views(memref: Value) -> Value:
    while source := viewed(memref):
        memref = source
    return memref


def is_device_only(memref: Value) -> bool:
    allocation = behind_views(memref).made_by("gpu.alloc")
    return allocation is not None and not allocation["hostShared"]


class Aliases:
    """Classes of memrefs, over all functions and whatever the order of ops."""

    def __init__(self, ops: Iterable[Operation], symbols: Symbols) -> None:
        self._parent: dict[Hashable, Hashable] = {}
        self._symbols = symbols
        for op in ops:
            self._visit(op)

    def of(self, member: Hashable) -> Hashable:
        """The one member that stands for the class."""
        parent = self._parent
        while (above := parent.get(member, member)) != member:
            parent[member] = parent.get(above, above)
            member = above
        return member

    def _join(self, *members: Hashable) -> None:
        for member in members[1:]:
            self._parent[self.of(member)] = self.of(members[0])

    def _pair(self, first: Iterable[Value], second: Iterable[Value]) -> None:
        for pair in zip(memrefs(first), memrefs(second), strict=False):
            self._join(*pair)

    def _visit(self, op: Operation) -> None:
        name, results = op.name, memrefs(op.results)
        for block, values in edges(op):
            self._pair(block.args, values)
        if name == "memref.get_global":
            self._join(op.result, ("global", op["name"]))
        elif name in VIEWS:
            self._join(op.result, op.operands[0])
        elif name.startswith("async."):
            arguments = op.body.args if name == "async.execute" else []
            self._join(OUTSIDE, *memrefs(op.operands + arguments), *results)
        elif name == "func.call":
            self._visit_call(op)
        elif name == "func.func":
            if has_body(op) and op["sym_visibility"] != "private":
                self._join(OUTSIDE, *memrefs(op.body.args))
        elif name == "func.constant":
            function = self._symbols.resolve(op, op["value"], "func.func")
            if has_body(function):
                self._join(OUTSIDE, *memrefs(function.body.args), *_returned(function))
        elif name == "arith.select" or op.regions:
            # Whatever enters, leaves or goes round a region may come out anywhere else.
            blocks = [block for region in op.regions for block in region.blocks]
            inner = [
                x
                for block in blocks
                for x in block.args + (block.last.operands if block.last else [])
            ]
            if not op.has("isolated") and name != "memref.generic_atomic_rmw":
                self._join(*memrefs(op.operands + inner), *results)
        elif name == "func.call_indirect":
            self._join(OUTSIDE, *memrefs(op.operands), *results)
        elif name == "memref.store":
            self._join(OUTSIDE, *memrefs(op.operands[:1]))
        elif name not in _FOLLOWED:
            self._join(OUTSIDE, *results)

    def _visit_call(self, op: Operation) -> None:
        callee = self._symbols.resolve(op, op["callee"], "func.func")
        if has_body(callee):
            self._pair(callee.body.args, op.operands)
            for block in callee.regions[0].blocks:
                if block.terminator.name == "func.return":
                    self._pair(block.terminator.operands, op.results)
        elif results := memrefs(op.results):
            self._join(OUTSIDE, *results, *memrefs(op.operands))


def _returned(function: Operation) -> list[Value]:
    return memrefs(value for exit in function.find("func.return") for value in exit.operands)


def effects(parameter: Value, symbols: Symbols) -> set[str]:
    """What may happen to a parameter's memory: "written", "freed", or "touched" by the host."""
    found: set[str] = set()
    pending, seen = [parameter], {parameter}
    while pending:
        memref = pending.pop()
        for user in memref.users:
            following = _flows_to(user, memref, symbols)
            if following is not None:
                pending += [value for value in following if value not in seen]
                seen.update(following)
            elif user.name in ("memref.dealloc", "memref.realloc", "gpu.dealloc"):
                found.add("freed")
            elif user.name in POINTER_MAKERS or not (user.has("pure") or user.name in REGISTRATION):
                if user.name in POINTER_MAKERS or not only_reads(user, memref):
                    found.add("written")
                is_queued = user.name in ("gpu.memcpy", "gpu.memset", "gpu.launch_func")
                if not is_queued and not user.enclosing("gpu.module"):
                    found.add("touched")
    return found


def _flows_to(op: Operation, memref: Value, symbols: Symbols) -> list[Value] | None:
    """The values that may be `memref` next, if passing it on is all that `op` does with it."""
    if op.name in VIEWS or op.name == "arith.select":
        return op.results[:1]
    if op.name in ("func.call", "gpu.launch_func"):
        is_call = op.name == "func.call"
        callee = symbols.around(op).get(op["callee"]) if is_call else launched(op, symbols)
        if callee is None or callee.name == "llvm.func" or not has_body(callee):
            return None
        pairs = zip(callee.body.args, op.operands if is_call else op.group("args"), strict=False)
        return [inner for inner, outer in pairs if outer is memref] + memrefs(op.results)
    if op.successors:
        return memrefs(argument for block in op.successors for argument in block.args)
    holder = op.parent if op.has("terminator") else op
    if holder is not None and holder.name.startswith("scf."):
        return memrefs(holder.own_values())
    return [] if op.has("terminator") else None


def only_reads(op: Operation, memref: Value) -> bool:
    if op.name in ("memref.copy", "gpu.memcpy"):
        return memref is not op.operand("target" if op.name == "memref.copy" else "dst")
    if op.name == "nvgpu.tma.create.descriptor":
        return all(x.name.startswith("nvgpu.") and "store" not in x.name for x in op.result.users)
    return op.has("pure") or op.has("reads") or bool(READERS.match(op.props.get("callee") or ""))
