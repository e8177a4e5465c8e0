"""NVIDIA's dialects, and threads that wait for each other, as ordinary ops for the CPU device."""
