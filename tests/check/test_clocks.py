"""Vector clocks against plain sets."""

import random

from mlirun.runtime.check.clocks import NOTHING, Chains


def test_a_clock_has_just_the_steps_before_it():
    for seed in range(20):
        rng, chains, clocks, sets = random.Random(seed), Chains(), [], []
        for step in range(60):
            earlier = rng.sample(range(step), min(step, rng.randrange(4)))
            clocks.append(chains.add(chains.union(NOTHING, *(clocks[x] for x in earlier)))[0])
            sets.append({step}.union(*(sets[x] for x in earlier)))
        for clock, wanted in zip(clocks, sets, strict=True):
            assert {step for step in range(60) if chains.has(clock, step)} == wanted


def test_two_long_streams_need_two_chains():
    chains, ends = Chains(), [NOTHING, NOTHING]
    for step in range(1000):
        ends[step % 2] = chains.add(ends[step % 2])[0]
    assert [len(each.latest) for each in ends] == [1, 1]
    assert chains.union(*ends) == (1000, {})
