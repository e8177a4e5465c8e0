"""Compiling the `spirv.module`s that a program brings along."""

from __future__ import annotations

from mlirun.ir.core import Operation
from mlirun.passes.kernels.binary import ModuleToBinary
from mlirun.passes.kernels.lowered import spirv_in
from mlirun.passes.manager.base import Context, Nested, Pass, run_steps


class SerializeSpirvModules(Pass):
    """Turn each gpu.module that holds a spirv.module into a gpu.binary."""

    name = "mlirun-serialize-spirv-modules"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        for module in op.body.ops():
            if inner := spirv_in(module):
                _serialise(module, inner, context)


def _serialise(module: Operation, inner: Operation, context: Context) -> None:
    from mlirun.passes.to_spirv.abi import LowerAbiAttributes, UpdateVce
    from mlirun.passes.to_spirv.passes import AttachTarget

    if not inner.find("spirv.EntryPoint") or inner["vce_triple"] is None:
        run_steps([Nested("spirv.module", [LowerAbiAttributes(), UpdateVce()])], module, context)
    if not module["targets"]:
        vce = inner["vce_triple"]
        target = AttachTarget(
            ver="v{}.{}".format(*vce.version), caps=vce.capabilities, exts=vce.extensions
        )
        target.run(module, context)
    ModuleToBinary().compile(module, context)
