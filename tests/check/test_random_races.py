"""Random accesses, barriers and atomics, against happens-before as its definition gives it."""

import random
from itertools import combinations, product

import numpy as np
import pytest

import mlirun

from helpers import support

BLOCKS, PHASES, THREADS, STEPS, CELLS = 2, 3, 3, 2, 3
LOAD, STORE, IGNORED_ATOMIC, ATOMIC = 1, 2, 3, 4
SCRIPT = f"memref<{BLOCKS}x{PHASES}x{THREADS}x{STEPS}x3xindex>"
MEMORY = f"memref<{CELLS}xi64>"
# Each step of each thread is an op, a cell and a value.
INTERPRETER = support.function(
    f"%script: {SCRIPT}, %memory: {MEMORY}",
    support.launch(
        f"""scf.for %phase = %c0 to %c{PHASES} step %c1 {{
          scf.for %step = %c0 to %c{STEPS} step %c1 {{
            %op = memref.load %script[%bx, %phase, %tx, %step, %c0] : {SCRIPT}
            %cell = memref.load %script[%bx, %phase, %tx, %step, %c1] : {SCRIPT}
            %number = memref.load %script[%bx, %phase, %tx, %step, %c2] : {SCRIPT}
            %value = arith.index_cast %number : index to i64
            scf.index_switch %op
            case {LOAD} {{ %x = memref.load %memory[%cell] : {MEMORY} scf.yield }}
            case {STORE} {{ memref.store %value, %memory[%cell] : {MEMORY} scf.yield }}
            case {IGNORED_ATOMIC} {{
              %x = memref.atomic_rmw assign %value, %memory[%cell] : (i64, {MEMORY}) -> i64
              scf.yield
            }}
            case {ATOMIC} {{
              %x = memref.atomic_rmw assign %value, %memory[%cell] : (i64, {MEMORY}) -> i64
              %used = arith.addi %x, %x : i64
              scf.yield
            }}
            default {{ scf.yield }}
          }}
          gpu.barrier
        }}""",
        grid=BLOCKS,
        block=THREADS,
    ),
)
PLACES = list(product(*map(range, (BLOCKS, PHASES, THREADS, STEPS))))  # In the order that they run.


def has_race(accesses):
    before = {place: set() for place in accesses}
    for (first, (op, cell)), (second, (other_op, other_cell)) in sorted(
        combinations(accesses.items(), 2), key=lambda pair: pair[1]
    ):
        in_block = first[0] == second[0] and (first[1] < second[1] or first[2] == second[2])
        if in_block or (cell == other_cell and op >= IGNORED_ATOMIC and other_op == ATOMIC):
            before[second] |= {first} | before[first]
    return any(
        cell == other_cell
        and first not in before[second]
        and (STORE in (op, other_op) or (op == LOAD) != (other_op == LOAD))
        for (first, (op, cell)), (second, (other_op, other_cell)) in combinations(
            accesses.items(), 2
        )
    )


def verdicts(seeds, random_access):
    """For each seed, whether there is a race and whether one is reported."""
    run = mlirun.compile(INTERPRETER, check=True).f
    for rng in map(random.Random, seeds):
        accesses = {at: random_access(rng) for at in sorted(rng.sample(PLACES, rng.randint(2, 12)))}
        script = np.zeros((BLOCKS, PHASES, THREADS, STEPS, 3), np.int64)
        for value, (place, access) in enumerate(accesses.items(), 1):
            script[place] = *access, value
        try:
            run(script, np.zeros(CELLS, np.int64))
        except mlirun.RunError as error:
            assert "error: race" in str(error)
            yield has_race(accesses), True
        else:
            yield has_race(accesses), False


def with_barriers(rng):
    return rng.choice([LOAD, LOAD, LOAD, STORE]), rng.randrange(CELLS)


def with_handovers(rng):
    if rng.random() < 0.7:
        return rng.choice([ATOMIC, ATOMIC, IGNORED_ATOMIC]), rng.randrange(1, CELLS)
    return rng.choice([LOAD, STORE]), 0


def with_mixed_cells(rng):
    return rng.choice([LOAD, IGNORED_ATOMIC, IGNORED_ATOMIC]), rng.randrange(CELLS)


@pytest.mark.parametrize("random_access", [with_barriers, with_handovers, with_mixed_cells])
def test_just_the_races_are_reported(random_access):
    assert set(verdicts(range(500), random_access)) == {(True, True), (False, False)}
