"""MPI's accesses of a buffer, as those of a task that ends when its message is waited for."""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import effects_of, memrefs
from mlirun.ir.interfaces import selected
from mlirun.passes.check.instrumenter import Instrumenter, Sites
from mlirun.targets.cpu.checking import Event


def instrument(module: Operation, sites: Sites) -> None:
    rw = Instrumenter(module, sites)
    for op in rw.ops():
        if op.name.startswith("mpi."):
            rw.move_before(op)
            for number in (each for each in op.operands if each.type is t.i32):
                rw.use(number, "a call of MPI")
            if memrefs(op.operands):
                _start(rw, op)
            elif op.name == "mpi.wait":
                _await(rw, op.operands[0])


def _start(rw: Instrumenter, op: Operation) -> None:
    task, own = rw.tell(Event.FORK), rw.tell(Event.PAUSE)
    rw.tell(Event.RESUME, task)
    rw.tell(Event.MESSAGE)
    effects = effects_of(op)
    assert effects is not None
    if op.name not in ("mpi.recv", "mpi.irecv"):
        rw.touch_all("show", op.operands[0], "message's load", "a message")
    for memref in selected(op, effects.writes):
        rw.touch_all("show", memref, "message's store", None)
    rw.tell(Event.FINISH, task)
    rw.tell(Event.RESUME, own)
    rw.move_after(op)
    is_pending = bool(effects.views)
    future = op.results[-1] if is_pending else 0  # No request is 0.
    rw.tell(Event.PROMISE, task, future)
    if not is_pending:
        _await(rw, future)


def _await(rw: Instrumenter, future: Value | int) -> None:
    rw.tell(Event.RESUME, rw.tell(Event.PAUSE, future))
