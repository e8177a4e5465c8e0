"""What passes may conclude about values and memory, and what they must leave open."""

from unittest import mock

import pytest

from mlirun.analysis import aliases
from mlirun.passes.manager.base import Context, run_steps
from mlirun.passes.manager.text import parse_pipeline

from helpers import oracle, support

GROWING = """func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%n = %c1) -> index {
    %m = memref.alloca(%n) : memref<?xf32>
    %size = memref.dim %m, %c0 : memref<?xf32>
    vector.print %size : index
    %next = arith.addi %n, %n : index
    scf.yield %next : index
  }
  return
}"""


def test_a_fold_to_a_value_that_varies_later_gives_no_constant():
    """Upstream 22's pass has this program print 1 three times."""
    assert support.run(oracle.after(GROWING, "--sccp")) == "1\n2\n4\n"


UNLAUNCHED = """gpu.module @kernels { gpu.func @k(%a: memref<8xi32>) kernel {
  %view = memref.cast %a : memref<8xi32> to memref<?xi32>
  affine.for %i = 1 to 8 {
    %x = affine.load %a[0] : memref<8xi32>
    affine.store %x, %view[%i - 1] : memref<?xi32>
  }
  gpu.return
} }"""


@pytest.mark.parametrize("flag", ["--affine-parallelize", "--affine-loop-invariant-code-motion"])
def test_views_are_followed_in_a_kernel_that_nothing_launches(flag):
    assert oracle.after(UNLAUNCHED, flag) == oracle.after(UNLAUNCHED)


@pytest.mark.parametrize(
    ("body", "is_parallel"),
    [("", True), ("vector.print %x : i32", False), ("%m = memref.get_global @g : !m", False)],
)
def test_a_loop_may_call_a_function_that_only_computes(body, is_parallel):
    text = f"""!m = memref<8xi32>
    memref.global @g : !m = dense<0>
    func.func @callee(%x: i32) -> i32 {{ {body}
      return %x : i32 }}
    func.func @f(%a: !m, %x: i32) {{
      affine.for %i = 0 to 8 {{
        %y = func.call @callee(%x) : (i32) -> i32
        affine.store %y, %a[%i] : !m
      }}
      return
    }}"""
    assert ("affine.parallel" in oracle.after(text, "--affine-parallelize")) == is_parallel


@pytest.mark.parametrize("mark", ["", "{llvm.noalias}"])
def test_a_barrier_between_arguments_stays_if_they_may_overlap(mark):
    text = f"""gpu.module @kernels {{
      gpu.func @k(%a: memref<8xi32> {mark}, %b: memref<8xi32>, %i: index, %x: i32) kernel {{
        memref.store %x, %a[%i] : memref<8xi32>
        gpu.barrier
        memref.store %x, %b[%i] : memref<8xi32>
        gpu.return
    }} }}"""
    assert ("gpu.barrier" in oracle.after(text, "--gpu-eliminate-barriers")) == (not mark)


def test_a_pass_on_each_function_finds_the_programs_aliases_once():
    callees = "".join(
        f"""func.func private @{name}(%a: memref<9xf32>, %b: memref<9xf32>) {{
          affine.for %i = 0 to 8 {{
            %x = affine.load %a[%i] : memref<9xf32>
            affine.store %x, %b[%i + 1] : memref<9xf32>
          }}
          return
        }}"""
        for name in ("apart", "same")
    )
    module = oracle.read(
        callees
        + support.function(
            "%a: memref<9xf32>, %b: memref<9xf32>",
            "func.call @apart(%a, %b) : (memref<9xf32>, memref<9xf32>) -> ()",
            "func.call @same(%a, %a) : (memref<9xf32>, memref<9xf32>) -> ()",
        )
    )
    steps = parse_pipeline("builtin.module(func.func(affine-parallelize))")
    with mock.patch.object(aliases, "Aliases", wraps=aliases.Aliases) as found:
        run_steps(steps, module, Context())
    assert [loop.parent["sym_name"] for loop in module.find("affine.parallel")] == ["apart"]
    assert found.call_count == 1
