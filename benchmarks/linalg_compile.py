"""The time to compile and load one linalg op that is new to the caches, optimised and not."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import mlirun
from benchmarks import harness, linalg_cases
from benchmarks.harness import Row
from benchmarks.linalg_cases import Case

KEYS = "matmul matmul_f16 conv3x3_56 row_sums softmax transpose".split()
ROUNDS = 3


def _turn_caches_off() -> None:
    os.environ.update(MLIRUN_CACHE_DIR="/dev/null/none", CUDA_CACHE_DISABLE="1")


def _seconds(text: str, device: str, optimize: bool) -> float:
    start = time.perf_counter()
    mlirun.compile(text, device, optimize=optimize)
    return time.perf_counter() - start


def _compared(text: str, device: str) -> list[float]:
    samples = (partial(_seconds, text, device, optimize) for optimize in (True, False))
    return harness.interleaved(*samples, rounds=ROUNDS)


def rows(cases: list[Case], device: str, where: str) -> Iterator[Row]:
    """In a process of their own, since the driver reads its setting once."""
    with ProcessPoolExecutor(1, get_context("spawn"), _turn_caches_off) as fresh:
        fresh.submit(_seconds, linalg_cases.add("other", 100).text(), device, True).result()
        for case in cases:
            times = fresh.submit(_compared, case.text(), device).result()
            yield Row(f"Compiling `{case.key}`{where}", *times, "`optimize=False`", device=device)
