"""The scf dialect."""

from mlirun.dialects.scf import parallel, sequential
from mlirun.dialects.scf.sequential import verify_no_arguments

__all__ = ["parallel", "sequential", "verify_no_arguments"]
