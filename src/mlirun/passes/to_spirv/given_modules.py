"""Compiling the `spirv.module`s that a program brings along."""

from __future__ import annotations

from mlirun.dialects.gpu.kernels import is_kernel
from mlirun.ir.core import Operation
from mlirun.ir.symbols import name_of
from mlirun.passes.kernels.binary import ModuleToBinary
from mlirun.passes.kernels.lowered import spirv_in
from mlirun.passes.manager.base import Context, Nested, Pass, run_steps
from mlirun.syntax.functions import has_body


class NestSpirvModules(Pass):
    """Where a gpu.module has only stubs for a spirv.module beside it, move that one inside."""

    name = "mlirun-nest-spirv-modules"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        given = [each for each in op.body.ops() if each.name == "spirv.module"]
        for module in op.body.ops() if given else ():
            if module.name == "gpu.module" and not spirv_in(module):
                _nest(module, given)


def _nest(module: Operation, given: list[Operation]) -> None:
    stubs = {name_of(x) for x in module.body.ops() if is_kernel(x) and _is_stub(x)}
    suiting = [x for x in given if any(name_of(f) in stubs for f in x.find("spirv.func"))]
    named = [x for x in suiting if x["sym_name"] == f"__spv__{name_of(module)}"]
    if len(found := named or suiting) > 1:
        raise module.error(
            f"has stubs for several spirv.modules; name the right one '@__spv__{name_of(module)}'"
        )
    if found:
        module.body.insert(found[0], module.body.first)
        given.remove(found[0])


def _is_stub(kernel: Operation) -> bool:
    return not has_body(kernel) or (
        kernel.body.first is kernel.body.last and not kernel.body.terminator.successors
    )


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
