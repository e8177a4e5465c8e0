"""Which values of a lowered program may be undefined, and how they get into other functions."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from mlirun.ir.cfg import edges
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.symbols import Symbols
from mlirun.syntax.functions import has_body
from mlirun.targets.cpu.checking import PREFIX

RESULT = -1  # As the position of a channel.

_ENDS = frozenset(
    {"mlirun.origin_of", "llvm.freeze", "llvm.load", "llvm.atomicrmw", "llvm.cmpxchg"}
)


class Flow:
    """A *channel* is one parameter or the result of a callee.

    All functions of one type whose address is taken count as one callee.
    """

    def __init__(self, module: Operation) -> None:
        self._symbols = Symbols()
        ops = module.walk()
        self.functions = [op for op in ops if op.name == "llvm.func" and has_body(op)]
        addresses = (op for op in ops if op.name == "llvm.mlir.addressof")
        self._pointed_at = {self._symbols.around(op).get(op["global_name"]) for op in addresses}
        self._receivers: dict[Hashable, list[Value]] = {}
        for op in ops:
            for channel, value in self.received(op):
                self._receivers.setdefault(channel, []).append(value)
        self.values = {op.result for op in ops if op.name == "mlirun.with_origin"}
        self.channels: set[Hashable] = set()
        pending = list(self.values)
        while pending:
            value = pending.pop()
            fresh = {x for user in value.users for x in self._following(user, value)} - self.values
            self.values |= fresh
            pending += fresh

    def _key(self, function: Operation) -> Hashable:
        type = function["function_type"]
        return (type.inputs, tuple(type.results)) if function in self._pointed_at else function

    def callee(self, op: Operation) -> Hashable | None:
        """None unless this is a call of something that the program defines."""
        if op.name == "gpu.launch_func":
            module = self._symbols.resolve(op, op["kernel"][0], "gpu.module")
            return self._symbols.table(module).get(op["kernel"][1])
        if op.name != "llvm.call":
            return None
        if op["callee"] is None:
            return types_of(op.operands[1:]), types_of(op.results)
        function = self._symbols.around(op).get(op["callee"])
        return self._key(function) if function and has_body(function) else None

    def sent(self, op: Operation) -> Iterator[tuple[Hashable, Value]]:
        """The channels that an op writes, each with its value."""
        if op.name == "llvm.return" and op.operands and op.parent and op.parent.name == "llvm.func":
            yield (self._key(op.parent), RESULT), op.operands[0]
        elif callee := self.callee(op):
            is_launch = op.name == "gpu.launch_func"
            arguments = op.group("args") if is_launch else op.operands[op["callee"] is None :]
            yield from (((callee, at), value) for at, value in enumerate(arguments))

    def received(self, op: Operation) -> Iterator[tuple[Hashable, Value]]:
        if op.name == "llvm.func" and has_body(op):
            yield from (((self._key(op), at), value) for at, value in enumerate(op.body.args))
        elif op.results and (callee := self.callee(op)):
            yield (callee, RESULT), op.result

    def _following(self, op: Operation, value: Value) -> Iterator[Value]:
        for block, passed in edges(op):
            yield from (x for x, y in zip(block.args, passed, strict=True) if y is value)
        for channel, sent in self.sent(op):
            if sent is value and channel not in self.channels:
                self.channels.add(channel)
                yield from self._receivers.get(channel, ())
        is_checker = PREFIX.lstrip("_") in (op.props.get("callee") or "")
        if op.name not in _ENDS and not is_checker and not self.callee(op):
            yield from op.results
