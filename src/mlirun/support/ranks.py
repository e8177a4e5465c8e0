"""A process as one rank of a job: its dealings with a launcher such as `mpiexec`, without MPI."""

from __future__ import annotations

import fcntl
import os
import stat
import termios
import time
from contextlib import suppress
from typing import NamedTuple

MPICH, OPEN_MPI = "MPICH", "Open MPI"

# Those of Open MPI, of MPICH and its relatives, and of Slurm, inside which the others may run.
_RANK = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_SIZE = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_LOCAL_RANK = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")

# The programs that start the ranks of one machine.
_LAUNCHERS = {
    "hydra_pmi_proxy": MPICH,
    **dict.fromkeys(("prterun", "prte", "prted", "orterun", "orted"), OPEN_MPI),
}
_PATIENCE_SECONDS = 2


class Launcher(NamedTuple):
    family: str
    path: str
    process: int


def _number(variables: tuple[str, ...], default: int) -> int:
    given = (os.environ.get(name, "") for name in variables)
    return next((int(x) for x in given if x.isascii() and x.isdigit() and len(x) < 10), default)


def rank() -> int:
    return _number(_RANK, 0)


def size() -> int:
    return _number(_SIZE, 1)


def local_rank() -> int:
    """Among the ranks on this machine."""
    return _number(_LOCAL_RANK, 0)


def launcher() -> Launcher | None:
    """The nearest among this process's ancestors, since a script or a profiler may lie between."""
    process = os.getppid()
    with suppress(OSError):
        while process > 0:
            path = os.readlink(f"/proc/{process}/exe")
            if family := _LAUNCHERS.get(os.path.basename(path)):
                return Launcher(family, path, process)
            with open(f"/proc/{process}/stat", "rb") as status:
                process = int(status.read().rpartition(b")")[2].split()[1])
    return None


def share_of_cores(neighbours: int) -> int:
    """For each of so many ranks on this machine. The launcher may have bound it to fewer."""
    found = launcher()
    shared = os.sched_getaffinity(found.process if found else 0)
    return max(1, min(len(shared) // neighbours, len(os.sched_getaffinity(0))))


def await_output() -> None:
    """A launcher that ends a job drops what it has not yet read from its ranks."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for descriptor in (1, 2) if launcher() else ():
        with suppress(OSError):
            while _unread(descriptor) and time.monotonic() < deadline:
                time.sleep(0.001)


def _unread(descriptor: int) -> bool:
    is_pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
    return is_pipe and any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))


def end_job(status: int) -> None:
    """For a rank that fails. Before MPI has started, MPICH's launcher would not notice."""
    descriptor = _number(("PMI_FD",), 0)
    found = launcher() if descriptor else None
    if found and found.process == os.getppid():  # A script in between may want to go on.
        await_output()
        os.write(descriptor, f"cmd=abort exitcode={status}\n".encode())
