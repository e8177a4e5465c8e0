"""mbarriers, and the numbered barriers of part of a block.

Each is one word of workgroup memory, with the fields of `checking.BARRIER_FIELDS`. One thread of a
block runs at a time, so plain loads and stores can update it.
"""

from __future__ import annotations

from functools import reduce

from mlirun.builders import emit
from mlirun.builders.formula import Term, where
from mlirun.dialects.nvgpu.copies import barrier_id
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Region, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.emulate.emulator import WARPGROUP, Emulator, Number
from mlirun.passes.emulate.pauses import pause
from mlirun.passes.expand.gpu import thread_count, workgroup_global
from mlirun.targets.cpu import LANES, STUCK
from mlirun.targets.cpu.checking import BARRIER_FIELDS, Access, Awaited

PATTERNS = Patterns()

_MOST = 2**20 - 1  # Arrivals, or bytes, in one phase.
_NUMBERED = 16
_REDUCTIONS = {"popc": "add", "and": "and", "or": "or"}


class Barrier:
    def __init__(self, rw: Emulator, op: Operation, group: Value, id: Value, kind: Awaited) -> None:
        self.rw, self.group, self.id, self.kind = rw, group, id, kind
        self.address = rw.address(op, group, [id])

    def read(self, how: Access = Access.HIDDEN) -> dict[str, Term]:
        word = self.rw.term(self.rw.load(self.group, [self.id], how)).resized(t.index)
        fields = {x: word >> at & (1 << bits) - 1 for x, (at, bits) in BARRIER_FIELDS.items()}
        return fields | {"bytes": word.apply("arith.shrsi", BARRIER_FIELDS["bytes"][0])}

    def write(self, how: Access = Access.HIDDEN, **fields: Term) -> None:
        places = ((value, *BARRIER_FIELDS[name]) for name, value in fields.items())
        word = reduce(Term.__or__, ((x & (1 << bits) - 1) << at for x, at, bits in places))
        self.rw.store(word.resized(t.i64).value, self.group, [self.id], how)

    def advance(self, fields: dict[str, Term], arrivals: Number = 0, bytes: Number = 0) -> None:
        """Count arrivals, and bytes that are expected or, if negative, have landed."""
        rw = self.rw
        pending, bytes = fields["pending"] - rw.term(arrivals), fields["bytes"] + rw.term(bytes)
        rule = "a barrier's phase must get no more arrivals than its count"
        rw.require(pending >= 0, "barrier", rule, "this one has had its {}", fields["count"])
        rule = "an mbarrier must expect all the bytes that its copies bring"
        is_over = ~(pending > 0) & (bytes < 0)
        rw.require(~is_over, "byte-count", rule, "they bring {} more", -bytes)
        opens = ~(pending > 0) & ~(bytes > 0)
        self.write(
            count=fields["count"],
            pending=where(opens, fields["count"], where(pending > 0, pending, 0)),
            bytes=where(opens, 0, bytes),
            phase=fields["phase"] ^ opens.resized(t.index),
            is_unseen=fields["is_unseen"] | opens.resized(t.index),
        )
        if rw.checks:
            rw.when(opens, lambda: rw.tell("open", self.address))

    def _use(self) -> dict[str, Term]:
        fields = self.read(Access.BARRIER_USE)
        self.rw.require(
            fields["count"] > 0, "uninitialized", "an mbarrier must be initialised first"
        )
        return fields

    def arrive(self, arrivals: Number = 1, bytes: Number = 0) -> Term:
        """Gives the phase in which it did."""
        fields = self._use()
        self.rw.tell("release", self.address)
        self.advance(fields, arrivals, bytes)
        return fields["phase"]

    def land(self, bytes: Term) -> None:
        fields = self._use()
        is_fresh = fields["pending"].equals(fields["count"]) & fields["bytes"].equals(0)
        rule = "an mbarrier must expect all the bytes that its copies bring"
        found = "it has opened already, without these {}"
        self.rw.require(~(is_fresh & (fields["is_unseen"] > 0)), "byte-count", rule, found, bytes)
        self.advance(fields, bytes=-bytes)

    def notice(self) -> None:
        """The thread has seen a phase end."""
        self.write(Access.HIDDEN, **self.read() | {"is_unseen": self.rw.term(0)})
        self.rw.tell("acquire", self.address)

    def phase(self, how: Access = Access.HIDDEN) -> Term:
        return self.read(how)["phase"]

    def wait(self, phase: Term, how: Access = Access.HIDDEN) -> None:
        """Until that phase is over. `how` is for the first look."""
        rw = self.rw

        def give_way(flags: Value, _: Value) -> list[Value]:
            pause(rw, rw.checks, flags, self.kind, self.address.value, self.id)
            return rw.values([STUCK, self.phase()])

        start = rw.values([0, self.phase(how)])
        emit.while_(rw, start, lambda _, now: rw.term(now).equals(phase).value, give_way)
        self.notice()


class _WarpBarrier(Barrier):
    """One that needs no initialisation. A further word counts its phases, so no wait misses one."""

    def __init__(self, rw: Emulator, op: Operation, kind: Awaited, number: Term) -> None:
        kernel = op.enclosing("gpu.func")
        assert kernel is not None
        if (kernel, kind) not in rw.made:
            with rw.at(kernel.body, kernel.body.first):
                type = t.MemRefType((2 * _NUMBERED,), t.i64)
                rw.made[kernel, kind] = words = workgroup_global(rw, op, f"__{kind}s", type)
                zero, is_first = emit.constant(rw, 0, t.i64), rw.thread(op).equals(0)
                count = where(is_first, rw.term(2 * _NUMBERED), 0)
                rw.each(count, lambda at: rw.store(zero, words, [at], Access.HIDDEN))
        super().__init__(rw, op, rw.made[kernel, kind], (number & _NUMBERED - 1).value, kind)
        self._counter = [rw.term(self.id) + _NUMBERED]

    def phase(self, how: Access = Access.HIDDEN) -> Term:
        return self.rw.term(self.rw.load(self.group, self._counter, how)).resized(t.index)

    def arrive_as_warp(self, threads: Term, orders: bool) -> Term:
        """As on a card, a warp counts for 32 of the `threads`. Gives the phase."""
        rw = self.rw
        is_last = (rw.meet("all" if orders else "") >> rw.term(rw.lane())).equals(1)
        phase = self.phase()

        def arrive() -> None:
            fields = self.read()
            is_first = fields["pending"].equals(fields["count"])
            known = where(is_first, threads, fields["count"])
            rule = "all that meet at a barrier must give the same number of threads"
            found = "this gives {} after {}"
            rw.require(known.equals(threads), "barrier", rule, found, threads, known)
            if orders:
                rw.tell("release", self.address)
            pending = where(is_first, threads, fields["pending"])
            self.advance(fields | {"count": known, "pending": pending}, LANES)
            after = phase + pending.equals(LANES).resized(t.index)
            rw.store(after.resized(t.i64).value, self.group, self._counter, Access.HIDDEN)

        rw.when(is_last, arrive)
        return phase


def mbarrier(rw: Emulator, op: Operation) -> Barrier:
    return Barrier(rw, op, op.operand("barriers"), barrier_id(op), Awaited.MBARRIER)


def _count(rw: Emulator, op: Operation, what: str, least: int) -> Term:
    count = rw.term(op.operand("count"))
    rule = f"an mbarrier counts from {least} to {_MOST} {what}"
    kind = "byte-count" if what == "bytes" else "barrier"
    rw.require((count - least).compare("ule", _MOST - least), kind, rule, "this gives {}", count)
    return count


@PATTERNS("nvgpu.mbarrier.create")
def _create(rw: Emulator, op: Operation) -> Value:
    name = rw.symbols.around(op).fresh_name("__mbarrier")
    return workgroup_global(rw, op, name, t.as_memref(op.result.type))


@PATTERNS("nvgpu.mbarrier.init")
def _initialize(rw: Emulator, op: Operation) -> None:
    def write() -> None:
        count = _count(rw, op, "arrivals", least=1)
        mbarrier(rw, op).write(Access.BARRIER_INIT, count=count, pending=count)

    rw.when(op.optional("predicate"), write)
    rw.keep_in_step()


@PATTERNS("nvgpu.mbarrier.arrive", "nvgpu.mbarrier.arrive.nocomplete")
def _arrive(rw: Emulator, op: Operation) -> Value:
    barrier = mbarrier(rw, op)
    if op.name.endswith("arrive"):
        return barrier.arrive().resized(t.i64).value
    phase = barrier.arrive(_count(rw, op, "arrivals", least=1))
    rw.require(barrier.phase().equals(phase), "barrier", "this must not end the phase")
    return phase.resized(t.i64).value


@PATTERNS("nvgpu.mbarrier.arrive.expect_tx")
def _expect(rw: Emulator, op: Operation) -> None:
    rw.when(
        op.optional("predicate"), lambda: mbarrier(rw, op).arrive(1, _count(rw, op, "bytes", 0))
    )


@PATTERNS("nvgpu.mbarrier.test.wait")
def _test(rw: Emulator, op: Operation) -> Value:
    barrier, phase = mbarrier(rw, op), rw.term(op.operand("token")).resized(t.index)
    is_over = ~barrier.phase(Access.BARRIER_USE).equals(phase)
    rw.when(is_over, barrier.notice)
    return is_over.value


@PATTERNS("nvgpu.mbarrier.try_wait.parity")
def _wait(rw: Emulator, op: Operation) -> None:
    mbarrier(rw, op).wait(rw.term(op.operand("phase")).resized(t.index), Access.BARRIER_USE)


def meet_warpgroup(rw: Emulator, op: Operation) -> None:
    """Wait for the other three warps. It orders none of their accesses."""
    barrier = _WarpBarrier(rw, op, Awaited.WARPGROUP, rw.thread(op) >> WARPGROUP.bit_length() - 1)
    barrier.wait(barrier.arrive_as_warp(rw.term(WARPGROUP), orders=False))


@PATTERNS("nvvm.barrier0")
def _whole_block(rw: Emulator, op: Operation) -> None:
    rw.op("gpu.barrier")


@PATTERNS("nvvm.barrier", "nvvm.barrier.arrive")
def _numbered(rw: Emulator, op: Operation) -> Value | None:
    id, threads = op.optional("id"), op.optional("threads")
    if op.results and threads:
        raise op.error("with a reduction can run on the CPU device only for the whole block")
    if op.results:
        votes = (~rw.term(op.operand("predicate")).equals(0)).resized(t.i32)
        return rw(
            "gpu.all_reduce", votes.value, regions=[Region()], op=_REDUCTIONS[op["reductionOp"]]
        )
    if not id and not threads:
        rw.op("gpu.barrier")
        return None
    number = rw.term(id or 0).resized(t.index)
    every = rw.term(thread_count(rw, op)) + (LANES - 1) & -LANES
    count = rw.term(threads).resized(t.index) if threads else every
    is_valid = number.compare("ult", _NUMBERED) & (count & LANES - 1).equals(0) & (count > 0)
    rule = f"a barrier needs an id below {_NUMBERED}, and a multiple of {LANES} threads"
    rw.require(is_valid, "barrier", rule, "this has the id {} and {} threads", number, count)
    barrier = _WarpBarrier(rw, op, Awaited.BARRIER, number)
    phase = barrier.arrive_as_warp(count, orders=True)
    if op.name == "nvvm.barrier":
        barrier.wait(phase)
        rule = "no more threads may meet at a barrier than the number that it is given"
        rw.require(barrier.phase().equals(phase + 1), "barrier", rule, "more than {} do", count)
    return None
