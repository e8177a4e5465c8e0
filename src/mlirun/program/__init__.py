"""Source and device in, callable program out."""
