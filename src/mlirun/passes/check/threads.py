"""Telling the checker which thread runs, and where threads meet."""

from __future__ import annotations

from mlirun.dialects.gpu import matrices
from mlirun.dialects.gpu.kernels import is_kernel
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.location import Location
from mlirun.passes import emit
from mlirun.passes.check.instrumenter import Instrumenter, Sites
from mlirun.passes.expand import gpu
from mlirun.passes.expand.matrices import expand_matrices
from mlirun.targets.cpu import checking


def expand_meetings(module: Operation, sites: Sites, lanes: int) -> set[Location]:
    """Leave only barriers and reads of a lane. Gives the places of those that order memory."""
    rw = Instrumenter(module, sites)
    for op in module.find("gpu.shuffle", "gpu.rotate"):
        rw.move_after(op)
        width = op["width"] if op.name == "gpu.rotate" else op.operand("width")
        message = "the shuffle is by or from a lane outside its width of {}, so it is not valid"
        rw.define_if(op.results[0], op.results[1], "barrier", message, width)
    fences = {op.loc for op in module.find(matrices.LOAD, matrices.STORE)}
    expand_matrices(module, lanes)
    gpu.SubgroupRewriter(module, lanes).run(gpu.SHUFFLES | gpu.REDUCTIONS)
    return fences


def instrument(module: Operation, sites: Sites, fences: set[Location]) -> None:
    rw = Instrumenter(module, sites)
    for op in rw.ops():
        rw.move_before(op)
        if op.name == "gpu.func" and is_kernel(op):
            first = op.body.first or op.body.terminator
            rw.move_before(first)
            rw.call_checker("start", rw.word(gpu.thread_number(rw, first)))
        elif op.name == "gpu.barrier":
            _barrier(rw, op)
        elif op.name == "mlirun.read_lane":
            _read_lane(rw, op, op.loc in fences)
        elif op.name == "gpu.printf":
            for value in op.operands:
                rw.use(value, "the output")


def _barrier(rw: Instrumenter, op: Operation) -> None:
    site = rw.site("barrier")

    def wait() -> Value:
        rw.call_checker("arrive", site)
        rw.insert(op)
        return rw.call_checker("must_wait", site, to=t.i1)

    rw.move_after(op)
    emit.while_(rw, [], wait, lambda: None)


def _read_lane(rw: Instrumenter, op: Operation, is_fence: bool) -> None:
    site = rw.site("this reads from lane {}, which is inactive", "barrier", (-1,))
    rw.call_checker("offer", site, rw.origin_of(op.operand("value")))
    rw.move_after(op)
    lane, fences = op.operand("lane"), rw.constant(is_fence, t.i1)
    origin = rw.call_checker("take", site, lane, fences, to=t.i32)
    rw.give_origin(op.result, emit.arith(rw, "maxui", origin, rw.origin_of(lane)))


def follow_switches(module: Operation) -> None:
    """In lowered kernels: another thread may have run wherever this one was suspended."""
    rw = Instrumenter(module)
    for start in module.find("llvm.call"):
        kernel = start.parent
        if start["callee"] == checking.PREFIX + "start" and kernel:
            for suspend in kernel.find("llvm.call_intrinsic"):
                if suspend["intrin"] == "llvm.coro.suspend":
                    (switch,) = suspend.result.users
                    for resumed in switch.successors[1:]:
                        rw.move_before(resumed.first or resumed.terminator)
                        rw.call_checker("resume", start.operands[0])
