"""The llvm dialect."""

from mlirun.dialects.llvm import instructions, intrinsics, symbols, types

__all__ = ["instructions", "intrinsics", "symbols", "types"]
