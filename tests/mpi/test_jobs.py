"""Jobs of several ranks, under each MPI."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import jobs, support

pytestmark = pytest.mark.slow

STENCIL = support.ROOT / "examples/stencil.mlir"
ROW = "memref<8xi32>"
LOWERING = "--convert-scf-to-cf", "--convert-to-llvm", "--reconcile-unrealized-casts"
RUNNER = jobs.MLIRUN + "-runner", "--entry-point-result=void"


def stencil_s_output():
    plate, (rows, columns) = np.zeros((98, 130), np.float32), np.indices((96, 128))
    plate[1:-1, 1:-1] = (rows * 7 + columns * 3) % 101
    for _ in range(100):
        vertical, horizontal = plate[:-2] + plate[2:], plate[:, :-2] + plate[:, 2:]
        plate[1:-1, 1:-1] = (vertical[:, 1:-1] + horizontal[1:-1]) * np.float32(0.25)
    return f"{plate.max():g}\n{plate.view(np.uint32).sum(dtype=np.int64)}\n"


def test_the_stencil_gives_the_same_numbers_on_any_number_of_ranks(family):
    first, *others = jobs.launchers(family)
    for launcher, ranks in [(first, 4), (first, 2), (first, 1), *((x, 2) for x in others)]:
        done = jobs.start(launcher, ranks, jobs.MLIRUN, "run", STENCIL, "--device", "cpu")
        assert done.stdout == stencil_s_output(), launcher


def test_the_stencil_needs_no_launcher():
    jobs.launchers("mpich")
    assert support.run(STENCIL.read_text(), env=jobs.ENVIRONMENT) == stencil_s_output()


def cases(launcher, ranks, *words):
    done = jobs.start(launcher, ranks, sys.executable, "-m", "helpers.rank_cases", *words)
    assert done.stdout.count("passed") == ranks


def test_each_call(launcher):
    cases(launcher, 3, "cpu", "calls")


def test_messages_and_kernels_share_buffers(device):
    launcher = jobs.launchers("mpich")[0]
    done = jobs.start(launcher, 2, jobs.MLIRUN, "run", STENCIL, "--device", device)
    assert done.stdout == stencil_s_output()
    cases(launcher, 2, device, "memory", "loop")


def test_arrays_that_are_on_the_card():
    support.need_device("cuda")
    support.need_module("cupy")
    cases(jobs.launchers("mpich")[0], 2, "cuda", "cupy")


def test_the_checker_has_nothing_against_right_programs():
    cases(jobs.launchers("openmpi")[0], 2, "cpu", "check", "memory")


def test_the_checker_sees_a_buffer_in_use_until_the_wait(tmp_path):
    fill = f"linalg.fill ins(%one : i32) outs({{}} : {ROW})".format
    body = "\n".join(f"%{name} = memref.alloc() : {ROW}" for name in ("a", "b", "blank"))
    body += f"""
    {fill("%a")}
    {fill("%b")}
    %in = mpi.irecv(%b, %zero, %prior, %world) : {ROW}, i32, i32 -> !mpi.request
    %out = mpi.isend(%a, %zero, %next, %world) : {ROW}, i32, i32 -> !mpi.request
    {support.launch(f"%early = memref.load %b[%tx] : {ROW}", 1, 8)}
    memref.store %zero, %a[%c0] : {ROW}
    mpi.wait(%in) : !mpi.request
    mpi.wait(%out) : !mpi.request
    %nobody = arith.constant -1 : i32
    mpi.send(%blank, %zero, %nobody, %world) : {ROW}, i32, i32"""
    done = jobs.run(jobs.launchers("mpich")[0], 1, body, tmp_path, "--check", status=1)
    kinds = {"%early": "race", "memref.store": "race", "mpi.send": "uninitialized"}
    expected = [(str(support.line_of(jobs.main(body), x)), kind) for x, kind in kinds.items()]
    assert re.findall(r"mlir:(\d+):\d+: error: (\w+):", done.stderr) == expected, done.stderr


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ('cf.assert %is_first, "no"', "assertion failed: no"),
        (support.launch('cf.assert %is_first, "no"'), "no"),
        (f"mpi.send(%a, %zero, %size, %world) : {ROW}, i32, i32", "reports MPI_ERR_RANK"),
    ],
    ids=["host", "kernel", "call"],
)
def test_a_failing_rank_ends_the_job_with_its_line(launcher, tmp_path, fault, message):
    body = f"""%a = memref.alloc() : {ROW}
    scf.if %is_first {{
      mpi.recv(%a, %zero, %one, %world) : {ROW}, i32, i32
    }} else {{
      {fault}
    }}"""
    done = jobs.run(launcher, 2, body, tmp_path, status=1)
    line = support.line_of(jobs.main(body), "mpi.send" if "send" in fault else "cf.assert")
    assert re.search(rf"program.mlir:{line}:\d+: error: .*{message}", done.stderr), done.stderr
    assert "note: this is rank 1 of 2" in done.stderr


def test_a_rank_that_fails_before_mpi_starts_ends_the_job(launcher):
    run = jobs.MLIRUN, "run", "--device", "cpu"
    done = jobs.start(launcher, 1, *run, STENCIL, ":", "-n", 1, *run, "absent.mlir", status=None)
    assert done.returncode and "absent.mlir" in done.stderr


def library_of(launcher):
    script = "from mlirun.runtime.mpi import finding; print(finding.load().path)"
    return jobs.start(
        launcher, 1, "sh", "-c", f"{sys.executable} -c '{script}'; true"
    ).stdout.strip()


def test_the_library_is_the_launcher_s_own(family):
    for launcher in jobs.launchers(family):
        assert Path(library_of(launcher)).is_relative_to(Path(launcher).resolve().parents[1])


def test_another_mpi_s_library_does_not_give_a_world_to_each_rank(tmp_path):
    named = {"MLIRUN_MPI_LIBRARY": library_of(jobs.launchers("openmpi")[0])}
    done = jobs.run(jobs.launchers("mpich")[0], 2, "", tmp_path, env=named, status=None)
    assert done.returncode and "this job has 2 ranks, but" in done.stderr, done.stderr


def test_ranks_divide_the_cores(launcher):
    shown = jobs.start(launcher, 2, jobs.MLIRUN, "devices").stdout
    threads = list(map(int, re.findall(r"(\d+) threads", shown)))
    assert len(threads) == 2 and sum(threads) <= max(2, len(os.sched_getaffinity(0))), shown


# It has only the ops that upstream converts.
SUM = support.function(
    "",
    f"""mpi.init
    %world = mpi.comm_world : !mpi.comm
    %rank = mpi.comm_rank(%world) : i32
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %a = memref.alloc() : {ROW}
    %b = memref.alloc() : {ROW}
    scf.for %i = %c0 to %c4 step %c1 {{
      %own = arith.addi %rank, %one : i32
      memref.store %own, %a[%i] : {ROW}
    }}
    mpi.allreduce(%a, %b, MPI_SUM, %world) : {ROW}, {ROW}
    %is_first = arith.cmpi eq, %rank, %zero : i32
    scf.if %is_first {{
      mpi.recv(%a, %zero, %one, %world) : {ROW}, i32, i32
      %sum = memref.load %b[%c3] : {ROW}
      %other = memref.load %a[%c3] : {ROW}
      vector.print %sum : i32
      vector.print %other : i32
    }} else {{
      mpi.send(%a, %zero, %zero, %world) : {ROW}, i32, i32
    }}
    mpi.finalize""",
    name="main",
)


def lowered(tool, implementation, path):
    attribute = f'dlti.map = #dlti.map<"MPI:Implementation" = "{implementation}">'
    text = f"module attributes {{{attribute}}} {{ {SUM} }}"
    path.write_text(support.call(tool, *LOWERING, stdin=text).stdout)
    return path


def test_one_lowered_file_runs_under_either_mpi(tmp_path):
    converted, compiled = lowered("mlirun-opt", "MPICH", tmp_path / "a.mlir"), tmp_path / "b.mlir"
    support.call("mlirun", "compile", STENCIL, "--target", "cpu", "-o", compiled)
    for family in jobs.FAMILIES:
        for path, output in ((converted, "3\n2\n"), (compiled, stencil_s_output())):
            assert jobs.start(jobs.launchers(family)[0], 2, *RUNNER, path).stdout == output


def test_upstream_s_conversion_runs_under_the_mpi_that_it_is_for(family, launcher, tmp_path):
    own, other = ("MPICH", "OpenMPI")[:: 1 if family == "mpich" else -1]
    tool, path = support.upstream("mlir-opt"), tmp_path / "lowered.mlir"
    assert jobs.start(launcher, 2, *RUNNER, lowered(tool, own, path)).stdout == "3\n2\n"
    done = jobs.start(launcher, 2, *RUNNER, lowered(tool, other, path), status=None)
    assert done.returncode and "error: this program was lowered for" in done.stderr


BESIDE_MPI4PY = """
import numpy as np, mlirun
from mpi4py import MPI

world = MPI.COMM_WORLD
total = mlirun.compile('''
func.func @total(%a: memref<?xf64>, %comm: !mpi.comm) {
  mpi.init
  mpi.allreduce(%a, %a, MPI_SUM, %comm) : memref<?xf64>, memref<?xf64>
  mpi.finalize
  return
}''', "cpu").total
for comm, expected in ((world, 6), (world.Split(world.rank % 2), (4, 2)[world.rank % 2])):
    numbers = np.full(5, world.rank + 1.0)
    total(numbers, comm.handle)
    assert numbers.tolist() == [expected] * 5
assert world.allreduce(1) == 3
print("passed")
"""


def test_a_program_shares_mpi4py_s_communicators(launcher):
    support.need_module("mpi4py")
    # Left alone, mpi4py would take this environment's library, whichever the launcher is.
    named = {"MPI4PY_LIBMPI": library_of(launcher)}
    done = jobs.start(launcher, 3, sys.executable, "-c", BESIDE_MPI4PY, env=named)
    assert done.stdout.count("passed") == 3


def test_the_constants_are_those_of_the_header(family, tmp_path):
    prefixes = {x: Path(x).resolve().parents[1] for x in jobs.launchers(family)}
    launcher = next((x for x in prefixes if (prefixes[x] / "include/mpi.h").exists()), None)
    prefix = prefixes[launcher or support.absent("mpi-headers", f"{family} has no mpi.h")]
    script = """import ctypes, subprocess, sys
from mlirun.runtime.mpi import constants, finding
compiler, folder, include = sys.argv[1:]
found = finding.load()
ours = constants.constants_of(found)
lines = (f"#ifdef {x}\\n(long){x},\\n#else\\n-1,\\n#endif" for x in ours)
text = "#include <mpi.h>\\nlong values[] = {\\n" + "\\n".join(lines) + "\\n};"
flags = f"-shared -fPIC -I{include} -o {folder}/values.so -xc - -xnone {found.path}"
subprocess.run([compiler, *flags.split()], input=text, text=True, check=True)
theirs = (ctypes.c_long * len(ours)).in_dll(ctypes.CDLL(f"{folder}/values.so"), "values")
assert ours == dict(zip(ours, theirs))
print(len(ours))"""
    arguments = support.need_tool("cc"), tmp_path, prefix / "include"
    assert int(jobs.start(launcher, 1, sys.executable, "-c", script, *arguments).stdout) > 90


def test_timing_needs_one_count_for_all_ranks():
    launcher, bench = jobs.launchers("mpich")[0], (jobs.MLIRUN, "bench", STENCIL, "--device", "cpu")
    assert "needs --repeat" in jobs.start(launcher, 2, *bench, status=2).stderr
    assert jobs.start(launcher, 2, *bench, "--repeat", 3, "--json").stdout.count('"call":') == 2


def test_only_the_halos_cross_to_the_host():
    support.need_device("vulkan")
    run = jobs.MLIRUN, "run", STENCIL, "--device", "vulkan", "--profile", "--json"
    copies = json.loads(jobs.start(jobs.launchers("mpich")[0], 1, *run).stderr)["copies"]
    [fetched] = (each["bytes"] for each in copies if each["direction"] == "device to host")
    assert fetched == (100 * 2 + 98) * 130 * 4  # Two rows at each step, and at last the plate.
