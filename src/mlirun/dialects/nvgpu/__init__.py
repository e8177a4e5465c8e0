"""The nvgpu dialect."""

from mlirun.dialects.nvgpu import copies, matrices, types

__all__ = ["copies", "matrices", "types"]
