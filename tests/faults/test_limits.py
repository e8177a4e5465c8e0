"""Asking for more memory, or a larger grid, than there is."""

import re

import numpy as np
import pytest

import mlirun

from helpers import support
from helpers.processes import command_for, finished
from helpers.support import function, launch

STORE = "memref.store %c1, %m[%c0] : memref<?xindex>"
FAULTS = {
    "host memory": (f"%m = memref.alloc(%n) : memref<?xindex>\n{launch(STORE)}", "out of host mem"),
    "device memory": (f"%m = gpu.alloc(%n) : memref<?xindex>\n{launch(STORE)}", "out of memory on"),
    "grid": (f"%m = gpu.alloc(%c1) : memref<?xindex>\n{launch(STORE, '%n')}", "must be from 1 to"),
}


@pytest.mark.slow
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


@pytest.mark.parametrize("shape", ["?", 1 << 32])
def test_a_memref_that_is_too_large_for_the_stack(shape):
    type = f"memref<{shape}xindex>"
    text = function(
        "%n: index",
        f"%m = memref.alloca({'%n' * (shape == '?')}) : {type}",
        launch(f"memref.store %c3, %m[%c1] : {type}"),
        f"%v = memref.load %m[%c1] : {type}",
        results="index",
        returned="%v",
    )
    with pytest.raises(mlirun.RunError, match=f"stack memory: cannot allocate {2**35} b") as caught:
        mlirun.compile(text, "cpu").f(1 << 32)
    assert str(caught.value).startswith(f"<string>:{support.line_of(text, 'alloca')}:")
    assert mlirun.compile(text.replace(str(1 << 32), "100000"), "cpu").f(100_000) == 3


def test_a_kernel_that_crashes_on_many_threads_keeps_its_output(tmp_path):
    text = function(
        "",
        "%m = memref.alloc() : memref<1xindex>",
        f"%far = arith.constant {1 << 50} : index",
        launch('gpu.printf "kept\\n"\nmemref.store %bx, %m[%far] : memref<1xindex>', 64),
        name="main",
    )
    done = finished(command_for("run", text, "cpu", tmp_path), env={"MLIRUN_CPU_THREADS": "8"})
    assert (done.returncode, set(done.stdout.split())) == (1, {"kept"})
    assert done.stderr.count("crashed") == 1


def test_a_thread_with_too_much_memory_of_its_own(device):
    type = "memref<100000000xi32>"
    body = f"%a = memref.alloca() : {type}\n%v = memref.load %a[%tx] : {type}\n"
    text = function("%m: memref<i32>", launch(body + "memref.store %v, %m[] : memref<i32>"))
    with pytest.raises(mlirun.CompileError, match="400000000 bytes in each thread") as caught:
        mlirun.compile(text, device)
    assert str(caught.value).startswith(f"<string>:{support.line_of(text, 'alloca')}:")
