"""The TMA and warpgroup.mma example against cuBLAS, both on torch's tensors and stream."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import mlirun
from benchmarks import harness
from benchmarks.harness import Row

EXAMPLE = Path(__file__).parents[1] / "examples/hopper_matmul.mlir"
SIZE = 4096
REPEATS = 30


def measure() -> Iterator[Row]:
    if "sm_90" not in harness.need_device("cuda"):
        raise harness.Unavailable("the card is not a Hopper")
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

    a, b, c, expected = torch.randn(4, SIZE, SIZE, dtype=torch.float16, device="cuda")
    ours = partial(mlirun.compile(EXAMPLE, "cuda").matmul, a, b, c)
    theirs = partial(torch.matmul, a, b, out=expected)
    times = harness.interleaved(partial(seconds, ours), partial(seconds, theirs))
    torch.testing.assert_close(c, expected, rtol=2e-3, atol=2e-2)
    yield Row(f"f16 matrix product of {SIZE}³ on tensor cores", *times, "cuBLAS", device="cuda")
