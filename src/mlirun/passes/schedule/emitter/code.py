"""The builder of scheduled kernels: their branches, loops, launches and buffers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

from mlirun.builders import emit, launches
from mlirun.dialects.gpu import kernels
from mlirun.dialects.gpu.attributes import WORKGROUP
from mlirun.dialects.memref.patterns import WITHIN
from mlirun.dialects.mlirun import PLAN
from mlirun.dialects.slices import Slice
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, IntegerAttr, StringAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.passes.schedule.emitter.formulas import WORD, Condition, FormulaBuilder
from mlirun.passes.schedule.nests import sizes
from mlirun.passes.schedule.nests.amounts import Amount
from mlirun.passes.schedule.nests.model import Access
from mlirun.passes.schedule.nests.sizes import (
    Size,
    highest,
    lowest,
)
from mlirun.support.location import Location
from mlirun.targets import UNROLL
from mlirun.targets.target import Target

Values: TypeAlias = Sequence[Value]


class _Launch(NamedTuple):
    blocks: int
    plan: object
    kernel: Callable[[Size, Size], object]
    amount: Amount
    loc: Location


class Code(FormulaBuilder):
    def __init__(self, op: Operation, target: Target, constants: Container[Value] = ()) -> None:
        super().__init__(op, target)
        self.constants = constants  # The buffers on which work is done once, at load.
        self.amount = Amount()  # That of the next launch.
        self._held: dict[int, list[_Launch]] | None = None  # By the size of their blocks.
        self.aligned: set[Access] = set()  # The host has seen that their offsets are.

    @property
    def is_cpu(self) -> bool:
        return self.target.kind == "cpu"

    # Control flow

    def when(
        self,
        condition: Condition,
        then: Callable[[], Values | None],
        otherwise: Callable[[], Values | None] | None = None,
    ) -> Values:
        if isinstance(condition, Value):
            return emit.if_(self, condition, then, otherwise)
        chosen = then if condition else otherwise
        return (chosen() if chosen else None) or ()

    def loop(
        self,
        lower: Size,
        upper: Size,
        step: Callable[[Size, Values], Values | None],
        carried: Values = (),
        unroll: int = 0,
    ) -> Values:
        """`step(counter, carried)`, from `lower` up to `upper`. It may ask for unrolling."""
        trips = upper - lower
        if highest(trips) <= 0:
            return carried
        if trips == 1:
            return step(lower, carried) or ()
        block = Block([t.index, *types_of(carried)])
        with self.at(block):
            counter = sizes.symbol(block.args[0], max(lowest(lower), 0), highest(upper) - 1)
            self.op("scf.yield", step(counter, block.args[1:]))
        bounds = map(self.value, (lower, upper, 1))
        loop = self.op("scf.for", *bounds, carried, to=types_of(carried), regions=[Region([block])])
        loop.attrs.update({UNROLL: IntegerAttr(unroll)} if unroll else {})
        return loop.results

    def launch(
        self,
        blocks: Size,
        threads: int,
        plan: object,
        kernel: Callable[[Size, Size], object],
        shared: int = 0,
    ) -> None:
        """`kernel(block, thread)`, unless there are no blocks. `shared` is dynamic memory."""
        if self._held is not None and isinstance(blocks, int):
            self._held[threads].append(_Launch(blocks, plan, kernel, self.amount, self.loc))
            return

        def start() -> None:
            widest = self.target.most_blocks_in_a_row
            rows = 1 if widest >= WORD - 1 else sizes.most(sizes.parts(blocks, widest), 1)
            columns = sizes.parts(blocks, rows)
            self.op("mlirun.note_work", *map(self.value, self.amount[1:]))
            op = launches.launch(self, [self.value(columns), self.value(rows)], [threads])
            launches.describe(op, self.amount.words)
            op.attrs[PLAN] = StringAttr(str(plan))
            op.set_group("shared", [self.constant(shared, t.i32)] if shared else [])
            x, y, _, thread = op.body.args[:4]
            op.detach()  # What is hoisted to the host must come first.
            with self.at(op.body, op.body.first):
                self._floor, self.kernel = len(self._scopes) - 1, op
                block = sizes.symbol(x, 0, min(highest(columns), WORD) - 1)
                block += sizes.symbol(y, 0, highest(rows) - 1) * columns
                exists = True if rows == 1 else self.less(block, blocks)
                if isinstance(exists, Value):
                    block = sizes.symbol(self.value(block), 0, min(highest(blocks), WORD) - 1)

                self._run_if(exists, kernel, block, sizes.symbol(thread, 0, threads - 1))
            self._floor = 0
            self.insert(op)

        self.when(self.less(0, blocks), start)

    def _run_if(self, condition: Condition, kernel: Callable[..., object], *ids: Size) -> None:
        """Nothing that it computes is hoisted out of the condition."""

        def run() -> None:
            outer, self._floor = self._floor, len(self._scopes) - 1
            kernel(*ids)
            self._floor = outer

        self.when(condition, run)

    @contextmanager
    def side_by_side(self) -> Iterator[None]:
        """The launches in it, which do not depend on each other, become one."""
        held = self._held = defaultdict(list)
        yield
        self._held = None
        for threads, parts in held.items():
            self.loc, self.amount = parts[0].loc, reduce(Amount.plus, (x.amount for x in parts))
            plans = "; ".join(dict.fromkeys(str(each.plan) for each in parts))
            blocks = sum(each.blocks for each in parts)
            self.launch(blocks, threads, plans, partial(self._share_blocks, parts))

    def _share_blocks(self, parts: list[_Launch], block: Size, thread: Size) -> None:
        for each in parts:
            self.loc, own = each.loc, sizes.symbol(self.value(block), 0, each.blocks - 1)
            self._run_if(self.within(block, each.blocks), each.kernel, own, thread)
            block -= each.blocks

    def fit_together(self, blocks: int) -> None:
        """Limit the kernel's registers, so that a multiprocessor can hold so many blocks."""
        if blocks > 1 and self.target.kind == "cuda":
            self.kernel.attrs["nvvm.minctasm"] = IntegerAttr(blocks, t.i32)

    def barrier(self) -> None:
        self.op("gpu.barrier")

    # Memory

    def shared(self, count: int, element: Type) -> Value:
        """A new buffer in workgroup memory."""
        attrs = self.kernel.attrs
        attrs[kernels.WORKGROUP_COUNT] = IntegerAttr(len(self.kernel.body.args) - 11)
        return self.kernel.body.add_argument(t.MemRefType((count,), element, None, WORKGROUP))

    def carved(self, raw: Value, start: Size, shape: Sequence[int], element: Type) -> Value:
        """A part of a buffer of bytes."""
        type = t.MemRefType(tuple(shape), element, None, WORKGROUP)
        return self.pure("memref.view", raw, self.value(start), to=type)

    def scratch(self, count: Size, element: Type) -> Value:
        """New memory on the device. The caller frees it."""
        known = count if isinstance(count, int) else None
        type, size = t.MemRefType((known,), element), [self.value(count)] * (known is None)
        if self.is_cpu:
            return self("memref.alloc", size, to=type)
        return self("gpu.alloc", (), size, to=type)

    def free(self, scratch: Value) -> None:
        if self.is_cpu:
            self.op("memref.dealloc", scratch)
        else:
            self.op("gpu.dealloc", (), scratch, to=())

    def view(
        self, memref: Value, offset: Size, shape: Sequence[Size], steps: Sequence[Size]
    ) -> Value:
        """A memref's own elements in another arrangement, counted from its buffer's start."""
        lists = ([offset], shape, steps)
        groups, props = Slice(
            *([x if isinstance(x, int) else self.value(x) for x in each] for each in lists)
        ).spelt()
        (start,), extents, strides = props.values()
        source = t.as_memref(memref.type)
        layout = None if (start, strides) == (0, (1,)) else t.StridedLayout(strides, start)
        type = t.MemRefType(extents, source.element, layout, source.space)
        return self(
            "memref.reinterpret_cast", memref, *groups, to=type, attrs={WITHIN: UNIT}, **props
        )

    def row(self, memref: Value) -> Value:
        """A memref's buffer with one index. No access looks at its length."""
        type = t.as_memref(memref.type)
        if type.rank == 1 and type.layout is None:
            return memref
        scope = self._scopes[self._floor]
        if (memref, "row") not in scope.known:
            with Builder.at(self, scope.block, scope.anchor):
                length = sizes.symbol(self.constant(sizes.HIGHEST))
                scope.known[memref, "row"] = self.view(memref, 0, [length], [1])
        row: Value = scope.known[memref, "row"]
        return row

    def address(self, memref: Value) -> Size:
        return sizes.symbol(self.pure("mlirun.address_of", memref))
