"""From the command to its end: a small kernel, against upstream's tools on a small host program."""

from collections.abc import Callable, Iterator

from benchmarks import harness
from benchmarks.commands import scratch_folder, timed_pipe, tool
from benchmarks.harness import Row

KERNEL = harness.SOURCES.parents[1] / "examples" / "saxpy.mlir"
HOST_PROGRAM = """func.func @main() -> i32 {
  %half = arith.constant 21 : i32
  %whole = arith.addi %half, %half : i32
  return %whole : i32
}"""
CASES = ("cached", "new to the cache", "the first run ever, which compiles the runtime too")


def printing(expected: str, *commands: list) -> Callable[[], float]:
    def seconds() -> float:
        taken, output = timed_pipe(*commands)
        assert output.strip() == expected, output
        return taken

    return seconds


def measure() -> Iterator[Row]:
    lower, runner = tool("mlir-opt-22"), tool("mlir-runner-22")
    run = [tool("mlirun"), "run", KERNEL, "--device", "cpu"]
    sums = "( 10, 12, 14, 16, 18, 20, 22, 24 )"
    with scratch_folder() as folder:
        (folder / "host.mlir").write_text(HOST_PROGRAM)
        *ours, peer = harness.interleaved(
            printing(sums, run),
            printing(sums, [*run, "--no-cache"]),
            printing(sums, ["env", "MLIRUN_CACHE_DIR=/dev/null/none", *run]),
            printing(
                "42",
                [lower, folder / "host.mlir", "--convert-to-llvm"],
                [runner, "--entry-point-result=i32"],
            ),
            rounds=15,
        )
    for what, seconds in zip(CASES, ours, strict=True):
        yield Row(f"`mlirun run` of saxpy, {what}", seconds, peer, "mlir-opt and mlir-runner")
