"""What `canonicalize` simplifies, what it must leave, and that it keeps every value."""

import itertools
import operator
import re

import numpy as np
import pytest

import mlirun
from mlirun.passes.manager.base import Context
from mlirun.passes.simplify.canonicalize import Canonicalize
from mlirun.syntax.printer import print_module

from helpers import oracle, random_folds, support
from helpers.random_hosts import Program

PARAMETERS = "%x: index, %y: index, %c: i1, %f: f32, %w: i32, %m: memref<8x8xf32>"
ANY = "memref<?x?xf32, strided<[?, ?], offset: ?>>"


def canonical(text):
    module = oracle.read(text)
    Canonicalize().run(module, Context())
    return print_module(module)


def left_of(type, body):
    """The ops that compute `%r`, with each constant's value and each parameter's name in place."""
    text = canonical(support.function(PARAMETERS, body, results=type, returned="%r"))
    names = {f"%arg{at}": x for at, x in enumerate(re.findall(r"%(\w+)", PARAMETERS))}
    names |= dict(re.findall(r"(%\w+) = arith.constant (\S+)", text))
    lines = [
        x.split(" : ")[0].strip() for x in text.splitlines()[2:-2] if "arith.constant" not in x
    ]
    lines = [re.sub(r"^%\w+ = ", "", line) for line in lines]
    return re.sub(r"%\w+", lambda found: names.get(found[0], "_"), "; ".join(lines))


def apply(map, operands):
    return f"%r = affine.apply affine_map<{map}>({operands})"


def with_float(op, number):
    return f"%k = arith.constant {number} : f32\n%r = arith.{op} %f, %k : f32"


CASES = {
    "constants join": (
        "index",
        "%a = arith.addi %x, %c1 : index\n%r = arith.addi %a, %c4 : index",
        "arith.addi x, 5; return _",
    ),
    "two negations": (
        "i1",
        "%t = arith.constant true\n%a = arith.xori %t, %c : i1\n%r = arith.xori %a, %t : i1",
        "return c",
    ),
    "terms cancel": (
        "index",
        "%a = arith.addi %x, %y : index\n%r = arith.subi %a, %x : index",
        "return y",
    ),
    "affine division": ("index", apply("(d0) -> ((d0 * 4) floordiv 4)", "%x"), "return x"),
    "affine constants": ("index", apply("(a, b) -> (a * 5 - b mod 3)", "%c3, %c4"), "return 14"),
    "a range decides": (
        "index",
        "%j = arith.remui %y, %c4 : index\n"
        + apply("(i, j) -> ((4 * i + j) floordiv 4)", "%x, %j"),
        "return x",
    ),
    "a product may wrap": (
        "index",
        "%a = arith.muli %x, %c4 : index\n%r = arith.floordivsi %a, %c4 : index",
        "arith.muli x, 4; arith.floordivsi _, 4; return _",
    ),
    "unless it promises not to": (
        "index",
        "%a = arith.muli %x, %c4 overflow<nsw> : index\n%r = arith.floordivsi %a, %c4 : index",
        "return x",
    ),
    "a sum may wrap": (
        "i1",
        "%a = arith.addi %x, %c1 : index\n%r = arith.cmpi sgt, %a, %x : index",
        "arith.addi x, 1; arith.cmpi sgt, _, x; return _",
    ),
    "a constant wraps": (
        "i8",
        "%a = arith.constant 100 : i8\n%r = arith.addi %a, %a : i8",
        "return -56",
    ),
    "minus zero adds nothing": ("f32", with_float("addf", "-0.0"), "return f"),
    "zero changes minus zero": ("f32", with_float("addf", "0.0"), "arith.addf f, 0.0; return _"),
    "zero times NaN": ("f32", with_float("mulf", "0.0"), "arith.mulf f, 0.0; return _"),
    "NaN less itself": ("f32", "%r = arith.subf %f, %f : f32", "arith.subf f, f; return _"),
    "an element of a broadcast": (
        "f32",
        """%v = vector.broadcast %f : f32 to vector<4xf32>
        %r = vector.extract %v[%x] : f32 from vector<4xf32>""",
        "return f",
    ),
    "empty loops": (
        "index",
        """scf.for %i = %c0 to %x step %c1 { affine.for %j = 0 to 9 {} }
        affine.for %i = 3 to 3 { affine.store %f, %m[%i, %i] : memref<8x8xf32> }
        %r = scf.for %i = %c4 to %c2 step %c1 iter_args(%s = %y) -> index {
          memref.store %f, %m[%i, %i] : memref<8x8xf32>
          scf.yield %i : index
        }""",
        "return y",
    ),
    "an unused branch": (
        "index",
        """%u = scf.if %c -> f32 {
          %v = memref.load %m[%x, %y] : memref<8x8xf32>
          scf.yield %v : f32
        } else { scf.yield %f : f32 }
        %r = arith.muli %x, %c1 : index""",
        "return x",
    ),
    "a dead allocation and its size": (
        "index",
        """%a = memref.alloc(%x, %y) : memref<?x?xf32>
        memref.store %f, %a[%c0, %c0] : memref<?x?xf32>
        %r = memref.dim %a, %c1 : memref<?x?xf32>
        memref.dealloc %a : memref<?x?xf32>""",
        "return y",
    ),
    "casts": (
        "memref<8x8xf32>",
        f"""%a = memref.cast %m : memref<8x8xf32> to {ANY}
        %b = memref.cast %a : {ANY} to memref<*xf32>
        %r = memref.cast %b : memref<*xf32> to memref<8x8xf32>""",
        "return m",
    ),
    "integer casts": (
        "i32",
        "%a = arith.extsi %w : i32 to i64\n%r = arith.trunci %a : i64 to i32",
        "return w",
    ),
    "subviews": (
        "memref<2x2xf32, strided<[16, 1], offset: 27>>",
        """%a = memref.subview %m[1, 1] [4, 4] [2, 1]
          : memref<8x8xf32> to memref<4x4xf32, strided<[16, 1], offset: 9>>
        %r = memref.subview %a[1, 2] [2, 2] [1, 1] : memref<4x4xf32, strided<[16, 1], offset: 9>>
          to memref<2x2xf32, strided<[16, 1], offset: 27>>""",
        "memref.subview m[3, 3] [2, 2] [2, 1]; return _",
    ),
    "reshapes": (
        "memref<8x8xf32>",
        """%a = memref.collapse_shape %m [[0, 1]] : memref<8x8xf32> into memref<64xf32>
        %r = memref.expand_shape %a [[0, 1]] output_shape [8, 8]
          : memref<64xf32> into memref<8x8xf32>""",
        "return m",
    ),
    "blocks in a block that nothing reaches": (
        "index",
        """%r = scf.execute_region -> index {
          scf.yield %x : index
        ^never:
          scf.execute_region { cf.br ^next ^next: scf.yield }
          scf.yield %y : index
        }""",
        "return x",
    ),
}


@pytest.mark.parametrize(("type", "body", "left"), CASES.values(), ids=CASES)
def test_what_is_left(type, body, left):
    assert left_of(type, body).replace("0.000000e+00", "0.0") == left


@pytest.mark.parametrize("optimize", [True, False])
def test_random_folds_keep_their_values(optimize):
    assert random_folds.wrong_seeds(range(20), optimize) == []


def test_it_reaches_a_fixed_point_and_leaves_valid_code():
    texts = [random_folds.function(seed)[0] for seed in range(20)]
    for text in texts + [Program(seed).text for seed in range(10)]:
        once = canonical(text)
        assert sorted(canonical(once).split()) == sorted(once.split())


def test_a_comparison_with_an_f64_constant_needs_no_f64():
    bounds = 0.1, 0.7, 0.5, 1e300, -1e300, 1e-300, -1e-300
    tests = list(itertools.product(bounds, "ou", ["eq", "ne", "lt", "le", "gt", "ge"]))
    body = (
        f"""%b{at} = arith.constant {bound:.17e} : f64
        %r{at} = arith.cmpf {order}{relation}, %wide, %b{at} : f64"""
        for at, (bound, order, relation) in enumerate(tests)
    )
    results, returned = (
        ", ".join(["i1"] * len(tests)),
        ", ".join(f"%r{x}" for x in range(len(tests))),
    )
    start = "%wide = arith.extf %x : f32 to f64"
    text = support.function("%x: f32", start, *body, results=results, returned=returned)
    text = support.opt(text, "--canonicalize")
    assert "f64" not in text
    f, most = mlirun.compile(text, "cpu").f, float(np.finfo("f").max)
    near = (
        np.nextafter(np.float32(x), np.float32(y)) for x in (0.1, 0.7, 0.5, 0) for y in (-1, x, 1)
    )
    for x in (*map(float, near), most, -most, np.inf, -np.inf, np.nan):
        wanted = [
            order == "u" if np.isnan(x) else getattr(operator, how)(x, y) for y, order, how in tests
        ]
        assert list(f(x)) == wanted, x
