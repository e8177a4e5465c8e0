"""Keeping PoCL 7.1 from doing a load again behind a barrier, when memory may have changed."""

from __future__ import annotations

from mlirun.targets.spirv.editing import Editor, enum, make


def with_volatile_loads(code: bytes) -> bytes:
    """It leaves a volatile load where it is. The built-in ids never change."""
    module, volatile = Editor(code), enum("MemoryAccess", "Volatile")
    variables = (each.operands for each in module.globals if each.name == "Variable")
    built_in = {x[1] for x in variables if x[2] == enum("StorageClass", "Input")}
    for at, each in enumerate(module.functions):
        if each.name.endswith("AccessChain") and each.operands[2] in built_in:
            built_in.add(each.operands[1])
        elif each.name == "Load" and each.operands[2] not in built_in:
            access, *rest = each.operands[3:] or (0,)
            module.functions[at] = make("Load", *each.operands[:3], access | volatile, *rest)
    return module.finish()
