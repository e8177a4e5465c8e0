"""The affine dialect."""

from mlirun.dialects.affine import arithmetic, control, memory

__all__ = ["arithmetic", "control", "memory"]
