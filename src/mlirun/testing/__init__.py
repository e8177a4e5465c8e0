"""Trying programs: input values, expectations, agreement of devices, timing, and lit."""
