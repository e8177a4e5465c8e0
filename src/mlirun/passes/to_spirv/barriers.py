"""Finding the barriers that need order only workgroup memory, which costs a GPU much less."""

from __future__ import annotations

from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import behind_views, effects_of, is_passive, memrefs
from mlirun.passes.to_spirv.memref_groups import is_shared

WORKGROUP_ONLY = "mlirun.workgroup_only"


def mark_workgroup_barriers(kernel: Operation) -> None:
    """Those that no access of other memory precedes, or that none follows, or that can wait."""
    described = zip(kernel.body.args, kernel["arg_attrs"] or (), strict=False)
    constant = {
        x for x, attrs in described if attrs.get("llvm.noalias") and attrs.get("llvm.readonly")
    }

    def is_access(op: Operation) -> bool:
        if effects_of(op) is None:
            return True
        used = () if op.has("pure") else memrefs(op.operands)
        return any(_may_be_in_buffer(x) and behind_views(x) not in constant for x in used)

    ops = kernel.walk()
    accesses = [at for at, op in enumerate(ops) if is_access(op)]
    loops = {outer for at in accesses for outer in ops[at].ancestors() if outer.has("loop")}
    for at, op in enumerate(ops):
        is_between = bool(accesses) and accesses[0] < at < accesses[-1]
        if op.name == "gpu.barrier" and not is_between and loops.isdisjoint(op.ancestors()):
            op.attrs[WORKGROUP_ONLY] = UNIT
    _order_reads_once(kernel, {ops[at] for at in accesses})


def _may_be_in_buffer(memref: Value) -> bool:
    return not is_shared(memref.type) and not behind_views(memref).made_by("memref.alloca")


def _order_reads_once(kernel: Operation, accesses: set[Operation]) -> None:
    """Until a kernel first writes a buffer, its barriers only keep reads ahead of later writes.

    One more barrier just before that write does the same. So the main loop of a tiled product need
    not wait at each barrier for the loads of its next tile.
    """
    if kernel.find("mlirun.exit_thread"):  # Some threads might not reach the new barrier.
        return
    barriers: list[Operation] = []
    for statement in kernel.body.ops():
        ops = statement.walk()
        if not all(is_passive(op) for op in ops if op in accesses):
            if not any(op.enclosing("scf.for", "scf.while") for op in barriers):
                return
            Builder.before(statement).op("gpu.barrier")
            break
        barriers += [x for x in ops if x.name == "gpu.barrier" and WORKGROUP_ONLY not in x.attrs]
    for op in barriers:
        op.attrs[WORKGROUP_ONLY] = UNIT
