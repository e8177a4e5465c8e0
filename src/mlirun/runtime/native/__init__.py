"""The runtime's native half: its code, its records, and the JIT that links it."""
