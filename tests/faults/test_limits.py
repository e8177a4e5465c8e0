"""Asking for more memory, or a larger grid, than there is."""

import re
import threading

import numpy as np
import pytest

import mlirun

from helpers import support
from helpers.processes import command_for, finished
from helpers.support import function, launch

STORE = "memref.store %c1, %m[%c0] : memref<?xindex>"
ALLOC = "%m = memref.alloc(%n) : memref<?xindex>"
PRINT = "%x = memref.load %m[%c0] : memref<?xindex>\nvector.print %x : index"
FAULTS = {
    "host memory": (f"{ALLOC}\n{launch(STORE)}\n{PRINT}", "out of host mem"),
    "temporary": (f"{ALLOC}\n{launch(STORE)}", "out of .*memory"),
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


@pytest.mark.parametrize("shape", ["?", 1 << 56])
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
    with pytest.raises(mlirun.RunError, match=f"memory: cannot allocate {2**59} b") as caught:
        mlirun.compile(text, "cpu").f(1 << 56)
    assert str(caught.value).startswith(f"<string>:{support.line_of(text, 'alloca')}:")
    assert mlirun.compile(text.replace(str(1 << 56), "100000"), "cpu").f(100_000) == 3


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


@pytest.mark.parametrize(
    ("head", "tail"),
    [
        ("scf.for %i = %c0 to %c3 step %c1 {", "}"),
        ("scf.if %yes { memref.alloca_scope {", "} }"),
        ("%task = async.execute {", "async.yield } async.await %task : !async.token"),
    ],
)
@pytest.mark.parametrize(("count", "size"), [(1, 1 << 22), (40, 15000)])
def test_allocas_that_no_stack_holds_work_anywhere(head, tail, count, size):
    type = f"memref<{size}xi32>"
    uses = [
        f"""%m{at} = memref.alloca() : {type}
        memref.store %seven, %m{at}[%at] : {type}
        %v{at} = memref.load %m{at}[%other] : {type}
        memref.atomic_rmw assign %v{at}, %out[] : (i32, memref<i32>) -> i32"""
        for at in range(count)
    ]
    parameters = "%yes: i1, %seven: i32, %at: index, %other: index, %out: memref<i32>"
    f, out = mlirun.compile(function(parameters, head, *uses, tail), "cpu").f, np.zeros((), "i4")
    stack_size = threading.stack_size(512 << 10)
    try:
        thread = threading.Thread(target=f, args=(True, 7, size - 1, size - 1, out))
        thread.start()
    finally:
        threading.stack_size(stack_size)
    thread.join()
    assert out == 7


@pytest.mark.parametrize("op", ["memref.alloc", "memref.alloca", "gpu.alloc"])
def test_a_size_that_overflows_is_an_error(op):
    text = function("%m: index, %n: index", f"%unused = {op}(%m, %n) : memref<?x3x?xf32>")
    f = mlirun.compile(text, "cpu").f
    for sizes in ((2**31, 2**31), (2**32, 2**32), (2**62, 1), (-1, -1), (1, -5)):
        with pytest.raises(mlirun.RunError, match=rf":{support.line_of(text, op)}:.*too large"):
            f(*sizes)
    f(0, 2**40)


def test_so_is_a_static_one():
    text = function("", f"%unused = memref.alloc() : memref<{2**31}x{2**31}xf32>")
    with pytest.raises(mlirun.Error, match=rf":{support.line_of(text, 'alloc')}:.*too large"):
        mlirun.compile(text, "cpu").f()


def test_sizes_of_a_linalg_op_must_agree(device):
    m, v = "memref<?x?xf32>", "memref<?xf32>"
    text = function(
        f"%a: {m}, %b: {m}, %c: {m}", f"linalg.matmul ins(%a, %b : {m}, {m}) outs(%c : {m})"
    )
    text += function(
        f"%x: {v}, %w: memref<3xf32>, %y: {v}",
        f"linalg.conv_1d ins(%x, %w : {v}, memref<3xf32>) outs(%y : {v})",
        name="g",
    )
    program = mlirun.compile(text, device)

    def ones(*shapes):
        return [np.ones(shape, np.float32) for shape in shapes]

    for shapes in ([(4, 2), (4, 4), (4, 4)], [(4, 4), (4, 4), (5, 4)], [(0, 4), (4, 4), (4, 4)]):
        with pytest.raises(
            mlirun.RunError, match=rf":{support.line_of(text, 'matmul')}:.*same size"
        ):
            program.f(*ones(*shapes))
    with pytest.raises(mlirun.RunError, match="reaches outside dimension 0 of operand 0"):
        program.g(*ones(5, 3, 4))
    program.g(*ones(0, 3, 0))
    program.g(*(arrays := ones(7, 3, 4)))
    assert arrays[2].tolist() == [4] * 4
