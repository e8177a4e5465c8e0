"""The vector dialect."""

from mlirun.dialects.vector import arithmetic, memory, shapes
from mlirun.dialects.vector.arithmetic import COMBINING_KINDS, verify_combining_kind

__all__ = ["COMBINING_KINDS", "arithmetic", "memory", "shapes", "verify_combining_kind"]
