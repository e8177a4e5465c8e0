"""Giving the `vector.contract` ops that a whole subgroup runs to its tensor cores."""
