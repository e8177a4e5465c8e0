"""Telling the checker which thread runs, and where threads meet."""

from __future__ import annotations

from collections.abc import Mapping

from mlirun.analysis.calls import reached_functions
from mlirun.builders import emit
from mlirun.dialects.gpu import matrices
from mlirun.dialects.gpu.kernels import is_kernel
from mlirun.dialects.mlirun import ORDERS
from mlirun.ir import types as t
from mlirun.ir.attributes import StringAttr
from mlirun.ir.cfg import predecessors, reverse_postorder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.symbols import Symbols
from mlirun.passes.check.accesses import ATOMICS
from mlirun.passes.check.instrumenter import Instrumenter, Sites
from mlirun.passes.expand import gpu
from mlirun.passes.expand.matrices import expand_matrices
from mlirun.support.location import Location
from mlirun.targets.cpu import EMULATES, checking

_STRICT = (matrices.LOAD, matrices.STORE, "gpu.all_reduce")


def expand_meetings(module: Operation, sites: Sites, lanes: int) -> set[Location]:
    """Leave only barriers and reads of a lane. Gives the places of the *strict* ones.

    Such a barrier needs every thread of the block, and such a read of a lane orders stores too.
    """
    rw = Instrumenter(module, sites)
    for op in module.find("gpu.shuffle", "gpu.rotate"):
        rw.move_after(op)
        width = op["width"] if op.name == "gpu.rotate" else op.operand("width")
        message = "the shuffle is by or from a lane outside its width of {}, so it is not valid"
        rw.define_if(op.results[0], op.results[1], "barrier", message, width)
    strict = {op.loc for op in module.find(*_STRICT)}
    expand_matrices(module, lanes)
    gpu.SubgroupRewriter(module, lanes).run(gpu.SHUFFLES | gpu.REDUCTIONS)
    return strict


def abilities(module: Operation, releases: bool) -> dict[Operation, int]:
    """For each kernel, the ways in which its threads can be ordered besides barriers."""
    symbols, found = Symbols(), {}
    for kernel in filter(is_kernel, module.find("gpu.func")):
        code = [kernel, *reached_functions([kernel], symbols)]
        found[kernel] = (
            checking.MEETS_IN_SUBGROUPS * bool(kernel.find("mlirun.read_lane"))
            | checking.USES_AGENTS * (EMULATES in kernel.attrs)
            | checking.HANDS_OVER * (releases and any(each.find(*ATOMICS) for each in code))
        )
    return found


def instrument(
    module: Operation, sites: Sites, strict: set[Location], kernels: Mapping[Operation, int]
) -> None:
    rw = Instrumenter(module, sites)
    for op in rw.ops():
        rw.move_before(op)
        if op in kernels:
            _barriers(rw, op.regions[0], strict)
            first = op.body.first or op.body.terminator
            rw.move_before(first)
            rw.call_checker("start", rw.word(gpu.thread_number(rw, first)), kernels[op], to=t.i64)
        elif op.name == "mlirun.read_lane":
            _read_lane(rw, op, op.loc in strict)
        elif ORDERS in op.attrs:
            _order_lanes(rw, op)
        elif op.name == "gpu.printf":
            for value in op.operands:
                rw.use(value, "the output")


def _barriers(rw: Instrumenter, region: Region, strict: set[Location]) -> int:
    """Instrument each, and the first work after it. Gives the site of the last, or else 0."""
    blocks = reverse_postorder(region.blocks[:1])
    before, last = predecessors(blocks), dict[Block, int]()
    repeats = region.op is not None and region.op.has("loop")
    for block in blocks:
        last[block] = skipped = max((last.get(each, 0) for each in before[block]), default=0)
        for op in block.ops():
            rw.move_before(op)
            is_work = repeats if op.has("terminator") else not op.has("pure")
            if skipped and is_work and not _is_bookkeeping(op):
                rw.call_checker("reach", skipped)
                skipped = 0
            if op.name == "gpu.barrier":
                last[block] = _barrier(rw, op, needs_all=op.loc in strict)
            elif inner := max((_barriers(rw, each, strict) for each in op.regions), default=0):
                last[block] = skipped = inner
    return max(last.values(), default=0)


def _is_bookkeeping(op: Operation) -> bool:
    return op.props.get("callee") == checking.PREFIX + "pop"


def _barrier(rw: Instrumenter, op: Operation, needs_all: bool) -> int:
    site = rw.site("barrier")

    def wait() -> Value:
        rw.call_checker("arrive", site)
        rw.insert(op)
        return rw.call_checker("must_wait", site, rw.constant(needs_all, t.i1), to=t.i1)

    rw.move_after(op)
    emit.while_(rw, [], wait, lambda: None)
    return site


def _read_lane(rw: Instrumenter, op: Operation, is_fence: bool) -> None:
    site = rw.site("this reads from lane {}, which is inactive", "barrier", (-1,))
    rw.call_checker("offer", site, rw.origin_of(op.operand("value")))
    rw.move_after(op)
    lane, fences = op.operand("lane"), rw.constant(is_fence, t.i1)
    origin = rw.call_checker("take", site, lane, fences, to=t.i32)
    rw.give_origin(op.result, emit.arith(rw, "maxui", origin, rw.origin_of(lane)))


def _order_lanes(rw: Instrumenter, op: Operation) -> None:
    site, fences = rw.site("subgroup op"), op.attrs[ORDERS] == StringAttr("all")
    rw.call_checker("offer", site, rw.constant(0, t.i32))
    rw.move_after(op)
    lane = emit.resize(rw, rw("gpu.lane_id"), t.i32)
    rw.call_checker("take", site, lane, rw.constant(fences, t.i1), to=t.i32)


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
                        rw.call_checker("resume", start.operands[0], start.result)
