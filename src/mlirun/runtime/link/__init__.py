"""A compiled program, joined with its libraries and the runtime."""
