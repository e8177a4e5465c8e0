"""Fusing on tensors: which are stored, and how each stored one is computed from the others."""
