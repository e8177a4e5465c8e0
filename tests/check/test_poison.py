"""Exactly those operands give poison for which Python's integers say so."""

import re
from functools import cache
from itertools import product
from math import inf, isfinite, nan, trunc

import numpy as np
import pytest

import mlirun

EDGES = (-128, -127, -64, -2, -1, 0, 1, 2, 7, 8, 64, 127)
FLOATS = (nan, inf, -inf, -129.0, -128.5, -1.0, -0.5, 127.5, 128.0, 255.5, 256.0)
FLOATS += (2.0**63, -(2.0**63), -(2.0**63) - 2.0**40, 2.0**64)


def fits(number, bits=8):
    return -(2 ** (bits - 1)) <= number < 2 ** (bits - 1)


def u(number):
    return number % 256


IS_DEFINED = {
    "addi %x, %y overflow<nsw>": lambda x, y: fits(x + y),
    "addi %x, %y overflow<nuw>": lambda x, y: u(x) + u(y) < 256,
    "subi %x, %y overflow<nsw>": lambda x, y: fits(x - y),
    "subi %x, %y overflow<nuw>": lambda x, y: u(x) >= u(y),
    "muli %x, %y overflow<nsw>": lambda x, y: fits(x * y),
    "muli %x, %y overflow<nsw, nuw>": lambda x, y: fits(x * y) and u(x) * u(y) < 256,
    "shli %x, %y overflow<nsw>": lambda x, y: u(y) < 8 and fits(x << y),
    "shli %x, %y overflow<nuw>": lambda x, y: u(y) < 8 and u(x) << y < 256,
    "shrsi %x, %y exact": lambda x, y: u(y) < 8 and x % 2**y == 0,
    "shrui %x, %y": lambda x, y: u(y) < 8,
    "divsi %x, %y exact": lambda x, y: x % y == 0 and fits(x // y),
    "divui %x, %y exact": lambda x, y: u(x) % u(y) == 0,
    "ceildivsi %x, %y": lambda x, y: fits(x // y),
    "floordivsi %x, %y": lambda x, y: fits(x // y),
    "addi %x, %y": lambda x, y: True,
}
CASTS = {
    "trunci %x overflow<nsw> : i16 to i8": lambda x: fits(x),
    "trunci %x overflow<nuw> : i16 to i8": lambda x: 0 <= x < 256,
    "fptosi %x : f32 to i8": lambda x: fits(x),
    "fptoui %x : f32 to i8": lambda x: 0 <= x < 256,
    "fptosi %x : f32 to i64": lambda x: fits(x, 64),
    "fptoui %x : f64 to i64": lambda x: 0 <= x < 2**64,
}


def function(name, op, source, result):
    return f"""func.func @{name}(%x: {source}, %y: {source}) -> {result} {{
        %r = arith.{op}
        return %r : {result} }}\n"""


@cache
def program():
    parts = [function(f"b{n}", f"{op} : i8", "i8", "i8") for n, op in enumerate(IS_DEFINED)]
    for n, op in enumerate(CASTS):
        parts.append(function(f"c{n}", op, *op.split(" : ")[1].split(" to ")))
    return mlirun.compile("".join(parts), check=True)


def reports_of(call, *arguments):
    try:
        call(*arguments)
    except mlirun.RunError as error:
        return re.findall(r"^<string>:(\d+):\d+: error: ([\w-]+)", str(error), re.M)
    return []


@pytest.mark.parametrize(("n", "op"), list(enumerate(IS_DEFINED)))
def test_integer_op(n, op):
    for x, y in product(EDGES, repeat=2):
        if y or "div" not in op:
            wanted = [] if IS_DEFINED[op](x, y) else [(str(3 * n + 2), "poison")]
            assert reports_of(program()[f"b{n}"], x, y) == wanted, (x, y)


@pytest.mark.parametrize(("n", "op"), list(enumerate(CASTS)))
def test_cast(n, op):
    for x in FLOATS if op.startswith("fp") else (-129, -128, -1, 0, 127, 128, 255, 256):
        is_defined = isfinite(x) and CASTS[op](trunc(x))
        kinds = [kind for _, kind in reports_of(program()[f"c{n}"], x, x)]
        assert kinds == ([] if is_defined else ["poison"]), x


def test_tensors_and_their_folds():
    text = """func.func @f(%x: tensor<?xi32>, %at: index, %dim: index) -> (i32, index) {
        %shifted = arith.shli %x, %x : tensor<?xi32>
        %one = tensor.extract %shifted[%at] : tensor<?xi32>
        %size = tensor.dim %x, %dim : tensor<?xi32>
        return %one, %size : i32, index
    }
    func.func @constant() -> i32 {
        %most = arith.constant 2147483647 : i32
        %folded = arith.addi %most, %most overflow<nsw> : i32
        return %folded : i32
    }"""
    compiled, amounts = mlirun.compile(text, check=True), np.array([3, 32], np.int32)
    assert compiled.f(amounts, 0, 0) == (24, 2)
    assert reports_of(compiled.f, amounts, 1, 0) == [("2", "poison")]
    assert reports_of(compiled.f, amounts, 0, 1) == [("4", "out-of-bounds")]
    assert reports_of(compiled.constant) == [("9", "poison")]
