"""The commands: their arguments and presentation."""
