"""Turning the private temporaries of linalg ops on memrefs back into tensors, so that they fuse.

A buffer is a tensor up to the last op that overwrites it before anything else looks at it. One
that nothing else ever looks at is a tensor throughout.
"""

from __future__ import annotations

from collections import defaultdict

from mlirun.analysis.tensor_flow import is_sequential
from mlirun.builders import tensors
from mlirun.builders.buffers import plain_type
from mlirun.dialects.bufferization import tensor_like
from mlirun.dialects.linalg.model import NESTS, ins_and_outs, nest_of
from mlirun.dialects.slices import Slice
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value, types_of
from mlirun.ir.effects import is_passive, memrefs
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import remove_dead_ops
from mlirun.syntax.directives import unmixed

_ON_TENSORS = {
    "memref.expand_shape": "tensor.expand_shape",
    "memref.collapse_shape": "tensor.collapse_shape",
    "memref.subview": "tensor.extract_slice",
    "memref.cast": "tensor.cast",
}


class RaiseTemporaries(Pass):
    """Make tensors of the buffers that only linalg ops and copies of their own block use."""

    name = "mlirun-raise-temporaries"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        for function in (each for each in op.body.ops() if each.name == "func.func"):
            ops = function.walk()
            if any(each.successors for each in ops):
                continue
            nests = (x for x in ops if x.name in NESTS and all(map(is_sequential, x.ancestors())))
            blocks = filter(None, dict.fromkeys(each.block for each in nests))
            if sum(_Raiser(block).run() for block in list(blocks)):
                remove_dead_ops(function)


def _view_of(memref: Value) -> Operation | None:
    view = memref.made_by(*_ON_TENSORS)
    is_ranked = view and all(isinstance(x.type, t.MemRefType) for x in (memref, view.operands[0]))
    is_forward = view and all(x and x > 0 for x in view.props.get("static_strides", ()))
    return view if is_ranked and is_forward else None


def _root(memref: Value) -> Value:
    while view := _view_of(memref):
        memref = view.operands[0]
    return memref


def _sides(op: Operation) -> tuple[list[Value], list[Value]]:
    return (op.operands[:1], op.operands[1:]) if op.name == "memref.copy" else ins_and_outs(op)


def _is_movable(op: Operation) -> bool:
    """Whether it means the same on tensors, where no output overlaps another operand."""
    if op.results or not (op.name in NESTS or op.name == "memref.copy"):
        return False
    types = types_of(memrefs(op.operands))
    if not all(isinstance(x, t.MemRefType) and x.strided and not x.space for x in types):
        return False
    inner = op.walk()[1:]
    if not all(is_passive(x) or x.has("terminator") or x.name == "cf.assert" for x in inner):
        return False
    ins, outs = _sides(op)
    return len({*map(_root, outs)}) == len(outs) and all(
        _root(value) is not _root(out) or (value is out and _is_in_step(op, at, len(ins) + number))
        for at, value in enumerate(ins)
        for number, out in enumerate(outs)
    )


def _is_in_step(op: Operation, read: int, written: int) -> bool:
    return (
        op.name in NESTS
        and nest_of(op).maps[read] == nest_of(op).maps[written]
        and _visits_once(op, written)
    )


def _visits_once(op: Operation, at: int) -> bool:
    updates = op.definition.updates
    return updates is None or updates.is_in_step(op, at, at)


def _overwrites(op: Operation, at: int) -> bool:
    """Whether it writes all of an output without a look at it."""
    return _visits_once(op, at) and not (op.regions and op.body.args[at].users)


def _is_whole(memref: Value) -> bool:
    view = _view_of(memref)
    return view is None or (view.name != "memref.subview" and _is_whole(view.operands[0]))


class _Raiser:
    def __init__(self, block: Block) -> None:
        self.ops = block.ops()
        self._order = {op: at for at, op in enumerate(self.ops)}
        self._users: dict[Value, list[Operation]] = defaultdict(list)
        for op in self.ops:
            if not (op.results and _view_of(op.results[0])):
                used = (x for each in op.walk() for x in memrefs(each.operands))
                for root in filter(self._is_own, dict.fromkeys(map(_root, used))):
                    self._users[root].append(op)
        self._movable = {op for users in self._users.values() for op in users if _is_movable(op)}
        self._ends: dict[Value, int] = {}  # From that op on, each is written as a memref.
        self._current: dict[Value, Value] = {}

    def _is_own(self, root: Value) -> bool:
        alloc = root.made_by("memref.alloc")
        return alloc in self._order and not t.as_memref(root.type).layout

    def _find_ends(self) -> None:
        """An op that stays on memrefs needs all its outputs as such, which may move other ends."""
        while True:
            self._ends = {root: self._end(root, users) for root, users in self._users.items()}
            mixed = {
                op
                for op in self._movable
                if len({self._is_tensor(x, op, is_written=True) for x in _sides(op)[1]}) > 1
            }
            if not mixed:
                return
            self._movable -= mixed

    def _end(self, root: Value, users: list[Operation]) -> int:
        end = 0
        for op in users:
            if op.name == "memref.dealloc" and op is users[-1]:
                break
            if op.name == "memref.dim":
                continue
            inside = (x for each in op.walk()[1:] for x in memrefs(each.operands))
            if op not in self._movable or root in map(_root, inside):
                return end
            ins, outs = _sides(op)
            for at, out in enumerate(outs, len(ins)):
                if _root(out) is root and _is_whole(out) and _overwrites(op, at):
                    end = self._order[op]
        return len(self.ops)

    def _is_tensor(self, memref: Value, op: Operation, is_written: bool) -> bool:
        return self._order[op] < self._ends.get(_root(memref), -1) + (not is_written)

    def run(self) -> bool:
        self._find_ends()
        for op in filter(self._movable.__contains__, self.ops):
            ins, outs = _sides(op)
            if outs and self._is_tensor(outs[0], op, is_written=True):
                self._raise(Builder.before(op), op)
            else:
                self._read_tensors(Builder.before(op), op, len(ins))
        for root in (x for x, end in self._ends.items() if end == len(self.ops)):
            self._drop(root)
        return bool(self._current)

    def _drop(self, root: Value) -> None:
        for op in self._users[root]:
            if op.name == "memref.dealloc":
                op.erase()

    def _tensor(self, b: Builder, memref: Value) -> Value:
        type, view = tensor_like(t.as_memref(memref.type)), _view_of(memref)
        if view:
            source, *rest = view.groups()
            return b(
                _ON_TENSORS[view.name], self._tensor(b, source[0]), *rest, to=type, **view.props
            )
        assert memref.op is not None
        return self._current.get(memref) or b("tensor.empty", memref.op.operands, to=type)

    def _input(self, b: Builder, op: Operation, value: Value) -> Value:
        if not memrefs([value]):
            return value
        if self._is_tensor(value, op, is_written=False):
            return self._tensor(b, value)
        type = tensor_like(t.as_memref(value.type))
        return b("bufferization.to_tensor", value, to=type, restrict=True)

    def _raise(self, b: Builder, op: Operation) -> None:
        ins, outs = _sides(op)
        operands = [self._input(b, op, each) for each in ins]
        for at, out in enumerate(outs, len(ins)):
            old = self._tensor(b, out)
            is_new = _overwrites(op, at)
            operands.append(tensors.empty_of(b, old.type, tensors.sizes(b, old)) if is_new else old)
        if op.name == "memref.copy":
            results, b = [tensors.copy(b, *operands)], Builder.after(op)
            op.erase()
        else:
            op.set_operands(operands)
            results = op.results = [Value(each.type, op) for each in operands[len(ins) :]]
            b = Builder.after(op)
        for out, result in zip(outs, results, strict=True):
            self._write_back(b, out, result)

    def _write_back(self, b: Builder, memref: Value, tensor: Value) -> None:
        while view := _view_of(memref):
            memref = view.operands[0]
            tensor = _undone(b, view, tensor, self._tensor(b, memref))
        self._current[memref] = tensor

    def _read_tensors(self, b: Builder, op: Operation, inputs: int) -> None:
        def as_memref(value: Value) -> Value:
            if _root(value) not in self._current or not self._is_tensor(value, op, False):
                return value
            tensor = self._tensor(b, value)
            type = plain_type(tensor.type)
            return b("bufferization.to_buffer", tensor, to=type, read_only=True)

        op.set_operands([*map(as_memref, op.operands[:inputs]), *op.operands[inputs:]])


def _undone(b: Builder, view: Operation, tensor: Value, old: Value) -> Value:
    """The source of a view, once a tensor has been written through that."""
    if view.name == "memref.subview":
        groups, props = Slice.of(view).spelt()
        return b("tensor.insert_slice", tensor, old, *groups, **props)
    if view.name == "memref.cast":
        return tensors.cast(b, tensor, old.type)
    props = {"reassociation": view["reassociation"]}
    if view.name == "memref.expand_shape":
        return b("tensor.collapse_shape", tensor, to=old.type, **props)
    sizes, static = unmixed(tensors.sizes(b, old))
    return b("tensor.expand_shape", tensor, sizes, to=old.type, static_output_shape=static, **props)
