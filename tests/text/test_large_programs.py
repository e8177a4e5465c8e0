"""The paths that only large programs take give the same numbers as small ones."""

import numpy as np
import pytest

import mlirun
from mlirun.program.compile.source import parse
from mlirun.support.location import Source
from mlirun.syntax.printer import print_module

from helpers import support

BUFFER = "memref<?xi32>"


@pytest.mark.slow
def test_a_long_block_is_cut_without_harm():
    steps = 1600
    body = "".join(
        f"%m{at} = arith.muli %x{at}, %x{at} : i32\n%x{at + 1} = arith.addi %m{at}, %x0 : i32\n"
        for at in range(steps)
    )
    after = f"""%cell = memref.alloca() : memref<i32>
      memref.store %x{steps}, %cell[] : memref<i32>
      %is_small = arith.cmpi ult, %x0, %m0 : i32
      cf.cond_br %is_small, ^end(%x0 : i32), ^load
    ^load:
      %loaded = memref.load %cell[] : memref<i32>
      cf.br ^end(%loaded : i32)
    ^end(%result: i32):"""
    text = support.function("%x0: i32", body, after, results="i32", returned="%result")
    function = mlirun.compile(text, "cpu").f
    value = start = -3
    for _ in range(steps):
        value = (value * value + start + 2**31) % 2**32 - 2**31
    assert [function(start), function(3)] == [value, 3]


def test_a_long_chain_of_early_exits(device):
    steps = 50
    chain = "".join(
        f"""%k{at} = arith.constant {at} : index
        %is{at} = arith.cmpi eq, %tx, %k{at} : index
        %v{at} = arith.constant {at * at} : i32
        cf.cond_br %is{at}, ^out(%v{at} : i32), ^next{at}
        ^next{at}:
        """
        for at in range(steps)
    )
    body = f"{chain}cf.br ^out(%v1 : i32)\n^out(%v: i32):\nmemref.store %v, %m[%tx] : {BUFFER}"
    cells = np.zeros(64, np.int32)
    text = support.function(f"%m: {BUFFER}", support.launch(body, block=64))
    mlirun.compile(text, device).f(cells)
    assert cells.tolist() == [at * at if at < steps else 1 for at in range(64)]


REPEATED = """func.func @f(%a: index, %b: index, %m: memref<?x?xf32>, %n: memref<4xf32>) {
  %0 = arith.subi %a, %b : index
  %1 = arith.subi %b, %a : index
  %2 = arith.subi %a, %a : index
  %3 = affine.load %m[%a, %b] : memref<?x?xf32>
  %4 = affine.load %m[%b, %b] : memref<?x?xf32>
  %5:2 = arith.mului_extended %a, %b : index
  %6:2 = arith.mului_extended %5#1, %b : index
  %7:2 = arith.mului_extended %6#1, %a : index
  %8 = gpu.thread_id x
  %9 = gpu.thread_id x
     upper_bound 4
  %10 = gpu.thread_id x
     {a.b}
  return
}"""


def test_a_repeated_line_reads_as_it_would_alone():
    never_repeated = REPEATED.replace("\n", " // A comment makes a line its own.\n")
    texts = [print_module(parse(Source("f", x)), generic=True) for x in (REPEATED, never_repeated)]
    assert texts[0] == texts[1]


def test_a_repeated_line_is_still_checked():
    text = REPEATED.replace("subi %b, %a", "subi %b, %n")
    with pytest.raises(mlirun.CompileError, match="f:3:23: error: '%n' has type memref<4xf32>"):
        parse(Source("f", text))
