"""The llvm dialect."""

from mlirun.dialects.llvm import instructions, intrinsics, symbols, types, vector_intrinsics

__all__ = ["instructions", "intrinsics", "symbols", "types", "vector_intrinsics"]
