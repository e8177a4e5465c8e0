"""The nvvm dialect."""

from mlirun.dialects.nvvm import copies, matrices, ordering
from mlirun.dialects.nvvm.basic import REGISTER, TARGET

__all__ = ["REGISTER", "TARGET", "copies", "matrices", "ordering"]
