"""From tensors to memrefs: expanding, bufferising and freeing."""
