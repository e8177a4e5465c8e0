"""Finding the buffers that end with the call that allocates them, even if it fails."""

from __future__ import annotations

from mlirun.analysis.aliases import UNKNOWN, UNKNOWN_IN_KERNELS, Aliases
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.effects import allocation_kind, effects_of, memrefs
from mlirun.ir.interfaces import selected
from mlirun.passes.manager.base import Context, Pass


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
        if not kinds or any(each.name == "mlirun.own" for each in ops):
            return
        aliases = Aliases(op)
        kept = aliases.origins([UNKNOWN, UNKNOWN_IN_KERNELS])
        owned = [buffer for buffer in kinds if buffer not in kept]
        reached = aliases.derived(owned)
        for each in ops:
            effects = effects_of(each)
            for freed in memrefs(selected(each, effects.frees)) if effects else ():
                if freed in reached:
                    Builder.before(each).op("mlirun.disown", freed)
        for buffer in owned:
            assert buffer.op is not None
            Builder.after(buffer.op).op("mlirun.own", buffer, on_device=kinds[buffer] != "heap")
