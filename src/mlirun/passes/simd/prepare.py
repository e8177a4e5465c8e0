"""Reducing a kernel to structured control flow and the ops that can be widened."""

from __future__ import annotations

from mlirun.analysis.flow import affected_by, controls
from mlirun.analysis.uniformity import is_workgroup_buffer
from mlirun.builders import emit
from mlirun.builders.atomics import update_plainly
from mlirun.builders.blocks import copy_body
from mlirun.dialects.gpu import kernels
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.dialects.gpu.ids import AXES
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.folding import known_integer
from mlirun.ir.rewrite import KEEP, Patterns, Replacement, Rewriter
from mlirun.ir.symbols import Symbols
from mlirun.passes.control.structurize import structurize
from mlirun.passes.expand import arith, gpu, math
from mlirun.passes.manager.base import Context
from mlirun.passes.simd import Unfit
from mlirun.passes.simd.exits import remove_exits
from mlirun.passes.simd.varying import SUBGROUP_OPS, is_opaque
from mlirun.passes.simplify.fold_aliases import FoldMemRefAliasOps
from mlirun.passes.simplify.inline import inline_call
from mlirun.support.errors import CompileError
from mlirun.syntax.functions import has_body
from mlirun.targets.cpu import LANES
from mlirun.targets.target import Target

MOST_OPS = 4000  # LLVM would take too long over more.

_EXPANSIONS = Patterns(
    arith.DIVISIONS | arith.EXTENDED | arith.INDEX | arith.AFFINE | math.MATH
    | gpu.IDS | gpu.SHUFFLES | gpu.REDUCTIONS
)  # fmt: skip
del _EXPANSIONS["gpu.lane_id"], _EXPANSIONS["gpu.subgroup_id"]


class _Expander(gpu.SubgroupRewriter):
    def __init__(self, kernel: Operation, symbols: Symbols) -> None:
        super().__init__(kernel, LANES)
        self.symbols = symbols
        self.block_size = kernels.known_size(kernel, "block")
        self.pauses: list[Operation] = []


def simplify(kernel: Operation, symbols: Symbols) -> None:
    """Leave no calls, branches or private attributions, and fewer views."""
    _inline_calls(kernel, symbols)
    if any(op.name.startswith("gpu.subgroup_mma") for op in kernel.walk()):
        raise Unfit
    workgroup, private = kernels.buffers_of(kernel)
    for buffer in private:
        buffer.replace_uses(
            Builder.at_start(kernel.body, kernel.loc)("memref.alloca", to=buffer.type)
        )
    del kernel.body.args[len(kernel["function_type"].inputs) + len(workgroup) :]
    kernel.props.pop("private_attrib_attrs", None)
    FoldMemRefAliasOps().run(kernel, Context())
    _structurize(kernel)
    _refuse_waiting(kernel)


def expand(kernel: Operation, symbols: Symbols, target: Target) -> list[Operation]:
    """Gives the barriers that it adds although they order nothing."""
    expander = _Expander(kernel, symbols)
    expander.run(_EXPANSIONS)
    _structurize(kernel)
    if len(kernel.walk()) > MOST_OPS:
        raise Unfit
    remove_exits(kernel)
    Rewriter(kernel).run(_WITHIN_A_BLOCK, for_created={})
    if any(op.name.startswith("math.") for op in kernel.walk()):
        from mlirun.passes.expand.maths.for_lanes import write_out_functions

        write_out_functions(kernel, target)
    return expander.pauses


def _inline_calls(kernel: Operation, symbols: Symbols) -> None:
    """Recursion ends at the limit on size."""
    size, table = len(kernel.walk()), symbols.around(kernel)
    while size <= MOST_OPS:
        pairs = [(call, table.get(call["callee"])) for call in kernel.find("func.call")]
        defined = [(call, callee) for call, callee in pairs if callee and has_body(callee)]
        if not defined:
            return
        for call, callee in defined:
            size += len(callee.walk())
            if size <= MOST_OPS:
                inline_call(call, callee)
    raise Unfit


def _structurize(kernel: Operation) -> None:
    try:
        structurize(kernel)
    except CompileError:
        raise Unfit from None


def _refuse_waiting(kernel: Operation) -> None:
    """A thread that spins on a lock would wait for ever for another of its gang."""
    loops = kernel.find("scf.while")
    if loops:
        harmless = ("gpu.", "memref.alloca", *SUBGROUP_OPS)
        signals = [x for x in kernel.walk() if is_opaque(x) and not x.name.startswith(harmless)]
        signals += kernel.find("llvm.load")
        signalled = affected_by(kernel, (value for op in signals for value in op.results))
        for loop in loops:
            is_steered = not signalled.isdisjoint(controls(loop)) or loop.find("memref.alloca")
            if is_steered and any(loop in op.ancestors() for op in signals):
                raise Unfit


@_EXPANSIONS("gpu.block_dim", "gpu.thread_id")
def _known_in_block(rw: _Expander, op: Operation) -> Replacement:
    size = rw.block_size and rw.block_size[AXES.index(op["dimension"])]
    if size and op.name == "gpu.block_dim":
        return emit.constant(rw, size)
    return emit.constant(rw, 0) if size == 1 else KEEP


@_EXPANSIONS("gpu.shuffle")
def _shuffle(rw: _Expander, op: Operation) -> Replacement:
    gpu.check_width(op, known_integer(op.operand("width")), LANES)
    return KEEP


@_EXPANSIONS("gpu.all_reduce")
def _all_reduce(rw: _Expander, op: Operation) -> Replacement:
    """A barrier gives it a phase of its own, so the work before it may use any gang width."""
    rw.pauses.append(rw.op("gpu.barrier"))
    return gpu.REDUCTIONS[op.name](rw, op)


@_EXPANSIONS("ub.poison")
def _poison(rw: Rewriter, op: Operation) -> Replacement:
    """Zero, since widening may branch on a value that the program itself never tests."""
    return emit.constant(rw, 0, op.result.type) if t.is_number(op.result.type) else KEEP


@_EXPANSIONS("scf.index_switch")
def _switch(rw: Rewriter, op: Operation) -> list[Value]:
    def choose(at: int) -> list[Value]:
        if at == len(op["cases"]):
            return copy_body(rw, op.regions[0].blocks[0])
        matches = emit.compare(rw, "eq", op.operands[0], op["cases"][at])
        body = op.regions[at + 1].blocks[0]
        return emit.if_(rw, matches, lambda: copy_body(rw, body), lambda: choose(at + 1))

    return choose(0)


_WITHIN_A_BLOCK = Patterns({"ub.poison": _poison})


@_WITHIN_A_BLOCK("memref.atomic_rmw", "memref.generic_atomic_rmw")
def _plain_update(rw: Rewriter, op: Operation) -> Replacement:
    """Only one processor runs a block, so its own memory needs no atomic instruction."""
    if not is_workgroup(op.operand("memref").type):
        return KEEP
    body = Block()
    with rw.at(body):
        rw.op("scf.yield", [update_plainly(rw, op)])
    return rw("scf.execute_region", to=op.result.type, regions=[Region([body])])


@_WITHIN_A_BLOCK("memref.dealloc")
def _workgroup_deallocation(rw: Rewriter, op: Operation) -> Replacement:
    allocation = op.operands[0].op
    return None if allocation and is_workgroup_buffer(allocation) else KEEP
