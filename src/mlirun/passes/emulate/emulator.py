"""The rewriter that all patterns share, and what the nvgpu dialect's types become."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from typing import Any, TypeAlias

from mlirun.builders import emit
from mlirun.builders.buffers import any_of_rank, strided_type
from mlirun.builders.formula import Term
from mlirun.builders.memrefs import metadata
from mlirun.dialects.gpu.attributes import WORKGROUP, is_workgroup
from mlirun.dialects.llvm.types import StructType
from mlirun.dialects.memref.patterns import WITHIN
from mlirun.dialects.mlirun import ACCESS, ORDERS
from mlirun.dialects.nvgpu import types as nvgpu
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, StringAttr
from mlirun.ir.base import Attribute, Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.retype import retype
from mlirun.passes.emulate import pauses
from mlirun.passes.expand.gpu import SubgroupRewriter, thread_number
from mlirun.targets.cpu import LANES
from mlirun.targets.cpu.checking import Access

Number: TypeAlias = Term | Value | int

WARPGROUP = 128


class Emulator(SubgroupRewriter):
    def __init__(self, root: Operation, checks: bool) -> None:
        super().__init__(root, LANES)
        self.checks = checks
        self.former = retype(root, _lowered)
        self.made: dict[Hashable, Value] = {}  # What each kernel needs only once.
        self._helpers: dict[Hashable, tuple[str, t.FunctionType]] = {}

    def term(self, number: Number, type: Type = t.index) -> Term:
        return number if isinstance(number, Term) else Term(self, emit.constant(self, number, type))

    def values(self, numbers: Sequence[Number]) -> list[Value]:
        return [self.term(each).value for each in numbers]

    def thread(self, op: Operation) -> Term:
        return self.term(thread_number(self, op))

    def when(self, condition: Term | Value | None, then: Callable[[], object]) -> None:
        def body() -> None:
            then()

        if condition is None:
            body()
        else:
            emit.if_(self, self.term(condition).value, body)

    def each(self, count: Number, visit: Callable[[Term], None]) -> None:
        emit.for_(self, 0, self.term(count).value, lambda at: visit(self.term(at)))

    def helper(
        self, op: Operation, key: Hashable, body: Callable[..., Value | None], *arguments: Value
    ) -> list[Value]:
        """Call `body` as a function. All that have the same key share one, to compile sooner."""
        table = self.symbols.around(op)
        if (table, key) not in self._helpers:
            block = Block(types_of(arguments))
            with self.at(block):
                end = self.op("func.return", body(*block.args))
            name = table.fresh_name("__" + op.name)
            type = t.FunctionType(types_of(arguments), types_of(end.operands))
            props: dict[str, Any] = {
                "sym_name": name,
                "sym_visibility": "private",
                "function_type": type,
            }
            b = Builder.at_start(table.module.body, op.loc)
            table.record(b.op("func.func", regions=[Region([block])], **props))
            self._helpers[table, key] = name, type
        name, type = self._helpers[table, key]
        return self.op("func.call", arguments, to=type.results, callee=name).results

    # Threads

    def meet(self, orders: str = "") -> Term:
        """Wait for the warp's other lanes. It `orders` their "loads", or "all" accesses."""
        attrs: dict[str, Attribute] = {ORDERS: StringAttr(orders)} if orders else {}
        return self.term(self("mlirun.active_lanes", to=t.i32, attrs=attrs))

    def meet_all(self, orders: str = "") -> None:
        self.require(self.meet(orders).equals(-1), "barrier", "all 32 lanes must run this together")

    def keep_in_step(self) -> None:
        """Let the other threads catch up, where they would be in step on a card.

        It orders nothing. But a program that relies on such timing gives the card's result.
        """
        pauses.give_way(self, self.checks)

    # The checker

    def tell(self, name: str, *numbers: Number) -> None:
        if self.checks:
            pauses.tell(self, name, *self.values(numbers))

    def ask(self, name: str, *numbers: Number) -> Term:
        """0 without the checker."""
        return self.term(pauses.ask(self, name, *self.values(numbers)) if self.checks else 0)

    def require(self, holds: Term, kind: str, rule: str, found: str = "", *numbers: Number) -> None:
        """Without the checker it is an assertion, which cannot say what was `found`."""
        if self.checks:
            message = f"{rule}, but {found}" if found else rule
            self.op("mlirun.require", holds.value, self.values(numbers), kind=kind, message=message)
        else:
            self.op("cf.assert", holds.value, msg=rule)

    # Memory

    def load(self, memref: Value, indices: Sequence[Number], how: Access) -> Value:
        return self("memref.load", memref, self.values(indices), attrs={ACCESS: StringAttr(how)})

    def store(self, value: Value, memref: Value, indices: Sequence[Number], how: Access) -> None:
        attrs: dict[str, Attribute] = {ACCESS: StringAttr(how)}
        self.op("memref.store", value, memref, self.values(indices), attrs=attrs)

    def _offset(self, op: Operation, memref: Value, indices: Sequence[Number]) -> Term:
        parts = metadata(self, op, memref)
        steps = (self.term(x) * self.term(y) for x, y in zip(indices, parts.strides, strict=False))
        return reduce(Term.__add__, steps, self.term(parts.offset)) * element_bytes(memref)

    def address(self, op: Operation, memref: Value, indices: Sequence[Number] = ()) -> Term:
        return self.term(self("mlirun.address_of", memref)) + self._offset(op, memref, indices)

    def require_aligned(
        self, op: Operation, what: str, size: int, memref: Value, indices: Sequence[Number] = ()
    ) -> None:
        rest = self.address(op, memref, indices) & size - 1
        holds = rest.equals(0)
        if not is_workgroup(memref.type):  # Its copy on a card would start at an aligned address.
            holds |= (self._offset(op, memref, indices) & size - 1).equals(0)
        rule = f"{what} must start at a multiple of {size} bytes"
        self.require(holds, "misaligned", rule, "it is {} past one", rest)

    def view(
        self, op: Operation, memref: Value, sizes: Sequence[Number], strides: Sequence[Number]
    ) -> Value:
        """Another shape from the same first element on. Only the buffer's end bounds it."""
        unknown = (None,) * len(sizes)
        return self(
            "memref.reinterpret_cast",
            memref,
            *map(self.values, ([metadata(self, op, memref).offset], sizes, strides)),
            to=any_of_rank(memref, len(sizes)),
            attrs={WITHIN: UNIT},
            static_offsets=(None,),
            static_sizes=unknown,
            static_strides=unknown,
        )

    def in_space(self, memref: Value, space: Attribute | None) -> Value:
        type = t.as_memref(memref.type)
        wanted = t.MemRefType(type.shape, type.element, type.layout, space)
        return memref if type is wanted else self("memref.memory_space_cast", memref, to=wanted)


def element_bytes(memref: Value) -> int:
    return t.byte_size(t.as_memref(memref.type).element)


def _lowered(type: Type) -> Type:
    match type:
        case nvgpu.BarrierGroup():
            return t.MemRefType((type.num_barriers,), t.i64, None, type.memorySpace)
        case nvgpu.TensorMap():  # The tensor's dimensions, and then the box's with strides of 0.
            return strided_type(2 * type.tensor.rank, type.tensor.element)
        case nvgpu.TileDescriptor():  # Its stride leads from one panel to the next.
            return strided_type(1, type.tensor.element, WORKGROUP)
        case nvgpu.BARRIER_TOKEN | nvgpu.COPY_TOKEN:
            return t.i64
        case nvgpu.Accumulator(sums):  # The thread's sums, and when their last product started.
            return StructType((t.VectorType((sums.count // WARPGROUP,), sums.element), t.i64))
    return type
