"""Kernels against the libraries behind torch, both on torch's tensors and stream."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import mlirun
from benchmarks import harness
from benchmarks.harness import Row

EXAMPLE = Path(__file__).parents[1] / "examples/hopper_matmul.mlir"
SIDE, LENGTH = 4096, 2**26
REPEATS = 30


def measure() -> Iterator[Row]:
    card = harness.need_device("cuda")
    try:
        import torch
    except ImportError:
        raise harness.Unavailable("torch is not installed") from None

    def seconds(call: Callable[[], object]) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        call()  # Keeps the card busy while the timed calls are queued.
        start.record()
        for _ in range(REPEATS):
            call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / REPEATS

    def compared(source: Path, name: str, peer: Callable, tensors: torch.Tensor) -> list[float]:
        a, b, c, expected = tensors
        ours = partial(mlirun.compile(source, "cuda")[name], a, b, c)
        theirs = partial(peer, a, b, out=expected)
        times = harness.interleaved(partial(seconds, ours), partial(seconds, theirs))
        torch.testing.assert_close(c, expected, rtol=2e-3, atol=2e-2)
        return times

    add = harness.SOURCES / "kernels/add.mlir"
    times = compared(add, "add", torch.add, torch.randn(4, LENGTH, device="cuda"))
    yield Row("`add`, written one element a thread", *times, "`torch.add`", device="cuda")
    if "sm_90" in card:
        tensors = torch.randn(4, SIDE, SIDE, dtype=torch.float16, device="cuda")
        times = compared(EXAMPLE, "matmul", torch.matmul, tensors)
        yield Row(f"f16 matrix product of {SIDE}³ on tensor cores", *times, "cuBLAS", device="cuda")
