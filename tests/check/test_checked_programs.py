"""The checker's reports, its flags, and its dealings with callers."""

import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest

import mlirun
from mlirun.runtime.devices.cuda import driver

from helpers import support

GRID = "memref<?x?xi32>"
ROW = "memref<?xi32>"
PROGRAM = "".join(
    [
        'memref.global "private" @kept : memref<i32> = uninitialized\n',
        support.function(
            f"%m: {GRID}",
            support.launch(
                f"""%id = gpu.global_id y
                %x = memref.load %m[%id, %tx] : {GRID}""",
                grid=(1, 2),
                block=(4, 2),
            ),
            name="read_4x4",
        ),
        support.function(
            f"%from: {ROW}, %to: {ROW}",
            support.launch(
                f"""%x = memref.load %from[%tx] : {ROW}
                memref.store %x, %to[%tx] : {ROW}""",
                block=4,
            ),
            name="copy",
        ),
        support.function(
            "%written: index",
            f"""%m = memref.alloc(%c4) : {ROW}
            %seven = arith.constant 7 : i32
            scf.for %i = %c0 to %written step %c1 {{ memref.store %seven, %m[%i] : {ROW} }}""",
            name="sevens",
            results=ROW,
            returned="%m",
        ),
        support.function(
            f"%m: {ROW}",
            f"""%blank = memref.alloc(%c4) : {ROW}
            memref.copy %blank, %m : {ROW} to {ROW}""",
            name="spoil",
        ),
        support.function(
            "%new: i32",
            """%kept = memref.get_global @kept : memref<i32>
            %old = memref.load %kept[] : memref<i32>
            memref.store %new, %kept[] : memref<i32>""",
            name="exchange",
            results="i32",
            returned="%old",
        ),
        support.function(
            f"%m: {ROW}",
            support.launch(
                f"""%x = memref.load %m[%tx] : {ROW}
                %is_not_first = arith.cmpi ne, %tx, %c0 : index
                cf.assert %is_not_first, "the first"
                gpu.barrier""",
                block=4,
            ),
            name="asserts",
        ),
        support.function(
            "%flag: memref<i32>",
            support.launch(
                """%zero = arith.constant 0 : i32
                scf.while : () -> () {
                  %seen = memref.atomic_rmw ori %zero, %flag[] : (i32, memref<i32>) -> i32
                  %is_clear = arith.cmpi eq, %seen, %zero : i32
                  scf.condition(%is_clear)
                } do { scf.yield }"""
            ),
            name="spins",
        ),
    ]
)
# Right only if a subgroup has 32 lanes.
SUM_OF_64 = support.function(
    "%out: memref<8xindex>",
    support.launch(
        """%one = arith.constant 1 : i64
        %sum = gpu.subgroup_reduce add %one : (i64) -> i64
        %count = arith.index_cast %sum : i64 to index
        %subgroup = gpu.subgroup_id : index
        %lane = gpu.lane_id
        %is_first = arith.cmpi eq, %lane, %c0 : index
        scf.if %is_first {
          memref.store %count, %totals[%subgroup] : memref<2xindex, 3>
          memref.store %count, %out[%subgroup] : memref<8xindex>
        }""",
        block=60,
        buffers="workgroup(%totals : memref<2xindex, 3>)",
    ),
)


@cache
def program():
    return mlirun.compile(PROGRAM, check=True)


def reports(function, *arguments):
    with pytest.raises(mlirun.RunError) as raised:
        function(*arguments)
    return str(raised.value)


def test_a_report_gives_the_thread_the_place_and_a_count():
    line = support.line_of(PROGRAM, "%m[%id, %tx]")
    for _ in range(2):
        error, excerpt, _, note, *_ = reports(program().read_4x4, np.zeros((3, 4), np.int32)).split(
            "\n"
        )
        assert error == (
            f"<string>:{line}:22: error: out-of-bounds: in block [0, 1, 0], thread [0, 1, 0],"
            " the load at [3, 0] is outside the shape [3, 4] (4 times)"
        )
        assert excerpt == PROGRAM.splitlines()[line - 1]
        assert note.endswith("note: the buffer is passed here")
    program().read_4x4(np.zeros((4, 4), np.int32))


def test_arrays_that_overlap_are_one_buffer():
    values = np.arange(8, dtype=np.int32)
    program().copy(values[4:], values[:4])
    program().copy(values, values)
    assert values.tolist() == [4, 5, 6, 7] * 2
    assert "error: race" in reports(program().copy, values[1:], values)


def test_results_and_arrays_are_output():
    assert program().sevens(4).tolist() == [7] * 4
    assert re.search(r"uninitialized: .* at \[3\] of shape \[4\]", reports(program().sevens, 3))
    assert "uninitialized" in reports(program().spoil, np.zeros(4, np.int32))


def test_a_global_stays_written_between_calls():
    assert "uninitialized" in reports(program().exchange, 5)
    assert program().exchange(6) == 5


def test_reports_come_with_a_failure_that_ends_the_run():
    text = reports(program().asserts, np.zeros(3, np.int32))
    assert re.findall(r"error: ([\w-]+)", text) == ["out-of-bounds", "assertion"]


def test_a_wait_that_cannot_end_is_no_hang():
    assert "error: deadlock" in reports(program().spins, np.zeros((), np.int32))


def test_calls_from_several_threads_get_their_own_reports():
    def is_reported(rows):
        try:
            program().read_4x4(np.zeros((rows, 4), np.int32))
        except mlirun.RunError:
            return True
        return False

    program()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(is_reported, [3, 4] * 20)) == [True, False] * 20


def test_a_kernel_that_is_launched_from_python():
    source = """gpu.module @kernels {
      gpu.func @number(%m: memref<?xindex>) private(%own : memref<index, 5>) kernel {
        %i = gpu.global_id x
        memref.store %i, %own[] : memref<index, 5>
        %kept = memref.load %own[] : memref<index, 5>
        memref.store %kept, %m[%i] : memref<?xindex>
        gpu.return
      }
    }"""
    kernel, numbers = mlirun.compile(source, check=True).kernel("number"), np.zeros(6, np.int64)
    kernel.launch(2, 3, numbers)
    assert numbers.tolist() == [0, 1, 2, 3, 4, 5]
    assert "<string>:6:9: error: out-of-bounds" in reports(kernel.launch, 2, 4, numbers)


@pytest.mark.parametrize(("lanes", "sums"), [(64, [60]), (32, [32, 28]), (8, [8] * 7 + [4])])
def test_subgroups_of_each_size(lanes, sums):
    out, source = np.zeros(8, np.int64), SUM_OF_64.replace("<2x", "<8x")
    mlirun.compile(source, subgroup_size=lanes).f(out)
    assert out.tolist() == sums + [0] * (8 - len(sums))


def test_the_command_shows_code_that_assumes_32_lanes():
    flags = "--check", "--input", "8xindex=0"
    assert support.run(SUM_OF_64, "cpu", *flags) == "8xi64=32,28,0,0,0,0,0,0\n"
    error = support.run_error(SUM_OF_64, "cpu", *flags, "--subgroup-size", 16)
    assert error.startswith(f"<stdin>:{support.line_of(SUM_OF_64, '%totals[')}:")
    assert "thread [32, 0, 0], the store at [2] is outside the shape [2] (2 times)" in error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda", "check": True}, "checking needs the cpu device, not cuda"),
        ({"subgroup_size": 12}, "8, 16, 32 or 64 lanes, not 12"),
    ],
)
def test_options_that_no_device_has(options, message):
    with pytest.raises(mlirun.Error, match=message):
        mlirun.compile(SUM_OF_64, **options)


def test_lowered_code_is_refused():
    with pytest.raises(mlirun.CompileError, match=r"1:1: error: 'llvm.func' cannot be checked"):
        mlirun.compile("llvm.func @main() { llvm.return }", check=True)


def test_a_crash_suggests_the_checker():
    wild = f"""%far = arith.constant 1099511627776 : index
        %x = memref.load %m[%far] : {ROW}
        memref.store %x, %m[%tx] : {ROW}"""
    source = support.function(f"%m: {ROW}", support.launch(wild, grid=2))
    assert "--check" in support.run_error(source, "cpu", "--input", "1xi32=0")


def test_an_illegal_address_on_cuda_suggests_the_checker(monkeypatch):
    monkeypatch.setattr(driver, "library", Mock)
    assert "--check" in str(driver.error(700, "a wait"))
