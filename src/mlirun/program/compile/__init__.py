"""From source text to a compiled program."""
