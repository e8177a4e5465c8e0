"""The process's memory after long use, against its memory after a tenth of that use."""

import gc
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np

import mlirun
from benchmarks import harness
from benchmarks.harness import Row


def resident_mebibytes() -> float:
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


def growth(what: str, count: int, use: Callable[[range], object], device: str = "cpu") -> Row:
    use(range(count // 10))
    early = resident_mebibytes()
    use(range(count // 10, count))
    late = resident_mebibytes()
    return Row(f"{count:,} {what}", late, early, "After a tenth of them", "MiB", device)


def on_device(device: str) -> Iterator[Row]:
    source = (harness.SOURCES / "launches.mlir").read_text()
    loop = harness.timed_loop(source, "empty", [], device)
    yield growth(f"launches on {device}", 1_000_000, lambda numbers: loop(len(numbers)), device)
    call = mlirun.compile(source, device).count_and_read
    counter, seen = np.zeros(1, np.int32), np.zeros(1, np.int32)

    def calls(numbers: range) -> None:
        for _ in numbers:
            call(counter, seen)
        assert seen[0] == numbers.stop

    yield growth(f"calls on {device}", 100_000, calls, device)


def compiles(numbers: range) -> None:
    source = (harness.SOURCES / "launches.mlir").read_text()
    for number in numbers:
        counter, seen = np.zeros(1, np.int32), np.zeros(1, np.int32)
        program = mlirun.compile(source.replace("constant 1 : i32", f"constant {number} : i32"))
        program.count_and_read(counter, seen)
        assert seen[0] == number


def measure(*parts: str) -> Iterator[Row]:
    """`parts` may name kinds of device, and `compiles`."""
    for kind in dict.fromkeys(name.partition(":")[0] for name in mlirun.devices()):
        if not parts or kind in parts:
            yield from on_device(kind)
    if parts and "compiles" not in parts:
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, MLIRUN_CACHE_DIR=folder),
    ):
        yield growth("programs compiled, called and dropped", 1_000, compiles)
