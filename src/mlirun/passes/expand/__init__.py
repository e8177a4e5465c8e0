"""Rare ops written in terms of common ones, once for every device."""
