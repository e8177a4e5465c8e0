"""Where work on constants is done once, when the program is loaded."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from itertools import dropwhile

from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Block, Operation, Value, types_of
from mlirun.ir.effects import behind_views, effects_of, memrefs
from mlirun.ir.interfaces import selected
from mlirun.ir.structure import outside_values
from mlirun.ir.symbols import Symbols

FREES = ("memref.dealloc", "gpu.dealloc")
_LARGEST_TABLE = 16 << 20  # Bytes.


def runs_for_each_call(block: Block) -> bool:
    """Whether it begins a function with parameters. One without is a whole program's `main`."""
    function = block.parent
    is_function = function is not None and function.name == "func.func" and function.body is block
    return is_function and bool(block.args) and not (function and function.enclosing("gpu.module"))


def _bytes(types: Iterable[Type]) -> float:
    arrays = (each for each in types if isinstance(each, t.TensorType | t.MemRefType))
    return sum(
        float("inf") if x.count is None else x.count * t.byte_size(x.element)
        for x in arrays
        if t.is_number(x.element)
    )


def is_worth_keeping(results: Iterable[Type], sources: Iterable[Type]) -> bool:
    """Whether some results are a small table, or not much larger than what they are made of."""
    return _bytes(results) < _LARGEST_TABLE + 2 * _bytes(sources)


class ConstantWork:
    """The ops of a block that compute buffers from nothing but constants, and those buffers.

    `written_by` gives the memrefs that an op may write, or None if it is no op that may be moved.
    """

    def __init__(
        self, block: Block, written_by: Callable[[Operation], Collection[Value] | None]
    ) -> None:
        self._symbols, self._block = Symbols(), block
        self._writes: dict[Operation, set[Value]] = {}
        self._users: dict[Value, list[Operation]] = defaultdict(list)  # By allocation, in order.
        self._uses: dict[Operation, list[Value]] = {}
        for op in block.ops() if runs_for_each_call(block) else ():
            if _only_describes(op) or op.name in FREES:
                continue
            used = self._uses[op] = outside_values(op)
            for buffer in dict.fromkeys(map(behind_views, memrefs(used))):
                self._users[buffer].append(op)
            if (written := written_by(op)) is not None:
                self._writes[op] = set(map(behind_views, written))
        self.ops = {op: None for op, written in self._writes.items() if written}
        self.buffers = {each for each in self._users if self._may_be_constant(each)}
        pending = list(self.ops)
        while pending:
            if (op := pending.pop()) in self.ops and not self._is_constant(op):
                del self.ops[op]
                spoilt = self._writes[op] & self.buffers
                spoilt.update(x for x in map(behind_views, self._uses[op]) if self._is_rewritten(x))
                self.buffers -= spoilt
                pending += [user for buffer in spoilt for user in self._users[buffer]]

    def _may_be_constant(self, buffer: Value) -> bool:
        if use := buffer.made_by("memref.get_global"):
            return bool(self._symbols.resolve(use, use["name"], "memref.global")["constant"])
        alloc = buffer.made_by("memref.alloc", "gpu.alloc")
        is_own = alloc and alloc.block is self._block and len(alloc.results) == 1
        type, users = buffer.type, self._users[buffer]
        is_plain = isinstance(type, t.MemRefType) and not (type.layout or type.space)
        has_size = bool(is_own and is_plain and t.as_memref(type).count)
        return has_size and all(x in self._writes for x in users) and not self._is_rewritten(buffer)

    def _is_rewritten(self, buffer: Value) -> bool:
        """Whether it is written after an op that stays has seen it."""
        rest = dropwhile(self.ops.__contains__, self._users.get(buffer, ()))
        return any(buffer in self._writes.get(op, ()) for op in rest)

    def _is_constant(self, op: Operation) -> bool:
        read = {behind_views(x) for x in memrefs(self._uses[op])} - self._writes[op]
        is_small = is_worth_keeping(types_of(self._writes[op]), types_of(read))
        return is_small and all(map(self._is_known, self._uses[op]))

    def _is_known(self, value: Value) -> bool:
        op = value.op
        if op is None or value in self.buffers:
            return op is not None
        return _only_describes(op) and all(map(self._is_known, op.operands))


def _only_describes(op: Operation) -> bool:
    """Whether it computes numbers or views, and looks at no memory."""
    effects = effects_of(op)
    if effects is None or op.regions or not effects.is_passive or op.has("terminator"):
        return False
    return not (effects.reads or effects.keeps or effects.exposes or effects.allocates)


def written_within(op: Operation) -> list[Value] | None:
    """What a linalg op or a launch writes, if it calls nothing and uses no global by name."""
    written: list[Value] = []
    for each in op.walk():
        effects = effects_of(each)
        if effects is None or effects.prints or effects.allocates == "static":
            return None
        written += selected(each, effects.writes)
    return [value for value in written if not op.defines(behind_views(value))]
