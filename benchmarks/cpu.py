"""The cpu device against PoCL, which runs the kernels' twins in OpenCL C; and against one core."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np

from benchmarks import cases, harness, twins
from benchmarks.harness import Row

REPEATS, LAUNCHES = 3, 5_000
SIZES = {
    "add": (2**24,),
    "transpose": (2048, 2048),
    "transpose16": (2048, 2048),
    "matmul": (512, 512, 512),
    "row_sums": (4096, 4096),
    "row_dot": (4096, 4096),
    "softmax": (1024, 2048),
    "stencil": (4096, 4096),
    "histogram": (2**22,),
    "scan": (1024, 2048),
    "nbody": (4096,),
}
EMPTY = """
func.func @empty() {
  %c1 = arith.constant 1 : index
  %n = arith.constant SIZE : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %n, %sy = %c1, %sz = %c1) {
    gpu.terminator
  }
  WAIT
  return
}"""


def kernel(name: str) -> Row:
    case = cases.MAKERS[name](*SIZES[name])
    runs = twins.in_mlir(case, "cpu"), twins.in_opencl_c(case)
    times = harness.interleaved(*(twins.checked(case, run, REPEATS) for run in runs))
    return Row(f"`{name}`", *times, twins.pocl())


def launches() -> Iterator[Row]:
    for how, size, waits in (
        (", queued", 1, False),
        (", waited for", 1, True),
        (" of 64 blocks of 64 threads, queued", 64, False),
    ):
        source = EMPTY.replace("SIZE", str(size)).replace("WAIT", "gpu.wait" * waits)
        ours = harness.timed_loop(source, "empty", [], "cpu")
        empty = cases.Case("empty", [], np.zeros(0), (size, 1), (size, 1), ())
        peer = twins.in_opencl_c(empty, "kernel void empty() {}", waits)
        times = harness.interleaved(partial(ours, LAUNCHES), partial(peer, LAUNCHES))
        yield Row(f"An empty launch{how}", *times, twins.pocl())


@cache
def _compute_bound(threads: int) -> Callable[[], float]:
    os.environ["MLIRUN_CPU_THREADS"] = str(threads)
    case = cases.nbody(8192)
    return twins.checked(case, twins.in_mlir(case, "cpu"), REPEATS)


def _seconds_on(threads: int) -> float:
    return _compute_bound(threads)()


def cores() -> Iterator[Row]:
    if len(os.sched_getaffinity(0)) < 2:
        return
    # A process sizes its pool of threads once.
    process = partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"))
    with process() as two, process() as one:
        times = harness.interleaved(
            lambda: two.submit(_seconds_on, 2).result(), lambda: one.submit(_seconds_on, 1).result()
        )
    yield Row("`nbody` on two cores", *times, "One core")


def measure(*parts: str) -> Iterator[Row]:
    """`parts` may name kernels, `launches` and `cores`."""
    if not parts or "cores" in parts:
        yield from cores()
    if not parts or "launches" in parts:
        yield from launches()
    rows = (kernel(name) for name in SIZES if not parts or name in parts)
    yield from rows if parts else harness.with_mean(rows)
