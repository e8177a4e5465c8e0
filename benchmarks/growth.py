"""The whole compile of a large program, against that of one a tenth of its size.

Each compile has a process of its own. Its CPU time and its peak memory count LLVM's worker too.
"""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import mlirun
from benchmarks.harness import Row
from benchmarks.large_programs import SHAPES
from mlirun.ir.location import Source
from mlirun.program.compiler import compile_request
from mlirun.program.request import Request, Stages
from mlirun.runtime.libraries import Libraries

CHIPS = {"cpu": (), "cuda": ("sm_90",), "rocm": ("gfx90a",), "vulkan": (), "opencl": ()}
HOSTS = ("cpu", "cuda")  # Host code for the other targets is as it is for cuda.
SIZES = {
    "ops in a kernel": (200_000, CHIPS),
    "ops on the host": (200_000, HOSTS),
    "blocks in a kernel": (10_000, CHIPS),
    "blocks on the host": (10_000, HOSTS),
    "`scf.if` blocks in a kernel": (10_000, ("cpu", "vulkan")),
    "kernels": (1_000, CHIPS),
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


def _compile(text: str, target: str) -> None:
    steps = import_module(f"mlirun.passes.pipelines.{target}").steps
    device = SimpleNamespace(kind=target, name=target, steps=lambda: steps(*CHIPS[target]))
    compile_request(Request(Source("large.mlir", text), device, Libraries()), Stages())


def _cost_here(shape: str, size: int, target: str) -> Cost | str:
    """The time leaves out starting up, which would flatter the ratio."""
    try:
        _compile(SHAPES[shape](12), target)
    except mlirun.Error as error:  # The target lacks a tool.
        return error.message
    text = SHAPES[shape](size)
    start = _so_far().seconds
    _compile(text, target)
    end = _so_far()
    return end._replace(seconds=end.seconds - start)


def cost(shape: str, size: int, target: str) -> Cost | str:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(_cost_here, shape, size, target).result()


def measure(*parts: str) -> Iterator[Row]:
    """For each shape: the target whose time grows most, and the one with the most memory."""
    for shape, (size, targets) in SIZES.items():
        if parts and not any(part in shape for part in parts):
            continue
        costs = {}
        for target in targets:
            large, small = cost(shape, size, target), cost(shape, size // 10, target)
            print(f"{shape}, {target}: {large} against {small}", file=sys.stderr)
            if isinstance(large, Cost) and isinstance(small, Cost):
                costs[target] = large, small
        steepest = max(costs, key=lambda each: costs[each][0].seconds / costs[each][1].seconds)
        largest = max(costs, key=lambda each: costs[each][0].mebibytes)
        times = (each.seconds for each in costs[steepest])
        yield Row(f"Time for {size:,} {shape}", *times, f"A tenth of them ({steepest})")
        memories = (each.mebibytes for each in costs[largest])
        yield Row(f"Memory for {size:,} {shape}", *memories, f"A tenth of them ({largest})", "MiB")
