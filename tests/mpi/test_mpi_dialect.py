"""The dialect's text, what is refused before a program runs, and what needs no job."""

import re
from pathlib import Path

import pytest

import mlirun
from mlirun.runtime import devices
from mlirun.runtime.devices.base import Listing
from mlirun.runtime.mpi import finding
from mlirun.support import mpi
from mlirun.syntax.printer import print_module

from helpers import jobs, oracle, support, support_table

EVERY_OP = Path(__file__).with_name("every_op.mlir").read_text()


def generic(text):
    tool = support.upstream("mlir-opt")
    return support.call(tool, "--mlir-print-op-generic", stdin=text).stdout


def test_every_op_is_read_and_printed_as_upstream_does():
    expected = generic(EVERY_OP)
    assert set(re.findall(r'"(mpi\.\w+)"', expected)) == set(support_table.ops_of("mpi"))
    for text in (EVERY_OP, expected):
        assert generic(print_module(oracle.read(text))) == expected


def test_the_names_are_in_upstream_s_order():
    folder = Path(support.upstream("mlir-opt")).resolve().parents[1] / "include/mlir/Dialect/MPI/IR"
    cases = re.findall(r'I32EnumAttrCase<"(\w+)", (\d+)', (folder / "MPI.td").read_text())
    ours = (map(mpi.error_name, mpi.ERROR_CLASSES), (f"MPI_{x}" for x in mpi.REDUCTIONS))
    assert cases == [(name, str(at)) for names in ours for at, name in enumerate(names)]


def reduction(name, given, wanted=None):
    types = f"memref<{given}>", f"memref<{wanted or given}>"
    return f"""%a = memref.alloca() : {types[0]}
    %b = memref.alloca() : {types[1]}
    mpi.allreduce(%a, %b, {name}, %world) : {types[0]}, {types[1]} // HERE"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (reduction("MPI_SUM", "f16"), "cannot apply MPI_SUM to f16"),
        (reduction("MPI_BOR", "f32"), "cannot apply MPI_BOR to f32"),
        (reduction("MPI_MINLOC", "i32"), "cannot apply MPI_MINLOC to i32"),
        (reduction("MPI_SUM", "f32", "i32"), "needs equal elements, but got f32 and i32"),
        (
            """%a = memref.alloca() : memref<memref<f32>>
            mpi.send(%a, %zero, %next, %world) : memref<memref<f32>>, i32, i32 // HERE""",
            "cannot pass elements of type memref<f32>",
        ),
        (support.launch("mpi.init // HERE"), "cannot run in a kernel"),
        ("mpi.barrier(%world) -> i32 // HERE", "!mpi.retval"),
    ],
)
def test_what_cannot_be_right_is_refused(body, message):
    text = jobs.main(body)
    with pytest.raises(mlirun.CompileError, match=re.escape(message)) as caught:
        mlirun.compile(text, "cpu")
    assert str(caught.value).startswith(f"<string>:{support.line_of(text, '// HERE')}:")


def test_without_mpi_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setattr(finding, "_FILES", {"MPICH": ("libmpi-that-is-absent.so",)})
    with pytest.raises(mlirun.RunError, match=r"<string>:\d+:\d+: error: .*pip install mpich"):
        mlirun.compile(jobs.main(""), "cpu")


@pytest.mark.parametrize(
    ("path", "message"),
    [("/absent/libmpi.so", "cannot load the MPI library"), ("libm.so.6", "neither MPICH nor")],
)
def test_a_wrong_library_is_named(monkeypatch, path, message):
    monkeypatch.setenv("MLIRUN_MPI_LIBRARY", path)
    with pytest.raises(mlirun.RunError, match=message):
        mlirun.compile(jobs.main(""), "cpu")


@pytest.mark.parametrize("name", ["MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"])
def test_ranks_take_the_gpus_in_turn(monkeypatch, name):
    listings = [Listing("", is_gpu=is_gpu) for is_gpu in (False, True, True, False, True)]
    chosen = [devices.preferred(listings)]
    for rank in range(4):
        monkeypatch.setenv(name, str(rank))
        chosen.append(devices.preferred(listings))
    assert chosen == [1, 1, 2, 4, 1]
