"""Where each of NVIDIA's ops puts each element, by PTX's figures: on the card and on the CPU."""

from functools import cache
from itertools import combinations, product

import ml_dtypes
import numpy as np
import pytest

from helpers.nvidia import (
    BARRIER,
    BYTES,
    FENCE,
    SHARED,
    compiled,
    function,
    launch,
    on_each_route,
    small,
    tensor_map,
)

pytestmark = on_each_route

DTYPES = {
    "f16": "f2",
    "bf16": ml_dtypes.bfloat16,
    "f32": "f4",
    "f64": "f8",
    "i8": "i1",
    "i4": "i1",
    "i32": "i4",
}
LANE = np.arange(32)[:, None, None]
GROUP, MEMBER = LANE // 4, LANE % 4


def numbered(shape, element):
    return np.arange(np.prod(shape)).reshape(shape).astype(DTYPES[element])


def whole(name, shape, element):
    """Loads a lane's fragment. Memory has no nibbles, so those come from bytes."""
    stored, count, sizes = element.replace("i4", "i8"), np.prod(shape), "x".join(map(str, shape))
    cast = "arith.trunci" if element == "i4" else "vector.shape_cast"
    return f"""
    %{name}_stored = vector.load %{name}s[%t, %c0] : memref<32x?x{stored}>, vector<{count}x{stored}>
    %{name}_flat = {cast} %{name}_stored : vector<{count}x{stored}> to vector<{count}x{element}>
    %{name} = vector.shape_cast %{name}_flat
        : vector<{count}x{element}> to vector<{sizes}x{element}>"""


def result(shape, element):
    count, sizes = np.prod(shape), "x".join(map(str, shape))
    return f"""
    %flat = vector.shape_cast %r : vector<{sizes}x{element}> to vector<{count}x{element}>
    vector.store %flat, %out[%t, %c0] : memref<32x?x{element}>, vector<{count}x{element}>"""


def filled(tile, source, type, count):
    """The block copies `count` elements of a row into another."""
    return f"""
    %count_{tile} = arith.constant {count} : index
    scf.for %i = %t to %count_{tile} step %bx {{
      %value = memref.load %{source}[%i] : {type[0]}
      memref.store %value, %{tile}[%i] : {type[1]}
    }}"""


@pytest.mark.parametrize(
    ("element", "tiles", "transposes"),
    [("f16", 1, False), ("f16", 2, True), ("f16", 4, True), ("f32", 4, False), ("i8", 2, False)],
)
def test_ldmatrix(route, element, tiles, transposes):
    length = 16 // np.dtype(DTYPES[element]).itemsize
    rows, shape = f"memref<{32 * length}x{element}, {SHARED}>", (tiles, length // 4)
    body = f"""
    %shared = gpu.dynamic_shared_memory : {BYTES}
    %rows = memref.view %shared[%c0][] : {BYTES} to {rows}
    {filled("rows", "in", (f"memref<?x{element}>", rows), 32 * length)}
    gpu.barrier
    %start = affine.apply affine_map<(t) -> (t * 5 mod 32 * {length})>(%t)
    %r = nvgpu.ldmatrix %rows[%start]
        {{numTiles = {tiles} : i32, transpose = {str(transposes).lower()}}}
        : {rows} -> vector<{shape[0]}x{shape[1]}x{element}>
    {result(shape, element)}"""
    parameters = f"%in: memref<?x{element}>, %out: memref<32x?x{element}>"
    source, out = numbered((32, length), element), np.zeros((32, np.prod(shape)), DTYPES[element])
    compiled(function("f", parameters, launch(body, shared=512)), route).f(source.ravel(), out)
    named = source[np.arange(32) * 5 % 32].reshape(4, 8, length)
    named = named.transpose(0, 2, 1) if transposes else named
    expected = named[np.arange(tiles)[:, None], GROUP, MEMBER * shape[1] + np.arange(shape[1])]
    np.testing.assert_array_equal(out, expected.reshape(32, -1))


def mma_sync(route, element, total, a, b, c, metadata=None, selector=0):
    """`a @ b + c` for stacks of matrices, from the lanes' fragments and back."""
    (m, k), share = a.shape[-2:], {"f32": 1, "f64": 1, "i8": 4, "i4": 8}.get(element, 2)
    halves, within, depth = m // 8, np.arange(share), b.shape[-2]
    counts = halves * k // 4 // share, depth // 4 // share, halves
    of_a, of_b, of_c = (np.arange(count)[:, None] for count in counts)
    sums = ..., GROUP + 8 * of_c, MEMBER * 2 + np.arange(2)
    fragments = [
        a[..., GROUP + 8 * (of_a % halves), (of_a // halves * 4 + MEMBER) * share + within],
        b[..., (of_b * 4 + MEMBER) * share + within, GROUP],
        c[sums],
    ]
    shapes = (x.shape[-2:] for x in fragments)
    named = list(zip("abc", shapes, (element, element, total), strict=True))
    types = [f"vector<{rows}x{columns}x{type}>" for _, (rows, columns), type in named]
    op, options = "mma.sync(%a, %b, %c)", ", tf32Enabled" * (element == "f32")
    if metadata is not None:
        op = "mma.sp.sync(%a, %b, %c) metadata(%pair)"
        options += f", sparsitySelector = {selector} : i32"
    body = f"""{"".join(whole(*each) for each in named)}
    %pair = vector.load %words[%t, %c0] : memref<32x2xi16>, vector<2xi16>
    %r = nvgpu.{op} {{mmaShape = [{m}, 8, {depth}]{options}}} : ({", ".join(types)}) -> {types[2]}
    {result((halves, 2), total)}"""
    parameters = [f"%{x}s: memref<32x?x{type.replace('i4', 'i8')}>" for x, _, type in named]
    parameters += ["%words: memref<32x2xi16>", f"%out: memref<32x?x{total}>"]
    run = compiled(function("f", ", ".join(parameters), launch(body)), route).f
    words = np.zeros(32, "u4") if metadata is None else metadata.astype("u4")
    out, answer = np.zeros_like(fragments[2], order="C"), np.zeros_like(c)
    for at in np.ndindex(c.shape[:-2]):
        given = (np.ascontiguousarray(x[at].reshape(32, -1)) for x in fragments)
        run(*given, words.view("i2").reshape(32, 2), out[at].reshape(32, -1))
    answer[sums] = out
    return answer


@pytest.mark.parametrize(
    ("element", "total", "m", "k"),
    [
        ("f16", "f32", 16, 16),
        ("i8", "i32", 16, 32),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                *(("f16", "f16", 16, k) for k in (8, 16)),
                *(("bf16", "f32", 16, k) for k in (8, 16)),
                *(("f32", "f32", 16, k) for k in (4, 8)),
                *(("f64", "f64", m, k) for m, k in ((8, 4), (16, 4), (16, 8), (16, 16))),
                *(("i8", "i32", m, 16) for m in (8, 16)),
                *(("i4", "i32", m, k) for m, k in ((8, 32), (16, 32), (16, 64))),
            ]
        ),
    ],
)
def test_mma_sync(route, element, total, m, k):
    a, b = small((m, k), DTYPES[element], 1), small((k, 8), DTYPES[element], 2)
    c = small((m, 8), DTYPES[total], 3)
    expected = a.astype("f8") @ b.astype("f8") + c
    np.testing.assert_array_equal(mma_sync(route, element, total, a, b, c), expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("element", "k", "selector"),
    [
        ("f16", 16, 1),
        ("bf16", 32, 1),
        ("f32", 8, 0),
        ("f32", 16, 1),
        ("i8", 32, 1),
        ("i8", 64, 0),
        ("i4", 64, 0),
        ("i4", 128, 0),
    ],
)
def test_sparse_mma_sync(route, element, k, selector):
    """Two of each four units of a row are kept. An f32 is two units, and a unit holds two i4."""
    bits, rng = int(element.strip("bfi")), np.random.default_rng(0)
    unit, total = (16, "f32") if bits > 8 else (8, "i32")
    pairs = [(0, 1), (2, 3)] if bits == 32 else list(combinations(range(4), 2))
    chosen = rng.choice(pairs, (16, k * bits // unit // 4)).reshape(16, -1)
    units = chosen + np.arange(chosen.shape[1]) // 2 * 4
    step = min(bits, unit)
    places = ((units[..., None] * unit + np.arange(0, unit, step)) // bits).reshape(16, -1)
    a, b = small((16, k // 2), DTYPES[element], 1), small((k, 8), DTYPES[element], 2)
    dense = np.zeros((16, k))
    np.put_along_axis(dense, places[:, :: bits // step], a, 1)
    # A group's lanes give their rows' fields in words of 16, or in halves of 8 for each row.
    fields = (
        chosen.reshape(2, 8, -1, 8 if bits > 8 else 16).transpose(1, 2, 0, 3).reshape(8, -1, 16)
    )
    words, givers = np.full((8, 4), 0x44444444), fields.shape[1]
    words[:, selector * givers :][:, :givers] = (fields << 2 * np.arange(16)).sum(2)
    c = small((16, 8), DTYPES[total], 3)
    answer = mma_sync(route, element, total, a, b, c, words.ravel(), selector)
    np.testing.assert_array_equal(answer, dense @ b.astype("f8") + c)


def scattered(rng, shape, element, spread):
    """Numbers of many magnitudes, some of them 0."""
    values = rng.standard_normal(shape) * 2.0 ** rng.integers(-spread, spread // 4 + 1, shape)
    return (values * (rng.random(shape) < 0.9)).astype(DTYPES[element])


def as_hopper_sums(a, b, c):
    """Each term is cut off 25 bits below the largest exponent, and so is a total in f32."""

    def exponents(x):
        return np.where(
            x, np.maximum(np.frexp(x.astype("f8"))[1] - 1, ml_dtypes.finfo(x.dtype).minexp), -999
        )

    def cut(x, exponent):
        return np.ldexp(np.trunc(np.ldexp(x, -exponent)), exponent)

    largest = np.maximum(
        (exponents(a)[..., None] + exponents(b)[..., None, :, :]).max(-2), exponents(c)
    )
    unit = np.maximum(largest, -133) - 25
    products = a.astype("f8")[..., None] * b.astype("f8")[..., None, :, :]
    total = cut(products, unit[..., None, :]).sum(-2) + cut(c.astype("f8"), unit)
    if c.dtype == "f4":
        total = cut(total, np.maximum(np.frexp(total)[1] - 1, -126) - 23)
    return total.astype(c.dtype)


@pytest.mark.parametrize(
    ("element", "total", "k", "spread"),
    [
        ("f16", "f32", 16, 20),
        *(
            pytest.param(*x, marks=pytest.mark.slow)
            for x in [
                ("f16", "f16", 16, 14),
                ("f16", "f32", 8, 4),
                ("bf16", "f32", 16, 12),
                ("f32", "f32", 8, 12),
            ]
        ),
    ],
)
def test_the_last_bits_of_sums(route, element, total, k, spread):
    rng = np.random.default_rng(0)
    a, b = (scattered(rng, (20, *x), element, spread) for x in ((16, k), (k, 8)))
    c = scattered(rng, (20, 16, 8), total, spread)
    if element == "f32":
        a, b = ((x.view("i4") & -1 << 13).view("f4") for x in (a, b))
    np.testing.assert_array_equal(mma_sync(route, element, total, a, b, c), as_hopper_sums(a, b, c))


def test_tensor_cores_drop_the_low_bits_of_f32(route):
    a, b = np.full((16, 8), 1 + 2**-10 + 2**-11 + 2**-12, "f4"), np.eye(8, dtype="f4")
    assert set(mma_sync(route, "f32", "f32", a, b, 0 * a).ravel()) == {1 + 2**-10}


def test_integer_sums_saturate(route):
    a, b = np.full((16, 16), 100, "i1"), np.tile(np.array([100, -100], "i1"), (16, 4))
    c = np.tile(np.array([2**31 - 9, 9 - 2**31], "i4"), (16, 4))
    assert set(mma_sync(route, "i8", "i32", a, b, c).ravel()) == {2**31 - 1, -(2**31)}


ROOM = 4096
WIDTHS = {"none": 16, "swizzle_32b": 32, "swizzle_64b": 64, "swizzle_128b": 128}


@cache
def transfers(route, element, box, swizzle, oob="zero"):
    """`load` and `store` move a box at a corner, from or to a tile that starts at any byte."""
    size, rank = np.dtype(DTYPES[element]).itemsize, len(box)
    pitch = max(box[-1], WIDTHS[swizzle] // size)
    tile = f"memref<{''.join(f'{x}x' for x in (*box[:-1], pitch))}{element}, {SHARED}>"
    map, tensor = tensor_map(tile, swizzle, oob), f"memref<{'?x' * rank}{element}>"
    raw = f"memref<?x{element}>", f"memref<{ROOM // size}x{element}, {SHARED}>"
    corner = ", ".join(f"%at{dim}" for dim in reversed(range(rank)))
    parameters = f"%tensor: {tensor}, %raw: {raw[0]}, %start: index"
    parameters += "".join(f", %at{dim}: index" for dim in range(rank))
    host = "".join(f"%box{dim} = arith.constant {x} : index\n" for dim, x in enumerate(box))
    host += f"""%any = memref.cast %tensor : {tensor} to memref<*x{element}>
    %map = nvgpu.tma.create.descriptor %any box[{", ".join(f"%box{x}" for x in range(rank))}]
        : memref<*x{element}> -> {map}
    """
    begin = f"""
    %shared = gpu.dynamic_shared_memory : {BYTES}
    %all = memref.view %shared[%c0][] : {BYTES} to {raw[1]}
    %tile = memref.view %shared[%start][] : {BYTES} to {tile}
    {filled("all", "raw", raw, ROOM // size)}
    {FENCE}"""
    load = f"""{begin}
    %bytes = arith.constant {np.prod(box) * size} : index
    %false = arith.constant false
    %landed = nvgpu.mbarrier.create -> {BARRIER}
    nvgpu.mbarrier.init %landed[%c0], %c1 : {BARRIER}
    nvvm.fence.mbarrier.init
    nvgpu.mbarrier.arrive.expect_tx %landed[%c0], %bytes : {BARRIER}
    nvgpu.tma.async.load %map[{corner}], %landed[%c0] to %tile : {map}, {BARRIER} -> {tile}
    nvgpu.mbarrier.try_wait.parity %landed[%c0], %false, %bytes : {BARRIER}
    {filled("raw", "all", raw[::-1], ROOM // size)}"""
    store = f"""{begin}
    nvgpu.tma.async.store %tile to %map[{corner}] : {tile} -> {map}
    nvvm.cp.async.bulk.commit.group
    nvvm.cp.async.bulk.wait_group 0"""
    bodies = {"load": load, "store": store}.items()
    text = "".join(function(x, parameters, host + launch(y, 1, shared=ROOM)) for x, y in bodies)
    return compiled(text, route)


def places(box, size, swizzle, start):
    """Where each element of a box is in workgroup memory. A row takes the swizzle's whole width."""
    width = WIDTHS[swizzle]
    rows = np.arange(np.prod(box[:-1], dtype=int)).reshape(*box[:-1], 1)
    address = start + rows * max(width, box[-1] * size) + np.arange(box[-1]) * size
    chunk = address // 16 ^ address // 128 % (width // 16)
    return (chunk * 16 + address % 16) // size


BOXES = [
    ("f16", (16, 64), "swizzle_128b"),
    ("f32", (2, 3, 12), "none"),
    *(
        pytest.param(*case, marks=pytest.mark.slow)
        for case in [
            ("f32", (12, 16), "swizzle_64b"),
            ("i8", (20, 32), "swizzle_32b"),
            ("f16", (10, 32), "swizzle_128b"),
            ("f64", (2, 1, 2, 3, 4), "swizzle_64b"),
            ("i32", (40,), "none"),
        ]
    ),
]


@pytest.mark.parametrize(("element", "box", "swizzle"), BOXES)
def test_tma_loads_and_stores_at_each_edge(route, element, box, swizzle):
    program, size = transfers(route, element, box, swizzle), np.dtype(DTYPES[element]).itemsize
    step, rng = 16 // size, np.random.default_rng(0)
    shape = (*(side + 2 for side in box[:-1]), box[-1] + step)
    tensor = rng.integers(1, 100, shape).astype(DTYPES[element])
    margin = [*[3] * (len(box) - 1), 2 * step]
    for start, shift in product((0, 384), (0, 1, -1)):
        corner, at = [shift * x for x in margin], places(box, size, swizzle, start)
        window = tuple(
            slice(x + y, x + y + side) for x, y, side in zip(corner, margin, box, strict=True)
        )
        raw = rng.integers(-100, 0, ROOM // size).astype(tensor.dtype)
        padded, expected = np.pad(tensor, [(x, x) for x in margin]), raw.copy()
        expected[at] = padded[window]
        loaded = raw.copy()
        program.load(tensor, loaded, start, *corner)
        np.testing.assert_array_equal(loaded, expected)
        if shift >= 0:
            stored, padded[window] = tensor.copy(), raw[at]
            program.store(stored, raw, start, *corner)
            np.testing.assert_array_equal(stored, padded[tuple(slice(x, -x) for x in margin)])


@pytest.mark.slow
@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_tma_fills_with_nan(route, element):
    tensor = numbered((8,), element)
    raw = np.zeros(ROOM // tensor.itemsize, tensor.dtype)
    transfers(route, element, (16,), "none", "nan").load(tensor, raw, 0, 0)
    np.testing.assert_array_equal(raw[:8], tensor)
    assert np.isnan(raw[8:16]).all()


@pytest.mark.parametrize("transposed", ["", pytest.param("AB", marks=pytest.mark.slow)])
def test_warpgroup_tiles_are_swizzled_by_their_addresses(route, transposed):
    """Threads write the tiles, which need not start where the swizzle's pattern does."""
    panel, raw = f"memref<64x64xf16, {SHARED}>", ("memref<?xf16>", f"memref<9216xf16, {SHARED}>")
    map, tile = tensor_map(panel, "swizzle_128b"), f"!nvgpu.warpgroup.descriptor<tensor = {panel}>"
    sums = "!nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>"
    host = f"""%any = memref.cast %unused : memref<64x64xf16> to memref<*xf16>
    %map = nvgpu.tma.create.descriptor %any box[%c64, %c64] : memref<*xf16> -> {map}
    """
    body = f"""
    %shared = gpu.dynamic_shared_memory : {BYTES}
    %all = memref.view %shared[%c0][] : {BYTES} to {raw[1]}
    {filled("all", "raw", raw, 9216)}
    {FENCE}
    gpu.barrier
    %a_panel = memref.view %shared[%a_start][] : {BYTES} to {panel}
    %b_panel = memref.view %shared[%b_start][] : {BYTES} to {panel}
    %a = nvgpu.warpgroup.generate.descriptor %a_panel, %map : {panel}, {map} -> {tile}
    %b = nvgpu.warpgroup.generate.descriptor %b_panel, %map : {panel}, {map} -> {tile}
    %zeros = nvgpu.warpgroup.mma.init.accumulator -> {sums}
    %sums = nvgpu.warpgroup.mma %a, %b, %zeros
        {{waitGroup = 0{"".join(f", transpose{x}" for x in transposed)}}}
        : {tile}, {tile}, {sums} -> {sums}
    nvgpu.warpgroup.mma.store %sums, %c : {sums} to memref<64x64xf32>"""
    parameters = f"%unused: memref<64x64xf16>, %raw: {raw[0]}, %c: memref<64x64xf32>"
    parameters += ", %a_start: index, %b_start: index"
    program = compiled(function("f", parameters, host + launch(body, 128, shared=18432)), route)
    memory, c = scattered(np.random.default_rng(0), 9216, "f16", 8), np.zeros((64, 64), "f4")
    for starts in (0, 8192), (128, 9600):
        a, b = (memory[places((64, 64), 2, "swizzle_128b", x)] for x in starts)
        program.f(np.zeros((64, 64), "f2"), memory, c, *starts)
        (a, b), expected = (a.T, b) if transposed else (a, b.T), np.zeros_like(c)
        for k in range(0, 64, 16):
            expected = as_hopper_sums(a[:, k : k + 16], b[k : k + 16], expected)
        np.testing.assert_array_equal(c, expected)


THREAD = np.arange(64)
IN_WARP, VALUES = THREAD % 32, THREAD * 37 % 23 - 9
OF_WARP = VALUES.reshape(2, 32)
WARP_OPS = {
    "nvvm.read.ptx.sreg.tid.x : i32": THREAD,
    "nvvm.read.ptx.sreg.ntid.x : i32": 64,
    "nvvm.read.ptx.sreg.laneid : i32": IN_WARP,
    "nvvm.read.ptx.sreg.warpsize : i32": 32,
    "nvvm.read.ptx.sreg.lanemask.le : i32": (2 << IN_WARP) - 1,
    "nvvm.read.ptx.sreg.lanemask.gt : i32": -2 << IN_WARP,
    "nvvm.shfl.sync bfly %all, %v, %three, %last : i32 -> i32": VALUES[THREAD ^ 3],
    "nvvm.shfl.sync idx %all, %v, %three, %eighths : i32 -> i32": VALUES[THREAD // 8 * 8 + 3],
    "nvvm.shfl.sync down %all, %v, %three, %eighths : i32 -> i32": VALUES[
        THREAD + 3 * (THREAD % 8 < 5)
    ],
    "nvvm.shfl.sync up %all, %v, %three, %zero : i32 -> i32": VALUES[THREAD - 3 * (IN_WARP > 2)],
    "nvvm.redux.sync add %v, %all : i32 -> i32": OF_WARP.sum(1).repeat(32),
    "nvvm.redux.sync min %v, %all : i32 -> i32": OF_WARP.min(1).repeat(32),
    "nvvm.redux.sync umax %v, %all : i32 -> i32": OF_WARP.astype("u4").max(1).repeat(32),
    "nvvm.vote.sync ballot %all, %p -> i32": ((OF_WARP > 0) << np.arange(32)).sum(1).repeat(32),
    "nvvm.vote.sync all %all, %p -> i1": 0,
    "nvvm.vote.sync any %all, %p -> i1": 1,
    "nvvm.elect.sync -> i1": IN_WARP == 0,
    "nvvm.barrier #nvvm.reduction<popc> %wide -> i32": (VALUES > 0).sum(),
}


def test_ops_within_a_warp(route):
    numbers = {"all": -1, "three": 3, "last": 31, "eighths": 24 << 8 | 7, "zero": 0}
    body = "".join(f"%{name} = arith.constant {x} : i32\n" for name, x in numbers.items())
    body += """%v = memref.load %in[%t] : memref<64xi32>
    %p = arith.cmpi sgt, %v, %zero : i32
    %wide = arith.extui %p : i1 to i32"""
    for at, op in enumerate(WARP_OPS):
        widened = f"%bit{at} = {op}\n%r{at} = arith.extui %bit{at} : i1 to i32"
        body += f"""
        {widened if op.endswith("i1") else f"%r{at} = {op}"}
        %row{at} = arith.constant {at} : index
        memref.store %r{at}, %out[%row{at}, %t] : memref<?x64xi32>"""
    text = function("f", "%in: memref<64xi32>, %out: memref<?x64xi32>", launch(body, 64))
    out = np.zeros((len(WARP_OPS), 64), "i4")
    compiled(text, route).f(VALUES.astype("i4"), out)
    for row, (op, expected) in zip(out, WARP_OPS.items(), strict=True):
        np.testing.assert_array_equal(row, np.asarray(expected).astype("i4"), err_msg=op)


def test_mbarriers_count_phases_for_threads_that_wait_for_later_ones(route):
    """The second warp hands the first a number in each round, and waits until it has been taken."""
    slot = f"memref<1xindex, {SHARED}>"
    body = f"""
    %slot = memref.alloc() : {slot}
    %full = nvgpu.mbarrier.create -> {BARRIER}
    %true = arith.constant true
    %id = arith.constant 3 : i32
    %both = arith.constant 64 : i32
    %is_first = arith.cmpi eq, %t, %c0 : index
    %gives = arith.cmpi uge, %t, %c32 : index
    nvgpu.mbarrier.init %full[%c0], %c64, predicate = %is_first : {BARRIER}
    gpu.barrier
    scf.for %round = %c0 to %c8 step %c1 {{
      scf.if %gives {{
        %is_elected = nvvm.elect.sync -> i1
        scf.if %is_elected {{
          %square = arith.muli %round, %round : index
          memref.store %square, %slot[%c0] : {slot}
        }}
        %ignored = nvgpu.mbarrier.arrive %full[%c0] : {BARRIER} -> !nvgpu.mbarrier.token
        nvvm.barrier id = %id number_of_threads = %both
      }} else {{
        %token = nvgpu.mbarrier.arrive %full[%c0] : {BARRIER} -> !nvgpu.mbarrier.token
        scf.while : () -> () {{
          %is_over = nvgpu.mbarrier.test.wait %full[%c0], %token : {BARRIER}, !nvgpu.mbarrier.token
          %goes_on = arith.xori %is_over, %true : i1
          scf.condition(%goes_on)
        }} do {{ scf.yield }}
        %number = memref.load %slot[%c0] : {slot}
        memref.store %number, %out[%t, %round] : memref<32x8xindex>
        nvvm.barrier.arrive id = %id number_of_threads = %both
      }}
    }}"""
    out = np.zeros((32, 8), "i8")
    compiled(function("f", "%out: memref<32x8xindex>", launch(body, 64)), route).f(out)
    np.testing.assert_array_equal(out, np.tile(np.arange(8) ** 2, (32, 1)))
