"""Kernels for AMD's cards."""
