"""Making `memref.copy` a linalg op where its data may be on a device."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.analysis.aliases import CALLER, Aliases
from mlirun.builders import tensors
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.effects import memrefs
from mlirun.passes.expand.linalg_sizes import assert_sizes_agree
from mlirun.passes.schedule.eligibility import is_parallel_work
from mlirun.targets.target import Target

_LAUNCHES = ("gpu.launch", "gpu.launch_func")


def as_linalg(
    copies: Sequence[Operation], aliases: Aliases, module: Operation, target: Target
) -> None:
    """On the CPU, that is for those which the C library cannot do in one piece."""
    work = (op for op in module.walk("gpu.module") if op.name in _LAUNCHES or is_parallel_work(op))
    used = [value for op in work for each in op.walk() for value in memrefs(each.operands)]
    on_device = aliases.sharing([CALLER, *used])
    for op in copies:
        types = [value.type for value in op.operands if isinstance(value.type, t.MemRefType)]
        if target.shares_memory:
            is_wanted = not all(type.is_contiguous for type in types)
        else:
            is_wanted = not on_device.isdisjoint(op.operands)
        if is_wanted and len(types) == 2:
            tensors.copy_in_kernel(Builder.before(op), *op.operands)
            assert op.previous is not None
            assert_sizes_agree(op.previous)
            op.erase()
