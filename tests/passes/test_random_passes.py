"""Random programs after the passes that only `mlirun-opt` runs."""

import random

import numpy as np
import pytest

import mlirun

from helpers import oracle, random_affine, random_folds, random_hosts, support

SIMPLIFYING = ["--sccp", "--loop-invariant-code-motion", "--affine-loop-invariant-code-motion"]


def test_a_few_affine_nests():
    assert random_affine.wrong_seeds(range(5)) == []


@pytest.mark.slow
@pytest.mark.parametrize("first", range(100, 200, 25))
def test_more_affine_nests(first):
    assert random_affine.wrong_seeds(range(first, first + 25)) == []


@pytest.mark.slow
def test_arithmetic():
    def simplified(text):
        return oracle.after(text, *SIMPLIFYING)

    assert random_folds.wrong_seeds(range(30), False, simplified) == []


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_host_programs(seed):
    program = random_hosts.Program(seed)
    loops = "--affine-loop-normalize", "--affine-loop-tile=tile-size=3", "--affine-parallelize"
    others = "--gpu-decompose-memrefs", "--gpu-eliminate-barriers", "--normalize-memrefs"
    program.text = oracle.after(program.text, *SIMPLIFYING, *loops, *others, "--memref-expand")
    assert program.run("cpu") == program.expected()


TILE = "memref<8xi32, #gpu.address_space<workgroup>>"
TYPES = {"%p": TILE, "%q": TILE, "%data": "memref<8xi32>", "%same": "memref<8xi32>"}


def steps(rng, depth):
    """Accesses with a barrier after each, so the kernel has no race."""
    for _ in range(rng.randint(1, 4)):
        if depth and rng.random() < 0.3:
            head = rng.choice([f"scf.for %i{depth} = %c0 to %n step %c1", "scf.if %flag"])
            yield from (head + " {", *steps(rng, depth - 1), "}")
            continue
        name, index = rng.choice(list(TYPES)), rng.choice(["%tx", "%mirrored"])
        place, n = f"{name}[{index}] : {TYPES[name]}", rng.getrandbits(40)
        yield f"%own{n} = memref.load %sum[] : memref<i32>"
        if rng.random() < 0.4:
            yield f"memref.store %own{n}, {place}"
        else:
            yield f"%x{n} = memref.load {place}\n%y{n} = arith.addi %x{n}, %own{n} : i32"
            yield f"memref.store %y{n}, %sum[] : memref<i32>"
        yield "gpu.barrier"


def kernel(seed):
    body = f"""%c7 = arith.constant 7 : index
      %mirrored = arith.subi %c7, %tx : index
      %t = arith.index_cast %tx : index to i32
      %sum = memref.alloca() : memref<i32>
      memref.store %t, %sum[] : memref<i32>
      memref.store %t, %p[%tx] : {TILE}
      memref.store %t, %q[%tx] : {TILE}
      gpu.barrier
      {chr(10).join(steps(random.Random(seed), 2))}
      %total = memref.load %sum[] : memref<i32>
      memref.store %total, %data[%tx] : memref<8xi32>"""
    launch = support.launch(body, 1, 8, f"workgroup(%p : {TILE}, %q : {TILE})")
    parameters = "%data: memref<8xi32>, %same: memref<8xi32>, %n: index, %flag: i1"
    return support.function(parameters, launch, name=f"seed{seed}")


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(x, marks=pytest.mark.slow) for x in range(8, 64, 8))]
)
def test_fewer_barriers_leave_no_race(first):
    seeds = range(first, first + 8)
    text = "".join(map(kernel, seeds))
    fewer = oracle.after(text, "--gpu-eliminate-barriers")
    assert fewer.count("gpu.barrier") < 0.9 * text.count("gpu.barrier")
    programs = mlirun.compile(text, "cpu", optimize=False), mlirun.compile(fewer, "cpu", check=True)
    for seed in seeds:
        for trips, flag in ((0, True), (2, True), (2, False)):
            results = np.tile(np.arange(8, dtype=np.int32) ** 2, (2, 1))
            for program, data in zip(programs, results, strict=True):
                program[f"seed{seed}"](data, data, trips, flag)
            assert results[0].tolist() == results[1].tolist(), seed
