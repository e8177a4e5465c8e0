"""Starting the ranks of a job on this machine, with each MPI."""

import os
import shutil
import subprocess
import sys
from functools import cache

from helpers import support

FAMILIES = {"mpich": "HYDRA", "openmpi": "Open"}  # With a word from `mpiexec --version`.

ENVIRONMENT = {
    "PYTHONPATH": os.pathsep.join([str(support.ROOT / "tests"), os.environ.get("PYTHONPATH", "")]),
    # Messages stay in this machine's shared memory.
    "HYDRA_IFACE": "lo",
    "MPIR_CVAR_CH4_NETMOD": "ucx",
    "UCX_TLS": "self,sm",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "sm",
    # CI is root, and has fewer cores than ranks.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
MLIRUN = support.installed("mlirun")


@cache
def _launchers():
    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    names = ["mpiexec", *(f"mpiexec.{family}" for family in FAMILIES)]
    found = (shutil.which(name, path=os.path.realpath(x)) for x in folders for name in names)
    paths = filter(None, found)
    distinct = {os.path.realpath(path): path for path in paths}.values()
    return {x: subprocess.run([x, "--version"], capture_output=True, text=True) for x in distinct}


def launchers(family):
    """The `mpiexec` of each installation, this environment's first."""
    found = [path for path, done in _launchers().items() if FAMILIES[family] in done.stdout]
    return found or support.absent(family, "its mpiexec is not on the PATH")


def start(launcher, ranks, *command, env=None, **options):
    return support.call(launcher, "-n", ranks, *command, env=ENVIRONMENT | (env or {}), **options)


def run(launcher, ranks, text, folder, *flags, **options):
    """`mlirun run` of a program in which %world, %rank and %is_first are defined."""
    path = folder / "program.mlir"
    path.write_text(main(text))
    return start(launcher, ranks, MLIRUN, "run", path, "--device", "cpu", *flags, **options)


# In a ring of all ranks, %next follows this one and %prior comes before it.
PREAMBLE = """%zero = arith.constant 0 : i32
%one = arith.constant 1 : i32
%world = mpi.comm_world : !mpi.comm
%rank = mpi.comm_rank(%world) : i32
%size = mpi.comm_size(%world) : i32
%is_first = arith.cmpi eq, %rank, %zero : i32
%after = arith.addi %rank, %one : i32
%next = arith.remui %after, %size : i32
%around = arith.addi %rank, %size : i32
%before = arith.subi %around, %one : i32
%prior = arith.remui %before, %size : i32"""


def main(body):
    return support.function("", "mpi.init", PREAMBLE, body, "mpi.finalize", name="main")
