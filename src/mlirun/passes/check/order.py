"""Telling the checker what tokens, waits and tasks order.

Afterwards each queued op blocks, and a gpu token is the checker's number for what it stands for.
"""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.builders.memrefs import for_each_index, sizes_of
from mlirun.dialects.gpu import launch
from mlirun.dialects.gpu.attributes import TOKEN
from mlirun.dialects.gpu.host import token_of
from mlirun.dialects.llvm.types import ptr
from mlirun.ir.core import Operation, Value
from mlirun.passes.check.instrumenter import Instrumenter, Word
from mlirun.passes.manager.base import Context, Pass
from mlirun.targets.cpu.checking import Event

_LAUNCHES = ("gpu.launch", "gpu.launch_func")
_QUEUED = (*_LAUNCHES, "gpu.memcpy", "gpu.memset", "gpu.dealloc")
_AWAITS = ("async.await", "async.await_all", "async.runtime.await")
_NEW_FUTURES = ("async.create_group", "async.runtime.create_group", "async.runtime.create")


class CheckOrder(Pass):
    """Report queued ops, waits and tasks. It runs before copies and fills can become kernels."""

    name = "mlirun-check-order"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        rw = Instrumenter(op)
        for each in rw.ops():
            if each.name.startswith(("gpu.", "async.")) and not each.enclosing("gpu.launch"):
                rw.move_before(each)
                (_order_on_device if each.name.startswith("gpu.") else _order_tasks)(rw, each)


def _order_on_device(rw: Instrumenter, op: Operation) -> None:
    if op.name in _QUEUED:
        _queue(rw, op)
    elif op.name in ("gpu.wait", "gpu.alloc"):
        if token_of(op):
            _drop_tokens(rw, op, rw.tell(Event.JOIN, *op.group("after")))
        elif op.name == "gpu.wait" or op.group("after"):
            rw.tell(Event.WAIT, *op.group("after"))
            op.set_group("after", [])
        if op.name == "gpu.wait":
            op.erase()
    elif op.name in ("gpu.host_register", "gpu.host_unregister", "gpu.set_default_device"):
        op.erase()


def _drop_tokens(rw: Instrumenter, op: Operation, number: Value) -> None:
    op.set_group("after", [])
    if token := token_of(op):
        token.replace_uses(rw.cast(rw("llvm.inttoptr", number, to=ptr), TOKEN))
        op.results.pop()


def _queue(rw: Instrumenter, op: Operation) -> None:
    sizes: Sequence[Word] = [0] * 6
    if op.name in _LAUNCHES:
        sizes = extents = launch.sizes(op, "grid") + launch.sizes(op, "block")
        for size in extents:
            rw.use(size, "the size of a launch")
    rw.tell(Event.QUEUE, int(token_of(op) is None), *sizes, *op.group("after"))
    rw.move_after(op)
    _drop_tokens(rw, op, rw.tell(Event.DONE))
    rw.move_before(op)
    if op.name == "gpu.memcpy":
        rw.op("memref.copy", op.operand("src"), op.operand("dst"))
        op.erase()
    elif op.name == "gpu.memset":
        value, target = op.operand("value"), op.operand("dst")
        for_each_index(
            rw, sizes_of(rw, target), lambda at: rw.op("memref.store", value, target, at)
        )
        op.erase()


def _order_tasks(rw: Instrumenter, op: Operation) -> None:
    """Other tasks may run during some ops, so the code after one says who goes on."""
    if op.name == "async.execute":
        task, own = rw.tell(Event.FORK, *op.operands), rw.tell(Event.PAUSE)
        with rw.at(op.body, op.body.first):
            rw.tell(Event.RESUME, task)
        with rw.at(op.body, op.body.terminator):
            rw.tell(Event.FINISH, task)
        rw.move_after(op)
        rw.tell(Event.RESUME, own)
        rw.tell(Event.PROMISE, task, *op.results)
    elif op.name in _AWAITS or op.name == "async.runtime.set_available":
        if op.name not in _AWAITS:
            rw.tell(Event.FULFIL, op.operands[0])
        own = rw.tell(Event.PAUSE, op.operands[0])
        rw.move_after(op)
        rw.tell(Event.RESUME, own)
    elif op.name.endswith(".add_to_group"):
        rw.tell(Event.GROUP, *op.operands)
    elif op.name in _NEW_FUTURES:
        rw.move_after(op)
        rw.tell(Event.PROMISE, 0, op.result)
    elif op.name.startswith("async.coro."):
        raise op.error("cannot be checked; check the program before its tasks are lowered")
