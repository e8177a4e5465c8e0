"""Upstream's flow that runs SPIR-V on the CPU, by converting it back to the llvm dialect."""
