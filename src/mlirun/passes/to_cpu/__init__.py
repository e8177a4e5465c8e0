"""Kernels as the llvm dialect, for the CPU device."""
