"""The faults of kernels with asynchronous copies, mbarriers and warpgroup products."""

import re

import numpy as np
import pytest

import mlirun

from helpers import support
from helpers.nvidia import (
    BARRIER,
    BYTES,
    EXAMPLE,
    FENCE,
    SHARED,
    function,
    launch,
    small,
    tensor_map,
)

slow = pytest.mark.slow


def reports(text, *arguments, check=True):
    """The error, and each of its reports as its line and kind."""
    with pytest.raises(mlirun.RunError) as raised:
        mlirun.compile(text, "cpu", check=check)["matmul" if "@matmul" in text else "f"](*arguments)
    found = re.findall(r"^<string>:(\d+):\d+: error: ([\w-]+)", str(raised.value), re.MULTILINE)
    return str(raised.value), [(int(line), kind) for line, kind in found]


def changed(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def without(text, *starts):
    """The line that has the last of `starts`, once each has been passed, becomes a comment."""
    at = 0
    for start in starts:
        at = text.index(start, at + 1)
    return f"{text[:at]}// {text[at:]}"


@slow
@pytest.mark.parametrize(
    ("faulty", "culprit", "words"),
    [
        (
            without(EXAMPLE, "nvgpu.mbarrier.try_wait.parity %empty"),
            "load %a[",
            "race: .*TMA load's write",
        ),
        (
            without(EXAMPLE, "nvgpu.mbarrier.try_wait.parity %full"),
            "%next =",
            "race: .*TMA load's write",
        ),
        (
            without(EXAMPLE, "nvvm.wgmma.wait.group"),
            "mma.store",
            "race: .*uses an accumulator before",
        ),
        (without(EXAMPLE, "nvvm.barrier"), "mma.store", "race: .*earlier product's read"),
        (without(EXAMPLE, "nvvm.barrier", "nvvm.barrier"), "%wide =", "race: .*earlier store"),
        (without(EXAMPLE, "gpu.barrier"), "parity %full", "race: .*earlier initialisation"),
        (
            changed(EXAMPLE, "waitGroup = 1", "waitGroup = 2"),
            "load %a[",
            "race: .*product's read, which has not",
        ),
        (without(EXAMPLE, "%token = nvgpu.mbarrier.arrive"), "parity %full", "deadlock: "),
    ],
    ids=[
        "empty",
        "full",
        "sums",
        "before staging",
        "after staging",
        "init",
        "in flight",
        "arrival",
    ],
)
def test_each_wait_of_the_example_is_missed(faulty, culprit, words):
    a, b = small((100, 328), "f2", 1), small((328, 72), "f2", 2)
    text, _ = reports(faulty, a, b, np.zeros((100, 72), "f2"))
    assert re.search(rf":{support.line_of(faulty, culprit)}:\d+: error: {words}", text), text


ARRIVAL = re.search("%token = nvgpu.mbarrier.arrive.*", EXAMPLE)[0]
# As in CUTLASS, the first thread of each warpgroup frees a stage for all four warps.
ELECTED = changed(
    changed(EXAMPLE, "%empty[%stage], %c256", "%empty[%stage], %c2").replace(
        "%threads =", "%c2 = arith.constant 2 : index %threads ="
    ),
    ARRIVAL,
    f"""%thread = gpu.thread_id x
    %within = affine.apply affine_map<(thread) -> (thread mod 128)>(%thread)
    %leads = arith.cmpi eq, %within, %c0 : index
    scf.if %leads {{ {ARRIVAL} }}""",
)


@slow
def test_one_thread_may_free_a_stage_for_its_warpgroup():
    a, b, c = small((100, 328), "f2", 1), small((328, 72), "f2", 2), np.zeros((100, 72), "f2")
    mlirun.compile(ELECTED, check=True).matmul(a, b, c)
    np.testing.assert_array_equal(c, a.astype("f4") @ b.astype("f4"))
    hasty = changed(ELECTED, "waitGroup = 1", "waitGroup = 2")
    assert (support.line_of(hasty, "load %a["), "race") in reports(hasty, a, b, c)[1]


@slow
def test_a_warpgroup_must_multiply_as_a_whole():
    faulty = changed(EXAMPLE, "ult, %thread, %c256", "ult, %thread, %c64")
    text, _ = reports(faulty, *(np.zeros((8, 8), "f2") for _ in range(3)))
    assert "for ever for warpgroup 0, which lacks 64 arrivals of 128" in text


TILE = f"memref<8x32xf32, {SHARED}>"
MAP = tensor_map(TILE)
# Lane 0 loads a tile, each lane doubles a column of it, and lane 0 stores it.
DOUBLING = function(
    "f",
    "%m: memref<?x?xf32>, %start: index, %left: index, %height: index, %bytes: index",
    f"""%any = memref.cast %m : memref<?x?xf32> to memref<*xf32>
    %map = nvgpu.tma.create.descriptor %any box[%height, %c32] : memref<*xf32> -> {MAP}
    """
    + launch(
        f"""%shared = gpu.dynamic_shared_memory : {BYTES}
        %tile = memref.view %shared[%start][] : {BYTES} to {TILE}
        %false = arith.constant false
        %all = arith.constant -1 : i32
        %first = arith.cmpi eq, %t, %c0 : index
        %landed = nvgpu.mbarrier.create -> {BARRIER}
        nvgpu.mbarrier.init %landed[%c0], %c1, predicate = %first : {BARRIER}
        gpu.barrier
        scf.if %first {{
          nvgpu.mbarrier.arrive.expect_tx %landed[%c0], %bytes : {BARRIER}
          nvgpu.tma.async.load %map[%left, %c0], %landed[%c0] to %tile : {MAP}, {BARRIER} -> {TILE}
        }}
        nvgpu.mbarrier.try_wait.parity %landed[%c0], %false, %c64 : {BARRIER}
        scf.for %row = %c0 to %c8 step %c1 {{
          %once = memref.load %tile[%row, %t] : {TILE}
          %twice = arith.addf %once, %once : f32
          memref.store %twice, %tile[%row, %t] : {TILE}
        }}
        {FENCE}
        nvvm.bar.warp.sync %all : i32
        scf.if %first {{
          nvgpu.tma.async.store %tile to %map[%c0, %c0] : {TILE} -> {MAP}
          nvvm.cp.async.bulk.commit.group
          nvvm.cp.async.bulk.wait_group 0 {{read}}
          %zero = arith.constant 0.0 : f32
          memref.store %zero, %tile[%c0, %c0] : {TILE}
        }}""",
        shared=4096,
    ),
)


def arguments(start=0, left=0, height=8, bytes=1024, width=32):
    return np.arange(1, 1 + 8 * width, dtype="f4").reshape(8, width), start, left, height, bytes


def test_a_right_kernel_is_clean():
    matrix, *rest = arguments()
    mlirun.compile(DOUBLING, check=True).f(matrix, *rest)
    np.testing.assert_array_equal(matrix, 2 * arguments()[0])


@pytest.mark.parametrize(
    ("given", "culprit", "kind", "words"),
    [
        (
            {"bytes": 1040},
            "try_wait",
            "byte-count",
            "will wait for ever for mbarrier 0, which lacks 16 of the bytes",
        ),
        ({"bytes": 512}, "async.load", "byte-count", "they bring 512 more"),
        ({"bytes": 0}, "async.load", "byte-count", "it has opened already, without these 1024"),
        ({"start": 64}, "async.load", "misaligned", "multiple of 128 bytes, but it is 64 past one"),
        ({"left": 2}, "async.load", "misaligned", "multiple of 16 bytes, but this is 8"),
        ({"width": 34}, "create.descriptor", "misaligned", "but a stride has 136"),
        ({"height": 9}, "async.load", "box", "tile of 1024 bytes, but it takes 1152"),
        ({"height": 300}, "create.descriptor", "box", "from 1 to 256, but this has 300"),
    ],
)
@pytest.mark.parametrize("check", [True, False])
def test_wrong_numbers(given, culprit, kind, words, check):
    """Without the checker, they end the run at the same line."""
    text, found = reports(DOUBLING, *arguments(**given), check=check)
    assert found[0] == (support.line_of(DOUBLING, culprit), kind if check else "assertion")
    assert words in text or not check


@pytest.mark.parametrize(
    ("line", "culprit", "words"),
    [
        (
            "nvgpu.mbarrier.try_wait",
            "%once =",
            "earlier TMA load's write, which has not been awaited",
        ),
        pytest.param(
            "nvvm.fence.proxy", "async.store", "without an 'nvvm.fence.proxy'", marks=slow
        ),
        pytest.param("nvvm.bar.warp.sync", "memref.store %twice", "TMA store's read", marks=slow),
        pytest.param(
            "nvvm.cp.async.bulk.wait", "memref.store %zero", "TMA store's read, which", marks=slow
        ),
        pytest.param(
            "nvvm.cp.async.bulk.commit", "memref.store %zero", "TMA store's read, which", marks=slow
        ),
    ],
)
def test_missing_order(line, culprit, words):
    text, found = reports(without(DOUBLING, line), *arguments())
    assert (support.line_of(DOUBLING, culprit), "race") in found
    assert words in text


@slow
@pytest.mark.parametrize("check", [True, False])
def test_an_mbarrier_that_nothing_initialises(check):
    text, found = reports(without(DOUBLING, "nvgpu.mbarrier.init"), *arguments(), check=check)
    assert found[0][0] == support.line_of(DOUBLING, "expect_tx")
    assert "an mbarrier must be initialised first" in text
    assert "emulation" not in text


@slow
def test_more_threads_at_a_barrier_than_it_counts():
    body = """%id = arith.constant 1 : i32
    %two_warps = arith.constant 64 : i32
    nvvm.barrier id = %id number_of_threads = %two_warps"""
    text = function("f", "", launch(body, threads=128))
    assert reports(text)[1] == [(support.line_of(text, "nvvm.barrier"), "barrier")]


@slow
def test_a_block_barrier_awaits_no_copy():
    faulty = changed(DOUBLING, "nvgpu.mbarrier.try_wait", "gpu.barrier // ")
    assert (support.line_of(faulty, "%once ="), "race") in reports(faulty, *arguments())[1]


@slow
def test_one_thread_may_wait_for_all():
    waits = re.search("nvgpu.mbarrier.try_wait.*", DOUBLING)[0]
    for meeting in "gpu.barrier", "nvvm.bar.warp.sync %all : i32":
        text = changed(DOUBLING, waits, f"scf.if %first {{ {waits} }} {meeting}")
        mlirun.compile(text, check=True).f(*arguments())


ROWS = f"memref<2x128xf32, {SHARED}>"
# Two groups of copies. Each thread reads what its neighbour has copied in the first.
COPYING = function(
    "f",
    "%in: memref<?xf32>, %out: memref<32xf32>, %shift: index",
    launch(f"""%rows = memref.alloc() : {ROWS}
    %own = arith.muli %t, %c4 : index
    %from = arith.addi %own, %shift : index
    %0 = nvgpu.device_async_copy %in[%from], %rows[%c0, %own], 4 : memref<?xf32> to {ROWS}
    %early = nvgpu.device_async_create_group %0
    %1 = nvgpu.device_async_copy %in[%own], %rows[%c1, %own], 4 : memref<?xf32> to {ROWS}
    %late = nvgpu.device_async_create_group %1
    nvgpu.device_async_wait %early {{numGroups = 1 : i32}}
    gpu.barrier
    %other = arith.xori %own, %c4 : index
    %value = memref.load %rows[%c0, %other] : {ROWS}
    memref.store %value, %out[%t] : memref<32xf32>"""),
)


def test_groups_of_copies():
    values, out = np.arange(132, dtype="f4"), np.zeros(32, "f4")
    mlirun.compile(COPYING, check=True).f(values, out, 4)
    np.testing.assert_array_equal(out, (np.arange(32) ^ 1) * 4 + 4)
    for shift, kind in (1, "misaligned"), (8, "out-of-bounds"):
        assert reports(COPYING, values, out, shift)[1] == [(support.line_of(COPYING, "%0 ="), kind)]


@slow
@pytest.mark.parametrize(
    "faulty",
    [
        changed(COPYING, "numGroups = 1", "numGroups = 2"),
        changed(COPYING, "%rows[%c0, %other]", "%rows[%c1, %own]"),
        changed(without(COPYING, "gpu.barrier"), "%late =", "gpu.barrier %late ="),
    ],
    ids=["too few awaited", "the later group", "a barrier before the wait"],
)
def test_a_copy_is_read_before_it_is_awaited(faulty):
    text, found = reports(faulty, np.arange(132, dtype="f4"), np.zeros(32, "f4"), 0)
    assert (support.line_of(faulty, "%value ="), "race") in found
    assert "async copy's write, which has not been awaited" in text


def test_a_deadlock_says_who_waits_for_what():
    text = function(
        "f",
        "",
        launch(
            f"""%b = nvgpu.mbarrier.create -> {BARRIER}
            %false = arith.constant false
            %five = arith.constant 5 : i32
            %two_warps = arith.constant 64 : i32
            nvgpu.mbarrier.init %b[%c0], %c2 : {BARRIER}
            gpu.barrier
            %warp = arith.divui %t, %c32 : index
            scf.index_switch %warp
            case 0 {{ nvgpu.mbarrier.try_wait.parity %b[%c0], %false, %c8 : {BARRIER} scf.yield }}
            case 1 {{ nvvm.barrier id = %five number_of_threads = %two_warps scf.yield }}
            case 2 {{ gpu.barrier scf.yield }}
            default {{ scf.yield }}""",
            threads=128,
            blocks=64,
        ),
    )
    said = [x.split(": ", 1)[1] for x in reports(text)[0].splitlines() if not x.startswith(" ")]
    assert said == [
        "error: deadlock: in block [0, 0, 0], thread [0, 0, 0] and 31 more will wait for ever for"
        " mbarrier 0, which lacks 2 arrivals of 2 to end its phase of parity 0 (1 time)",
        "note: thread [32, 0, 0] and 31 more will wait here for barrier 5, which lacks 32 arrivals"
        " of 64",
        "note: thread [64, 0, 0] and 31 more will wait here for the rest of the block",
        "thread [96, 0, 0] and 31 more ended before that",
        "the run was ended early",
    ]


@slow
def test_a_warp_must_multiply_as_a_whole():
    body = """%a = arith.constant dense<1.0> : vector<2x2xf16>
    %b = arith.constant dense<1.0> : vector<1x2xf16>
    %r = nvgpu.mma.sync(%a, %b, %a) {mmaShape = [16, 8, 8]}
        : (vector<2x2xf16>, vector<1x2xf16>, vector<2x2xf16>) -> vector<2x2xf16>"""
    text = function("f", "", launch(body, threads=16))
    assert reports(text)[1] == [(support.line_of(text, "mma.sync"), "barrier")]


def test_a_stored_box_must_not_split_a_chunk():
    matrix, *rest = arguments()
    text = DOUBLING.replace("memref<?x?xf32>", "memref<?x?xf32, strided<[?, 1]>>")
    said, found = reports(text, matrix[:, :30], *rest)
    assert found == [(support.line_of(text, "async.store"), "out-of-bounds")]
    assert "a card would write 8 more" in said
