"""Making a bad size an error, where only the running program knows it."""

from __future__ import annotations

from mlirun.dialects.memref.patterns import MAY_FAIL
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.core import Operation
from mlirun.passes.manager.base import Context, Pass

_SURELY_FITS = 2**48


class CheckSizes(Pass):
    """Assert that the operands of linalg ops agree, and keep allocations that may overflow."""

    name = "mlirun-check-sizes"

    def run(self, op: Operation, context: Context) -> None:
        for each in op.walk():
            if each.name in ("memref.alloc", "memref.alloca"):
                count = t.as_memref(each.result.type).count
                is_on_host = each.enclosing("gpu.launch", "gpu.module") is None
                if is_on_host and (count is None or count > _SURELY_FITS):
                    each.attrs[MAY_FAIL] = UNIT
            elif each.name.startswith("linalg.") and each.regions:
                from mlirun.passes.expand.linalg_sizes import assert_sizes_agree

                assert_sizes_agree(each)
