"""Whose memory is whose: the gaps of views, buffers that outlast a call, and those that do not."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

import mlirun
from mlirun.runtime.session.profiler import Profiler

from helpers.support import function, launch

VIEW, TABLE = "memref<?x?xi32, strided<[?, ?], offset: ?>>", "memref<?x?xi32>"
FILL = f"linalg.fill ins(%v : i32) outs(%view : {VIEW})"


def test_threads_that_each_update_a_view_of_one_array(device):
    """Two are given theirs, and two take theirs themselves."""
    add = f"linalg.add ins(%view, %view : {VIEW}, {VIEW}) outs(%view : {VIEW})"
    take = f"""%n = memref.dim %table, %c0 : {TABLE}
      %view = memref.subview %table[%c0, %at] [%n, %c1] [%c1, %c1] : {TABLE} to {VIEW}"""
    text = function(f"%view: {VIEW}", add) + function(
        f"%table: {TABLE}, %at: index", take, add, name="g"
    )
    for optimize in (True, False):
        program, table = (
            mlirun.compile(text, device, optimize=optimize),
            np.ones((20_000, 5), np.int32),
        )

        def work(at, program=program, table=table):
            for _ in range(20):
                if at == 4:
                    table[:, at] *= 2
                    time.sleep(0.002)
                else:
                    program.f(table[::-1, at : at + 1]) if at % 2 else program.g(table, at)

        with ThreadPoolExecutor(5) as pool:
            list(pool.map(work, range(5)))
        assert (table == 2**20).all()


def test_random_overlapping_views_agree_with_numpy(device):
    """Mirrors grow, merge and move, while the host reads and writes between the launches."""
    steps = "memref<?x6xindex>"
    names = "top left rows columns stride on_host".split()
    body = [f"%{x} = affine.load %steps[symbol(%i), {at}] : {steps}" for at, x in enumerate(names)]
    text = function(
        f"%table: {TABLE}, %steps: {steps}, %i: index",
        *body,
        f"""%view = memref.subview %table[%top, %left] [%rows, %columns] [%stride, %stride]
            : {TABLE} to {VIEW}
        %is_on_host = arith.cmpi eq, %on_host, %c0 : index
        scf.if %is_on_host {{
          %x = memref.load %view[%c0, %c0] : {VIEW}
          %y = arith.addi %x, %x : i32
          memref.store %y, %view[%c0, %c0] : {VIEW}
        }} else {{ linalg.add ins(%view, %view : {VIEW}, {VIEW}) outs(%view : {VIEW}) }}""",
        name="step",
    ) + function(
        f"%table: {TABLE}, %steps: {steps}, %n: index",
        "scf.for %i = %c0 to %n step %c1 {",
        f"func.call @step(%table, %steps, %i) : ({TABLE}, {steps}, index) -> () }}",
    )
    f, rng = mlirun.compile(text, device).f, np.random.default_rng(0)
    for _ in range(40):
        plan = rng.integers([0, 0, 1, 1, 1, 0], [40, 2, 6, 9, 3, 6], (25, 6))
        table = rng.integers(1, 50, (50, 17), np.int32)
        wanted = table.copy()
        for top, left, rows, columns, stride, on_device in plan:
            view = wanted[top::stride, left::stride][:rows, :columns]
            view[np.s_[:] if on_device else np.s_[0, 0]] *= 2
        f(table, plan, len(plan))
        assert np.array_equal(table, wanted)


def test_overlapping_tiles_are_copied_a_few_times_at_most(device):
    row, part = "memref<?xf32>", "memref<?xf32, strided<[1], offset: ?>>"
    text = function(
        f"%x: {row}, %y: memref<f32>, %n: index",
        "%tile = arith.constant 64 : index\n%wide = arith.constant 66 : index",
        "scf.for %i = %c0 to %n step %tile {",
        f"%view = memref.subview %x[%i] [%wide] [1] : {row} to {part}",
        launch(
            f"""%v = memref.load %view[%tx] : {part}
          memref.atomic_rmw addf %v, %y[] : (f32, memref<f32>) -> f32""",
            block=66,
        ),
        "}",
    )
    program, x, y = mlirun.compile(text, device), np.ones(64 * 200 + 2, "f4"), np.zeros((), "f4")
    profiler = Profiler(program._loaded.executable.idle[0])
    program.f(x, y, 64 * 200)
    profiler.stop()
    assert y == 66 * 200
    assert sum(total.bytes for total in profiler.copies.values()) < 4 * x.nbytes


def test_kernels_and_functions_share_a_module_s_globals(device):
    count = """%g = memref.get_global @count : memref<i32>
      %old = memref.load %g[] : memref<i32>
      %new = arith.addi %old, %by : i32
      memref.store %new, %g[] : memref<i32>
      memref.store %new, %out[] : memref<i32>
      gpu.return"""
    kernels = "".join(
        f"gpu.func @{x}(%by: i32, %out: memref<i32>) kernel {{ {count} }}" for x in "ab"
    )
    call = "gpu.launch_func @k::@a blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)"
    text = f"""module attributes {{gpu.container_module}} {{
      gpu.module @k {{ memref.global @count : memref<i32> = dense<0> {kernels} }}
      {function("%by: i32, %out: memref<i32>", call, "args(%by : i32, %out : memref<i32>)")} }}"""
    program, out = mlirun.compile(text, device), np.zeros((), np.int32)
    program.kernel("a").launch(1, 1, 1, out)
    program.f(10, out)
    program.kernel("b").launch(1, 1, 100, out)
    assert (out, list(program)) == (111, ["f"])


M = "memref<4xi64>"
STATE = f'memref.global "private" @state : memref<{M}> = uninitialized\n'
GET = f"%g = memref.get_global @state : memref<{M}>"
KEPT, KEEP = (
    f"{GET}\n%m = memref.load %g[] : memref<{M}>",
    f"{GET}\nmemref.store %m, %g[] : memref<{M}>",
)
NUMBER = launch(
    f"""%i = arith.index_cast %tx : index to i64
  memref.store %i, %m[%tx] : {M}""",
    block=4,
)


def test_any_thread_can_use_and_free_what_another_has_allocated(device):
    text = STATE + function("", f"%m = gpu.alloc() : {M}", NUMBER, KEEP, name="open")
    text += function(f"%out: {M}", KEPT, f"linalg.copy ins(%m : {M}) outs(%out : {M})", name="read")
    text += function("", KEPT, f"gpu.dealloc %m : {M}", name="close")
    program, out = mlirun.compile(text, device), np.zeros(4, np.int64)
    program.open()
    first = program._loaded.executable.idle.pop()  # As a thread that is in a call does.
    program.read(out)
    program.close()
    assert out.tolist() == [0, 1, 2, 3]
    program._loaded.executable.idle.append(first)
    with pytest.raises(mlirun.RunError, match="has been freed already"):
        program.close()


@pytest.mark.parametrize("allocation", ["memref.alloc", "gpu.alloc"])
def test_a_buffer_that_a_global_holds_outlasts_its_return_and_a_failure(device, allocation):
    text = STATE + function(
        "%ok: i1", f"%m = {allocation}() : {M}", NUMBER, KEEP, 'cf.assert %ok, "no"'
    )
    text += function("", KEPT, name="get", results=M, returned="%m")
    program = mlirun.compile(text, device)
    with pytest.raises(mlirun.RunError):
        program.f(False)
    assert [program.get().tolist() for _ in range(3)] == [[0, 1, 2, 3]] * 3


def heap_bytes():
    class Usage(ctypes.Structure):
        _fields_ = (("words", ctypes.c_size_t * 10),)

    usage = ctypes.CFUNCTYPE(Usage)(("mallinfo2", ctypes.CDLL(None)))().words
    return usage[4] + usage[7]  # In blocks that are mapped by themselves, and in others.


BIG = "memref<?xi64>"
ENDINGS = {
    "fails": ('cf.assert %no, "no"', f"memref.dealloc %m : {BIG}"),
    "fails after growing": (
        f"%more = memref.realloc %m(%n) : {BIG} to {BIG}",
        'cf.assert %no, "no"',
    ),
    "fails on the device": (f"%d = gpu.alloc(%n) : {BIG}", 'cf.assert %no, "no"'),
    "returns it": (),
    "returns what a global held": (
        f"""%g = memref.get_global @last : memref<{BIG}>
        memref.store %m, %g[] : memref<{BIG}>
        %blank = memref.get_global @blank : memref<1xi64>
        %other = memref.cast %blank : memref<1xi64> to {BIG}
        memref.store %other, %g[] : memref<{BIG}>""",
    ),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_call_leaves_no_buffer_behind(ending):
    text = f"""memref.global "private" @last : memref<{BIG}> = uninitialized
      memref.global "private" @blank : memref<1xi64> = dense<0>"""
    body = f"%m = memref.alloc(%n) : {BIG}", *ENDINGS[ending]
    f = mlirun.compile(
        text + function("%n: index, %no: i1", *body, results=BIG, returned="%m"), "cpu"
    ).f
    before = heap_bytes()
    for _ in range(10):
        with pytest.raises(mlirun.RunError) if "fails" in ending else nullcontext():
            f(1 << 20, False)
    assert heap_bytes() - before < 8 << 20
