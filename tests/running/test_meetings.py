"""Threads that meet: under conditions, through atomics, and as the lanes of a matrix."""

import re

import numpy as np
import pytest

import mlirun

from helpers import random_meetings, support
from helpers.support import function, launch

# Their blocks have one thread, or lie along y or z; some meet where not all threads are.
SEEDS = [8, 11, 20, 107, *(pytest.param(x, marks=pytest.mark.slow) for x in (0, 6, 12, 14, 42))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_random_kernels_agree_with_their_model(seed, device):
    support.need_device(device)
    assert not random_meetings.faults(seed, device)


def test_the_first_subgroup_adds_the_sums_of_all(device):
    sums = "memref<128xi32, #gpu.address_space<workgroup>>"
    body = f"""%lane = gpu.lane_id
      %group = gpu.subgroup_id : index
      %groups = gpu.num_subgroups : index
      %x = memref.load %m[%tx] : memref<64xi32>
      %part = gpu.subgroup_reduce add %x : (i32) -> i32
      %leads = arith.cmpi eq, %lane, %c0 : index
      scf.if %leads {{ memref.store %part, %sums[%group] : {sums} }}
      gpu.barrier
      %has = arith.cmpi ult, %tx, %groups : index
      scf.if %has {{
        %own = memref.load %sums[%tx] : {sums}
        %total = gpu.subgroup_reduce add %own : (i32) -> i32
        memref.store %total, %m[%tx] : memref<64xi32>
      }}"""
    values = np.arange(64, dtype=np.int32)
    text = function("%m: memref<64xi32>", launch(body, 1, 64, f"workgroup(%sums : {sums})"))
    mlirun.compile(text, device).f(values)
    assert values[0] == 2016


def test_each_32_threads_are_one_subgroup_for_matrices(device):
    matrix = '!gpu.mma_matrix<16x16xf32, "COp">'
    place = "%m[%row, %c0] {leadDimension = 16 : index}"
    body = f"""%c32 = arith.constant 32 : index
      %c16 = arith.constant 16 : index
      %warp = arith.divui %tx, %c32 : index
      %row = arith.muli %warp, %c16 : index
      %is_second = arith.cmpi eq, %warp, %c1 : index
      scf.if %is_second {{
        %x = gpu.subgroup_mma_load_matrix {place} : memref<32x16xf32> -> {matrix}
        %y = gpu.subgroup_mma_elementwise addf %x, %x : ({matrix}, {matrix}) -> {matrix}
        gpu.subgroup_mma_store_matrix %y, {place} : {matrix}, memref<32x16xf32>
      }}"""
    values = np.ones((32, 16), np.float32)
    mlirun.compile(function("%m: memref<32x16xf32>", launch(body, 1, 64)), device).f(values)
    assert values.tolist() == [[1] * 16] * 16 + [[2] * 16] * 16


TICKETS = {
    "plain": "%ticket = memref.atomic_rmw addi %one, %tickets[] : (i32, memref<i32>) -> i32",
    "generic": """%ticket = memref.generic_atomic_rmw %tickets[] : memref<i32> {
      ^bb0(%old: i32):
        %new = arith.addi %old, %one : i32
        memref.atomic_yield %new : i32
      }""",
}
UNUSED = "memref.atomic_rmw addi %one, {}[] : (i32, memref<i32>) -> i32"


def last_block(ticket):
    body = f"""%one = arith.constant 1 : i32
      %own = memref.load %parts[%bx] : memref<?xi32>
      %more = arith.addi %own, %one : i32
      memref.store %more, %parts[%bx] : memref<?xi32>
      {ticket}
      %taken = arith.index_cast %ticket : i32 to index
      %next = arith.addi %taken, %c1 : index
      %is_last = arith.cmpi eq, %next, %gx : index
      scf.if %is_last {{
        %start = memref.load %total[] : memref<i32>
        %sum = scf.for %i = %c0 to %gx step %c1 iter_args(%s = %start) -> i32 {{
          %v = memref.load %parts[%i] : memref<?xi32>
          %t = arith.addi %s, %v : i32
          scf.yield %t : i32
        }}
        memref.store %sum, %total[] : memref<i32>
      }}"""
    return function(
        "%parts: memref<?xi32>, %tickets: memref<i32>, %total: memref<i32>, %n: index, %r: index",
        "scf.for %round = %c0 to %r step %c1 { %zero = arith.constant 0 : i32",
        launch("memref.store %zero, %tickets[] : memref<i32>"),
        launch(body, "%n"),
        "}",
    )


@pytest.mark.parametrize("ticket", TICKETS)
def test_the_last_block_sees_what_the_others_stored(device, ticket):
    parts, tickets, total = np.zeros(1024, np.int32), np.zeros((), "i4"), np.zeros((), "i4")
    mlirun.compile(last_block(TICKETS[ticket]), device).f(parts, tickets, total, 1024, 100)
    assert total == 1024 * 5050


def test_only_atomics_that_hand_data_over_are_fenced():
    def instructions(ticket):
        command = "compile", "-", "--target", "sm_80", "--emit", "asm"
        ptx = support.call("mlirun", *command, stdin=last_block(ticket)).stdout
        kernel = next(each for each in ptx.split(".entry") if "fence" in each or "atom." in each)
        return " ".join(re.findall(r"\b(fence|atom|red)\.", kernel)).replace("red", "atom")

    others = "\n".join([UNUSED.format("%total"), UNUSED.format("%tickets")])
    assert instructions(f"{others}\n{TICKETS['plain']}") == "atom fence atom fence atom fence"
    assert instructions(f"{others}\n%ticket = arith.index_cast %bx : index to i32") == "atom atom"
