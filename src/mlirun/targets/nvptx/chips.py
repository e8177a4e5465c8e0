"""What PTX allows: the chips that LLVM knows, the version that each needs, and names."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from mlirun.support.errors import CompileError

if TYPE_CHECKING:
    from mlirun.ir.core import Operation

_OLDEST_PTX = {
    **dict.fromkeys((50, 52, 53, 60, 61, 62, 70, 72, 75), 63),  # Older ones lack `activemask`.
    80: 70, 86: 71, 87: 74, 88: 90, 89: 78, 90: 78, 100: 86, 101: 86, 103: 88, 110: 90, 120: 87,
    121: 88,
}  # fmt: skip
_OLDEST_FOR_SUFFIX = {"": 0, "a": 80, "f": 88}
_STACK_OPS = ("llvm.intr.stacksave", "llvm.alloca")


def number(chip: str) -> int:
    match = re.fullmatch(r"sm_(\d{2,3})[af]?", chip)
    return int(match[1]) if match else 0


def is_known(chip: str) -> bool:
    first_with_suffix = {"a": 90, "f": 100}.get(chip[-1:], 0)
    return number(chip) in _OLDEST_PTX and number(chip) >= first_with_suffix


def for_card(capability: int) -> str:
    """The chip that gets the most from a card; the driver translates PTX for a newer one."""
    known = max((each for each in _OLDEST_PTX if each <= capability), default=50)
    return f"sm_{known}" + ("a" if known == capability >= 90 else "")


def ptx_name(name: str) -> str:
    """A kernel's name in PTX, which allows few characters."""
    legal = re.sub(r"[^A-Za-z0-9_$]", lambda match: f"_${ord(match[0]):x}_", name)
    return legal if re.match(r"[A-Za-z]|[_$].", legal) else f"_$_{legal}"


def features_for(module: Operation, chip: str, features: str) -> str:
    """`features`, with the PTX version raised to what the chip and the module need."""
    from mlirun.targets.nvptx.needs import needs_of

    if not is_known(chip):
        names = ", ".join(f"sm_{each}" for each in _OLDEST_PTX)
        raise module.error(f"targets the unknown chip '{chip}'; these are known: {names}")
    needed = max(_OLDEST_PTX[number(chip)], _OLDEST_FOR_SUFFIX.get(chip[-1], 0))
    for op in module.find(*_STACK_OPS):
        if not (op.operands and op.operands[0].made_by("llvm.mlir.constant")):
            needed = max(needed, 73)  # For a stack that grows.
    for op, instruction, need in needs_of(module):
        wanted = f"sm_{need.chip}a" if need.is_exact else f"sm_{need.chip} or later"
        if chip != wanted if need.is_exact else number(chip) < need.chip:
            raise CompileError(f"'{instruction}' needs {wanted}, but the chip is {chip}", op.loc)
        needed = max(needed, need.ptx)
    versions = [int(each) for each in re.findall(r"\+ptx(\d{2,3})\b", features)]
    others = [each for each in features.split(",") if each and not each.startswith("+ptx")]
    return ",".join([f"+ptx{max([needed, *versions])}", *others])
