"""Parallel loops and linalg ops: as plain loops, or as kernels."""
