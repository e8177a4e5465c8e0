"""The memref dialect."""

from mlirun.dialects.memref import storage, views

__all__ = ["storage", "views"]
