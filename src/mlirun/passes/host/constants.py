"""Copying the constants that only kernels read to the device once, when the program is loaded."""

from __future__ import annotations

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.effects import Use
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.symbols import Symbols
from mlirun.passes.host.mirrors import ALIGNMENT, has_mirrors, uses_mirrors
from mlirun.passes.manager.base import Context, Pass


class ConstantsToDevice(Pass):
    """Let launches use the device's own copy of a constant global, instead of a mirror."""

    name = "mlirun-constants-to-device"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        ops, symbols = op.walk("gpu.module"), Symbols()
        uses = [x for x in ops if x.name == "memref.get_global" and _is_constant(x, symbols)]
        if not uses or any(x.name == "gpu.set_default_device" for x in ops) or has_mirrors(op):
            return
        aliases = Aliases(op, symbols)
        for use in [each for each in uses if _is_for_kernels(each.result, aliases)]:
            b = Builder.before(use)
            use.replace_with([b("mlirun.device_constant", to=use.result.type, name=use["name"])])


def _is_constant(use: Operation, symbols: Symbols) -> bool:
    buffer = symbols.resolve(use, use["name"], "memref.global")
    is_plain = buffer["type"].space is None and (buffer["alignment"] or 1) <= ALIGNMENT
    value = buffer["initial_value"]
    return buffer["constant"] and is_plain and isinstance(value, DenseAttr) and value.count > 0


def _is_for_kernels(constant: Value, aliases: Aliases) -> bool:
    if aliases.usage(constant) & (Use.TOUCHED | Use.WRITTEN | Use.KEPT):
        return False
    shown = (each for each in aliases.derived([constant]) if isinstance(each, Value))
    users = [x for value in shown for x in value.users if not x.enclosing("gpu.module")]
    others = [each.name for each in users if not uses_mirrors(each)]
    needs_host = any(name == "func.return" or name.startswith("gpu.") for name in others)
    return len(others) < len(users) and not needs_host
