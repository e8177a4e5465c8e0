"""Loading a compiled program, and calling it from Python."""
