"""The linalg dialect's structured ops, on memrefs."""

from mlirun.dialects.linalg import named, structured

__all__ = ["named", "structured"]
