"""The memref dialect."""

from mlirun.dialects.memref import storage, transfers, views

__all__ = ["storage", "transfers", "views"]
