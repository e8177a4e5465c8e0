"""Parsing, verifying and printing a large file, against xDSL, which is also written in Python."""

from collections.abc import Callable, Iterator

from benchmarks import harness
from benchmarks.commands import scratch_folder, timed_pipe, tool
from benchmarks.harness import Row
from benchmarks.large_programs import on_host, ops

OPS = 20_000


def measure() -> Iterator[Row]:
    with scratch_folder() as folder:
        path = folder / "large.mlir"
        path.write_text(on_host(ops(OPS)))

        def round_trip(command: str) -> Callable[[], float]:
            def seconds() -> float:
                taken, output = timed_pipe([command, path])
                assert output.count("memref.store") == OPS // 10
                return taken

            return seconds

        contenders = [round_trip(tool(name)) for name in ("mlirun-opt", "xdsl-opt")]
        ours, peer = harness.interleaved(*contenders, rounds=3)
    yield Row(f"Parse, verify and print {OPS:,} ops", ours, peer, "xdsl-opt")
