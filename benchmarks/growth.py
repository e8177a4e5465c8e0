"""The whole compile of a large program, against that of one a tenth of its size.

Each compile has a process of its own. Its CPU time and its peak memory count LLVM's worker too.
"""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import mlirun
from benchmarks.harness import Row
from benchmarks.large_programs import SHAPES
from mlirun.program.compile.compiler import compile_request
from mlirun.program.compile.request import Request, Stages
from mlirun.runtime.link.libraries import Libraries
from mlirun.support.location import Source
from mlirun.targets import known

TARGETS = {"cpu": "cpu", "cuda": "sm_90", "rocm": "gfx90a", "vulkan": "vulkan", "opencl": "opencl"}
HOSTS = ("cpu", "cuda")  # Host code for the other targets is as it is for cuda.
SIZES = {
    "ops in a kernel": (200_000, TARGETS),
    "ops on the host": (200_000, HOSTS),
    "blocks in a kernel": (10_000, TARGETS),
    "blocks on the host": (10_000, HOSTS),
    "`scf.if` blocks in a kernel": (10_000, ("cpu", "vulkan")),
    "kernels": (1_000, TARGETS),
    "functions": (2_000, HOSTS),
    "constant bytes": (50_000_000, HOSTS),
}


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def _so_far() -> Cost:
    """Of this process and its children."""
    me = os.getpid()
    ticks = kibibytes = 0
    for each in (me, *Path(f"/proc/{me}/task/{me}/children").read_text().split()):
        fields = Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()
        ticks += int(fields[11]) + int(fields[12])
        kibibytes += int(Path(f"/proc/{each}/status").read_text().partition("VmHWM:")[2].split()[0])
    return Cost(ticks / os.sysconf("SC_CLK_TCK"), kibibytes / 1024)


def cost_of(work: Callable[[], object]) -> Cost:
    """Its own time, and the peak memory so far."""
    start = _so_far().seconds
    work()
    end = _so_far()
    return end._replace(seconds=end.seconds - start)


def _compile(text: str, target: str) -> None:
    described = known.named(TARGETS[target])
    device = SimpleNamespace(kind=target, name=target, target=described, checks=False)
    compile_request(Request(Source("large.mlir", text), device, Libraries()), Stages())


def _cost_here(shape: str, size: int, target: str) -> Cost | str:
    """The time leaves out starting up, which would flatter the ratio."""
    try:
        _compile(SHAPES[shape](12), target)
    except mlirun.Error as error:  # The target lacks a tool.
        return error.message
    return cost_of(partial(_compile, SHAPES[shape](size), target))


def cost(shape: str, size: int, target: str) -> Cost | str:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(_cost_here, shape, size, target).result()


def _rows(what: str, costs: dict[str, tuple[Cost, Cost]]) -> Iterator[Row]:
    """The target whose time grows most, and the one with the most memory."""
    if costs:
        steepest = max(costs, key=lambda each: costs[each][0].seconds / costs[each][1].seconds)
        largest = max(costs, key=lambda each: costs[each][0].mebibytes)
        times = (each.seconds for each in costs[steepest])
        yield Row(f"Time for {what}", *times, f"A tenth of them ({steepest})")
        memories = (each.mebibytes for each in costs[largest])
        yield Row(f"Memory for {what}", *memories, f"A tenth of them ({largest})", "MiB")


def measure(*parts: str) -> Iterator[Row]:
    """`parts` may name targets. ROCm, which needs tools of its own, has rows of its own."""
    jobs = [
        (x, to) for x, (_, targets) in SIZES.items() for to in targets if to in (parts or TARGETS)
    ]

    def both(job: tuple[str, str]) -> tuple[Cost | str, Cost | str]:
        shape, target = job
        large, small = (cost(shape, SIZES[shape][0] // each, target) for each in (1, 10))
        print(f"{shape}, {target}: {large} against {small}", file=sys.stderr)
        return large, small

    with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 2)) as pool:
        found = dict(zip(jobs, pool.map(both, jobs), strict=True))
    for is_rocm in (False, True):
        for shape, (size, _) in SIZES.items():
            costs = {
                target: pair
                for (own, target), pair in found.items()
                if own == shape and (target == "rocm") == is_rocm and isinstance(pair[0], Cost)
            }
            yield from _rows(f"{size:,} {shape}{' for ROCm' * is_rocm}", costs)
