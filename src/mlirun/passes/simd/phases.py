"""Cutting a kernel at its barriers into phases, which the threads of a block can run in turn.

The branches and loops around a barrier are left to the block. A value that one phase needs from
another is computed again if that is cheap, and else kept in memory: in one cell if all threads
have the same, or in an array with an element for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from mlirun.analysis.flow import controls
from mlirun.analysis.uniformity import is_workgroup_buffer
from mlirun.builders import emit
from mlirun.dialects.gpu.device import MOST_THREADS
from mlirun.dialects.gpu.kernels import known_size
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.passes.simd import Unfit
from mlirun.passes.simd.varying import (
    STRUCTURED,
    is_plain_buffer,
    varying_in_block,
)
from mlirun.passes.simplify.cleanup import remove_dead_ops

_DEAREST_REPETITION = 48  # In ops.
_MOST_KEPT_BYTES = 1 << 19  # They lie on the stack.
_DESCRIPTOR_BYTES = 128
_PADDING = 16  # Rows that are a power of two apart would compete for the same sets of the cache.


class _Guard(NamedTuple):
    condition: Value
    is_negated: bool


def split_into_phases(kernel: Operation, pauses: Sequence[Operation]) -> list[Operation]:
    """Each phase is an `scf.execute_region`. `pauses` are the barriers that order nothing."""
    return _Splitter(kernel, pauses).run()


class _Splitter:
    def __init__(self, kernel: Operation, pauses: Sequence[Operation]) -> None:
        self.kernel = kernel
        self.threads = prod(known_size(kernel, "block") or [MOST_THREADS])
        self.varying = varying_in_block(kernel)
        barriers = kernel.find("gpu.barrier")
        self.spanning = {op for barrier in barriers for op in barrier.ancestors()}
        self.waiting = {
            x.block for op in set(barriers) - set(pauses) for x in (op, *op.ancestors())
        }
        self.costs = self._repetition_costs()
        self.phases: dict[Operation, Sequence[_Guard]] = {}
        self.steering: list[Operation] = []  # The block's own ops that use values of phases.
        self.homes: dict[Value, Value] = {}
        self.originals: dict[Operation, list[Value]] = {}  # Operands, before any is fetched.
        self.kept_bytes = 0
        self.start = Builder(kernel.loc, Block())  # For the block's memory.
        self.of_block = set(kernel.body.args)

    def run(self) -> list[Operation]:
        for op in filter(is_workgroup_buffer, self.kernel.walk()):
            if op.operands:
                raise Unfit
            self.of_block.add(self.start.insert(op).result)
        allocas = self.kernel.find("memref.alloca", "llvm.alloca")
        plain = {op for op in allocas if op.name == "memref.alloca" and is_plain_buffer(op)}
        self._split(self.kernel.body, ())
        for op in allocas if len(self.phases) > 1 else ():
            (self._interleave if op in plain else self._set_apart)(op)
        self.originals = {x.op: x.op.operands for x in self.costs if x.op}
        for phase, guards in self.phases.items():
            self._connect(phase, guards)
        for op in self.steering:
            b = Builder.before(op)
            op.set_operands([self._fetch(x, b, b, {}) for x in op.operands])
        for op in reversed(self.start.block.ops()):
            self.kernel.body.insert(op, self.kernel.body.first)
        remove_dead_ops(self.kernel)
        return list(self.phases)

    def _repetition_costs(self) -> dict[Value, int]:
        """For each value that is to be computed again, how many ops that takes.

        Of those that vary, only integers and views that follow from ids are: they may be ramps.
        """
        costs: dict[Value, int] = {}
        for op in self.kernel.walk():
            if op.has("pure") and not op.regions:
                cost = 1 + sum(costs.get(value, 0) for value in op.operands)
                follows = all(x in costs or x not in self.varying for x in op.operands)
                for value in op.results if follows and cost <= _DEAREST_REPETITION else ():
                    if value not in self.varying or not t.is_float_like(value.type):
                        costs[value] = cost
        return costs

    # Control

    def _split(self, block: Block, guards: Sequence[_Guard]) -> None:
        done: Operation | None = None  # The last op that is the block's own.
        for op in block.ops()[:-1]:
            following = op.next
            if op.name == "gpu.barrier":
                self._enclose(done, op, guards)
                op.erase()
            elif op in self.spanning:
                self._pass_through_memory(op)
                marks = self._note_sides(op) if self._diverges(op) else []
                self._enclose(done, op, guards)
                if marks:
                    self._split_sides(op, marks, guards)
                else:
                    self._steer(op, guards)
            else:
                continue
            done = following and following.previous
        self._enclose(done, block.terminator, guards)

    def _enclose(
        self, after: Operation | None, before: Operation, guards: Sequence[_Guard]
    ) -> None:
        """Make a phase of the ops between two."""
        body = Block()
        while before.previous and before.previous is not after:
            body.insert(before.previous, body.first)
        if body.first:
            Builder(before.loc, body).op("scf.yield")
            phase = Builder.before(before).op("scf.execute_region", to=(), regions=[Region([body])])
            self.phases[phase] = guards

    def _diverges(self, op: Operation) -> bool:
        return not self.varying.isdisjoint(controls(op))

    def _pass_through_memory(self, op: Operation) -> None:
        """Let a structured op carry and yield nothing."""
        if op.name not in STRUCTURED or (op.has("loop") and self._diverges(op)):
            raise Unfit
        blocks = [block for region in op.regions for block in region.blocks]
        ends = [block.terminator for block in blocks]
        if op.name == "scf.if":
            self._route([op.results], [(end, "values") for end in ends])
        elif op.name == "scf.for":
            self._route([op.body.args[1:], op.results], [(op, "inits"), (ends[0], "values")])
            del op.body.args[1:]
            self.of_block.add(op.body.args[0])
        else:
            self._route([blocks[0].args], [(op, "inits"), (ends[1], "values")])
            self._route([blocks[1].args, op.results], [(ends[0], "values")])
            blocks[0].args, blocks[1].args = [], []
        op.results = []

    def _route(self, receivers: list[list[Value]], senders: list[tuple[Operation, str]]) -> None:
        homes = [self._new_home(value) for value in receivers[0]]
        for values in receivers:
            self.homes.update(zip(values, homes, strict=True))
        for sender, group in senders:
            b = Builder.before(sender)
            for value, home in zip(sender.group(group), homes, strict=True):
                b.op("memref.store", value, home, self._own_indices(b, home))
            sender.set_group(group, [])

    def _steer(self, op: Operation, guards: Sequence[_Guard]) -> None:
        self.steering.append(op.body.terminator if op.name == "scf.while" else op)
        for region in op.regions:
            for block in region.blocks:
                self._split(block, guards)

    def _note_sides(self, op: Operation) -> list[Value]:
        """Cells that say whether any thread takes each side of a branch."""
        b = Builder.before(op)
        marks = [self._allocate((), t.i1) for _ in op.regions]

        def mark(at: int) -> None:
            b.op("memref.store", emit.constant(b, 1, t.i1), marks[at])

        for each in marks:
            self.start.op("memref.store", emit.constant(self.start, 0, t.i1), each)
        emit.if_(b, op.operands[0], lambda: mark(0), lambda: mark(1))
        return marks

    def _split_sides(self, op: Operation, marks: list[Value], guards: Sequence[_Guard]) -> None:
        """Threads that do not wait at the barrier go first."""
        sides = [(at, block) for at, region in enumerate(op.regions) for block in region.blocks]
        if sum(block in self.waiting for _, block in sides) > 1:
            raise Unfit
        b = Builder.before(op)
        for at, block in sorted(sides, key=lambda side: side[1] in self.waiting):
            op.regions[at].take_blocks()
            is_taken = b("memref.load", marks[at])
            b.op("memref.store", emit.constant(b, 0, t.i1), marks[at])
            b.op("scf.if", is_taken, to=(), regions=[Region([block]), Region()])
            self._split(block, [*guards, _Guard(op.operands[0], bool(at))])
        op.erase()

    # Values

    def _allocate(self, shape: tuple[int | None, ...], element: Type, like: Type = t.i8) -> Value:
        is_data = t.is_number(t.scalar_of(element))
        if not is_data and not isinstance(element, t.MemRefType | t.ComplexType):
            raise Unfit
        type = t.MemRefType(shape, element, None, getattr(like, "space", None))
        self.kept_bytes += (type.count or 0) * (
            t.byte_size(element) if is_data else _DESCRIPTOR_BYTES
        )
        if self.kept_bytes > _MOST_KEPT_BYTES:
            raise Unfit
        memory = self.start("memref.alloca", to=type, **({"alignment": 256} if shape else {}))
        self.of_block.add(memory)
        return memory

    def _new_home(self, value: Value) -> Value:
        return self._allocate((self.threads,) if value in self.varying else (), value.type)

    def _own_indices(self, b: Builder, home: Value) -> list[Value]:
        return [b("mlirun.thread_number")] if t.as_memref(home.type).rank else []

    def _phase_of(self, op: Operation) -> Operation:
        return next(each for each in op.ancestors() if each in self.phases)

    def _interleave(self, alloca: Operation) -> None:
        """If several phases use a thread's buffer, put all threads' copies side by side."""
        buffer, type = alloca.result, t.as_memref(alloca.result.type)
        if any(self._phase_of(user) is not self._phase_of(alloca) for user in buffer.users):
            whole = self._allocate((*type.shape, self.threads + _PADDING), type.element)
            for user in list(buffer.users):
                number = Builder.before(user)("mlirun.thread_number")
                user.set_group("indices", [*user.group("indices"), number])
            alloca.replace_with([whole])

    def _set_apart(self, alloca: Operation) -> None:
        """Give each thread a part of a buffer of the block, since its address may go anywhere."""
        if alloca.name != "memref.alloca":
            raise Unfit
        type = t.as_memref(alloca.result.type)
        is_repeated = any(each.has("loop") for each in alloca.ancestors())
        if (
            is_repeated
            or type.layout
            or type.count is None
            or not t.is_number(t.scalar_of(type.element))
        ):
            raise Unfit
        size = type.count * t.byte_size(type.element)
        size += -size % max(alloca["alignment"] or 1, t.byte_size(type.element), 16)
        b = Builder.before(alloca)
        start = emit.arith(b, "muli", b("mlirun.thread_number"), size)
        view = b("memref.view", self._allocate((size * self.threads,), t.i8, type), start, to=type)
        self.varying.add(view)
        alloca.replace_with([view])

    def _connect(self, phase: Operation, guards: Sequence[_Guard]) -> None:
        """Put a phase under its guards, and fetch what it needs before it overwrites anything."""
        ops = phase.walk()[1:]
        own = {value for op in ops for value in op.own_values()}
        inner = phase.regions[0].take_blocks()[0]
        phase.regions[0].insert([Block() if guards else inner])
        outside, b = Builder.before(phase), Builder.at_start(phase.body, phase.loc)
        fetched: dict[Value, Value] = {}
        for guard in guards:
            condition = self._fetch(guard.condition, outside, b, fetched)
            condition = emit.arith(b, "xori", condition, 1) if guard.is_negated else condition
            body = inner if guard is guards[-1] else Block()
            b.op("scf.if", condition, to=(), regions=[Region([body]), Region()])
            b.op("scf.yield")
            b = Builder.at_start(body, phase.loc)
        for op in ops:
            if not own.issuperset(op.operands):
                op.set_operands(
                    [x if x in own else self._fetch(x, outside, b, fetched) for x in op.operands]
                )

    def _fetch(
        self, value: Value, outside: Builder, inside: Builder, fetched: dict[Value, Value]
    ) -> Value:
        if value in self.of_block:
            return value
        if value not in fetched:
            b, op = inside if value in self.varying else outside, value.op
            if value in self.costs and op is not None:
                source = self.originals[op]
                copy = op.clone({})
                copy.set_operands([self._fetch(x, outside, inside, fetched) for x in source])
                fetched.update(zip(op.results, b.insert(copy).results, strict=True))
            else:
                home = self._home(value)
                fetched[value] = b("memref.load", home, self._own_indices(b, home))
        return fetched[value]

    def _home(self, value: Value) -> Value:
        if value not in self.homes:
            assert value.op is not None
            home = self.homes[value] = self._new_home(value)
            b = Builder.after(value.op)
            b.op("memref.store", value, home, self._own_indices(b, home))
        return self.homes[value]
