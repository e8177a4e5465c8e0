"""Linalg ops as nests: axes, accesses and a scalar body. Nothing here knows the device."""
