"""Many loads of one word and then a store, under random orders. No load may be forgotten."""

import random
from functools import cache

import numpy as np
import pytest

import mlirun

from helpers import support
from helpers.nvidia import SHARED

THREADS, STEPS = 6, 8
LOAD, STORE, SIGNAL, AWAIT = 1, 2, 3, 4
SCRIPT, WORDS = f"memref<{THREADS}x{STEPS}x2xindex>", "memref<?xi64>"
GROUP = f"!nvgpu.mbarrier.group<memorySpace = {SHARED}, num_barriers = 64>"
# How flags are set up, signalled and awaited.
WITH_MBARRIERS = (
    f"""%flags = nvgpu.mbarrier.create -> {GROUP}
    %count = arith.constant 64 : index
    %false = arith.constant false
    scf.for %at = %tx to %count step %sx {{ nvgpu.mbarrier.init %flags[%at], %c1 : {GROUP} }}
    gpu.barrier""",
    f"%token = nvgpu.mbarrier.arrive %flags[%n] : {GROUP} -> !nvgpu.mbarrier.token",
    f"nvgpu.mbarrier.try_wait.parity %flags[%n], %false, %c1 : {GROUP}",
)
WITH_ATOMICS = (
    "%zero = arith.constant 0 : i64\n%one = arith.constant 1 : i64",
    f"%old = memref.atomic_rmw assign %one, %words[%n] : (i64, {WORDS}) -> i64",
    f"""scf.while : () -> () {{
      %seen = memref.atomic_rmw ori %zero, %words[%n] : (i64, {WORDS}) -> i64
      %is_clear = arith.cmpi eq, %seen, %zero : i64
      scf.condition(%is_clear)
    }} do {{ scf.yield }}""",
)
WAYS = {
    "mbarriers": (WITH_MBARRIERS, 1, THREADS),
    "atomics": (WITH_ATOMICS, 1, THREADS),
    "blocks": (WITH_ATOMICS, THREADS // 2, 2),
}


@cache
def interpreter(way):
    (prepare, signal, wait), grid, block = WAYS[way]
    body = f"""{prepare}
    %id = gpu.global_id x
    %steps = arith.constant {STEPS} : index
    scf.for %step = %c0 to %steps step %c1 {{
      %op = memref.load %script[%id, %step, %c0] : {SCRIPT}
      %n = memref.load %script[%id, %step, %c1] : {SCRIPT}
      %value = arith.index_cast %n : index to i64
      scf.index_switch %op
      case {LOAD} {{ %x = memref.load %words[%c0] : {WORDS} scf.yield }}
      case {STORE} {{ memref.store %value, %words[%c0] : {WORDS} scf.yield }}
      case {SIGNAL} {{ {signal} scf.yield }}
      case {AWAIT} {{ {wait} scf.yield }}
      default {{ scf.yield }}
    }}"""
    text = support.function(
        f"%script: {SCRIPT}, %words: {WORDS}", support.launch(body, grid, block)
    )
    return mlirun.compile(text, check=True).f


def random_script(rng):
    """The script, and whether it has a race. Each flag has one thread that awaits it, later."""
    steps, known = [[] for _ in range(THREADS)], [set() for _ in range(THREADS)]
    loads, flags = set(), iter(range(1, 64))

    def load(thread):
        steps[thread].append((LOAD, 0))
        loads.add(name := (thread, len(steps[thread])))
        known[thread].add(name)

    def tell(giver, taker):
        steps[giver].append((SIGNAL, flag := next(flags)))
        steps[taker].append((AWAIT, flag))
        known[taker] |= known[giver]

    *others, writer = rng.sample(range(THREADS), THREADS)
    for at, thread in enumerate(others):
        load(thread)
        if rng.random() < 0.93:
            tell(thread, rng.choice([*others[at + 1 :], writer]))
        if rng.random() < 0.07:
            load(thread)
    steps[writer].append((STORE, 7))
    script = np.zeros((THREADS, STEPS, 2), np.int64)
    for row, own in zip(script, steps, strict=True):
        row[: len(own)] = own
    return script, known[writer] != loads


@pytest.mark.parametrize("way", WAYS)
def test_just_the_races_are_reported(way):
    verdicts = set()
    for rng in map(random.Random, range(300)):
        script, has_race = random_script(rng)
        try:
            interpreter(way)(script, np.zeros(64, np.int64))
        except mlirun.RunError as error:
            assert "error: race" in str(error)
            verdicts.add((has_race, True))
        else:
            verdicts.add((has_race, False))
    assert verdicts == {(True, True), (False, False)}


LANES, BLOCK, ROUNDS = 8, 16, 3
PLAN = f"memref<2x{ROUNDS}x{BLOCK}xindex>"
# In each round a thread may load or store. Then its subgroup or its block may meet.
MEETINGS = support.function(
    f"%plan: {PLAN}, %meetings: memref<{ROUNDS}xindex>, %word: memref<index>",
    support.launch(
        f"""scf.for %round = %c0 to %c{ROUNDS} step %c1 {{
          %op = memref.load %plan[%bx, %round, %tx] : {PLAN}
          scf.index_switch %op
          case {LOAD} {{ %x = memref.load %word[] : memref<index> scf.yield }}
          case {STORE} {{ memref.store %c1, %word[] : memref<index> scf.yield }}
          default {{ scf.yield }}
          %meeting = memref.load %meetings[%round] : memref<{ROUNDS}xindex>
          scf.index_switch %meeting
          case 1 {{ SUBGROUP_OP scf.yield }}
          case 2 {{ gpu.barrier scf.yield }}
          default {{ scf.yield }}
        }}""",
        grid=2,
        block=BLOCK,
    ),
)
SUBGROUP_OP = "%one = arith.constant 1 : i32 %sum = gpu.subgroup_reduce add %one : (i32) -> i32"


@pytest.mark.parametrize("has_subgroups", [False, True])
def test_no_load_is_forgotten_between_meetings(has_subgroups):
    text = MEETINGS.replace("SUBGROUP_OP", SUBGROUP_OP * has_subgroups)
    run, verdicts = mlirun.compile(text, check=True, subgroup_size=LANES).f, set()
    for rng in map(np.random.default_rng, range(400)):
        meetings, plan = rng.integers(0, 3, ROUNDS), np.zeros((2, ROUNDS, BLOCK), np.int64)
        block, last, writer = rng.integers(plan.shape)
        rounds = np.arange(ROUNDS)[:, None]
        news = np.array([meetings[at:last].max(initial=0) for at in range(ROUNDS)])[:, None]
        is_near = has_subgroups & (np.arange(BLOCK) // LANES == writer // LANES)
        is_safe = np.zeros(plan.shape, bool)
        is_safe[block] = (np.arange(BLOCK) == writer) | (news == 2) | (news == 1) & is_near
        plan[is_safe & (rounds <= last) & (rng.random(plan.shape) < 0.7)] = LOAD
        stray = (*rng.integers((2, last + 1)), rng.integers(BLOCK))
        plan[stray], plan[block, last, writer] = LOAD, STORE
        try:
            run(plan, meetings, np.zeros((), np.int64))
        except mlirun.RunError:
            verdicts.add((bool(is_safe[stray]), False))
        else:
            verdicts.add((bool(is_safe[stray]), True))
    assert verdicts == {(True, True), (False, False)}


def queued_loads(awaited):
    load = "%x = memref.load %m[] : memref<i32>\ngpu.terminator"
    sizes = (
        "blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c1, %gz = %c1)"
        " threads(%tx, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1)"
    )
    launches = [f"%t{at} = gpu.launch async {sizes} {{ {load} }}" for at in range(5)]
    return support.function(
        "%m: memref<i32>, %value: i32",
        *launches,
        f"gpu.wait [{', '.join(f'%t{at}' for at in awaited)}]",
        "memref.store %value, %m[] : memref<i32>",
        name="".join(f"t{at}" for at in awaited),
    )


@pytest.mark.slow
def test_each_of_five_queued_launches_must_be_awaited():
    choices = [[at for at in range(5) if at != missing] for missing in range(6)]
    program = mlirun.compile("".join(map(queued_loads, choices)), check=True)
    program.t0t1t2t3t4(np.zeros((), "i4"), 1)
    for awaited in choices[:5]:
        with pytest.raises(mlirun.RunError, match="error: race"):
            program["".join(f"t{at}" for at in awaited)](np.zeros((), "i4"), 1)
