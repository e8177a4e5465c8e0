"""Carrying each value's origin beside it, to the branches, addresses and output that use it.

This runs on the llvm dialect, whose few ops stand for all others. A vector has an origin for each
lane, and a struct for each member. Only values that may be undefined get any.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from functools import reduce

from mlirun.dialects.llvm.types import ArrayType, StructType
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.cfg import edges, reverse_postorder, set_edges
from mlirun.ir.core import Operation, Value
from mlirun.passes.check.flow import Flow
from mlirun.passes.check.instrumenter import Instrumenter
from mlirun.support.errors import CompileError
from mlirun.targets.cpu import checking
from mlirun.targets.llvm.layout import size_of

_PRINTS = re.compile(r"print([A-Z]|f$)|puts$|putchar$")
_MOVES = ("llvm.extractvalue", "llvm.insertvalue")
_LANE_MOVES = ("llvm.extractelement", "llvm.insertelement")
# An operand with this value decides the result alone.
_ABSORBING = {"llvm.and": 0, "llvm.mul": 0, "llvm.or": -1}
_ADDRESSES = {"llvm.load": 0, "llvm.store": 1, "llvm.atomicrmw": 0, "llvm.cmpxchg": 0}


def track_origins(module: Operation) -> None:
    flow = Flow(module)
    offsets: dict[Hashable, int] = {}
    trackers: dict[Operation, _Tracker] = {}
    for function in flow.functions:
        holder = function.parent or module
        if holder not in trackers:
            trackers[holder] = _Tracker(holder, flow, offsets)
        trackers[holder].track(function)


def _origin_type(type: Type) -> Type:
    if isinstance(type, StructType):
        return StructType(tuple(map(_origin_type, type.fields)))
    if isinstance(type, ArrayType):
        return ArrayType(type.count, _origin_type(type.element))
    return t.shaped_like(type, t.i32)


def _members(type: Type) -> Sequence[Type] | None:
    if isinstance(type, ArrayType):
        return [type.element] * type.count
    return type.fields if isinstance(type, StructType) else None


class _Tracker(Instrumenter):
    def __init__(self, root: Operation, flow: Flow, offsets: dict[Hashable, int]) -> None:
        super().__init__(root)
        self._flow, self._offsets = flow, offsets
        self._origins: dict[Value, Value] = {}

    def track(self, function: Operation) -> None:
        blocks = reverse_postorder([function.body])
        ops = [op for block in blocks for op in block.ops()]
        tracked = {x: [y for y in x.args if y in self._flow.values] for x in blocks[1:]}
        for block, arguments in tracked.items():
            self._origins.update((x, block.add_argument(_origin_type(x.type))) for x in arguments)
        self.move_before(ops[0])
        self._receive(function)
        for op in ops:
            self.move_before(op)
            self._check_sinks(op)
            for channel, value in self._flow.sent(op):
                if channel in self._flow.channels:
                    origin = self._of(value)
                    self.op("llvm.store", origin, self._slot(channel, origin.type), alignment=4)
            if op.successors:
                self._pass_on(op)
            elif op.results and self._flow.callee(op):
                self.move_after(op)
                self._receive(op)
            elif op.results and op.result in self._flow.values:
                self._origins[op.result] = self._derive(op)
        for op in ops:
            self._remove_marker(op)

    def _remove_marker(self, op: Operation) -> None:
        if op.name == "mlirun.origin_of":
            self.move_before(op)
            op.replace_with([self._gathered(self._of(op.operands[0]))])
        elif op.name == "mlirun.check_defined":
            op.erase()
        elif op.name == "mlirun.with_origin":
            self._origins[op.operands[0]] = self._origins[op.result]
            op.replace_with(op.operands[:1])

    def _of(self, value: Value) -> Value:
        return self._origins.get(value) or self("llvm.mlir.zero", to=_origin_type(value.type))

    def _slot(self, channel: Hashable, type: Type) -> Value:
        """`None` keeps the offset of the first free byte."""
        if channel not in self._offsets:
            self._offsets[channel] = self._offsets.get(None, 0)
            self._offsets[None] = self._offsets[channel] + size_of(type)
        if self._offsets[None] > checking.PASSED_BYTES:
            raise CompileError("the program's calls pass too much to be checked", self.loc)
        return self.step(self.scratch("passed"), t.i8, self._offsets[channel])

    def _receive(self, op: Operation) -> None:
        for channel, value in self._flow.received(op):
            if channel in self._flow.channels:
                type = _origin_type(value.type)
                slot = self._slot(channel, type)
                self._origins[value] = self("llvm.load", slot, to=type, alignment=4)

    def _pass_on(self, branch: Operation) -> None:
        extended = []
        for block, values in edges(branch):
            pairs = zip(block.args, values, strict=False)
            extended.append((block, values + [self._of(y) for x, y in pairs if x in self._origins]))
        set_edges(branch, extended)

    def _check_sinks(self, op: Operation) -> None:
        if op.name == "mlirun.check_defined":
            self._check(op.operands, op["sink"])
        elif op.name in ("llvm.cond_br", "llvm.switch"):
            self._check(op.operands[:1], "a branch")
        elif op.name in _ADDRESSES:
            self._check([op.operands[_ADDRESSES[op.name]]], "an address")
        elif op.name == "llvm.call" and _PRINTS.match(op["callee"] or ""):
            self._check([] if self._flow.callee(op) else op.operands, "the output")

    def _check(self, values: Sequence[Value], sink: str) -> None:
        for value in values:
            if value in self._origins:
                self.call_checker("use", self._gathered(self._origins[value]), self.sink_text(sink))

    def _gathered(self, origins: Value) -> Value:
        """One origin for a whole value: the greatest, so any that is not 0."""
        if isinstance(origins.type, t.VectorType):
            return self("llvm.intr.vector.reduce.umax", origins, to=t.i32)
        members = _members(origins.type)
        if members is None:
            return origins
        parts = (self._gathered(self.member(origins, at)) for at in range(len(members)))
        return reduce(self._merged, parts, self.constant(0, t.i32))

    def _spread(self, origins: Value, type: Type) -> Value:
        if origins.type is type:
            return origins
        origin, whole = self._gathered(origins), self("llvm.mlir.zero", to=type)
        if isinstance(type, t.VectorType):
            first = self("llvm.insertelement", whole, origin, self.constant(0))
            return self("llvm.shufflevector", first, first, mask=(0,) * type.count)
        members = _members(type)
        for at, member in enumerate(members or ()):
            whole = self("llvm.insertvalue", whole, self._spread(origin, member), position=(at,))
        return origin if members is None else whole

    def _merged(self, first: Value, second: Value) -> Value:
        members = _members(first.type)
        if members is None:
            return self("llvm.intr.umax", first, second, to=first.type)
        for at in range(len(members)):
            member = self._merged(self.member(first, at), self.member(second, at))
            first = self("llvm.insertvalue", first, member, position=(at,))
        return first

    def _with_those_of(self, origins: Value, values: Sequence[Value]) -> Value:
        known = (self._origins[each] for each in values if each in self._origins)
        return reduce(self._merged, (self._spread(x, origins.type) for x in known), origins)

    def _derive(self, op: Operation) -> Value:
        """The origins of an op's result."""
        type, operands = _origin_type(op.result.type), op.operands
        if op.name == "mlirun.with_origin":
            return self._with_those_of(self._spread(operands[1], type), operands[:1])
        if op.name in _MOVES:
            return self(op.name, *map(self._of, operands), to=type, position=op["position"])
        if op.name in _LANE_MOVES:
            moved = self(op.name, *map(self._of, operands[:-1]), operands[-1], to=type)
            return self._with_those_of(moved, operands[-1:])
        if op.name == "llvm.shufflevector":
            mask = tuple(max(lane, 0) for lane in op["mask"])
            return self(op.name, *map(self._of, operands), to=type, mask=mask)
        if op.name == "llvm.select":
            chosen = self(op.name, operands[0], *map(self._of, operands[1:]), to=type)
            return self._with_those_of(chosen, operands[:1])
        if op.name == "llvm.bitcast" and (regrouped := self._regrouped(operands[0], type)):
            return regrouped
        none = self("llvm.mlir.zero", to=type)
        origins = self._with_those_of(none, operands)
        for operand in operands if op.name in _ABSORBING else ():
            special = self.constant(_ABSORBING[op.name], operand.type)
            absorbs = self("llvm.icmp", operand, special, predicate="eq")
            origins = self("llvm.select", absorbs, self._least(origins, operand), origins)
        return origins

    def _least(self, origins: Value, operand: Value) -> Value:
        return self("llvm.intr.umin", origins, self._of(operand), to=origins.type)

    def _regrouped(self, value: Value, type: Type) -> Value | None:
        """For a cast between vectors, in which each lane of one is several of the other."""
        if not isinstance(value.type, t.VectorType) or not isinstance(type, t.VectorType):
            return None
        old, new, origins = value.type.count, type.count, self._of(value)
        if max(old, new) % min(old, new):
            return None
        masks = (
            tuple(lane * old // new + part for lane in range(new))
            for part in range(max(1, old // new))
        )
        picks = [self("llvm.shufflevector", origins, origins, mask=mask) for mask in masks]
        return reduce(self._merged, picks)
