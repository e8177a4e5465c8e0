"""The globals that may still hold a buffer which a function returns."""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.ir.core import Operation
from mlirun.ir.effects import effects_of
from mlirun.ir.symbols import name_of


def expose_holders(module: Operation) -> tuple[str, ...] | None:
    """Let the runtime find them by name. None if what they hold may hold further buffers."""
    has_addresses = any(
        (effects := effects_of(op)) and effects.exposes for op in module.walk("gpu.module")
    )
    names = []
    for op in module.body.ops():
        if op.name in ("memref.global", "llvm.mlir.global") and not op["constant"]:
            content = op["type"].element if op.name == "memref.global" else op["global_type"]
            if isinstance(content, t.AnyMemRefType):
                if content.element.holds_memory or isinstance(content, t.UnrankedMemRefType):
                    return None
            elif not (content.holds_memory or (has_addresses and content in (t.index, t.i64))):
                continue
            if op.name == "memref.global":
                op.props["sym_visibility"] = None
            elif op["linkage"] in ("private", "internal"):
                op.props["linkage"] = "external" if op["value"] or op.regions[0].blocks else "weak"
            names.append(name_of(op))
    return tuple(names)
