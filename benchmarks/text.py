"""Parsing, verifying and printing a large file, against xDSL, which is also written in Python.

And reading bytecode against reading its text, in CPU time.
"""

import resource
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import harness
from benchmarks.commands import scratch_folder, timed_pipe, tool
from benchmarks.harness import Row
from benchmarks.large_programs import on_host, ops

OPS = 20_000
WEIGHT_BYTES = 64 << 20
EXAMPLE = Path(__file__).parents[1] / "examples/matmul.mlir"


def _weights() -> str:
    type = f"tensor<{WEIGHT_BYTES // 4}xf32>"
    return f"""func.func @weights() -> {type} {{
      %0 = arith.constant dense_resource<all> : {type}
      return %0 : {type}
    }}
    {{-# dialect_resources: {{builtin: {{all: "0x04000000{"3F" * WEIGHT_BYTES}"}}}} #-}}"""


def _cpu_time(*command: str | Path) -> Callable[[], float]:
    def seconds() -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return seconds


def _bytecode_rows(folder: Path) -> Iterator[Row]:
    text, bytecode = folder / "program.mlir", folder / "program.mlirbc"
    for what, program in (
        (f"`examples/{EXAMPLE.name}`", EXAMPLE.read_text()),
        (f"{OPS:,} ops", on_host(ops(OPS))),
        (f"{WEIGHT_BYTES >> 20} MiB of weights", _weights()),
    ):
        text.write_text(program)
        subprocess.run([tool("mlir-opt-22"), text, "--emit-bytecode", "-o", bytecode], check=True)
        command = tool("mlirun-opt"), "--mlir-elide-resource-strings-if-larger=64"
        ours, peer = harness.interleaved(_cpu_time(*command, bytecode), _cpu_time(*command, text))
        yield Row(f"Bytecode of {what}", ours, peer, "its text")


def measure() -> Iterator[Row]:
    with scratch_folder() as folder:
        yield from _bytecode_rows(folder)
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
