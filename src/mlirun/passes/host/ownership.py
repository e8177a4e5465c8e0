"""Finding the buffers that end with the call that allocates them, even if it fails."""

from __future__ import annotations

from mlirun.analysis.aliases import UNKNOWN, UNKNOWN_IN_KERNELS, Aliases
from mlirun.dialects.gpu.host import token_of
from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import allocation_kind, effects_of, memrefs
from mlirun.ir.interfaces import selected
from mlirun.passes.manager.base import Context, Pass

# On a `gpu.alloc` and the `gpu.dealloc` in its block, if neither has tokens and nothing keeps the
# buffer. The runtime owns such a buffer without being told, and has a quicker way to provide it.
SCRATCH = "mlirun.scratch"


class OwnAllocations(Pass):
    """Tell the runtime of each buffer that the program keeps nowhere, until it is freed."""

    name = "mlirun-own-allocations"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        ops = op.walk("gpu.module")
        firsts = (each.result for each in ops if memrefs(each.results[:1]))
        kinds = {
            x: kind for x in firsts if (kind := allocation_kind(x)) in ("heap", "device", "shared")
        }
        if not kinds or any(each.name == "mlirun.own" or SCRATCH in each.attrs for each in ops):
            return
        aliases = Aliases(op)
        kept = aliases.origins([UNKNOWN, UNKNOWN_IN_KERNELS])
        # A bare pointer would lose the mark by which the runtime knows scratch.
        has_marks = not any("llvm.bareptr" in each.attrs for each in ops)
        owned = []
        for buffer in (x for x in kinds if x not in kept):
            pair = _scratch_pair(buffer) if has_marks and kinds[buffer] == "device" else []
            for each in pair:
                each.attrs[SCRATCH] = UNIT
            if not pair:
                owned.append(buffer)
        reached = aliases.derived(owned)
        for each in ops:
            effects = effects_of(each)
            for freed in memrefs(selected(each, effects.frees)) if effects else ():
                if freed in reached:
                    Builder.before(each).op("mlirun.disown", freed)
        for buffer in owned:
            assert buffer.op is not None
            Builder.after(buffer.op).op("mlirun.own", buffer, on_device=kinds[buffer] != "heap")


def _scratch_pair(buffer: Value) -> list[Operation]:
    """The ops that allocate and free it, if they qualify."""
    alloc, frees = buffer.op, [user for user in buffer.users if user.name == "gpu.dealloc"]
    if alloc is None or alloc.name != "gpu.alloc" or [x.block for x in frees] != [alloc.block]:
        return []
    pair = [alloc, *frees]
    return [] if any(token_of(each) or each.group("after") for each in pair) else pair
