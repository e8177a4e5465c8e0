"""Aligned vector accesses: their values on each driver, and the instructions that they become."""

from collections import Counter

import numpy as np
import pytest

from mlirun.targets import known
from mlirun.targets.target import MatrixProduct

from helpers.spirv_kernels import DTYPES, binaries, kernel, lower_for, tool, validate

SHARED = "#gpu.address_space<workgroup>"
THREADS = 16
WITH_MATRICES = known.TYPICAL_VULKAN._replace(
    capabilities=(
        *known.TYPICAL_VULKAN.capabilities,
        *("CooperativeMatrixKHR", "VulkanMemoryModel", "Float16"),
    ),
    matrix_products=(MatrixProduct(16, 16, 16, "f16", "f32"),),
)


def constants(*numbers):
    return "\n".join(f"%c{n} = arith.constant {n} : index" for n in sorted(set(numbers)))


def with_buffer(text, type):
    return text.replace(") kernel", f") workgroup(%w: {type}) kernel", 1)


def lowered(text, target=known.TYPICAL_VULKAN):
    module = lower_for(text, target)
    # Debian 12's validator is older than cooperative matrices.
    if not target.matrix_products or b"v2023" not in tool("spirv-val", "--version", input=b""):
        validate(*binaries(module))
    return module.find("spirv.module")[0]


def accesses(module, storage):
    """How often each type is loaded or stored."""
    pointers = (op.operands[0].type for op in module.find("spirv.Load", "spirv.Store"))
    return Counter(str(each.pointee) for each in pointers if each.storage == storage)


def reversal(element, lanes, alignment):
    """Reverses the order of the threads' vectors, through workgroup memory."""
    vector, buffer = f"vector<{lanes}x{element}>", f"memref<{THREADS * lanes}x{element}>"
    shared = f"{buffer[:-1]}, {SHARED}>"
    aligned = f"{{alignment = {alignment}}}" if alignment else ""
    body = f"""
      {constants(lanes, THREADS - 1)}
      %own = arith.muli %t, %c{lanes} : index
      %u = arith.subi %c{THREADS - 1}, %t : index
      %other = arith.muli %u, %c{lanes} : index
      %x = vector.load %a[%own] {aligned} : {buffer}, {vector}
      vector.store %x, %w[%own] {aligned} : {shared}, {vector}
      gpu.barrier
      %y = vector.load %w[%other] {aligned} : {shared}, {vector}
      vector.store %y, %b[%own] {aligned} : {buffer}, {vector}"""
    return with_buffer(kernel(f"%a: {buffer}, %b: {buffer}", body), shared)


MOVES = [
    ("f32", 4, 16, "vector<4xi32>", 1),
    ("f32", 8, 32, "vector<4xi32>", 2),
    ("i32", 6, 8, "vector<2xi32>", 3),
    ("f16", 8, 16, "vector<4xi32>", 1),
    ("bf16", 4, 8, "vector<2xi32>", 1),
    ("i8", 4, 4, "i32", 1),
    ("i8", 16, 16, "vector<4xi32>", 1),
    ("f64", 2, 16, "vector<4xi32>", 1),
]


@pytest.mark.parametrize("move", MOVES, ids=str)
def test_vectors_arrive(launch, move):
    element, lanes, alignment, *_ = move
    a = np.random.default_rng(0).integers(-99, 99, THREADS * lanes).astype(DTYPES[element])
    b = np.zeros_like(a)
    launch(reversal(element, lanes, alignment), (1, 1, 1), (THREADS, 1, 1), a, b)
    assert b.tobytes() == a.reshape(THREADS, lanes)[::-1].tobytes()


@pytest.mark.parametrize(("element", "lanes", "alignment", "unit", "pieces"), MOVES)
def test_a_move_is_whole_words(element, lanes, alignment, unit, pieces):
    module = lowered(reversal(element, lanes, alignment))
    for storage in ("PhysicalStorageBuffer", "Workgroup"):
        assert accesses(module, storage) == {unit: 2 * pieces}
    assert {op["alignment"] for op in module.find("spirv.Store")} == {None, min(alignment, 16)}
    assert not module.find("spirv.BitwiseOr", "spirv.Bitcast", "spirv.AtomicOr")


@pytest.mark.parametrize("alignment", [None, 2])
def test_other_accesses_stay_scalar(alignment):
    assert accesses(lowered(reversal("f16", 8, alignment)), "PhysicalStorageBuffer") == {"i16": 16}


def mixed_widths(element):
    """Each thread has 32 bytes. It moves one element and a half vector, and reads all back."""
    lanes = 16 // np.dtype(DTYPES[element]).itemsize
    whole, half = (f"vector<{n}x{element}>" for n in (2 * lanes, lanes // 2))
    buffer = f"memref<{THREADS * 2 * lanes}x{element}>"
    shared = f"{buffer[:-1]}, {SHARED}>"
    body = f"""
      {constants(lanes // 2, lanes, 2 * lanes)}
      %own = arith.muli %t, %c{2 * lanes} : index
      %x = vector.load %a[%own] {{alignment = 16}} : {buffer}, {whole}
      vector.store %x, %w[%own] {{alignment = 16}} : {shared}, {whole}
      gpu.barrier
      %one = memref.load %w[%t] : {shared}
      %at = arith.muli %t, %c{lanes // 2} : index
      %part = vector.load %w[%at] {{alignment = 8}} : {shared}, {half}
      gpu.barrier
      %lane = arith.remui %t, %c{lanes} : index
      %first = arith.addi %own, %lane : index
      memref.store %one, %w[%first] : {shared}
      %middle = arith.addi %own, %c{lanes} : index
      %last = arith.addi %middle, %c{lanes // 2} : index
      vector.store %part, %w[%last] {{alignment = 8}} : {shared}, {half}
      %y = vector.load %w[%own] {{alignment = 16}} : {shared}, {whole}
      vector.store %y, %a[%own] : {buffer}, {whole}"""
    return with_buffer(kernel(f"%a: {buffer}", body), shared), lanes


@pytest.mark.parametrize("element", ["i8", "f16", "f32", "f64"])
def test_narrower_accesses_reach_into_vectors(launch, element):
    text, lanes = mixed_widths(element)
    a = np.random.default_rng(1).integers(-99, 99, THREADS * 2 * lanes).astype(DTYPES[element])
    expected, threads = a.reshape(THREADS, -1).copy(), np.arange(THREADS)
    expected[threads, threads % lanes] = a[:THREADS]
    expected[:, -lanes // 2 :] = a.reshape(-1, lanes // 2)[:THREADS]
    launch(text, (1, 1, 1), (THREADS, 1, 1), a)
    np.testing.assert_array_equal(a, expected.ravel())


@pytest.mark.parametrize("element", ["i32", "i64"])
def test_atomics_share_a_buffer_with_vectors(launch, element):
    buffer, shared = f"memref<4x{element}>", f"memref<4x{element}, {SHARED}>"
    vector = f"vector<4x{element}>"
    body = f"""
      {constants(0, 4)}
      %is_first = arith.cmpi eq, %t, %c0 : index
      scf.if %is_first {{
        %x = vector.load %a[%c0] {{alignment = 16}} : {buffer}, {vector}
        vector.store %x, %w[%c0] {{alignment = 16}} : {shared}, {vector}
      }}
      gpu.barrier
      %lane = arith.remui %t, %c4 : index
      %n = arith.index_cast %t : index to {element}
      %old = memref.atomic_rmw addi %n, %w[%lane] : ({element}, {shared}) -> {element}
      gpu.barrier
      scf.if %is_first {{
        %y = vector.load %w[%c0] {{alignment = 16}} : {shared}, {vector}
        vector.store %y, %a[%c0] {{alignment = 16}} : {buffer}, {vector}
      }}"""
    a = np.arange(4, dtype=DTYPES[element])
    launch(with_buffer(kernel(f"%a: {buffer}", body), shared), (1, 1, 1), (THREADS, 1, 1), a)
    np.testing.assert_array_equal(a, np.arange(4) + np.arange(THREADS).reshape(-1, 4).sum(0))


@pytest.mark.parametrize("kind", ["private", "dynamic"])
def test_arrays_of_words_take_vectors_word_by_word(launch, kind):
    type, raw = f"memref<128xf16, {SHARED}>", f"memref<?xi8, {SHARED}>"
    made = f"""
      %raw = gpu.dynamic_shared_memory : {raw}
      %w = memref.view %raw[%c16][] : {raw} to {type}"""
    if kind == "private":
        type = "memref<128xf16>"
        made = f"%w = memref.alloca() {{alignment = 16}} : {type}"
    body = f"""
      {constants(3, 8, 16)}
      {made}
      %own = arith.muli %t, %c8 : index
      %x = vector.load %a[%own] {{alignment = 16}} : memref<128xf16>, vector<8xf16>
      vector.store %x, %w[%own] {{alignment = 16}} : {type}, vector<8xf16>
      %at = arith.addi %own, %c3 : index
      %y = memref.load %w[%at] : {type}
      memref.store %y, %a[%own] : memref<128xf16>"""
    a = np.arange(128, dtype="f2")
    expected = a.copy()
    expected[::8] += 3
    launch(kernel("%a: memref<128xf16>", body), (1, 1, 1), (THREADS, 1, 1), a, shared=272)
    np.testing.assert_array_equal(a, expected)


# c = a * bᵀ over tiles of 16. Factors and sums take turns in one buffer; the last tile is zeros.
PRODUCT = f"""
!raw = memref<1280xi8, {SHARED}>
!tile = memref<256xf16, {SHARED}>
!sums = memref<256xf32, {SHARED}>
!a = !gpu.mma_matrix<16x16xf16, "AOp">
!b = !gpu.mma_matrix<16x16xf16, "BOp">
!c = !gpu.mma_matrix<16x16xf32, "COp">
""" + with_buffer(
    kernel(
        "%a: memref<2x256xf16>, %b: memref<768xf16>, %c: memref<256xf32>",
        constants(0, 8, 256, 512, 768)
        + """
      %p = memref.view %w[%c0][] : !raw to !tile
      %q = memref.view %w[%c512][] : !raw to !tile
      %s = memref.view %w[%c256][] : !raw to !sums
      %row = memref.reinterpret_cast %a to offset: [0], sizes: [512], strides: [1]
          : memref<2x256xf16> to memref<512xf16>
      %own = arith.muli %t, %c8 : index
      %zero = arith.constant 0.0 : f32
      %start = gpu.subgroup_mma_constant_matrix %zero : !c
      %total = scf.for %k = %c0 to %c768 step %c256 iter_args(%sum = %start) -> !c {
        %at = arith.addi %k, %own : index
        %is_inside = arith.cmpi ult, %k, %c512 : index
        %words = scf.if %is_inside -> vector<4xi32> {
          %x = vector.load %row[%at] {alignment = 16} : memref<512xf16>, vector<8xf16>
          %bits = vector.bitcast %x : vector<8xf16> to vector<4xi32>
          scf.yield %bits : vector<4xi32>
        } else {
          %zeros = arith.constant dense<0> : vector<4xi32>
          scf.yield %zeros : vector<4xi32>
        }
        %x = vector.bitcast %words : vector<4xi32> to vector<8xf16>
        %y = vector.load %b[%at] {alignment = 16} : memref<768xf16>, vector<8xf16>
        vector.store %x, %p[%own] {alignment = 16} : !tile, vector<8xf16>
        vector.store %y, %q[%own] {alignment = 16} : !tile, vector<8xf16>
        gpu.barrier
        %ma = gpu.subgroup_mma_load_matrix %p[%c0] {leadDimension = 16 : index} : !tile -> !a
        %mb = gpu.subgroup_mma_load_matrix %q[%c0] {leadDimension = 16 : index, transpose}
            : !tile -> !b
        %next = gpu.subgroup_mma_compute %ma, %mb, %sum : !a, !b -> !c
        gpu.barrier
        scf.yield %next : !c
      }
      gpu.subgroup_mma_store_matrix %total, %s[%c0] {leadDimension = 16 : index} : !c, !sums
      gpu.barrier
      %z = vector.load %s[%own] {alignment = 16} : !sums, vector<8xf32>
      vector.store %z, %c[%own] {alignment = 16} : memref<256xf32>, vector<8xf32>""",
    ),
    "!raw",
)


def test_factors_and_sums_share_a_buffer(launch):
    random = np.random.default_rng(2)
    a, b = (random.integers(-5, 6, shape).astype("f2") for shape in ((2, 256), 768))
    c = np.zeros(256, "f4")
    launch(PRODUCT, (1, 1, 1), (32, 1, 1), a, b, c)
    tiles = (x.reshape(-1, 16, 16)[:2].astype("f4") for x in (a, b))
    np.testing.assert_array_equal(c, np.einsum("tik,tjk->ij", *tiles).ravel())


def test_matrices_point_at_vectors():
    module = lowered(PRODUCT, WITH_MATRICES)
    moves = module.find("spirv.KHR.CooperativeMatrixLoad", "spirv.KHR.CooperativeMatrixStore")
    assert {str(op.operands[0].type.pointee) for op in moves} == {"vector<4xi32>"}
    assert [op.operands[-1].op["value"].value for op in moves] == [2, 2, 4]
    assert accesses(module, "Workgroup") == accesses(module, "PhysicalStorageBuffer")
    assert accesses(module, "Workgroup") == {"vector<4xi32>": 4}
    assert not module.find("spirv.BitwiseOr", "spirv.ShiftRightArithmetic", "spirv.AtomicOr")


def test_control_flow_carries_no_arrays():
    constructs = lowered(PRODUCT, WITH_MATRICES).find("spirv.mlir.selection")
    assert [[str(x.type) for x in op.results] for op in constructs] == [["i32"] * 4]


def orders_buffers(text):
    barriers = lowered(text, WITH_MATRICES).find("spirv.ControlBarrier")
    return ["UniformMemory" in op["memory_semantics"] for op in barriers]


def test_a_loop_that_only_reads_buffers_is_ordered_once():
    assert orders_buffers(PRODUCT) == [False, False, False, True]
    store = "memref.store %zero, %c[%t] : memref<256xf32>\n"
    assert orders_buffers(PRODUCT.replace("%next =", store + "%next =")) == [True] * 3
