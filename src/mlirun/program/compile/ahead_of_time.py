"""Compiling for a device that need not be present, into a form that the user keeps."""

from __future__ import annotations

from mlirun.dialects.gpu.kernels import selected_object
from mlirun.ir.core import Operation
from mlirun.passes.manager.base import Context, run_steps
from mlirun.passes.pipelines.run import RunPipeline
from mlirun.program.compile import format_version, lowering
from mlirun.runtime.link.libraries import Libraries
from mlirun.support.errors import CompileError
from mlirun.support.text import to_bytes
from mlirun.syntax.printer import print_module
from mlirun.targets.target import Target


def compile_as(module: Operation, target: Target, form: str) -> bytes:
    """The whole program as "mlir", or its kernels as "llvm", "asm" or "binary"."""
    lowering.match_interfaces(module, Libraries())
    texts: dict[str, bytes] = {}

    def keep(name: str, data: bytes) -> None:
        texts["llvm" if name.endswith(".ll") else "asm"] = data

    pipeline = RunPipeline(format="bin" if (form, target.kind) == ("binary", "cuda") else "")
    run_steps([pipeline], module, Context(target, keep=keep if form in ("llvm", "asm") else None))
    if form == "mlir":
        format_version.stamp(module)
        return to_bytes(print_module(module, locations=True))
    binaries = module.find("gpu.binary")
    if not binaries:
        message = "the program has no kernels; --emit mlir shows its host code"
        raise CompileError(message, module.loc)
    if form == "binary":
        return selected_object(binaries[0]).data
    if form not in texts:
        message = f"for {target.kind} has no form as {form}; use --emit binary or --emit mlir"
        raise binaries[0].error(message)
    return texts[form]
