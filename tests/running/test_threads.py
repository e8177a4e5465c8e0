"""Ids, barriers, workgroup memory, atomics and subgroup ops, on each device."""

import numpy as np
import pytest

import mlirun

from helpers import support
from helpers.support import function, launch

WORKGROUP = "#gpu.address_space<workgroup>"
INTS = "memref<?xi32>"


def each_thread(device, body, values, block, grid=1, **options):
    """`body` makes %out from %in, which is the element of `values` at the thread's number %i."""
    type = {"int32": "i32", "int64": "i64", "float32": "f32", "int8": "i8"}[values.dtype.name]
    text = function(
        f"%m: memref<?x{type}>",
        launch(
            f"""%i = gpu.global_id x
            %in = memref.load %m[%i] : memref<?x{type}>
            {body}
            memref.store %out, %m[%i] : memref<?x{type}>""",
            grid,
            block,
            **options,
        ),
    )
    result = values.copy()
    mlirun.compile(text, device).f(result)
    return result


def lanes_of(device):
    body = "%n = gpu.subgroup_size : index\n%out = arith.index_cast %n : index to i32"
    return int(each_thread(device, body, np.zeros(64, np.int32), 64)[0])


@pytest.mark.parametrize("is_static", [True, False])
def test_every_id_and_size(device, is_static):
    queries = ["%bx", "%by", "%bz", "%tx", "%ty", "%tz", "%gx", "%gy", "%gz", "%sx", "%sy", "%sz"]
    type = "memref<?x?x?x12xindex>"
    body = "%x = gpu.global_id x\n%y = gpu.global_id y\n%z = gpu.global_id z\n" + "".join(
        f"%k{k} = arith.constant {k} : index\nmemref.store {q}, %m[%x, %y, %z, %k{k}] : {type}\n"
        for k, q in enumerate(queries)
    )
    block = (5, 2, 3) if is_static else ("%five", 2, 3)
    found = np.zeros((10, 6, 12, 12), np.int64)
    text = function(f"%m: {type}, %five: index", launch(body, (2, 3, 4), block))
    mlirun.compile(text, device).f(found, 5)
    for place in np.ndindex(10, 6, 12):
        blocks, threads = np.divmod(place, (5, 2, 3))
        assert list(found[place]) == [*blocks, *threads, 2, 3, 4, 5, 2, 3]


def test_a_scan_with_barriers_in_a_loop(device):
    tile = f"memref<200xi32, {WORKGROUP}>"
    body = f"""
      %eight = arith.constant 8 : index
      %out = scf.for %level = %c0 to %eight step %c1 iter_args(%sum = %in) -> i32 {{
        memref.store %sum, %tile[%tx] : {tile}
        gpu.barrier
        %reach = arith.shli %c1, %level : index
        %has = arith.cmpi uge, %tx, %reach : index
        %next = scf.if %has -> i32 {{
          %left = arith.subi %tx, %reach : index
          %other = memref.load %tile[%left] : {tile}
          %both = arith.addi %sum, %other : i32
          scf.yield %both : i32
        }} else {{ scf.yield %sum : i32 }}
        gpu.barrier
        scf.yield %next : i32
      }}"""
    values = np.arange(1400, dtype=np.int32) ** 2 % 97
    found = each_thread(device, body, values, 200, 7, buffers=f"workgroup(%tile: {tile})")
    assert (found.reshape(7, 200) == values.reshape(7, 200).cumsum(axis=1)).all()


def test_dynamic_static_and_private_memory_are_apart(device):
    own, fixed = "memref<2xi32, #gpu.address_space<private>>", f"memref<3xi32, {WORKGROUP}>"
    view = f"memref<?xi32, {WORKGROUP}>"
    body = f"""
      %bytes = gpu.dynamic_shared_memory : memref<?xi8, {WORKGROUP}>
      %view = memref.view %bytes[%c4][%c3] : memref<?xi8, {WORKGROUP}> to {view}
      %square = arith.muli %in, %in : i32
      memref.store %in, %view[%tx] : {view}
      memref.store %square, %fixed[%tx] : {fixed}
      memref.store %in, %own[%c1] : {own}
      gpu.barrier
      %mirrored = arith.subi %c2, %tx : index
      %a = memref.load %view[%mirrored] : {view}
      %b = memref.load %fixed[%mirrored] : {fixed}
      %c = memref.load %own[%c1] : {own}
      %ab = arith.addi %a, %b : i32
      %sum = arith.subi %ab, %c : i32
      memref.store %sum, %m[%tx] : {INTS}"""
    buffers = f"workgroup(%fixed: {fixed}) private(%own: {own})"
    text = function(
        f"%m: {INTS}, %size: i32",
        launch(f"%in = memref.load %m[%tx] : {INTS}" + body, 1, 3, buffers, "%size"),
    )
    values = np.array([2, 3, 5], np.int32)
    mlirun.compile(text, device).f(values, 16)
    assert list(values) == [5 + 25 - 2, 3 + 9 - 3, 2 + 4 - 5]


def test_atomics_from_many_blocks(device):
    body = f"""
      %i = gpu.global_id x
      %v = arith.index_cast %i : index to i32
      %one = arith.constant 1.0 : f32
      %a = memref.atomic_rmw addi %v, %m[%c0] : (i32, {INTS}) -> i32
      %b = memref.atomic_rmw maxs %v, %m[%c1] : (i32, {INTS}) -> i32
      %c = memref.generic_atomic_rmw %m[%c2] : {INTS} {{
      ^bb0(%old: i32):
        %new = arith.subi %old, %v : i32
        memref.atomic_yield %new : i32
      }}
      %d = memref.atomic_rmw addf %one, %f[] : (f32, memref<f32>) -> f32"""
    counts, total = np.zeros(3, np.int32), np.zeros((), np.float32)
    mlirun.compile(function(f"%m: {INTS}, %f: memref<f32>", launch(body, 500, 8)), device).f(
        counts, total
    )
    assert list(counts) == [sum(range(4000)), 3999, -sum(range(4000))]
    assert total == 4000


@pytest.mark.parametrize("block", [1, 45, 256])
@pytest.mark.parametrize(
    ("dtype", "op", "reduce"),
    [
        (np.float32, "add %in {} : (f32) -> f32", np.add),
        (np.int8, "minsi %in uniform {} : (i8) -> i8", np.minimum),
        (
            np.int64,
            """%in { ^bb0(%a: i64, %b: i64): %c = arith.xori %a, %b : i64 gpu.yield %c : i64 }
            : (i64) -> i64""",
            np.bitwise_xor,
        ),
    ],
    ids=["add", "minsi", "region"],
)
def test_all_reduce(device, block, dtype, op, reduce):
    scale = 2**33 + 1 if dtype is np.int64 else 1
    values = (np.random.default_rng(0).integers(-99, 99, (3, block)) * scale).astype(dtype)
    found = each_thread(device, f"%out = gpu.all_reduce {op}", values.ravel(), block, 3)
    assert (found.reshape(3, block) == reduce.reduce(values, axis=1, keepdims=True)).all()


@pytest.mark.parametrize("mode", ["xor", "up", "down", "idx"])
@pytest.mark.parametrize("is_whole", [True, False])
def test_shuffles(device, mode, is_whole):
    lanes = lanes_of(device)
    width = lanes if is_whole else 6
    body = f"""
      %offset = arith.constant 3 : i32
      %width = arith.constant {width} : i32
      %none = arith.constant -1 : i64
      %moved, %valid = gpu.shuffle {mode} %in, %offset, %width : i64
      %out = arith.select %valid, %moved, %none : i64"""
    values, lane = np.arange(width) * (2**32 + 7), np.arange(width)
    source = {"xor": lane ^ 3, "up": lane - 3, "down": lane + 3, "idx": lane * 0 + 3}[mode]
    expected = np.where((source >= 0) & (source < width), source * (2**32 + 7), -1)
    assert (each_thread(device, body, values, width) == expected).all()


def test_subgroup_reduce_in_clusters_and_in_a_short_subgroup(device):
    lanes = lanes_of(device)
    values = np.arange(lanes + 4, dtype=np.int32)
    whole = each_thread(
        device, "%out = gpu.subgroup_reduce add %in : (i32) -> i32", values, lanes + 4
    )
    assert list(whole) == [values[:lanes].sum()] * lanes + [values[lanes:].sum()] * 4
    body = "%out = gpu.subgroup_reduce add %in cluster(size = 2, stride = 2) : (i32) -> i32"
    assert (each_thread(device, body, values, lanes + 4) == values + (values ^ 2)).all()


def test_lanes_that_part_in_a_loop_meet_again(device):
    values = np.arange(8, dtype=np.int32)
    expected = values.copy()
    for round in range(3):
        expected += expected.max()
        chosen = values % 3 == round
        expected[chosen] = expected[chosen].sum()
    assert (each_thread(device, PARTING, values, 8) == expected).all()


PARTING = """
  %third = arith.remui %tx, %c3 : index
  %out = scf.for %round = %c0 to %c3 step %c1 iter_args(%v = %in) -> i32 {
    %most = gpu.subgroup_reduce maxsi %v : (i32) -> i32
    %raised = arith.addi %v, %most : i32
    %is_chosen = arith.cmpi eq, %third, %round : index
    %next = scf.if %is_chosen -> i32 {
      %sum = gpu.subgroup_reduce add %raised : (i32) -> i32
      scf.yield %sum : i32
    } else { scf.yield %raised : i32 }
    scf.yield %next : i32
  }"""


def test_helpers_may_use_gpu_ops_and_share_names_across_modules(device):
    def module(name, factor):
        return f"""gpu.module @{name} {{
          func.func @helper() -> i32 {{
            %t = gpu.thread_id x
            %i = arith.index_cast %t : index to i32
            %k = arith.constant {factor} : i32
            %r = arith.muli %i, %k : i32
            return %r : i32
          }}
          gpu.func @k(%m: {INTS}) kernel {{
            %t = gpu.thread_id x
            %v = func.call @helper() : () -> i32
            %old = memref.atomic_rmw addi %v, %m[%t] : (i32, {INTS}) -> i32
            gpu.return
          }}
        }}"""

    calls = (
        f"gpu.launch_func @{name}::@k blocks in (%c1, %c1, %c1) threads in (%c4, %c1, %c1)"
        f" args(%m : {INTS})"
        for name in "ab"
    )
    members = module("a", 1) + module("b", 10) + function(f"%m: {INTS}", *calls)
    values = np.zeros(4, np.int32)
    mlirun.compile(f"module attributes {{gpu.container_module}} {{ {members} }}", device).f(values)
    assert list(values) == [0, 11, 22, 33]


def test_division_never_traps(device):
    divide = f"""
      %a = memref.load %m[%c0] : {INTS}
      %b = memref.load %m[%c1] : {INTS}
      %q = arith.divsi %a, %b : i32
      %r = arith.remui %a, %b : i32
      memref.store %q, %m[%c2] : {INTS}
      memref.store %r, %m[%c3] : {INTS}"""
    text = function(f"%m: {INTS}", launch(divide), divide)
    program = mlirun.compile(text, device)
    for pair in ((7, 0), (-(2**31), -1), (-7, 2)):
        values = np.array([*pair, 0, 0], np.int32)
        program.f(values)
    assert list(values[2:]) == [-3, 1]


@pytest.mark.parametrize("op", ["remui", "remsi"])
@pytest.mark.parametrize("turns", [0, 2**40])
def test_neighbours_on_a_ring_differ(op, turns, device):
    body = f"""
      %n = arith.constant 48 : index
      %back = arith.constant {48 * turns + 47} : index
      %forth = arith.constant {48 * turns + 1} : index
      %i = gpu.global_id x
      %before = arith.addi %i, %back : index
      %after = arith.addi %i, %forth : index
      %left = arith.{op} %before, %n : index
      %right = arith.{op} %after, %n : index
      %l = memref.load %ring[%left] : {INTS}
      %r = memref.load %ring[%right] : {INTS}
      %difference = arith.subi %l, %r : i32
      memref.store %difference, %m[%i] : {INTS}"""
    ring, found = np.arange(48, dtype=np.int32) ** 2, np.zeros(48, np.int32)
    program = function(f"%ring: {INTS}, %m: {INTS}", launch(body, 3, 16))
    mlirun.compile(program, device).f(ring, found)
    assert (found == np.roll(ring, 1) - np.roll(ring, -1)).all()


def test_clusters_run_or_are_refused(device):
    body = f"""
      %id = gpu.cluster_id x
      %inside = gpu.cluster_block_id x
      %scaled = arith.muli %id, %c4 : index
      %both = arith.addi %scaled, %inside : index
      %out = arith.index_cast %both : index to i32
      memref.store %out, %m[%bx] : {INTS}"""
    clusters = "gpu.launch clusters(%kx, %ky, %kz) in (%cx = %c2, %cy = %c1, %cz = %c1)"
    text = function(f"%m: {INTS}", launch(body, 4).replace("gpu.launch", clusters))
    found = np.zeros(4, np.int32)
    if device in ("cpu", "cuda"):
        mlirun.compile(text, device).f(found)
        assert list(found) == [0, 1, 4, 5]
    else:
        with pytest.raises(mlirun.Error, match="cluster"):
            mlirun.compile(text, device).f(found)


def test_a_loop_keeps_the_result_of_a_thread_that_left_early(device):
    body = """%start = arith.remui %tx, %c4 : index
      %none = arith.constant 77 : index
      %stop = memref.load %m[%tx] : memref<?xindex>
      %r = scf.execute_region -> index {
        cf.br ^head(%start, %none : index, index)
      ^head(%i: index, %last: index):
        %is_done = arith.cmpi eq, %i, %c0 : index
        cf.cond_br %is_done, ^end(%last : index), ^body
      ^body:
        %next = arith.subi %i, %c1 : index
        %goes_on = arith.cmpi ne, %i, %stop : index
        cf.cond_br %goes_on, ^head(%next, %i : index, index), ^end(%i : index)
      ^end(%found: index):
        scf.yield %found : index
      }
      memref.store %r, %m[%tx] : memref<?xindex>"""
    stops = np.array([9, 9, 9, 9, 9, 9, 2, 2])
    program = function("%m: memref<?xindex>", launch(body, 1, 8))
    mlirun.compile(program, device).f(stops)
    assert stops.tolist() == [77, 1, 1, 1, 77, 1, 2, 2]


@pytest.mark.parametrize("extension", ["extsi", "extui"])
@pytest.mark.parametrize("limit", [0, 1, -1, -(2**31), 2**31, 2**40])
def test_a_widened_number_is_compared_with_a_constant(extension, limit, device):
    values = np.array([0, 1, -1, 7, -7, 2**31 - 1, -(2**31), 2], np.int32)
    wide = values.astype(np.int32 if extension == "extsi" else np.uint32).astype(np.int64)
    relations = {
        "slt": wide < limit,
        "sge": wide >= limit,
        "sgt": wide > limit,
        "eq": wide == limit,
    }
    relations["ult"] = wide.view(np.uint64) < limit % 2**64
    body = f"""%wide = arith.{extension} %in : i32 to i64
      %limit = arith.constant {limit} : i64
      %bits0 = arith.constant 0 : i32"""
    for at, relation in enumerate(relations):
        body += f"""
          %holds{at} = arith.cmpi {relation}, %wide, %limit : i64
          %bit{at} = arith.constant {1 << at} : i32
          %term{at} = arith.select %holds{at}, %bit{at}, %bits0 : i32
          %bits{at + 1} = arith.ori %bits{at}, %term{at} : i32"""
    body = body.replace(f"%bits{len(relations)}", "%out")
    wanted = sum(holds << at for at, holds in enumerate(relations.values()))
    assert each_thread(device, body, values, 8).tolist() == wanted.tolist()


@pytest.mark.parametrize(("type", "dtype"), [("ui8", np.uint8), ("si64", np.int64)])
def test_threads_exchange_integers_that_have_a_sign(type, dtype, device):
    body = f"""%v = memref.load %m[%tx] : memref<4x{type}>
    %next, %valid = gpu.rotate %v, 1, 4 : {type}
    %sum = gpu.all_reduce add %v {{}} : ({type}) -> {type}
    memref.store %next, %m[%tx] : memref<4x{type}>
    memref.store %sum, %total[] : memref<{type}>"""
    text = function(f"%m: memref<4x{type}>, %total: memref<{type}>", launch(body, block=4))
    values, total = np.array([3, 130, 7, 100], dtype), np.zeros((), dtype)
    mlirun.compile(text, device).f(values, total)
    assert (values.tolist(), total) == ([130, 7, 100, 3], 240)


def test_a_workgroup_global_of_no_size_is_the_dynamic_memory(device):
    shared, old = "#gpu.address_space<workgroup>", "memref<8xi32, 3>"
    body = f"""%bytes = gpu.dynamic_shared_memory : memref<?xi8, {shared}>
    %new = memref.view %bytes[%c0][] : memref<?xi8, {shared}> to memref<8xi32, {shared}>
    %empty = memref.get_global @empty : memref<0xi32, 3>
    %old = memref.reinterpret_cast %empty to offset: [0], sizes: [8], strides: [1]
        : memref<0xi32, 3> to {old}
    %own = arith.index_cast %tx : index to i32
    memref.store %own, %new[%tx] : memref<8xi32, {shared}>
    gpu.barrier
    %other = arith.xori %tx, %c1 : index
    %theirs = memref.load %old[%other] : {old}
    memref.store %theirs, %out[%tx] : memref<8xi32>"""
    launch = support.launch(body, block=8, shared="%room")
    text = support.function("%out: memref<8xi32>", "%room = arith.constant 32 : i32", launch)
    out = np.zeros(8, "i4")
    mlirun.compile('memref.global "private" @empty : memref<0xi32, 3>\n' + text, device).f(out)
    np.testing.assert_array_equal(out, np.arange(8) ^ 1)
