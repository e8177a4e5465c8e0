"""Conversions to the llvm dialect."""
