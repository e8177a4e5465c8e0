"""Loading the MPI library that belongs to this job."""

from __future__ import annotations

import ctypes
import os
import shutil
import site
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from mlirun.support import ranks
from mlirun.support.errors import RunError
from mlirun.support.ranks import MPICH, OPEN_MPI

VARIABLE = "MLIRUN_MPI_LIBRARY"

# Intel MPI, MVAPICH and Cray's MPI have the binary interface of MPICH.
_FILES = {MPICH: ("libmpi.so.12", "libmpich.so.12"), OPEN_MPI: ("libmpi.so.40",)}
_OWN_SYMBOLS = {MPICH: "MPIR_Dup_fn", OPEN_MPI: "ompi_mpi_comm_world"}
_FOLDERS = ("lib", "lib64", "lib/release", f"lib/{os.uname().machine}-linux-gnu")


class Found(NamedTuple):
    library: ctypes.CDLL
    path: str
    family: str


def load() -> Found:
    if named := os.environ.get(VARIABLE):
        return _open(named)
    launcher = ranks.launcher()
    files = [x for family in ([launcher.family] if launcher else _FILES) for x in _FILES[family]]
    for name in (x for names in _FILES.values() for x in names):
        with suppress(RunError):  # mpi4py or the program's own libraries have chosen already.
            return _open(name, os.RTLD_NOLOAD)
    for prefix in _prefixes(launcher):
        for path in (os.path.join(prefix, folder, name) for folder in _FOLDERS for name in files):
            if os.path.exists(path):
                return _open(path)
    for name in files:
        with suppress(RunError):
            return _open(name)
    if launcher:
        raise RunError(
            f"{launcher.family} has started this process, but its {files[0]} cannot be found;"
            f" name that file in {VARIABLE}"
        )
    raise RunError(
        "this program needs MPI, and none is installed; run `pip install mpich`, which is what"
        f" mlirun's extra [mpi] has, or name the library of an MPICH or Open MPI in {VARIABLE}"
    )


def _prefixes(launcher: ranks.Launcher | None) -> Iterator[str]:
    if launcher:
        yield _prefix_of(launcher.path)
    if command := shutil.which("mpiexec"):
        yield _prefix_of(command)
    yield from (sys.prefix, site.getuserbase())


def _prefix_of(command: str) -> str:
    return os.path.dirname(os.path.dirname(os.path.realpath(command)))


def _open(path: str, mode: int = 0) -> Found:
    try:
        library = ctypes.CDLL(path, mode)
    except OSError as error:
        reason = str(error).removeprefix(f"{path}: ")
        raise RunError(f"cannot load the MPI library '{path}': {reason}") from None
    for family, symbol in _OWN_SYMBOLS.items():
        if hasattr(library, symbol):
            return Found(library, path, family)
    raise RunError(f"'{path}' has the binary interface of neither {MPICH} nor {OPEN_MPI}")
