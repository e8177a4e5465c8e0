"""Shorthand for making IR."""
