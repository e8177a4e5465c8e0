"""SPIR-V words: writing them from a `spirv.module`, and reading back what a runtime needs."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlirun.dialects.gpu.attributes import Object
    from mlirun.ir.base import Attribute
    from mlirun.ir.core import Operation


def serialize(module: Operation, target: Attribute, options: object = None) -> Object:
    """The object for a `gpu.module` that holds one `spirv.module`. No option applies to SPIR-V."""
    # Imported here so that a runtime can load `interface` without the compiler.
    from mlirun.dialects.gpu.attributes import Object
    from mlirun.dialects.spirv.attributes import TargetEnv
    from mlirun.targets.spirv.module import to_binary

    inner = [op for op in module.body.ops() if op.name == "spirv.module"]
    if len(inner) != 1:
        raise module.error(
            f"has a SPIR-V target, so it needs one 'spirv.module' inside, not {len(inner)};"
            " 'test-convert-to-spirv{convert-gpu-modules nest-in-gpu-module}' makes it"
        )
    allowed = target.vce if isinstance(target, TargetEnv) else None
    return Object(target, "fatbin", to_binary(inner[0], allowed))
