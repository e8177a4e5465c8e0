"""From launches to modules of kernels, and from those to binaries."""
