"""Each conversion rounds once, so two of them round twice. The numbers lie around ties."""

import functools
import itertools
import re
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import mlirun
from mlirun.targets.llvm import backend

from helpers import support

DIGITS = {"f16": 11, "bf16": 8, "f32": 24, "f64": 53}
CHAINS = [
    *(f"{x} {y}" for x in ("i32", "u32", "i64", "u64", "f64") for y in ("bf16", "f32")),
    "i32 f64 bf16", "i64 f64 f32", "u64 f64 f32", "i64 f32 bf16", "f64 f32 bf16", "i64 f64 bf16",
]  # fmt: skip


def rounded(number, type):
    unit = Fraction(2) ** (abs(int(number)).bit_length() - DIGITS[type])
    return round(Fraction(number) / unit) * unit


def near_ties(source):
    width, is_signed = 54 if source == "f64" else int(source[1:]), source[0] != "u"
    tops = [(top, x) for top in range(24, width - is_signed) for x in (8, 24) if top >= x]
    ties = [2**top + odd * 2 ** (top - digits) for top, digits in tops for odd in (1, 3)]
    return [
        sign * (x + step) for x in ties for step in (-1, 0, 1) for sign in (1, -1)[: 1 + is_signed]
    ]


def converter(chain, lanes):
    def spelt(type):
        return f"vector<{lanes}x{type}>" if lanes > 1 else type

    source, *steps = chain.split()
    types, load = [source.replace("u", "i"), *steps], "vector" if lanes > 1 else "memref"
    first = {"i": "sitofp", "u": "uitofp", "f": "truncf"}[source[0]]

    def access(type):
        return f"[%i] : memref<?x{type}>" + f", {spelt(type)}" * (lanes > 1)

    lines = [
        f"%lanes = arith.constant {lanes} : index\n%i = arith.muli %bx, %lanes : index",
        f"%v0 = {load}.load %in{access(types[0])}",
        *(
            f"%v{at + 1} = arith.{'truncf' if at else first} %v{at} : {spelt(x)} to {spelt(y)}"
            for at, (x, y) in enumerate(itertools.pairwise(types))
        ),
        f"{load}.store %v{len(steps)}, %out{access(types[-1])}",
    ]
    parameters = f"%in: memref<?x{types[0]}>, %out: memref<?x{types[-1]}>, %n: index"
    return support.function(
        parameters, support.launch("\n".join(lines), "%n"), name=chain.replace(" ", "_")
    )


@pytest.mark.parametrize("lanes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_each_step_rounds_once(device, lanes):
    program, wrong = mlirun.compile("".join(converter(x, lanes) for x in CHAINS), device), []
    for chain in CHAINS:
        source, *steps = chain.split()
        numbers = near_ties(source)
        given = np.array(numbers, f"{source[0]}{int(source[1:]) // 8}")
        out = np.zeros(len(given), ml_dtypes.bfloat16 if steps[-1] == "bf16" else np.float32)
        program[chain.replace(" ", "_")](given, out, len(given) // lanes)
        if out.astype(float).tolist() != [functools.reduce(rounded, steps, x) for x in numbers]:
            wrong.append(chain)
    assert not wrong


@pytest.mark.parametrize("op", ["fadd", "fmul", "fdiv"])
def test_llvm_is_left_no_vector_arithmetic_in_bf16_for_aarch64(op):
    """Its own widening takes the bit that breaks a tie from an operand."""
    type = "<8 x bfloat>"
    text = (
        f"define {type} @f({type} %a) {{ %r = {op} {type} %a, splat (bfloat 3.0) ret {type} %r }}"
    )
    machine = backend.Machine("aarch64-linux-gnu", "neoverse-n1")
    code = backend.compile_ir(text, machine, ("assembly",))["assembly"].decode()
    shifted = re.findall(r"ushr\s+v\d+\.4s, (v\d+)", code)
    assert shifted and code.index(op) < code.index("ushr")
    assert set(shifted) <= set(re.findall(rf"{op}\s+(v\d+)", code))


def test_the_sign_alone_of_a_bf16():
    """LLVM aborted on this for x86."""
    body = """%x = memref.load %m[] : memref<bf16>
      %bits = arith.bitcast %x : bf16 to i16
      %last = arith.constant 15 : i16
      %sign = arith.shrui %bits, %last : i16
      %byte = arith.trunci %sign : i16 to i8"""
    text = support.function("%m: memref<bf16>", body, results="i8", returned="%byte")
    sign = mlirun.compile(text, "cpu").f
    assert [sign(np.array(x, ml_dtypes.bfloat16)) for x in (2.0, -0.0)] == [0, 1]
