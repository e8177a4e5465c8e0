"""Compiling each `gpu.module` for its targets."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun import targets
from mlirun.dialects.gpu.attributes import SelectObject
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.passes.manager.base import Context, Pass

_FORMATS = {
    "assembly": "assembly", "isa": "assembly", "bin": "bin", "binary": "bin", "fatbin": "fatbin",
    "fatbinary": "fatbin",
}  # fmt: skip


@dataclass(frozen=True)
class ModuleToBinary(Pass):
    """Turn each gpu.module into a gpu.binary with an object for each of its targets."""

    name = "gpu-module-to-binary"

    format: str = "fatbin"
    toolkit: str = ""
    l: tuple[str, ...] = ()  # noqa: E741  Upstream's name for bitcode to link.
    opts: str = ""

    def __post_init__(self) -> None:
        if self.format not in _FORMATS:
            raise ValueError(f"makes the formats isa, bin and fatbin, not '{self.format}'")

    def run(self, op: Operation, context: Context) -> None:
        for module in op.walk("gpu.module")[1:]:
            if module.name == "gpu.module":
                self.compile(module, context)

    def compile(self, module: Operation, context: Context) -> None:
        if not module["targets"]:
            raise module.error("has no target; a pass such as 'nvvm-attach-target' gives one")
        options = targets.Options(
            _FORMATS[self.format],
            self.toolkit,
            self.l,
            tuple(self.opts.split()),
            context.keep,
            context.local_chip,
        )
        Builder.before(module).op(
            "gpu.binary",
            sym_name=module["sym_name"],
            offloadingHandler=module["offloadingHandler"] or SelectObject(),
            objects=tuple(targets.serialize(module, x, options) for x in module["targets"]),
        )
        module.erase()
