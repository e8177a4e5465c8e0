"""The tensor dialect."""

from mlirun.dialects.tensor import elements, shapes

__all__ = ["elements", "shapes"]
