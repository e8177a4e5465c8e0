"""The linalg dialect, on tensors and on memrefs."""

from mlirun.dialects.linalg import compound, named, structured

__all__ = ["compound", "named", "structured"]
