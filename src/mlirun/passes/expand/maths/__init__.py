"""Maths functions as plain arithmetic, for code generators that have no library of them."""
