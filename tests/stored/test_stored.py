"""What each format's first `mlirun compile` made of a few programs must run in every later release.

Never make these files again. They are for any x86-64, for lavapipe and for PoCL.
"""

import gzip
import os
import re
from pathlib import Path

import pytest

from mlirun.program.compile.format_version import CURRENT

from helpers import support

FOLDER = Path(__file__).parent
OUTPUTS = {
    "saxpy": "( 10, 12, 14, 16, 18, 20, 22, 24 )",
    "hello": "Hello from thread 2",
    "reach": "( 1, 4, 9, 16 )",
}
STORED = {1: ["saxpy", "hello"], 2: ["reach", "hello"]}


@pytest.mark.parametrize("device", ["cpu", "vulkan", "opencl"], indirect=True)
@pytest.mark.parametrize(
    ("version", "example"), [(at, name) for at in range(1, CURRENT + 1) for name in STORED[at]]
)
def test_a_compiled_program_still_runs(version, example, device):
    if device == "cpu" and os.uname().machine != "x86_64":
        pytest.skip("no x86-64 processor")
    stored = FOLDER / f"format{version}/{example}.{device}.mlir.gz"
    text = gzip.decompress(stored.read_bytes()).decode()
    done = support.call("mlirun-runner", "--entry-point-result=void", stdin=text, status=None)
    if "subgroup" in done.stderr:
        pytest.skip("the Vulkan device is not lavapipe")
    assert OUTPUTS[example] in done.stdout.splitlines(), done.stderr
    assert OUTPUTS[example] in support.run(text, device).splitlines()


def test_kernels_for_another_processor_are_refused():
    text = gzip.decompress((FOLDER / "format2/hello.cpu.mlir.gz").read_bytes()).decode()
    if os.uname().machine == "x86_64":  # Change the number in the object's header to AArch64's.
        text = text.replace(r"\01\00>\00", r"\01\00\B7\00", 1)
    errors = support.call("mlirun-runner", "--entry-point-result=void", stdin=text, status=1).stderr
    assert re.search(r":\d+:\d+: error: .*compiled for (x86_64|aarch64), so it cannot", errors)


def test_a_later_format_is_refused():
    source = support.ROOT / "examples/saxpy.mlir"
    text = support.call("mlirun", "compile", source, "--target", "cpu").stdout
    later, count = re.subn(f"(mlirun.format_version = ){CURRENT}", r"\g<1>99", text)
    assert count == 1
    errors = support.run_error(later), support.call("mlirun-runner", stdin=later, status=1).stderr
    assert all(re.search(r":\d+:\d+: error: .* format 99.*upgrade mlirun", x) for x in errors)
