"""Programs with dynamic shapes, compiled once and called where a plan is likely to go wrong."""

import itertools
import os
import random
from functools import cache

import numpy as np
import pytest

import mlirun
from mlirun.runtime import devices

from helpers.random_nests import memory
from helpers.random_nests.scalars import DTYPES

EDGES = sorted({2**power + step for power in range(9) for step in (-1, 0, 1)})
LONG = [2**power + step for power in (9, 10, 11, 12, 13, 14) for step in (-1, 0, 1)]
# The axes of each operand, the output last; the op; and its model.
OPS = {
    "matmul": ("mk kn mn", "linalg.matmul {}", lambda a, b, c: c + a @ b),
    "matvec": ("mk k m", "linalg.matvec {}", lambda a, b, c: c + a @ b),
    "row_sums": ("mn m", "linalg.reduce {} dimensions = [1] SUM", lambda a, b: b + a.sum(1)),
    "column_sums": ("mn n", "linalg.reduce {} dimensions = [0] SUM", lambda a, b: b + a.sum(0)),
    "total": ("mn ", "linalg.reduce {} dimensions = [0, 1] SUM", lambda a, b: b + a.sum()),
    "flat_total": ("n ", "linalg.reduce {} dimensions = [0] SUM", lambda a, b: b + a.sum()),
    "softmax": (
        "mn mn",
        "linalg.softmax dimension(1) {}",
        lambda a, _: np.exp(a) / np.exp(a).sum(1, keepdims=True),
    ),
    "transpose": ("mn nm", "linalg.transpose {} permutation = [1, 0]", lambda a, _: a.T),
    "add": ("mn mn mn", "linalg.add {}", lambda a, b, _: a + b),
    "flat_add": ("n n n", "linalg.add {}", lambda a, b, _: a + b),
}
CASES = [
    *((op, "f32", "f32") for op in OPS if "flat" not in op),
    ("matmul", "f16", "f32"),
    ("matmul", "i8", "i32"),
    ("transpose", "i8", "i8"),
]
each_case = pytest.mark.parametrize("case", CASES, ids="-".join)


def axes_of(op):
    return OPS[op][0].split(" ")


@cache
def compiled(device, op, element, total, is_strided=False):
    types = []
    for at, axes in enumerate(axes_of(op), 1):
        layout = f", strided<[{'?, ' * (len(axes) - 1)}1], offset: ?>" * (is_strided and bool(axes))
        types.append(
            f"memref<{'?x' * len(axes)}{total if at == len(axes_of(op)) else element}{layout}>"
        )
    *ins, out = names = [f"%a{at}" for at in range(len(types))]
    operands = f"ins({', '.join(ins)} : {', '.join(types[:-1])}) outs({out} : {types[-1]})"
    step = "%y = arith.addf %x, %sum : f32"
    if element == "i8":
        step = "%wide = arith.extsi %x : i8 to i32\n%y = arith.addi %wide, %sum : i32"
    body = f"(%x: {element}, %sum: {total}) {{ {step}\nlinalg.yield %y : {total} }}"
    parameters = ", ".join(map(": ".join, zip(names, types, strict=True)))
    statement = OPS[op][1].format(operands).replace("SUM", body)
    return mlirun.compile(f"func.func @f({parameters}) {{\n{statement}\nreturn\n}}", device).f


def operands(case, sizes, draw):
    op, element, total = case
    extents = dict(zip(sorted(set("".join(axes_of(op)))), sizes, strict=False))
    *ins, out = ([extents[x] for x in axes] for axes in axes_of(op))
    return [*(draw(x).astype(DTYPES[element]) for x in ins), draw(out).astype(DTYPES[total])]


def result(function, arrays, shifts=(0, 0, 0), padding=0):
    """Call it on copies that lie `shifts` past an alignment. Only the output may change."""
    flats, views = [], []
    for array, shift in zip(arrays, shifts, strict=False):
        room = memory.dense([*array.shape[:-1], *(x + padding for x in array.shape[-1:])], shift)
        flats.append(memory.aligned(room.length, array.dtype))
        flats[-1][:] = 99
        views.append(room._replace(shape=array.shape).view(flats[-1]))
        views[-1][...] = array
    before = [flat.tobytes() for flat in flats]
    function(*views)
    found = views[-1].copy()
    views[-1][...] = arrays[-1]
    assert [flat.tobytes() for flat in flats] == before, "it wrote outside its output"
    return found


def check(function, case, sizes, **placing):
    rng = np.random.default_rng(sizes)
    arrays = operands(case, sizes, lambda shape: rng.integers(-4, 5, shape))
    wanted = np.asarray(OPS[case[0]][2](*(x.astype(float) for x in arrays)), arrays[-1].dtype)
    tolerance = (1e-5 + 6e-8 * max(sizes), 0) if case[0] == "softmax" else None
    found = memory.difference(result(function, arrays, **placing), wanted, tolerance)
    assert not found, f"at the sizes {sizes} and {placing}, the output {found}"


def count_of_axes(case):
    return len(set("".join(axes_of(case[0]))))


@each_case
@pytest.mark.slow
def test_each_axis_at_each_edge(device, case):
    rng, count = random.Random(0), count_of_axes(case)
    for at, size in itertools.product(range(count), EDGES + LONG):
        sizes = rng.choices(EDGES[1:] if size in EDGES else [1, 3, 8, 17], k=count)
        sizes[at] = size
        check(compiled(device, *case), case, sizes)


@each_case
def test_all_axes_at_one_edge(device, case):
    for size in EDGES:
        check(compiled(device, *case), case, [size] * count_of_axes(case))


@pytest.mark.slow
@each_case
def test_each_pair_of_edges(device, case):
    for first, second in itertools.product(EDGES, repeat=2):
        sizes = [random.Random(first + second).choice(EDGES), first, second]
        check(compiled(device, *case), case, sizes[-count_of_axes(case) :])


@each_case
@pytest.mark.parametrize("is_strided", [False, True], ids=["dense", "padded"])
def test_misaligned_views(device, case, is_strided):
    function = compiled(device, *case, True) if is_strided else compiled(device, *case)
    shifts = (1, 0, 0), (0, 1, 0), (0, 0, 1), (2, 4, 8), (3, 3, 3), (0, 0, 0)
    paddings = [1, 4, 16] if is_strided else [0]
    for size, shift, padding in itertools.product([64, 67, 128], shifts, paddings):
        check(function, case, [size] * count_of_axes(case), shifts=shift, padding=padding)


@pytest.mark.parametrize("case", [x for x in CASES if x[1] != "i8"], ids="-".join)
def test_a_call_gives_the_same_bits_wherever_its_arrays_lie(device, case):
    function, rng = compiled(device, *case), np.random.default_rng(0)
    for sizes in ([128, 256, 64], [257, 131, 67], [4096, 8, 16], [8, 4096, 16], [3, 20001, 5]):
        arrays = operands(case, sizes, rng.standard_normal)
        first = result(function, arrays).tobytes()
        for shifts in ((0, 0, 0), (1, 1, 1), (0, 3, 0), (2, 0, 0), (4, 4, 4)):
            assert result(function, arrays, shifts).tobytes() == first, (sizes, shifts)


ROWS, COLUMNS = 33_000, 65_539  # The last 233 rows lie beyond 2^31.
FILL = """func.func @f(%out: memref<?x?xi8>) {
  %value = arith.constant 7 : i8
  linalg.fill ins(%value : i8) outs(%out : memref<?x?xi8>)
  return
}"""


def huge(count):
    """Rows and columns that differ at random. The test needs `count` arrays of this size."""
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < (count + 1) * ROWS * COLUMNS:
        pytest.skip("the host's memory is too small")
    rng = np.random.default_rng(0)
    return np.add.outer(*(rng.integers(-64, 64, n, np.int8) for n in (ROWS, COLUMNS)))


def call_if_it_fits(function, *arrays):
    try:
        function(*arrays)
    except mlirun.RunError as error:
        if "out of memory" in str(error):
            pytest.skip("the device's memory is too small")
        raise


def on_each_device(*ops):
    """Only the first on OpenCL, where PoCL takes up to half a minute for each."""
    pairs = [(kind, op) for kind in devices.KINDS for op in ops if kind != "opencl" or op == ops[0]]
    return pytest.mark.parametrize(("device", "op"), pairs, indirect=["device"])


def bands():
    return (slice(start, start + 500) for start in range(0, ROWS, 500))


@pytest.mark.slow
def test_a_huge_fill(device):
    call_if_it_fits(mlirun.compile(FILL, device).f, x := huge(1))
    assert x.min() == x.max() == 7


@pytest.mark.slow
@on_each_device("add", "flat_add", "transpose")
def test_a_huge_elementwise_op(device, op):
    x = huge(2)
    out = np.zeros(x.shape[::-1] if op == "transpose" else x.shape, np.int8)
    arrays = [x, out] if op == "transpose" else [x, x, out]
    function = compiled(device, op, "i8", "i8")
    call_if_it_fits(function, *(each.ravel() if "flat" in op else each for each in arrays))
    for band in bands():
        given, wanted = (out.T[band], x[band]) if op == "transpose" else (out[band], 2 * x[band])
        assert np.array_equal(given, wanted), band


@pytest.mark.slow
@on_each_device("row_sums", "column_sums", "total", "flat_total", "matvec")
def test_a_huge_reduction(device, op):
    x = huge(1)
    ins = [x.ravel() if "flat" in op else x]
    if op == "matvec":
        ins.append(np.random.default_rng(1).integers(-128, 128, COLUMNS, np.int8))
        wanted = np.concatenate([x[band].astype(np.int32) @ ins[1] for band in bands()])
    else:
        wanted = x.sum({"row_sums": 1, "column_sums": 0}.get(op), np.int32)
    out = np.zeros(wanted.shape, np.int32)
    call_if_it_fits(compiled(device, op, "i8", "i32"), *ins, out)
    assert memory.difference(out, np.asarray(wanted)) == ""
