"""Arguments, memory, atomics, threads and control flow of SPIR-V kernels on real drivers."""

import numpy as np
import pytest

from mlirun.support.errors import RunError

from helpers.spirv_kernels import DTYPES, kernel, random_graph

ONE = (1, 1, 1)
SHARED = "#gpu.address_space<workgroup>"


def row(threads):
    return ONE, (threads, 1, 1)


def test_scalars_of_every_width(launch):
    values = {"i8": -5, "f64": 2.5, "i16": -300, "f16": 1.5, "i64": 2**40, "f32": -0.25, "i32": 7}
    arguments = [f"%{type}: {type}, %to_{type}: memref<{type}>" for type in values]
    body = [f"memref.store %{type}, %to_{type}[] : memref<{type}>" for type in values]
    outs = {type: np.zeros((), DTYPES[type]) for type in values}
    passed = [x for type, value in values.items() for x in (DTYPES[type](value), outs[type])]
    launch(kernel(", ".join(arguments), "\n".join(body)), ONE, ONE, *passed)
    assert {type: out.item() for type, out in outs.items()} == values


def test_arguments_beyond_the_push_constants(launch):
    type = "memref<?x?x?xf32, strided<[?, ?, ?], offset: ?>>"
    body = f"""
      %y = gpu.global_id y
      %z = gpu.global_id z
      %v = memref.load %a[%z, %y, %t] : {type}
      %w = arith.mulf %v, %s : f32
      memref.store %w, %b[%z, %y, %t] : {type}"""
    whole = np.arange(5 * 9 * 14, dtype=np.float32).reshape(5, 9, 14)
    a, b = whole[1:, 2:8, 1:13:2], np.zeros((6, 6, 4), np.float32).transpose(2, 0, 1)
    launch(
        kernel(f"%a: {type}, %s: f32, %b: {type}", body), (2, 3, 2), (3, 2, 2), a, np.float32(3), b
    )
    np.testing.assert_array_equal(b, a * 3)


def test_buffers_swap_in_a_loop(launch):
    type = "memref<?xi32>"
    body = f"""
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %size = memref.dim %a, %c0 : {type}
      %next = arith.addi %t, %c1 : index
      %right = arith.remui %next, %size : index
      scf.for %i = %c0 to %n step %c1 iter_args(%x = %a, %y = %b) -> ({type}, {type}) {{
        %v = memref.load %x[%right] : {type}
        memref.store %v, %y[%t] : {type}
        gpu.barrier
        scf.yield %y, %x : {type}, {type}
      }}"""
    a, b = np.arange(20, dtype=np.int32), np.zeros(20, np.int32)
    launch(kernel(f"%a: {type}, %b: {type}, %n: index", body), *row(20), a, b, np.int64(3))
    np.testing.assert_array_equal(b, np.roll(np.arange(20), -3))


def test_views_of_dynamic_shared_memory(launch):
    body = f"""
      %c0 = arith.constant 0 : index
      %c15 = arith.constant 15 : index
      %c128 = arith.constant 128 : index
      %bytes = gpu.dynamic_shared_memory : memref<?xi8, {SHARED}>
      %wide = memref.view %bytes[%c0][] : memref<?xi8, {SHARED}> to memref<16xf64, {SHARED}>
      %slim = memref.view %bytes[%c128][] : memref<?xi8, {SHARED}> to memref<16xi16, {SHARED}>
      %x = memref.load %a[%t] : memref<16xf64>
      %y = memref.load %b[%t] : memref<16xi16>
      memref.store %x, %wide[%t] : memref<16xf64, {SHARED}>
      memref.store %y, %slim[%t] : memref<16xi16, {SHARED}>
      gpu.barrier
      %mirror = arith.subi %c15, %t : index
      %u = memref.load %wide[%mirror] : memref<16xf64, {SHARED}>
      %v = memref.load %slim[%mirror] : memref<16xi16, {SHARED}>
      memref.store %u, %a[%t] : memref<16xf64>
      memref.store %v, %b[%t] : memref<16xi16>"""
    a, b = np.linspace(-1, 1, 16).copy(), np.arange(-8, 8, dtype=np.int16)
    wanted = a[::-1].tolist(), b[::-1].tolist()
    launch(kernel("%a: memref<16xf64>, %b: memref<16xi16>", body), *row(16), a, b, shared=160)
    assert (a.tolist(), b.tolist()) == wanted


def test_private_memory_and_vectors(launch):
    body = """
      %c0 = arith.constant 0 : index
      %own = memref.alloca() : memref<5xi8>
      %v = vector.load %a[%t, %c0] : memref<4x5xi8>, vector<5xi8>
      %c3 = arith.constant 3 : index
      %c1 = arith.constant 1 : index
      %sum = scf.for %i = %c0 to %c3 step %c1 iter_args(%s = %v) -> vector<5xi8> {
        %n = arith.addi %s, %v : vector<5xi8>
        scf.yield %n : vector<5xi8>
      }
      %turned = vector.shuffle %sum, %sum [4, 3, 2, 1, 5] : vector<5xi8>, vector<5xi8>
      vector.store %turned, %own[%c0] : memref<5xi8>, vector<5xi8>
      %picked = memref.load %own[%t] : memref<5xi8>
      %out = vector.insert %picked, %v[%t] : i8 into vector<5xi8>
      vector.store %out, %a[%t, %c0] : memref<4x5xi8>, vector<5xi8>"""
    a = np.arange(20, dtype=np.int8).reshape(4, 5) * np.int8(5)
    wanted = a.copy()
    for at in range(4):
        wanted[at, at] = (a * np.int8(4))[at, 4 - at]
    launch(kernel("%a: memref<4x5xi8>", body), *row(4), a)
    np.testing.assert_array_equal(a, wanted)


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize(
    ("type", "kind", "reference"),
    [
        ("i8", "addi", np.add),
        ("i16", "maxs", np.maximum),
        ("i32", "muli", np.multiply),
        ("i32", "xori", np.bitwise_xor),
        ("i64", "mins", np.minimum),
        ("f16", "addf", np.add),
        ("f32", "addf", np.add),
        ("f64", "maximumf", np.maximum),
        ("f32", "generic", np.add),
    ],
)
@pytest.mark.slow
def test_atomics(launch, type, kind, reference, is_shared):
    cells, plain = f"memref<3x{type}{', ' + SHARED if is_shared else ''}>", f"memref<3x{type}>"
    update = f"memref.atomic_rmw {kind} %v, %cells[%at] : ({type}, {cells}) -> {type}"
    if kind == "generic":
        update = f"""memref.generic_atomic_rmw %cells[%at] : {cells} {{
          ^bb0(%old: f32):
            %new = arith.addf %old, %v : f32
            memref.atomic_yield %new : f32
        }}"""

    def copy(source, source_type, target, target_type):
        return f"""gpu.barrier
          scf.if %is_first {{ memref.copy {source}, {target} : {source_type} to {target_type} }}
          gpu.barrier"""

    source = "memref.alloca() :" if is_shared else f"memref.cast %out : {plain} to"
    body = f"""
      %c3 = arith.constant 3 : index
      %at = arith.remui %t, %c3 : index
      %is_first = index.cmp eq(%t, %c3)
      %v = memref.load %values[%t] : memref<48x{type}>
      %cells = {source} {cells}
      {copy("%out", plain, "%cells", cells)}
      %before = {update}
      {copy("%cells", cells, "%out", plain)}"""
    values = (np.random.default_rng(0).integers(-20, 20, 48) | 1).astype(DTYPES[type])
    out = np.ones(3, DTYPES[type])
    launch(kernel(f"%values: memref<48x{type}>, %out: {plain}", body), *row(48), values, out)
    wanted = reference(reference.reduce(values.reshape(16, 3), dtype=values.dtype), DTYPES[type](1))
    np.testing.assert_array_equal(out, wanted)


@pytest.mark.parametrize("block", [(64, 1, 1), (3, 5, 2), (1, 1, 1)])
@pytest.mark.parametrize("type", ["i32", "i64", "f32"])
def test_reductions(launch, block, type):
    count = int(np.prod(block))
    body = f"""
      %lane = gpu.lane_id
      %group = gpu.subgroup_id : index
      %size = gpu.subgroup_size : index
      %first = arith.muli %group, %size : index
      %me = arith.addi %first, %lane : index
      %v = memref.load %a[%me] : memref<?x{type}>
      %all = gpu.all_reduce add %v {{}} : ({type}) -> {type}
      %near = gpu.subgroup_reduce add %v : ({type}) -> {type}
      memref.store %all, %a[%me] : memref<?x{type}>
      memref.store %near, %b[%me] : memref<?x{type}>
      memref.store %size, %lanes[] : memref<index>"""
    values = (np.arange(count) ** 2).astype(DTYPES[type])
    a, b, lanes = values.copy(), np.zeros_like(values), np.zeros((), np.int64)
    arguments = f"%a: memref<?x{type}>, %b: memref<?x{type}>, %lanes: memref<index>"
    launch(kernel(arguments, body), ONE, block, a, b, lanes)
    assert a.tolist() == [values.sum()] * count
    assert b.tolist() == [values[at // lanes * lanes :][:lanes].sum() for at in range(count)]


@pytest.mark.parametrize("type", ["i16", "f32", "f64"])
def test_shuffles_and_clusters(launch, type):
    moves = {
        "%v, %ok = gpu.shuffle xor %x, %c1, %c4": lambda at: at ^ 1,
        "%v, %ok = gpu.shuffle down %x, %c1, %c4": lambda at: min(at + 1, 3),
        "%v, %ok = gpu.shuffle idx %x, %c1, %c4": lambda at: 1,
        "%v, %ok = gpu.rotate %x, 1, 4": lambda at: (at + 1) % 4,
        "%v = gpu.subgroup_broadcast %x, first_active_lane": lambda at: 0,
    }
    ops = [f"{move} : {type}" for move in moves]
    ops.append(
        f"%v = gpu.subgroup_reduce add %x cluster(size = 2, stride = 2) : ({type}) -> {type}"
    )
    memref = f"memref<7x4x{type}>"
    body = f"""
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : i32
      %c4 = arith.constant 4 : i32
      %x = memref.load %a[%c0, %t] : {memref}"""
    for at, op in enumerate(ops, 1):
        body += f"""
          scf.execute_region {{
            {op}
            %row = arith.constant {at} : index
            memref.store %v, %a[%row, %t] : {memref}
            scf.yield
          }}"""
    x, a = [3, -50, 700, 9000], np.zeros((7, 4), DTYPES[type])
    a[0] = x
    launch(kernel(f"%a: {memref}", body), *row(4), a)
    assert a[1:6].tolist() == [[x[source(at)] for at in range(4)] for source in moves.values()]
    assert a[6].tolist() == [703, 8950, 703, 8950]


@pytest.mark.parametrize("seed", range(12))
def test_any_control_flow_graph(launch, seed, monkeypatch):
    if seed % 3 == 0:  # As if the graph were too deep to nest.
        monkeypatch.setattr("mlirun.passes.control.structurize._DEEPEST", 1)
    body, reference = random_graph(seed)
    a = np.arange(32, dtype=np.int32)
    launch(kernel("%a: memref<?xi32>", body), *row(32), a)
    assert a.view(np.uint32).tolist() == [reference(x) for x in range(32)]


def test_index_switch_and_loops_that_never_run(launch):
    body = """
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %sum = scf.for %i = %c3 to %t step %c1 iter_args(%s = %c1) -> index {
        %n = arith.addi %s, %i : index
        scf.yield %n : index
      }
      %r = scf.index_switch %t -> index
      case 5 { scf.yield %c3 : index }
      case 0 { scf.yield %t : index }
      case 2 { %d = arith.addi %t, %t : index
               scf.yield %d : index }
      default { scf.yield %sum : index }
      memref.store %r, %a[%t] : memref<8xindex>"""
    a = np.zeros(8, np.int64)
    launch(kernel("%a: memref<8xindex>", body), *row(8), a)
    assert a.tolist() == [0, 1, 4, 1, 4, 3, 13, 19]


def test_failed_assertion_before_a_barrier_is_reported(launch):
    body = """
      %ok = index.cmp ne(%t, %culprit)
      cf.assert %ok, "the culprit"
      gpu.barrier
      memref.store %t, %a[%t] : memref<16xindex>"""
    source, a = kernel("%a: memref<16xindex>, %culprit: index", body), np.zeros(16, np.int64)
    launch(source, *row(16), a, np.int64(99))
    assert a.tolist() == list(range(16))
    with pytest.raises(RunError, match="the culprit"):
        launch(source, *row(16), a, np.int64(5))


@pytest.mark.parametrize("count", [60_000, 200_000])
def test_long_loop_is_right_or_fails_at_its_line(launch, count):
    body = """%c1 = arith.constant 1 : index
      %c31 = arith.constant 31 : index
      %hash = scf.for %i = %t to %n step %c1 iter_args(%h = %c1) -> index {
        %m = arith.muli %h, %c31 : index
        %next = arith.xori %m, %i : index
        scf.yield %next : index
      }
      memref.store %hash, %out[] : memref<index>"""
    out, wanted = np.zeros((), np.int64), 1
    for at in range(count):
        wanted = (wanted * 31 ^ at) % 2**64
    try:
        launch(kernel("%out: memref<index>, %n: index", body), ONE, ONE, out, np.int64(count))
    except RunError as error:
        assert count > 65535
        assert "test.mlir:9:" in str(error)
        assert "cut this loop short" in str(error)
    else:
        assert int(out) % 2**64 == wanted


def test_globals_and_buffers_chosen_by_branches(launch):
    around = """
      memref.global "private" constant @odd : memref<4xi16> = dense<[1, 3, 5, 7]>
      memref.global "private" constant @even : memref<4xi16> = dense<[0, 2, 4, 6]>"""
    tile = f"memref<4xi16, {SHARED}>"
    body = f"""
      %c2 = arith.constant 2 : index
      %is_low = index.cmp ult(%t, %c2)
      cf.cond_br %is_low, ^low, ^high
    ^low:
      %odd = memref.get_global @odd : memref<4xi16>
      cf.br ^join(%odd : memref<4xi16>)
    ^high:
      %even = memref.get_global @even : memref<4xi16>
      cf.cond_br %flag, ^join(%even : memref<4xi16>), ^done
    ^join(%table: memref<4xi16>):
      %first = memref.alloca() : {tile}
      %second = memref.alloca() : {tile}
      %tile = arith.select %is_low, %first, %second : {tile}
      %v = memref.load %table[%t] : memref<4xi16>
      %old = memref.load %a[%t] : memref<4xi16>
      memref.store %old, %first[%t] : {tile}
      memref.store %v, %tile[%t] : {tile}
      %w = memref.load %first[%t] : {tile}
      %sum = arith.addi %v, %w : i16
      memref.store %sum, %a[%t] : memref<4xi16>
      cf.br ^done
    ^done:"""
    for flag, wanted in ((True, [2, 6, 104, 106]), (False, [2, 6, 100, 100])):
        a = np.full(4, 100, np.int16)
        launch(kernel("%a: memref<4xi16>, %flag: i1", body, around), *row(4), a, np.bool_(flag))
        assert a.tolist() == wanted


def test_transfers_bitcasts_and_memrefs_of_vectors(launch):
    body = """
      %pad = arith.constant -1 : i16
      %v = vector.transfer_read %a[%t], %pad : memref<?xi16>, vector<4xi16>
      %bytes = vector.bitcast %v : vector<4xi16> to vector<8xi8>
      %words = vector.bitcast %bytes : vector<8xi8> to vector<2xi32>
      %own = memref.alloca() : memref<3xvector<2xi32>>
      memref.store %words, %own[%t] : memref<3xvector<2xi32>>
      %again = memref.load %own[%t] : memref<3xvector<2xi32>>
      %c0 = arith.constant 0 : index
      vector.transfer_write %again, %b[%t, %c0] : vector<2xi32>, memref<3x2xi32>"""
    a, b = np.array([1, -2, 300, -400, 5], np.int16), np.zeros((3, 2), np.int32)
    launch(kernel("%a: memref<?xi16>, %b: memref<3x2xi32>", body), *row(3), a, b)
    assert b.view(np.int16).tolist() == [[*a.tolist(), -1][at : at + 4] for at in range(3)]
