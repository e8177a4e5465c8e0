"""Hand-written kernels on a GPU: CUDA against their twins in CUDA C, and Vulkan against CUDA."""

from collections.abc import Iterator
from contextlib import suppress

from benchmarks import cases, harness, twins
from benchmarks.harness import Row

REPEATS, SIDE = 50, 8192
SIZES = {
    "add": (SIDE * SIDE,),
    "transpose": (SIDE, SIDE),
    "transpose16": (SIDE, SIDE),
    "matmul": (2048, 2048, 2048),
    "row_sums": (SIDE, SIDE),
    "row_dot": (SIDE, SIDE),
    "softmax": (SIDE, SIDE),
    "stencil": (SIDE, SIDE),
    "histogram": (SIDE * SIDE,),
    "scan": (SIDE, SIDE),
    "nbody": (32768,),
}


def measure(*names: str) -> Iterator[Row]:
    harness.need_device("cuda")
    kinds = ["cuda"]
    with suppress(harness.Unavailable):
        harness.need_device("vulkan", real=True)
        kinds.append("vulkan")
    on_vulkan: list[Row] = []

    def on_cuda(name: str) -> Row:
        case = cases.MAKERS[name](*SIZES[name])
        runs = [*(twins.in_mlir(case, kind) for kind in kinds), twins.in_cuda_c(case)]
        contenders = [twins.checked(case, run, REPEATS) for run in runs]
        cuda, *vulkan, peer = harness.interleaved(*contenders, rounds=5)
        for seconds in vulkan:
            what = f"`{name}` on Vulkan"
            on_vulkan.append(Row(what, seconds, cuda, "mlirun on CUDA", device="vulkan"))
        return Row(f"`{name}` on CUDA", cuda, peer, "`nvcc -O3`", device="cuda")

    for rows, where in ((map(on_cuda, names or SIZES), " on CUDA"), (on_vulkan, " on Vulkan")):
        yield from rows if names else harness.with_mean(rows, where)
