"""Threads that poll a word until a later thread, or a later block, has changed it."""

import numpy as np
import pytest

import mlirun

from helpers import support

WORDS = "memref<?xi32>"
NUMBERS = "%zero = arith.constant 0 : i32\n%one = arith.constant 1 : i32\n"
LOOK = f"""%seen = memref.atomic_rmw ori %zero, %flags[%at] : (i32, {WORDS}) -> i32
    %is_early = arith.cmpi ult, %seen, %wanted : i32"""
LOOPS = {
    "while": f"scf.while : () -> () {{ {LOOK} scf.condition(%is_early) }} do {{ scf.yield }}",
    "branches": f"cf.br ^look\n^look:\n{LOOK}\ncf.cond_br %is_early, ^look, ^done\n^done:",
    "counting": f"""%tries = scf.while (%n = %zero) : (i32) -> i32 {{
          {LOOK} scf.condition(%is_early) %n : i32
        }} do {{ ^bb0(%n: i32): %more = arith.addi %n, %one : i32 scf.yield %more : i32 }}""",
}


def program(body, loop="while", **sizes):
    wait = f"""func.func private @wait(%flags: {WORDS}, %at: index, %wanted: i32) {{
      {NUMBERS}{LOOPS[loop]}
      return
    }}"""
    launch = support.launch(NUMBERS + body, **sizes)
    return wait + support.function(f"%flags: {WORDS}, %out: {WORDS}", launch)


def wait(at, wanted):
    return f"func.call @wait(%flags, {at}, {wanted}) : ({WORDS}, index, i32) -> ()"


def signal(at):
    return f"memref.atomic_rmw addi %one, %flags[{at}] : (i32, {WORDS}) -> i32"


# Each thread of the grid waits for the next, and adds 1 to its number.
CHAIN = f"""%id = gpu.global_id x
    %next = arith.addi %id, %c1 : index
    {wait("%next", "%one")}
    %theirs = memref.load %out[%next] : {WORDS}
    %own = arith.addi %theirs, %one : i32
    memref.store %own, %out[%id] : {WORDS}
    {signal("%id")}"""


def run_chain(text, is_begun=True, check=True):
    flags, out = np.array([0] * 12 + [is_begun], "i4"), np.zeros(13, "i4")
    mlirun.compile(text, "cpu", check=check).f(flags, out)
    return out.tolist()


@pytest.mark.parametrize(
    "loop", ["while", *(pytest.param(x, marks=pytest.mark.slow) for x in list(LOOPS)[1:])]
)
def test_each_thread_waits_for_the_next(loop):
    assert run_chain(program(CHAIN, loop, grid=3, block=4)) == list(range(12, -1, -1))


def test_the_threads_of_a_block_take_turns_without_the_checker():
    assert run_chain(program(CHAIN, block=12), check=False) == list(range(12, -1, -1))


@pytest.mark.slow
@pytest.mark.parametrize("loop", LOOPS)
def test_a_chain_that_nobody_begins_is_a_deadlock(loop):
    with pytest.raises(mlirun.RunError, match=r"(?s)deadlock: .*2 other blocks cannot go on"):
        run_chain(program(CHAIN, loop, grid=3, block=4), is_begun=False)


@pytest.mark.slow
def test_races_are_found_across_the_wait():
    *start, store, tell = CHAIN.splitlines()
    text = program("\n".join([*start, tell, store]), grid=3, block=4)
    with pytest.raises(mlirun.RunError, match=r"race: in block \[2, 0, 0\], thread \[2, 0, 0\]"):
        run_chain(text)


def grid_barrier(number):
    return f"""gpu.barrier
    scf.if %is_first {{ {signal(f"%c{number}")} {wait(f"%c{number}", "%blocks")} }}
    gpu.barrier"""


# The blocks swap their numbers. Each keeps its own in workgroup memory meanwhile.
SWAP = f"""%id = gpu.global_id x
    %blocks = arith.index_cast %gx : index to i32
    %is_first = arith.cmpi eq, %tx, %c0 : index
    %number = arith.index_cast %id : index to i32
    memref.store %number, %out[%id] : {WORDS}
    memref.store %number, %kept[%tx] : memref<40xi32, 3>
    {grid_barrier(0)}
    %far = affine.apply affine_map<(id) -> (1199 - id)>(%id)
    %theirs = memref.load %out[%far] : {WORDS}
    {grid_barrier(1)}
    %near = arith.xori %tx, %c1 : index
    %neighbours = memref.load %kept[%near] : memref<40xi32, 3>
    %both = arith.muli %theirs, %neighbours : i32
    memref.store %both, %out[%id] : {WORDS}"""


@pytest.mark.slow
def test_blocks_wait_for_later_ones_without_the_checker():
    """Each run is likely to share the blocks among the CPU's threads in another way."""
    sizes = {"grid": 30, "block": 40, "buffers": "workgroup(%kept : memref<40xi32, 3>)"}
    swap, ids = mlirun.compile(program(SWAP, **sizes), "cpu").f, np.arange(1200)
    for _ in range(5):
        swap(np.zeros(2, "i4"), out := np.zeros(1200, "i4"))
        np.testing.assert_array_equal(out, (1199 - ids) * (ids ^ 1))
    assert run_chain(program(CHAIN, grid=12, block=1), check=False) == list(range(12, -1, -1))


def test_a_barrier_of_the_whole_grid():
    sizes = {"grid": 30, "block": 40, "buffers": "workgroup(%kept : memref<40xi32, 3>)"}
    swap, ids = mlirun.compile(program(SWAP, **sizes), check=True).f, np.arange(1200)
    for _ in range(2):
        swap(np.zeros(2, "i4"), out := np.zeros(1200, "i4"))
        np.testing.assert_array_equal(out, (1199 - ids) * (ids ^ 1))
    hasty = mlirun.compile(program(SWAP.replace(grid_barrier(1), ""), **sizes), check=True).f
    with pytest.raises(mlirun.RunError, match="error: race"):
        hasty(np.zeros(2, "i4"), out)


@pytest.mark.slow
def test_a_shuffle_waits_for_a_lane_that_spins():
    """Lane 0 waits for the second subgroup, and then tells its own."""
    body = f"""%width = arith.constant 32 : i32
    %last = arith.constant 63 : index
    %gives = arith.cmpi eq, %tx, %last : index
    %takes = arith.cmpi eq, %tx, %c0 : index
    scf.if %gives {{ {signal("%c0")} }}
    %own = scf.if %takes -> i32 {{ {wait("%c0", "%one")} scf.yield %one : i32 }}
           else {{ scf.yield %zero : i32 }}
    %first, %valid = gpu.shuffle idx %own, %zero, %width : i32
    memref.store %first, %out[%tx] : {WORDS}"""
    out = np.zeros(64, "i4")
    mlirun.compile(program(body, block=64), check=True).f(np.zeros(1, "i4"), out)
    assert out.tolist() == [1] * 32 + [0] * 32


@pytest.mark.slow
@pytest.mark.parametrize("check", [False, True])
def test_a_loop_that_counts_behind_a_pointer_on_a_stack_of_any_size_is_no_deadlock(check):
    body = f"""%size = memref.dim %out, %c0 : {WORDS}
    %own = memref.alloca(%size) : {WORDS}
    %counter = llvm.alloca %one x i32 : (i32) -> !llvm.ptr
    llvm.store %zero, %counter : i32, !llvm.ptr
    scf.while : () -> () {{
      %limit = memref.atomic_rmw ori %zero, %flags[%c0] : (i32, {WORDS}) -> i32
      %before = llvm.load %counter : !llvm.ptr -> i32
      %count = arith.addi %before, %one : i32
      llvm.store %count, %counter : i32, !llvm.ptr
      %goes_on = arith.cmpi ult, %count, %limit : i32
      scf.condition(%goes_on)
    }} do {{ scf.yield }}
    %total = llvm.load %counter : !llvm.ptr -> i32
    memref.store %total, %own[%tx] : {WORDS}
    memref.copy %own, %out : {WORDS} to {WORDS}"""
    out = np.zeros(1, "i4")
    mlirun.compile(program(body), "cpu", check=check).f(np.array([5000], "i4"), out)
    assert out.tolist() == [5000]


# All threads stay in the loop until the first has seen the flag of the next block.
TOGETHER = """%next = arith.addi %bx, %c1 : index
    %is_first = arith.cmpi eq, %tx, %c0 : index
    %width = arith.constant 32 : i32
    scf.while : () -> () {{
      %own = scf.if %is_first -> i32 {{
        %flag = memref.atomic_rmw ori %zero, %flags[%next] : (i32, memref<?xi32>) -> i32
        scf.yield %flag : i32
      }} else {{ scf.yield %zero : i32 }}
      {}
      %is_early = arith.cmpi eq, %seen, %zero : i32
      scf.condition(%is_early)
    }} do {{ scf.yield }}
    %id = gpu.global_id x
    %number = arith.index_cast %bx : index to i32
    %before = memref.load %out[%id] : memref<?xi32>
    %after = arith.addi %before, %number : i32
    memref.store %after, %out[%id] : memref<?xi32>
    scf.if %is_first {{ {} }}"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "sharing",
    [
        "%seen, %valid = gpu.shuffle idx %own, %zero, %width : i32",
        "%seen = gpu.all_reduce or %own uniform {} : (i32) -> i32",
    ],
    ids=["subgroup", "block"],
)
def test_threads_that_poll_together(sharing):
    text = program(TOGETHER.format(sharing, signal("%bx")), grid=9, block=32)
    for check in False, True:
        f = mlirun.compile(text, "cpu", check=check).f
        f(np.array([0] * 9 + [1], "i4"), out := np.zeros(9 * 32, "i4"))
        np.testing.assert_array_equal(out, np.arange(9 * 32) // 32)
    with pytest.raises(mlirun.RunError, match="error: deadlock"):
        f(np.zeros(10, "i4"), out)


@pytest.mark.slow
@pytest.mark.parametrize("check", [False, True])
def test_nobody_waits_for_a_thread_whose_assertion_has_failed(check):
    *start, tell = CHAIN.splitlines()
    test = '%is_small = arith.cmpi ne, %theirs, %one : i32 cf.assert %is_small, "too large"'
    with pytest.raises(mlirun.RunError, match="too large"):
        run_chain(program("\n".join([*start, test, tell]), grid=3, block=4), check=check)
