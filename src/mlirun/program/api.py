"""The public functions of the package."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from contextlib import suppress

from mlirun.program.call.program import Program
from mlirun.program.compile import source as files
from mlirun.program.compile.request import Request
from mlirun.program.selection import select
from mlirun.runtime import devices as known
from mlirun.runtime.link.libraries import Libraries
from mlirun.runtime.session.capture import to_sys_stdout
from mlirun.support.errors import CompileError, Error


def compile(
    source: object,
    device: str | None = None,
    *,
    shared_libs: Iterable[str | os.PathLike[str]] = (),
    check: bool = False,
    subgroup_size: int | None = None,
    target: str | None = None,
    optimize: bool = True,
    check_nan: bool = False,
) -> Program:
    """Compile MLIR for a device, and load it there.

    `source` is MLIR text, the `bytes` or `Path` of text or bytecode, or any object whose `str()` is
    MLIR. `device` is a name such as "cuda", "vulkan:1" or "cpu"; by default `MLIRUN_DEVICE`, else
    the best GPU, else the CPU.

    With `check`, a call that races, leaves its bounds or the like raises `RunError`, with a report
    for each line at fault. With a `target` such as "sm_90a", linalg ops become the kernels that
    this chip would get. Both need the CPU, and so does a `subgroup_size` from 8 to 64.
    Without `optimize`, the program runs as it is written, and slowly.
    With `check_nan`, the first op that makes a NaN or an infinity from finite operands raises
    `RunError`.
    """
    if isinstance(source, os.PathLike):
        text = files.read(os.fsdecode(source))
    elif isinstance(source, io.IOBase):
        raise CompileError("an open file is not MLIR text; pass what it reads, or its Path")
    elif hasattr(source, "state_dict"):
        raise CompileError(
            'a PyTorch model is not MLIR; pass it to torch.compile(model, backend="mlirun"),'
            ' or to torch_mlir.fx.export_and_import with output_type="linalg-on-tensors"'
        )
    else:
        text = files.from_memory("<string>", source)
        if "\n" not in text.text and text.text.endswith(".mlir"):
            raise CompileError(f"a string is MLIR text; for a file, pass Path({text.text!r})")
    paths = [shared_libs] if isinstance(shared_libs, str | os.PathLike) else shared_libs
    libraries = Libraries(os.fsdecode(path) for path in paths)
    is_chosen = device is not None or check or (subgroup_size, target) != (None, None)
    selected = select(device, check, subgroup_size, target)
    request = Request(
        text,
        selected,
        libraries,
        optimizes=bool(optimize),
        is_device_chosen=is_chosen,
        checks_nan=bool(check_nan),
    )
    return Program(request, to_sys_stdout)


def devices() -> list[str]:
    """The names of the devices that are present, those of the best kind first."""
    names = []
    for kind in known.KINDS:
        with suppress(Error):
            numbers = range(len(known.find(kind)))
            names += ["cpu"] if kind == "cpu" else [f"{kind}:{number}" for number in numbers]
    return names
