"""Compile and run MLIR GPU programs."""

__version__ = "0.1.0"
