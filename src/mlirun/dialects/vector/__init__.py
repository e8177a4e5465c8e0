"""The vector dialect."""

import mlirun.dialects.retired  # noqa: F401  Registers older spellings of vector ops.
from mlirun.dialects.vector import arithmetic, memory, shapes
from mlirun.dialects.vector.arithmetic import COMBINING_KINDS, verify_combining_kind

__all__ = ["COMBINING_KINDS", "arithmetic", "memory", "shapes", "verify_combining_kind"]
