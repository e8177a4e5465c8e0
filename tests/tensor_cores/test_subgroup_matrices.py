"""`gpu.subgroup_mma_*` on each device. Small integers keep every product exact."""

from typing import NamedTuple

import numpy as np
import pytest

import mlirun

from helpers import support

DTYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "si8": "i1", "ui8": "u1", "i32": "i4"}
LEAD = 48  # Each matrix lies in a wider buffer, from row 2 and column 16.


class Product(NamedTuple):
    m: int
    n: int
    k: int
    factor: str
    sum: str
    transposed: str = ""
    flags: str = ""


WITH_INSTRUCTIONS = [
    Product(16, 16, 16, "f16", "f16"),
    Product(16, 16, 16, "f16", "f32", "a", "a_transpose"),
    Product(16, 16, 16, "f16", "f32", "abc"),
    Product(32, 8, 16, "f16", "f32", "bd", "b_transpose"),
    Product(8, 32, 16, "f16", "f16"),
    Product(16, 16, 8, "f32", "f32"),
    Product(8, 8, 4, "f64", "f64", "c"),
    Product(16, 16, 16, "si8", "i32", "b", "b_transpose"),
    Product(32, 8, 16, "ui8", "i32"),
]
WITHOUT = [Product(5, 7, 3, "f32", "f32", "ad"), Product(16, 8, 8, "f16", "f32")]


def kernel(name, parameters, body):
    return f"""func.func @{name}({parameters}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c16 = arith.constant 16 : index
      %c32 = arith.constant 32 : index
      gpu.launch blocks(%x, %y, %z) in (%gx = %c1, %gy = %c1, %gz = %c1)
                 threads(%tx, %ty, %tz) in (%bx = %c32, %by = %c1, %bz = %c1) {{
        {body}
        gpu.terminator
      }}
      return
    }}
    """


def product(name, case):
    m, n, k, factor, total, transposed, flags = case
    shapes = {"a": (m, k, factor), "b": (k, n, factor), "c": (m, n, total)}
    matrix = {
        x: f'!gpu.mma_matrix<{rows}x{columns}x{element}, "{x.upper()}Op">'
        for x, (rows, columns, element) in shapes.items()
    }
    buffer = {x: f"memref<?x{LEAD}x{shapes.get(x, [total])[-1].lstrip('su')}>" for x in "abcd"}

    def place(x):
        flag = ", transpose" * (x in transposed)
        return f"%{x}[%c2, %c16] {{leadDimension = {LEAD} : index{flag}}}"

    lines = [
        f"%m{x} = gpu.subgroup_mma_load_matrix {place(x)} : {buffer[x]} -> {matrix[x]}"
        for x in "abc"
    ]
    a, b, c = matrix.values()
    lines.append(f"%md = gpu.subgroup_mma_compute %ma, %mb, %mc {{{flags}}} : {a}, {b} -> {c}")
    lines.append(f"gpu.subgroup_mma_store_matrix %md, {place('d')} : {c}, {buffer['d']}")
    return kernel(name, ", ".join(f"%{x}: {buffer[x]}" for x in "abcd"), "\n".join(lines))


def products(cases):
    return "".join(product(f"case{at}", case) for at, case in enumerate(cases))


def window(buffer, rows, columns, is_transposed):
    corner = buffer[2:, 16:]
    return (corner.T if is_transposed else corner)[:rows, :columns]


def test_products_of_each_shape_type_and_layout(device):
    cases, random = WITH_INSTRUCTIONS + WITHOUT, np.random.default_rng(1)
    program = mlirun.compile(products(cases), device)
    for at, case in enumerate(cases):
        low, high = {"si8": (-128, 128), "ui8": (0, 256)}.get(case.factor, (-5, 6))
        a, b, c, d = (
            random.integers(low, high, (40, LEAD)).astype(DTYPES[element])
            for element in (case.factor, case.factor, case.sum, case.sum)
        )
        expected, flipped = d.copy(), [x in case.transposed for x in "abcd"]
        window(expected, case.m, case.n, flipped[3])[:] = window(c, case.m, case.n, flipped[2]) + (
            window(a, case.m, case.k, flipped[0]).astype("f8")
            @ window(b, case.k, case.n, flipped[1]).astype("f8")
        )
        program[f"case{at}"](*(x.view("i1") if x.dtype == "u1" else x for x in (a, b)), c, d)
        np.testing.assert_array_equal(d, expected, err_msg=str(case))


TYPES = """
!a = !gpu.mma_matrix<16x16xf16, "AOp">
!b = !gpu.mma_matrix<16x16xf16, "BOp">
!half = !gpu.mma_matrix<16x16xf16, "COp">
!float = !gpu.mma_matrix<16x16xf32, "COp">
!int = !gpu.mma_matrix<16x16xi32, "COp">
!shared = memref<16x16xf32, #gpu.address_space<workgroup>>
"""
ELEMENTWISE = {
    "addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide,
    "maxf": np.maximum, "minf": np.minimum, "negatef": lambda x, y: -x,
    "addi": np.add, "subi": np.subtract, "muli": np.multiply, "negates": lambda x, y: -x,
    "divs": lambda x, y: np.trunc(x / y), "divu": lambda x, y: x.view("u4") // y.view("u4"),
}  # fmt: skip


def elementwise(kind):
    matrix, element = ("!float", "f32") if kind.endswith("f") else ("!int", "i32")
    buffer, place = f"memref<16x16x{element}>", "[%c0, %c0] {leadDimension = 16 : index}"
    operands = ["%p"] if kind.startswith("neg") else ["%p", "%q"]
    body = f"""
    %p = gpu.subgroup_mma_load_matrix %a{place} : {buffer} -> {matrix}
    %q = gpu.subgroup_mma_load_matrix %b{place} : {buffer} -> {matrix}
    %r = gpu.subgroup_mma_elementwise {kind} {", ".join(operands)}
        : ({", ".join([matrix] * len(operands))}) -> {matrix}
    gpu.subgroup_mma_store_matrix %r, %c{place} : {matrix}, {buffer}"""
    return kernel(kind, f"%a: {buffer}, %b: {buffer}, %c: {buffer}", body)


def test_each_elementwise_operation(device):
    program = mlirun.compile(TYPES + "".join(map(elementwise, ELEMENTWISE)), device)
    random = np.random.default_rng(2)
    for kind, reference in ELEMENTWISE.items():
        dtype = "f4" if kind.endswith("f") else "i4"
        a = random.integers(-100, 100, (16, 16)).astype(dtype)
        b, c = random.choice([-8, -1, 2, 4], (16, 16)).astype(dtype), np.zeros((16, 16), dtype)
        program[kind](a, b, c)
        np.testing.assert_array_equal(c, reference(a, b).astype(dtype), err_msg=kind)


# c = 2 * a * b + 3 + bias, with a doubled element by element and the sums carried by a loop.
CHAIN = (
    TYPES
    + """
func.func private @doubled(%matrix: !a) -> !a {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %all = arith.constant 256 : index
  %lanes = gpu.subgroup_size : index
  %own = arith.divui %all, %lanes : index
  %result = scf.for %i = %c0 to %own step %c1 iter_args(%m = %matrix) -> !a {
    %x = gpu.subgroup_mma_extract_thread_local %m[%i] : !a -> f16
    %twice = arith.addf %x, %x : f16
    %next = gpu.subgroup_mma_insert_thread_local %twice, %m[%i] : f16, !a -> !a
    scf.yield %next : !a
  }
  return %result : !a
}
"""
    + kernel(
        "chain",
        "%a: memref<16x32xf16>, %b: memref<32x16xf16>, %bias: memref<16xf16>,"
        " %c: memref<16x16xf32>",
        """
    %three = arith.constant 3.0 : f32
    %start = gpu.subgroup_mma_constant_matrix %three : !float
    %sums = scf.for %k = %c0 to %c32 step %c16 iter_args(%sum = %start) -> !float {
      %p = gpu.subgroup_mma_load_matrix %a[%c0, %k] {leadDimension = 32 : index}
          : memref<16x32xf16> -> !a
      %q = gpu.subgroup_mma_load_matrix %b[%k, %c0] {leadDimension = 16 : index}
          : memref<32x16xf16> -> !b
      %twice = func.call @doubled(%p) : (!a) -> !a
      %next = gpu.subgroup_mma_compute %twice, %q, %sum : !a, !b -> !float
      scf.yield %next : !float
    }
    %row = gpu.subgroup_mma_load_matrix %bias[%c0] {leadDimension = 0 : index}
        : memref<16xf16> -> !half
    %wide = gpu.subgroup_mma_elementwise extf %row : (!half) -> !float
    %total = gpu.subgroup_mma_elementwise addf %sums, %wide : (!float, !float) -> !float
    %tile = memref.alloc() : !shared
    gpu.subgroup_mma_store_matrix %total, %tile[%c0, %c0] {leadDimension = 16 : index}
        : !float, !shared
    gpu.barrier
    %again = gpu.subgroup_mma_load_matrix %tile[%c0, %c0] {leadDimension = 16 : index}
        : !shared -> !float
    gpu.subgroup_mma_store_matrix %again, %c[%c0, %c0] {leadDimension = 16 : index}
        : !float, memref<16x16xf32>""",
    )
)


def test_matrices_pass_through_loops_helpers_and_shared_memory(device):
    random = np.random.default_rng(3)
    a, b, bias = (random.integers(-5, 6, x).astype("f2") for x in ((16, 32), (32, 16), 16))
    c = np.zeros((16, 16), "f4")
    mlirun.compile(CHAIN, device).chain(a, b, bias, c)
    np.testing.assert_array_equal(c, 2 * a.astype("f4") @ b.astype("f4") + 3 + bias)


def test_cuda_uses_tensor_cores_wherever_they_fit():
    text = products(WITH_INSTRUCTIONS + WITHOUT)
    ptx = support.call("mlirun", "compile", "-", "--target=sm_80", "--emit=asm", stdin=text).stdout
    assert ptx.count("wmma.mma.sync") == len(WITH_INSTRUCTIONS)


def test_upstream_reads_the_ops_and_translates_what_they_become():
    text = CHAIN + products(WITH_INSTRUCTIONS[:-1])  # Upstream has no fragment of one i32.
    generic = support.upstream("mlir-opt"), "--mlir-print-op-generic"
    expected = support.call(*generic, stdin=text).stdout
    assert support.call(*generic, stdin=support.opt(text)).stdout == expected
    assert support.call(*generic, stdin=support.opt(expected)).stdout == expected
    lowered = support.opt(text, "--gpu-kernel-outlining", "--convert-gpu-to-nvvm")
    passes = "--nvvm-attach-target=chip=sm_80 features=+ptx70", "--gpu-module-to-binary=format=isa"
    assert "wmma.mma.sync" in support.call(generic[0], *passes, stdin=lowered).stdout


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('16x16xf16, "BOp"', '8x16xf16, "BOp"', "cannot add the product"),
        ('"BOp"', '"DOp"', "a matrix is one of"),
        ('16x16xf16, "BOp"', '16xf16, "BOp"', "two static, positive sizes"),
        ("%bias[%c0]", "%bias[]", "needs 1 index value"),
        ("addf %sums", "addi %sums", "cannot apply 'addi' to f32"),
        ("3.0 : f32", "3.0 : f64", "a value of type"),
        ("%m[%i] : !a", "%m[%all] : !a", "is out of bounds"),
    ],
)
def test_mistakes_are_reported(old, new, message):
    with pytest.raises(mlirun.CompileError, match=message):
        mlirun.compile(CHAIN.replace(old, new), "cpu")
