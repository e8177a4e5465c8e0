"""Finding the barriers that need order only workgroup memory, which costs a GPU much less."""

from __future__ import annotations

from mlirun.ir.attributes import UNIT
from mlirun.ir.core import Operation
from mlirun.ir.effects import behind_views, effects_of, memrefs
from mlirun.passes.to_spirv.aliasing import is_shared

WORKGROUP_ONLY = "mlirun.workgroup_only"


def mark_workgroup_barriers(kernel: Operation) -> None:
    """Those that no access of other memory precedes, or that none follows."""
    described = zip(kernel.body.args, kernel["arg_attrs"] or (), strict=False)
    constant = {
        x for x, attrs in described if attrs.get("llvm.noalias") and attrs.get("llvm.readonly")
    }

    def is_access(op: Operation) -> bool:
        if effects_of(op) is None:
            return True
        used = () if op.has("pure") else memrefs(op.operands)
        return any(not is_shared(x.type) and behind_views(x) not in constant for x in used)

    ops = kernel.walk()
    accesses = [at for at, op in enumerate(ops) if is_access(op)]
    loops = {outer for at in accesses for outer in ops[at].ancestors() if outer.has("loop")}
    for at, op in enumerate(ops):
        is_between = bool(accesses) and accesses[0] < at < accesses[-1]
        if op.name == "gpu.barrier" and not is_between and loops.isdisjoint(op.ancestors()):
            op.attrs[WORKGROUP_ONLY] = UNIT
