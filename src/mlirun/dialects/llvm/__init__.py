"""The llvm dialect."""

from mlirun.dialects.llvm import (
    instructions,
    intrinsics,
    metadata,
    symbols,
    types,
    vector_intrinsics,
)

__all__ = ["instructions", "intrinsics", "metadata", "symbols", "types", "vector_intrinsics"]
