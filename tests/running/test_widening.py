"""The CPU's fast path, at the edges of what it assumes."""

import os

import numpy as np
import pytest

import mlirun

from helpers import random_gangs, support
from helpers.support import function, launch

WORDS, BYTES = "memref<?xi32>", "memref<?xi8>"
SHARED = "#gpu.address_space<workgroup>"


def lowered(text):
    return support.call("mlirun", "compile", "-", "--target=cpu", "--emit=llvm", stdin=text).stdout


def on_cpu(parameters, body, *sizes, **options):
    return mlirun.compile(function(parameters, launch(body, *sizes, **options)), "cpu").f


@pytest.mark.slow
def test_random_kernels_agree_with_their_twins():
    assert random_gangs.differing([*range(7), 20189]) == []


def test_a_barrier_costs_no_coroutine_unless_the_kernel_prints():
    body = f"""%x = memref.load %a[%tx] : {WORDS}
        gpu.barrier
        %far = arith.xori %tx, %c1 : index
        memref.store %x, %a[%far] : {WORDS}"""
    check, line = (
        '\n%is = arith.cmpi ne, %far, %gx : index\ncf.assert %is, "no"',
        '\ngpu.printf "x"',
    )
    fast, general = (
        lowered(function(f"%a: {WORDS}", launch(x, 99, 64))) for x in (body + check, body + line)
    )
    assert "<16 x i32>" in fast and ".resume" not in fast
    assert ".resume" in general


def test_ragged_sizes_and_an_array_passed_twice():
    twice = on_cpu(
        f"%a: {WORDS}, %b: {WORDS}, %threads: index",
        f"""%i = gpu.global_id x
        %n = memref.dim %a, %c0 : {WORDS}
        %inside = arith.cmpi ult, %i, %n : index
        scf.if %inside {{
          %x = memref.load %a[%i] : {WORDS}
          %sum = arith.addi %x, %x : i32
          memref.store %sum, %b[%i] : {WORDS}
          %y = memref.load %a[%i] : {WORDS}
          %more = arith.addi %y, %sum : i32
          memref.store %more, %b[%i] : {WORDS}
        }}""",
        70,
        "%threads",
    )
    for threads in (1, 15, 16, 17, 1024):
        for count in (0, 1, 15, 16, 17, 63):
            a, b = np.arange(80, dtype=np.int32), np.full(80, -1, np.int32)
            twice(a[:count], b[:count], threads)
            assert b.tolist() == [3 * i if i < count else -1 for i in range(80)]
            twice(a[:count], a[:count], threads)
            assert a.tolist() == [4 * i if i < count else i for i in range(80)]


@pytest.mark.parametrize("cast", ["index_cast", "index_castui"])
def test_a_32_bit_index_that_wraps_within_a_gang(cast):
    mark = on_cpu(
        f"%a: {BYTES}, %first: i32, %middle: index",
        f"""%own = arith.index_cast %tx : index to i32
        %sum = arith.addi %first, %own : i32
        %wide = arith.{cast} %sum : i32 to index
        %i = arith.addi %wide, %middle : index
        %byte = arith.trunci %own : i32 to i8
        memref.store %byte, %a[%i] : {BYTES}""",
        1,
        32,
    )
    is_signed = cast == "index_cast"
    a = np.zeros(2**32, np.int8)  # Only the pages that are touched take memory.
    mark(a, 2**31 - 5 if is_signed else -5, 2**31 * is_signed)
    assert [*a[-5:], *a[:27]] == list(range(32))


def test_threads_that_take_a_lock_do_not_wait_for_their_own_gang():
    count = on_cpu(
        f"%a: {WORDS}",
        f"""%free = arith.constant 0 : i32
        %one = arith.constant 1 : i32
        scf.while : () -> () {{
          %old = memref.atomic_rmw assign %one, %a[%c0] : (i32, {WORDS}) -> i32
          %is_taken = arith.cmpi ne, %old, %free : i32
          scf.condition(%is_taken)
        }} do {{ scf.yield }}
        %x = memref.load %a[%c1] : {WORDS}
        %more = arith.addi %x, %one : i32
        memref.store %more, %a[%c1] : {WORDS}
        %was = memref.atomic_rmw assign %free, %a[%c0] : (i32, {WORDS}) -> i32""",
        3,
        64,
    )
    a = np.zeros(2, np.int32)
    count(a)
    assert a.tolist() == [0, 192]


def test_float_atomics_on_one_element_round_after_each_thread():
    total = on_cpu(
        "%a: memref<?xf32>, %sum: memref<f32>",
        """%x = memref.load %a[%tx] : memref<?xf32>
        %old = memref.atomic_rmw addf %x, %sum[] : (f32, memref<f32>) -> f32""",
        1,
        40,
    )
    result = np.array(2**24, np.float32)
    total(np.ones(40, np.float32), result)
    assert result == 2**24


@pytest.mark.parametrize(
    ("kind", "ufunc"), [("addi", np.add), ("mins", np.minimum), ("andi", np.bitwise_and)]
)
def test_a_histogram_of_any_size(kind, ufunc):
    count = on_cpu(
        f"%a: {WORDS}, %bins: memref<?x2xi32>",
        f"""%i = gpu.global_id x
        %x = memref.load %a[%i] : {WORDS}
        %n = memref.dim %bins, %c0 : memref<?x2xi32>
        %whole = arith.index_cast %x : i32 to index
        %row = arith.remui %whole, %n : index
        %old = memref.atomic_rmw {kind} %x, %bins[%row, %c1] : (i32, memref<?x2xi32>) -> i32""",
        200,
        50,
    )
    a = np.random.default_rng(0).integers(0, 2**20, 10_000, np.int32)
    for rows in (1, 2048, 2049):
        bins, wanted = np.full((2, rows, 2), 2**19 - 1, np.int32)
        count(a, bins)
        ufunc.at(wanted[:, 1], a % rows, a)
        assert bins.tolist() == wanted.tolist()


def test_a_thread_sees_its_atomic_through_another_argument():
    look = on_cpu(
        f"%counts: {WORDS}, %view: memref<?xi32, strided<[?], offset: ?>>, %seen: {WORDS}",
        f"""%one = arith.constant 1 : i32
        %old = memref.atomic_rmw addi %one, %counts[%tx] : (i32, {WORDS}) -> i32
        gpu.barrier
        %x = memref.load %view[%tx] : memref<?xi32, strided<[?], offset: ?>>
        memref.store %x, %seen[%tx] : {WORDS}""",
        1,
        20,
    )
    for view in (slice(20, 40), slice(39, 59), slice(1, 21), slice(58, 38, -1), slice(0, 20)):
        whole, seen = np.zeros(60, np.int32), np.zeros(20, np.int32)
        look(whole[20:40], whole[view], seen)
        assert whole.tolist() == [0] * 20 + [1] * 20 + [0] * 20
        assert seen.tolist() == whole[view].tolist()


def test_a_failed_assertion_ends_a_long_loop_of_its_thread_alone():
    walk = on_cpu(
        f"%a: {WORDS}, %end: index",
        f"""%one = arith.constant 1 : i32
        scf.for %k = %c0 to %end step %c1 {{
          %is_early = arith.cmpi ult, %k, %tx : index
          cf.assert %is_early, "too late"
          %x = memref.load %a[%tx] : {WORDS}
          %more = arith.addi %x, %one : i32
          memref.store %more, %a[%tx] : {WORDS}
        }}""",
        1,
        20,
    )
    a = np.zeros(20, np.int32)
    with pytest.raises(mlirun.RunError, match="too late"):
        walk(a, 2**62)
    assert a.tolist() == list(range(20))


@pytest.mark.parametrize("element", ["i8", "i16", "i32"])
def test_one_lane_stores_a_truncated_value(element):
    """In a gang, and in the host's own vector."""
    memref, vector = f"memref<?x{element}>", f"vector<8x{element}>"
    text = function(
        f"%a: {memref}, %wide: memref<?xi64>",
        launch(
            f"""%x = memref.load %wide[%tx] : memref<?xi64>
            %narrow = arith.trunci %x : i64 to {element}
            %is_third = arith.cmpi eq, %tx, %c2 : index
            scf.if %is_third {{ memref.store %narrow, %a[%tx] : {memref} }}""",
            1,
            8,
        ),
        f"""%v = vector.load %wide[%c0] : memref<?xi64>, vector<8xi64>
        %cut = arith.trunci %v : vector<8xi64> to {vector}
        %first = vector.constant_mask [1] : vector<8xi1>
        vector.maskedstore %a[%c0], %first, %cut : {memref}, vector<8xi1>, {vector}""",
    )
    a = np.zeros(8, f"int{element[1:]}")
    mlirun.compile(text, "cpu").f(a, -1 - np.arange(8))
    assert a.tolist() == [-1, 0, -3] + [0] * 5


def test_a_huge_output_at_any_alignment():
    count = 2**23
    fill = on_cpu(
        f"%a: {WORDS}",
        f"""%i = gpu.global_id x
        %x = arith.index_cast %i : index to i32
        memref.store %x, %a[%i] : {WORDS}""",
        count // 256,
        256,
    )
    for shift in range(4):
        a = np.zeros(count + 8, np.int32)
        fill(a[shift : shift + count])
        assert np.array_equal(np.roll(a, -shift), np.pad(np.arange(count), (0, 8)))


def test_vectors_and_buffers_of_a_thread_outlast_a_barrier():
    own = "memref<4xi32>"
    rotate = on_cpu(
        f"%a: {WORDS}",
        f"""%i = arith.muli %tx, %c4 : index
        %v = vector.load %a[%i] : {WORDS}, vector<4xi32>
        vector.store %v, %own[%c0] : {own}, vector<4xi32>
        gpu.barrier
        %w = vector.load %own[%c0] : {own}, vector<4xi32>
        %sum = arith.addi %v, %w : vector<4xi32>
        %j = arith.xori %i, %c4 : index
        vector.store %sum, %a[%j] : {WORDS}, vector<4xi32>""",
        1,
        34,
        f"private(%own: {own})",
    )
    a = np.arange(136, dtype=np.int32)
    rotate(a)
    assert a.tolist() == [2 * (i ^ 4) for i in range(136)]


def test_a_large_buffer_of_each_thread_does_not_exhaust_the_stack():
    own = "memref<200000xi32>"
    keep = on_cpu(
        f"%a: {WORDS}",
        f"""%own = memref.alloca() : {own}
        %x = memref.load %a[%tx] : {WORDS}
        %i = arith.index_cast %x : i32 to index
        memref.store %x, %own[%i] : {own}
        %y = memref.load %own[%tx] : {own}
        %sum = arith.addi %x, %y : i32
        memref.store %sum, %a[%tx] : {WORDS}""",
        1,
        64,
    )
    a = np.arange(64, dtype=np.int32)
    keep(a)
    assert a.tolist() == list(range(0, 128, 2))


def test_buffers_that_trade_places_between_barriers():
    row = f"memref<48xi32, {SHARED}>"
    shift = on_cpu(
        f"%a: {WORDS}, %rounds: index",
        f"""%x = memref.load %a[%tx] : {WORDS}
        memref.store %x, %p[%tx] : {row}
        %last:2 = scf.for %k = %c0 to %rounds step %c1 iter_args(%from = %p, %to = %q)
            -> ({row}, {row}) {{
          gpu.barrier
          %next = arith.addi %tx, %c1 : index
          %i = arith.remui %next, %sx : index
          %y = memref.load %from[%i] : {row}
          memref.store %y, %to[%tx] : {row}
          scf.yield %to, %from : {row}, {row}
        }}
        %z = memref.load %last#0[%tx] : {row}
        memref.store %z, %a[%tx] : {WORDS}""",
        1,
        48,
        f"workgroup(%p: {row}, %q: {row})",
    )
    for rounds in (0, 1, 6):
        a = np.arange(48, dtype=np.int32)
        shift(a, rounds)
        assert a.tolist() == np.roll(np.arange(48), -rounds).tolist()


def test_every_block_runs_once_as_launches_change_between_tiny_and_long():
    count = on_cpu(
        f"%a: {WORDS}, %blocks: index, %rounds: index",
        f"""%one = arith.constant 1 : i32
        scf.for %k = %c0 to %rounds step %c1 {{
          %old = memref.atomic_rmw addi %one, %a[%bx] : (i32, {WORDS}) -> i32
        }}""",
        "%blocks",
    )
    for blocks, rounds in [(2, 1), (70, 1), (70, 1), (70, 3000), (2, 1), (2, 1), (99_999, 1)]:
        a = np.zeros(blocks + 1, np.int32)
        count(a, blocks, rounds)
        assert a.tolist() == [rounds] * blocks + [0]


@pytest.mark.slow
def test_a_processor_without_masks_or_gathers():
    script = "from helpers.random_gangs import differing; assert not differing(range(10, 13))"
    if os.uname().machine != "x86_64":
        pytest.skip("no x86-64 processor")
    search = f"{support.ROOT / 'tests'}:{os.environ.get('PYTHONPATH', '')}"
    support.call("python", "-c", script, env={"MLIRUN_CPU": "x86-64", "PYTHONPATH": search})
