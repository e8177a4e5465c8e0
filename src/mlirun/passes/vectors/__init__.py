"""Vectors of any rank, and the rarer vector ops, as the common ops on vectors of rank 1."""
