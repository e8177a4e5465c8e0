"""What to tell the author of a program on tensors."""

from __future__ import annotations

from mlirun.support.errors import CompileError
from mlirun.support.location import STDIN, Location

TENSOR_DIALECTS = ("tensor", "bufferization")

_BUFFERIZE = (
    "--convert-elementwise-to-linalg"
    " --one-shot-bufferize='bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map'"
    " --convert-bufferization-to-memref"
)


def tensor_refusal(where: Location) -> CompileError:
    from shlex import quote

    name = where.source.name
    error = CompileError("tensors are not supported; bufferise the program first", where)
    file = "-" if name == STDIN else quote(name)
    error.note(f"with upstream's tool: mlir-opt {file} {_BUFFERIZE} | mlirun run -")
    return error
