"""Importing this declares all of the dialect."""

from mlirun.dialects.spirv import (
    arithmetic,
    composites,
    control,
    groups,
    matrices,
    memory,
    structure,
)

__all__ = ["arithmetic", "composites", "control", "groups", "matrices", "memory", "structure"]
