"""The cost of a call from Python with three torch tensors, against Triton's and CuPy's."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import mlirun
from benchmarks import harness
from benchmarks.harness import Row

CALLS, SIZE = 20_000, 1024
IN_CUDA_C = """
extern "C" __global__ void add(const float *a, const float *b, float *c, long n) {
  long i = blockIdx.x * 256L + threadIdx.x;
  if (i < n) c[i] = a[i] + b[i];
}"""


def measure() -> Iterator[Row]:
    harness.need_device("cuda")
    try:
        import cupy
        import torch
        import triton
        import triton.language as tl
    except ImportError as error:
        raise harness.Unavailable(f"{error.name} is not installed") from None
    globals()["tl"] = tl  # Where Triton looks for it.

    @triton.jit
    def in_triton(a, b, c, n):
        i = tl.program_id(0) * 256 + tl.arange(0, 256)
        tl.store(c + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)

    a, b, c = (torch.rand(SIZE, device="cuda") for _ in range(3))

    def seconds(call: Callable[[], object]) -> float:
        c.zero_()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        torch.cuda.synchronize()
        elapsed = time.perf_counter() - start
        assert torch.equal(c, a + b)
        return elapsed / CALLS

    add, grid = mlirun.compile(harness.SOURCES / "kernels/add.mlir", "cuda").add, (SIZE // 256,)
    arguments = (*map(cupy.from_dlpack, (a, b, c)), SIZE)
    calls = (
        partial(add, a, b, c),
        partial(in_triton[grid], a, b, c, SIZE),
        add.bind(a, b, c),
        partial(cupy.RawKernel(IN_CUDA_C, "add"), grid, (256,), arguments),
    )
    times = harness.interleaved(*(partial(seconds, call) for call in calls))
    yield Row("A call from Python", *times[:2], f"Triton {triton.__version__}", device="cuda")
    yield Row("A bound call from Python", *times[2:], "CuPy's `RawKernel`", device="cuda")
