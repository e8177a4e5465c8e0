"""The version of the interface between a compiled program and the runtime."""

from __future__ import annotations

from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.core import Operation
from mlirun.support.errors import CompileError

ATTRIBUTE = "mlirun.format_version"
CURRENT = 2  # A file without the attribute has the first. Every earlier one still runs.


def stamp(module: Operation) -> None:
    module.attrs[ATTRIBUTE] = IntegerAttr(CURRENT)


def check(module: Operation) -> None:
    version = module.attrs.get(ATTRIBUTE, IntegerAttr(1))
    if not isinstance(version, IntegerAttr) or version.value < 1:
        raise CompileError(f"'{ATTRIBUTE}' must be a positive integer, not {version}", module.loc)
    if version.value > CURRENT:
        raise CompileError(
            f"this program was compiled in format {version.value}, and this mlirun reads formats"
            f" up to {CURRENT}; upgrade mlirun, or compile the program again",
            module.loc,
        )
