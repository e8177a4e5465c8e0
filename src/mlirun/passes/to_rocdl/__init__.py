"""Kernels as the llvm and rocdl dialects, for AMD's cards."""
