"""The functions that compiled code calls in Python. Importing this registers them."""

from mlirun.runtime.exports import calls, randomness, tensor_maps, utilities

__all__ = ["calls", "randomness", "tensor_maps", "utilities"]
