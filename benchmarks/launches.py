"""The cost of one launch in a loop, on CUDA, against the driver's own from C."""

import ctypes
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import harness
from benchmarks.harness import Row

QUEUED, WAITED = 50_000, 5_000


def _output(*command: str, given: str) -> str:
    return subprocess.check_output(command, input=given, text=True)


def _ours(command: str) -> list[str]:
    return [sys.executable, "-c", f"from mlirun.cli.{command} import main; main()"]


def under_the_runner(peer: ctypes.CDLL) -> Row:
    """Without upstream's `mlir-opt`, mlirun's makes the same calls."""
    opt = ["mlir-opt-22"] if shutil.which("mlir-opt-22") else _ours("opt")
    source = (harness.SOURCES / "runner.mlir").read_text()
    lowered = _output(*opt, "--gpu-lower-to-nvvm-pipeline=cubin-format=isa", given=source)
    peer.time_as_upstream.restype = ctypes.c_double
    times = harness.interleaved(
        lambda: float(_output(*_ours("runner"), given=lowered)),
        partial(peer.time_as_upstream, 10_000),
        rounds=5,
    )
    what = "A blocking launch under `mlirun-runner`"
    return Row(what, *times, "Upstream's calls, from C", device="cuda")


def measure() -> Iterator[Row]:
    harness.need_device("cuda")
    peer = harness.build("launches.cu", "nvcc", "-arch=native")  # It finds the driver loaded.
    peer.time_queued.restype = peer.time_read_back.restype = ctypes.c_double
    source = (harness.SOURCES / "launches.mlir").read_text()

    ours = partial(harness.timed_loop(source, "empty", [], "cuda"), QUEUED)
    times = harness.interleaved(ours, partial(peer.time_queued, QUEUED))
    yield Row("An empty launch, queued", *times, "`cuLaunchKernel` from C", device="cuda")

    counter, seen = np.zeros(1, np.int32), np.zeros(1, np.int32)
    loop = harness.timed_loop(source, "count_and_read", ["memref<1xi32>"] * 2, "cuda")
    times = harness.interleaved(
        partial(loop, WAITED, counter, seen), partial(peer.time_read_back, WAITED)
    )
    assert seen[0] == (harness.ROUNDS + 1) * (WAITED + 1)
    yield Row(
        "A launch whose result the host reads", *times, "The same and a copy, from C", device="cuda"
    )
    yield under_the_runner(peer)
