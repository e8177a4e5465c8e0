"""Stopped threads that still reach every barrier.

OpenCL needs the whole block at a barrier, and CPU drivers take one thread's path for all. So a
thread that stops goes on idly: it touches no memory, except to learn the way to the next barrier.
"""

from __future__ import annotations

from mlirun.analysis.flow import controls, needed_for
from mlirun.builders import emit
from mlirun.builders.blocks import skip_unless
from mlirun.dialects.gpu.device import SUBGROUP_OPS
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.passes.to_spirv.memref_groups import ACCESSES


def idle_instead_of_exiting(kernel: Operation) -> None:
    exits = kernel.find("mlirun.exit_thread")
    meetings = kernel.find("gpu.barrier", "gpu.all_reduce", *SUBGROUP_OPS)
    if not exits or not meetings:
        return
    around = {outer for op in meetings for outer in op.ancestors()}
    needed = needed_for(kernel, [value for op in around for value in controls(op)])
    silenced = [
        op
        for op in kernel.find(*ACCESSES, "scf.for", "scf.while")
        if op not in around and needed.isdisjoint(op.results) and not op.enclosing("gpu.all_reduce")
    ]
    b = Builder.at_start(kernel.body, kernel.loc)
    is_running = b("memref.alloca", to=t.MemRefType((), t.i1))
    b.op("memref.store", emit.constant(b, 1, t.i1), is_running)
    for op in exits:
        b = Builder.before(op)
        b.op("memref.store", emit.constant(b, 0, t.i1), is_running)
        op.erase()
    for op in silenced:
        (_end_loop_unless if op.name == "scf.while" else _skip_unless)(op, is_running)


def _end_loop_unless(loop: Operation, flag: Value) -> None:
    exit = loop.body.terminator
    b = Builder.before(exit)
    exit.set_group("condition", [emit.arith(b, "andi", exit.operands[0], b("memref.load", flag))])


def _skip_unless(op: Operation, flag: Value) -> None:
    b = Builder.after(op)
    skip_unless(b, op, b("memref.load", flag))
