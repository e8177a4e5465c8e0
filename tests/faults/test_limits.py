"""Asking for more memory, or a larger grid, than there is."""

import re

import numpy as np
import pytest
import support
from processes import command_for, finished
from support import function, launch

import mlirun

STORE = "memref.store %c1, %m[%c0] : memref<?xindex>"
FAULTS = {
    "host memory": (f"%m = memref.alloc(%n) : memref<?xindex>\n{launch(STORE)}", "out of host mem"),
    "device memory": (f"%m = gpu.alloc(%n) : memref<?xindex>\n{launch(STORE)}", "out of memory on"),
    "grid": (f"%m = gpu.alloc(%c1) : memref<?xindex>\n{launch(STORE, '%n')}", "must be from 1 to"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("way", ["run", "runner"])
def test_the_commands_say_so_and_keep_earlier_output(device, fault, way, tmp_path):
    body, words = FAULTS[fault]
    size = f"%n = arith.constant {1 << 55} : index"
    text = function("", 'vector.print str "kept"', size, body, name="main")
    done = finished(command_for(way, text, device, tmp_path))
    assert (done.returncode, done.stdout) == (1, "kept")
    assert re.match(rf".*mlir:\d+:\d+: error: .*{words}", done.stderr)


@pytest.mark.parametrize("device", ["cuda", "rocm", "vulkan", "opencl"])
def test_a_grid_with_more_blocks_than_the_driver_counts(device):
    support.need_device(device)
    text = function("%m: memref<?xindex>, %n: index", launch(STORE, ("%n", "%n", "%n")))
    with pytest.raises(mlirun.RunError, match=f"{2**66} blocks in all|must be from 1 to"):
        mlirun.compile(text, device).f(np.zeros(1, np.int64), 1 << 22)


def test_the_runner_says_when_upstream_s_malloc_fails():
    text = function(
        "",
        f"%n = arith.constant {1 << 55} : index",
        "%m = memref.alloc(%n) : memref<?xindex>",
        "%p = memref.extract_aligned_pointer_as_index %m : memref<?xindex> -> index",
        "vector.print %p : index",
        name="main",
    )
    lowered = support.opt(text, "--convert-vector-to-llvm", "--convert-to-llvm")
    done = support.call("mlirun-runner", "--entry-point-result=void", "-O0", stdin=lowered)
    assert done.stdout == "0\n"
    assert f"out of host memory: cannot allocate {1 << 58} bytes" in done.stderr
