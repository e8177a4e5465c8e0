"""Compiling each `gpu.module` for its targets."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

from mlirun import targets
from mlirun.dialects.gpu.attributes import Object, SelectObject
from mlirun.ir.attributes import DictAttr, StringAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.passes.manager.base import Context, Pass
from mlirun.targets.llvm.backend import in_parallel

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
    section: str = ""  # Where an object file keeps the binary.

    def __post_init__(self) -> None:
        if self.format not in _FORMATS:
            raise ValueError(f"makes the formats isa, bin and fatbin, not '{self.format}'")

    def run(self, op: Operation, context: Context) -> None:
        modules = [each for each in op.walk("gpu.module")[1:] if each.name == "gpu.module"]
        compiled = in_parallel(partial(self._objects, context), modules)
        for module, objects in zip(modules, compiled, strict=True):
            _replace(module, objects)

    def compile(self, module: Operation, context: Context) -> None:
        _replace(module, self._objects(context, module))

    def _objects(self, context: Context, module: Operation) -> tuple[Object, ...]:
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
        objects = (targets.serialize(module, each, options) for each in module["targets"])
        return tuple(map(self._placed, objects) if self.section else objects)

    def _placed(self, object: Object) -> Object:
        known = dict(object.properties.items if object.properties else ())
        return replace(
            object, properties=DictAttr.of(known | {"section": StringAttr(self.section)})
        )


def _replace(module: Operation, objects: tuple[Object, ...]) -> None:
    Builder.before(module).op(
        "gpu.binary",
        sym_name=module["sym_name"],
        offloadingHandler=module["offloadingHandler"] or SelectObject(),
        objects=objects,
    )
    module.erase()
