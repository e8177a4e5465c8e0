"""Getting a compiled program from the cache, or else from the compiler."""

from __future__ import annotations

import os
import sys
from functools import cache as once
from importlib.util import find_spec

from mlirun import version
from mlirun.program.compile.compiled import Compiled
from mlirun.program.compile.request import Request, Stages
from mlirun.support import cache
from mlirun.support.location import Source
from mlirun.support.progress import progress
from mlirun.targets.known import processor
from mlirun.targets.llvm import backend

_TOOL_VARIABLES = ("MLIRUN_CPU", "CUDA_ROOT", "CUDA_HOME", "CUDA_PATH", "ROCM_PATH")


def obtain(request: Request, stages: Stages) -> Compiled:
    name = _key(request) if request.uses_cache else None
    if name and not request.dump_dir and (data := cache.read(name)):
        with stages.timing("read from the cache"):
            return Compiled.from_bytes(data, request.source.blobs)
    backend.start()
    from mlirun.program.compile.compiler import compile_request

    with progress(lambda: f"compiling {request.source.name}: {stages.current}"):
        compiled = compile_request(request, stages)
    if name:
        cache.write(name, compiled.to_bytes(request.source.blobs))
    return compiled


def _key(request: Request) -> str:
    source, device, libraries, entry, kernel, *_ = request
    variables = [os.environ.get(name) for name in _TOOL_VARIABLES]
    modes = device.checks, request.optimizes, request.checks_nan, request.watches
    options = repr((source.name, entry, kernel, modes, variables))
    return "program-" + cache.key(
        _toolchain(), repr(device.target), libraries.identity, options, *_content(source)
    )


def _content(source: Source) -> list[str]:
    if source.bytecode:
        return ["bytecode", cache.digest(source.bytecode).hex()]
    return [source.text, *(f"{x.alignment} {cache.digest(x.data).hex()}" for x in source.blobs)]


@once
def _toolchain() -> str:
    """Changes with this package's files, with llvmlite, and with the processor."""
    pending = [os.path.dirname(version.__file__)]
    facts = [sys.version, os.uname().machine, processor()]
    while pending:
        for entry in sorted(os.scandir(pending.pop()), key=lambda each: each.name):
            if not entry.is_dir():
                facts.append(f"{entry.name} {entry.stat().st_size} {entry.stat().st_mtime_ns}")
            elif entry.name != "__pycache__":
                pending.append(entry.path)
    spec = find_spec("llvmlite")
    if spec and spec.origin:
        facts.append(f"{spec.origin} {os.stat(spec.origin).st_mtime_ns}")
    return cache.key(*facts)
