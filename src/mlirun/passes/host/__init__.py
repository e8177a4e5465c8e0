"""Host code: its entries, its accesses to buffers that kernels use, and its waits."""
