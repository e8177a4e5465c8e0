"""LLVM IR and objects for other tools, complete with their data and declarations."""

from __future__ import annotations

from mlirun.ir.attributes import StringAttr
from mlirun.ir.core import Operation
from mlirun.targets.llvm import backend
from mlirun.targets.llvm.blame import finding_culprit
from mlirun.targets.llvm.host import StandaloneWriter
from mlirun.targets.llvm.module import ModuleWriter


def translate(module: Operation) -> bytes:
    writer, triple = _writer(module)
    stated = module.attrs.get("llvm.target_triple")
    machine = backend.Machine(stated.value if isinstance(stated, StringAttr) else triple)
    text = writer.text()
    with finding_culprit(writer, machine):
        return backend.compile_ir(text, machine, ("llvm",), loc=module.loc, optimises=False)["llvm"]


def host_object(module: Operation, level: int) -> bytes:
    writer, machine = StandaloneWriter(module), backend.this_machine()
    text = writer.text()
    with finding_culprit(writer, machine):
        return backend.compile_ir(text, machine, level=level, loc=module.loc)["object"]


def _writer(module: Operation) -> tuple[ModuleWriter, str]:
    """A module with a device's ops at its top holds kernels, and is written for that device."""
    names = {name for op in module.walk("gpu.module") for name in (op.name, *op.attrs)}
    if any(name.startswith("nvvm.") for name in names):
        from mlirun.targets.nvptx.nvvm import KernelWriter

        return KernelWriter(module, flush_denormals=False), "nvptx64-nvidia-cuda"
    return StandaloneWriter(module), ""
