"""Transforms, conversions and the named pipelines."""
