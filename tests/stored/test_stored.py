"""What the first release's `mlirun compile` made of two examples must run in every later one.

Never make these files again. They are for any x86-64, for lavapipe and for PoCL.
"""

import gzip
import os
from pathlib import Path

import pytest

from helpers import support

OUTPUTS = {"saxpy": "( 10, 12, 14, 16, 18, 20, 22, 24 )", "hello": "Hello from thread 2"}


@pytest.mark.parametrize("device", ["cpu", "vulkan", "opencl"], indirect=True)
@pytest.mark.parametrize("example", OUTPUTS)
def test_a_compiled_program_still_runs(example, device):
    if device == "cpu" and os.uname().machine != "x86_64":
        pytest.skip("no x86-64 processor")
    stored = Path(__file__).with_name(f"{example}.{device}.mlir.gz").read_bytes()
    text = gzip.decompress(stored).decode()
    done = support.call("mlirun-runner", "--entry-point-result=void", stdin=text, status=None)
    if "subgroup" in done.stderr:
        pytest.skip("the Vulkan device is not lavapipe")
    assert OUTPUTS[example] in done.stdout.splitlines(), done.stderr
    assert OUTPUTS[example] in support.run(text, device).splitlines()
