"""Plain kernels with dynamic shapes: CUDA against their twins in CUDA C, Vulkan against CUDA."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from benchmarks import harness
from benchmarks.harness import Row

REPEATS = 50
SIDE, PRODUCT_SIDE = 8192, 2048


def cases() -> Iterator[tuple[str, str, int, list[np.ndarray], np.ndarray]]:
    """Each kernel's name, source and size, its inputs, and the right output."""
    random = partial(np.random.default_rng(0).random, dtype=np.float32)
    source = (harness.SOURCES / "kernels.mlir").read_text()
    a, b = random(SIDE * SIDE), random(SIDE * SIDE)
    yield "add", source, a.size, [a, b], a + b
    square = a.reshape(SIDE, SIDE)
    yield "transpose", source, SIDE, [square], square.T
    yield "row_sums", source, SIDE, [square], square.sum(axis=1, dtype=np.float64)
    a, b = random((PRODUCT_SIDE,) * 2), random((PRODUCT_SIDE,) * 2)
    source = (harness.SOURCES.parents[1] / "examples/matmul.mlir").read_text()
    yield "matmul", source, PRODUCT_SIDE, [a, b], a.astype(np.float64) @ b


def checked(run: Callable[..., float], inputs: list[np.ndarray], expected: np.ndarray):
    output = np.full(expected.shape, np.nan, np.float32)
    run(*inputs, output)
    assert np.allclose(output, expected, rtol=1e-4, atol=0), "a wrong result"
    return partial(run, *inputs, output)


def in_cuda_c(name: str, size: int, *arrays: np.ndarray) -> float:
    function = harness.build("kernels.cu", "nvcc", "-arch=native")[f"time_{name}"]
    function.restype = ctypes.c_double
    pointers = (ctypes.c_void_p(array.ctypes.data) for array in arrays)
    return function(REPEATS, ctypes.c_int64(size), *pointers)


def measure() -> Iterator[Row]:
    harness.need_device("cuda")
    kinds = ["cuda"]
    with suppress(harness.Unavailable):
        harness.need_device("vulkan", real=True)
        kinds.append("vulkan")
    for name, source, size, inputs, expected in cases():
        types = [f"memref<{'?x' * array.ndim}f32>" for array in (*inputs, expected)]
        runs = [partial(harness.timed_loop(source, name, types, kind), REPEATS) for kind in kinds]
        runs.append(partial(in_cuda_c, name, size))
        contenders = [checked(run, inputs, expected) for run in runs]
        cuda, *vulkan, peer = harness.interleaved(*contenders, rounds=5)
        yield Row(f"`{name}` on CUDA", cuda, peer, "`nvcc -O3`")
        for seconds in vulkan:
            yield Row(f"`{name}` on Vulkan", seconds, cuda, "mlirun on CUDA")
