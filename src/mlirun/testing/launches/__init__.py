"""What the launches of a running program write: saving it, and comparing two runs."""
