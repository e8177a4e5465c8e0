"""Rewrites that keep PoCL 7.1 from computing wrong values for valid SPIR-V."""

from __future__ import annotations

import re

from mlirun.builders.formula import Term, where
from mlirun.ir import types as t
from mlirun.ir.attributes import StringAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.symbols import Symbols, name_of
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.workarounds import Disguise

_ALL_WHOLE = 2.0**52


def round_only_fractions(kernel: Operation) -> None:
    """Its f64 roundings convert to an integer, which is poison for a NaN that it can foresee."""
    for op in kernel.find("math.ceil", "math.floor", "math.trunc", "math.round"):
        if op.result.type is t.f64:
            x = Term(Builder.before(op), op.operands[0])
            op.replace_with([where(abs(x) < _ALL_WHOLE, x.apply(op.name), x).value])


def hide_uniform_loops(kernel: Operation, by_thread: Disguise) -> None:
    """It puts barriers into a loop that all threads pass alike, and then mistakes the code behind.

    There, all threads may take the first one's branch.
    """
    for loop in kernel.find("scf.for", "scf.while"):
        if not loop.find("spirv.ControlBarrier"):
            user = loop if loop.name == "scf.for" else loop.regions[0].blocks[0].terminator
            first, *others = user.operands  # The lower bound, or the condition.
            user.set_operands([by_thread(Term(Builder.before(user), first)).value, *others])


class PlainKernelNames(Pass):
    """Give each kernel a name that a folder can have.

    PoCL makes a folder for each kernel, and silently skips the kernel if it cannot.
    """

    name = "mlirun-plain-kernel-names"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        symbols = Symbols()
        for call in op.find("gpu.launch_func"):
            module_name, name = call["kernel"]
            plain = re.sub(r"^\.|[^\w.$]", "_", name, flags=re.ASCII)
            module = symbols.around(call).get(module_name)
            if plain == name or module is None or module.name != "gpu.module":
                continue
            table = symbols.table(module)
            kernel = table.get(name)  # The table still knows a renamed kernel by its old name.
            assert kernel is not None
            if name_of(kernel) == name:
                if kernel.name != "gpu.func":
                    continue
                kernel.attrs["sym_name"] = StringAttr(table.fresh_name(plain))
                table.record(kernel)
            call.props["kernel"] = module_name, name_of(kernel)
