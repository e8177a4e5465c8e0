"""Op declarations, one module or package a dialect. Importing this makes them all findable."""

from functools import partial
from importlib import import_module

import mlirun.dialects.newer
import mlirun.dialects.retired  # noqa: F401  These two register other releases' spellings.
from mlirun.ir.definition import REGISTRY

_DIALECTS = (
    "affine amdgpu arith bufferization builtin cf complex func gpu index linalg llvm"
    " math memref ml_program mlirun mpi nvgpu nvvm rocdl scf tensor tm_tensor ub vector"
)

for _name in _DIALECTS.split():
    REGISTRY.loaders[_name] = partial(import_module, f"{__name__}.{_name}")
REGISTRY.loaders["async"] = partial(import_module, f"{__name__}.asynchronous")
REGISTRY.loaders["spirv"] = partial(import_module, f"{__name__}.spirv.ops")
