"""The gpu dialect."""

from mlirun.dialects.gpu import attributes, device, host, kernels, launch, matrices, warps

__all__ = ["attributes", "device", "host", "kernels", "launch", "matrices", "warps"]
