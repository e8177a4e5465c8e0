"""Parallel loops and linalg ops as launches."""
