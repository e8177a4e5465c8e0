"""Ctrl-C and its like, while work that never ends is running."""

import ctypes
import os
import platform
import signal
import subprocess
import threading
import time

import numpy as np
import pytest

import mlirun
from mlirun.runtime.session import interrupts

from helpers import support
from helpers.processes import WAYS, command_for, started
from helpers.support import function, launch

SPIN = """
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%x = %n) -> index {
    %square = arith.muli %x, %x : index
    %next = arith.addi %square, %i : index
    scf.yield %next : index
  }
  memref.store %last, %m[] : memref<index>"""
FOR_EVER = 1 << 62


def endless(device):
    # lavapipe ends each loop early, so there it is the number of blocks that has no end in sight.
    work = function(
        "%g: index, %m: memref<index>",
        f"%n = arith.constant {1000 if device == 'vulkan' else FOR_EVER} : index",
        launch('gpu.printf "kernel %d\\n", %g : index'),
        launch(SPIN, ("%g", "%g"), 8),
        name="work",
    )
    main = function(
        "",
        "%m = memref.alloc() : memref<index>",
        "%many = arith.constant 60000 : index",
        "%flops = arith.constant 0.0 : f64",
        'vector.print str "host\\n"',
        "func.call @work(%c0, %m) : (index, memref<index>) -> ()",
        "func.call @printFlops(%flops) : (f64) -> ()",
        "func.call @work(%many, %m) : (index, memref<index>) -> ()",
        name="main",
    )
    return f"func.func private @printFlops(f64)\n{work}{main}"


def interrupt(process, number=signal.SIGINT):
    assert "GFLOPS" in process.stderr.readline()
    time.sleep(0.3)
    process.send_signal(number)


@pytest.mark.parametrize("way", WAYS)
def test_ctrl_c_ends_an_endless_kernel_and_keeps_its_output(device, way, tmp_path):
    with started(command_for(way, endless(device), device, tmp_path)) as process:
        interrupt(process)
        output, errors = process.communicate(timeout=60)
    assert output.startswith("host\nkernel 0\nkernel 60000\n")
    if way == "python":
        assert output.endswith("raised KeyboardInterrupt\n")
        assert (process.returncode, errors) == (0, "")
    else:
        assert process.returncode == -signal.SIGINT
        assert "interrupted" in errors and errors.count("\n") == 1


def test_a_command_that_is_terminated_keeps_its_output_too(tmp_path):
    with started(command_for("run", endless("cpu"), "cpu", tmp_path)) as process:
        interrupt(process, signal.SIGTERM)
        assert process.communicate(timeout=60)[0] == "host\nkernel 0\nkernel 60000\n"
    assert process.returncode == -signal.SIGTERM


@pytest.mark.slow
def test_a_command_ends_even_inside_a_library_s_function(tmp_path):
    text = "func.func private @printFlops(f64)\nfunc.func private @getchar() -> i32\n" + function(
        "",
        "%flops = arith.constant 0.0 : f64",
        "func.call @printFlops(%flops) : (f64) -> ()",
        "func.call @getchar() : () -> i32",
        name="main",
    )
    with started(command_for("run", text, "cpu", tmp_path), stdin=subprocess.PIPE) as process:
        interrupt(process)
        assert process.wait(timeout=60) == -signal.SIGINT


def signal_the_next_call(number=signal.SIGINT):
    def watch():
        while not interrupts.Guard.active:
            time.sleep(0.001)
        time.sleep(0.02)
        os.kill(os.getpid(), number)

    threading.Thread(target=watch, daemon=True).start()


COUNT = """%one = arith.constant 1 : i64
  memref.atomic_rmw addi %one, %count[] : (i64, memref<i64>) -> i64"""
WORK = {
    "a host loop": COUNT + SPIN,
    "one block": launch(COUNT + SPIN),
    "many blocks": launch(COUNT + SPIN, 64, 4),
    "a barrier": launch(COUNT + SPIN.replace("%square =", "gpu.barrier\n%square ="), 4, 4),
    "a loop of launches": f"scf.for %i = %c0 to %n step %c1 {{ {launch(COUNT, 4)} }}",
    "a loop of prints": COUNT + '\nscf.for %i = %c0 to %n step %c1 { vector.print str "" }',
}


@pytest.fixture
def default_handler():
    """A shell's background job starts with Ctrl-C ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("work", WORK)
def test_python_goes_on_after_ctrl_c_on_the_cpu(work, default_handler):
    text = function("%n: index, %count: memref<i64>, %m: memref<index>", WORK[work])
    f = mlirun.compile(text, "cpu").f
    count, result = np.zeros((), np.int64), np.zeros((), np.int64)
    signal_the_next_call()
    with pytest.raises(KeyboardInterrupt):
        f(FOR_EVER, count, result)
    count[...] = 0
    f(2, count, result)
    blocks = {"many blocks": 256, "a barrier": 16, "a loop of launches": 8}
    assert count == blocks.get(work, 1)
    assert result == (0 if work.startswith("a loop") else 17)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_python_goes_on_after_ctrl_c_in_a_loop_of_launches(device, default_handler):
    text = function(
        "%n: index, %m: memref<index>",
        "scf.for %i = %c0 to %n step %c1 {",
        launch("memref.store %i, %m[] : memref<index>"),
        "}",
    )
    f, result = mlirun.compile(text, device).f, np.zeros((), np.int64)
    f(1, result)  # The driver compiles the kernel now.
    signal_the_next_call()
    with pytest.raises(KeyboardInterrupt):
        f(FOR_EVER, result)
    f(5, result)
    assert result == 4


@pytest.mark.slow
def test_a_device_is_busy_until_an_interrupted_kernel_has_ended(
    device, default_handler, monkeypatch
):
    """The array is dropped meanwhile, and another program too."""
    monkeypatch.setattr(interrupts, "patience_seconds", 0.05)
    parameters = "%g: index, %n: index, %m: memref<index>"
    f = mlirun.compile(function(parameters, launch(SPIN, "%g", 8)), device).f
    other = mlirun.compile(function(parameters, launch(SPIN)), device)
    result, work, seconds = np.zeros((), np.int64), 1, 0

    def arguments():
        return (work, 1000) if device == "vulkan" else (1, 1000 * work)

    f(*arguments(), result)
    while seconds < 0.2:
        work, start = 2 * work, time.monotonic()
        f(*arguments(), result)
        seconds = time.monotonic() - start
    work *= 10
    signal_the_next_call()
    with pytest.raises(KeyboardInterrupt):
        f(*arguments(), np.zeros((), np.int64))
    del other
    refusals = 0
    while True:
        try:
            f(1, 2, result)
            break
        except mlirun.RunError as error:
            assert "is busy with a kernel that was interrupted" in str(error)
            refusals += 1
            time.sleep(0.05)
    assert (result, refusals > 0) == (17, device != "cpu")


def test_what_another_signal_s_handler_raises_ends_the_call():
    def expire(number, frame):
        raise TimeoutError

    text = function(
        "%n: index",
        "scf.for %i = %c0 to %n step %c1 {",
        "%m = gpu.alloc() : memref<1xi8>",
        "gpu.dealloc %m : memref<1xi8> }",
    )
    f = mlirun.compile(text, "cpu").f
    previous = signal.signal(signal.SIGUSR1, expire)
    try:
        for _ in range(20):  # The signal finds it in another place each time.
            signal_the_next_call(signal.SIGUSR1)
            with pytest.raises(TimeoutError):
                f(FOR_EVER)
    finally:
        signal.signal(signal.SIGUSR1, previous)


def test_the_layouts_are_those_of_the_c_library():
    counter = {"x86_64": "gregs[REG_RIP]", "aarch64": "pc"}[platform.machine()]
    facts = {
        f"offsetof(ucontext_t, uc_mcontext.{counter})": interrupts.COUNTER_OFFSETS[
            platform.machine()
        ],
        "sizeof(struct sigaction)": ctypes.sizeof(interrupts.Action),
        "offsetof(struct sigaction, sa_flags)": interrupts.Action.flags.offset,
        "sizeof(sem_t)": 32,
        **interrupts.FLAGS,
    }
    headers = "".join(f"#include <{x}.h>\n" for x in ("semaphore", "signal", "stddef", "ucontext"))
    checks = "".join(f'_Static_assert({x} == {value}, "");\n' for x, value in facts.items())
    flags = "-D_GNU_SOURCE", "-fsyntax-only", "-x", "c", "-"
    support.call(support.need_tool("cc"), *flags, stdin=headers + checks)
