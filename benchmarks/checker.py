"""`--check` against Oclgrind's checks for races and uninitialised values; and its memory."""

import multiprocessing
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import mlirun
from benchmarks import cases, harness, twins
from benchmarks.harness import Row

ROUNDS = 5
# Large enough that the millisecond which any cold call takes does not count.
SIZES = {
    "add": (2**19,),
    "transpose": (512, 512),
    "matmul": (96, 96, 96),
    "row_sums": (256, 1024),
    "stencil": (512, 512),
    "histogram": (2**18,),
    "nbody": (512,),
}
# It knows no later version of the language.
OCLGRIND = ["oclgrind", "--data-races", "--uninitialized", "--build-options", "-cl-std=CL1.2"]
ELEMENTS = 2**22
HOPPER, HOPPER_SIDE = Path(__file__).parents[1] / "examples/hopper_matmul.mlir", 256


def _seconds(case: cases.Case, call: Callable[..., object]) -> float:
    output, start = case.output(), time.perf_counter()
    call(*case.inputs, output)
    seconds = time.perf_counter() - start
    case.check(output)
    return seconds


def _run_twin(name: str) -> None:
    """This runs under Oclgrind, which takes the place of the whole process's OpenCL."""
    case = cases.MAKERS[name](*SIZES[name])
    print(_seconds(case, partial(twins.in_opencl_c(case), 0)))


def _peer_seconds(name: str) -> float:
    command = [*OCLGRIND, sys.executable, "-m", __name__, name]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    if done.returncode or done.stderr:  # Writing reports would slow it down.
        raise harness.Unavailable(f"Oclgrind fails on {name}: {done.stderr[:300]}")
    return float(done.stdout)


def kernel(name: str, peer_name: str) -> Row:
    case = cases.MAKERS[name](*SIZES[name])
    ours = partial(_seconds, case, mlirun.compile(case.path(), check=True)[name])
    times = harness.interleaved(ours, partial(_peer_seconds, name), rounds=ROUNDS)
    return Row(f"`{name}`", *times, peer_name)


def _peak_mebibytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _memory(element: str, dtype: type) -> Row:
    source = cases.add(1).path().read_text().replace("f32", element)
    source = (
        source if element == "f32" else re.sub(r"addf(.*) fastmath<\w+>|addf", r"addi\1", source)
    )
    add = mlirun.compile(source, check=True).add
    arrays = [np.ones(ELEMENTS, dtype) for _ in range(3)]
    add(*(array[:1] for array in arrays))
    Path("/proc/self/clear_refs").write_text("5")  # The peak becomes what is resident now.
    before = _peak_mebibytes()
    add(*arrays)
    assert (arrays[2] == 2).all()
    data = sum(array.nbytes for array in arrays) / 2**20
    return Row(f"Shadow memory for {element}", _peak_mebibytes() - before, data, "The data", "MiB")


def _emulation() -> Iterator[Row]:
    """A Hopper kernel on the CPU, against the same product in NumPy, and with the checker."""
    a, b = np.random.default_rng(0).integers(-2, 3, (2, HOPPER_SIDE, HOPPER_SIDE)).astype("f4")

    def product(call: Callable[..., object], dtype: str) -> float:
        arrays = a.astype(dtype), b.astype(dtype), np.zeros(a.shape, dtype)
        start = time.perf_counter()
        call(*arrays)
        seconds = time.perf_counter() - start
        assert np.array_equal(arrays[2], a @ b)
        return seconds

    plain, checked = (
        partial(product, mlirun.compile(HOPPER, "cpu", check=check).matmul, "f2")
        for check in (False, True)
    )
    times = harness.interleaved(plain, partial(product, np.matmul, "f4"), rounds=ROUNDS)
    yield Row(f"`{HOPPER.name}` on the CPU, {HOPPER_SIDE}³", *times, "NumPy in f32")
    yield Row("The same, checked", *harness.interleaved(checked, plain, rounds=ROUNDS), "Unchecked")


def measure(*parts: str) -> Iterator[Row]:
    """`parts` may name kernels, `memory` and `emulation`."""
    names = [name for name in SIZES if not parts or name in parts]
    if names:
        if not shutil.which(OCLGRIND[0]):
            raise harness.Unavailable("oclgrind is not on the PATH")
        version = subprocess.check_output([OCLGRIND[0], "--version"], text=True)
        rows = (kernel(name, re.findall(r"Oclgrind \S+", version)[0]) for name in names)
        yield from rows if parts else harness.with_mean(rows)
    if not parts or "memory" in parts:
        for element in (("f32", np.float32), ("i8", np.int8)):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                yield fresh.submit(_memory, *element).result()
    if not parts or "emulation" in parts:
        yield from _emulation()


if __name__ == "__main__":
    _run_twin(sys.argv[1])
