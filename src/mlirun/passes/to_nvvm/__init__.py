"""Tensor cores and asynchronous copies, from the gpu and nvgpu dialects to nvvm."""
