"""Upstream's passes on affine loops. Each changes only what `analysis/dependences.py` allows."""
