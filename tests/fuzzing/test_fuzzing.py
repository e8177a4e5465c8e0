"""A short, seeded round of what `fuzz.py` does at length. It needs no atheris."""

import random
from contextlib import suppress
from functools import partial

import pytest

import mlirun
from mlirun.runtime.devices import KINDS
from mlirun.support.text import to_bytes

from helpers import fuzz_seeds, fuzz_subjects, lone_ops, mutations


def is_accepted(subject, data):
    try:
        subject(data)
    except mlirun.Error:
        return False
    return True


@pytest.mark.parametrize(
    ("name", "starts"),
    [
        ("pipeline", fuzz_seeds.pipelines),
        ("input", fuzz_seeds.values),
        ("spirv", fuzz_seeds.spirv_binaries),
    ],
)
def test_damaged_bytes_are_read_or_refused(name, starts):
    rng, pool = random.Random(name), [to_bytes(x) if isinstance(x, str) else x for x in starts()]
    outcomes = set()
    for _ in range(300):
        data, donor = rng.choice(pool), rng.choice(pool)
        at, taken, size = rng.randrange(len(data)), rng.randrange(len(donor)), rng.choice([1, 1, 4])
        patch = rng.choice([b"", rng.randbytes(size), donor[taken : taken + size]])
        outcomes.add(
            is_accepted(fuzz_subjects.READERS[name], data[:at] + patch + data[at + size :])
        )
    assert True in outcomes


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_mutants_compile_or_are_refused(kind):
    rng, pool = random.Random(kind), [text for text in fuzz_seeds.programs() if len(text) < 3000]
    compiled = 0
    for _ in range(10):
        text = rng.choice(pool)
        for _ in range(6):
            mutant = mutations.mutate(text, rng.choice(pool), rng)
            text = mutant if is_accepted(fuzz_subjects.read_ir, to_bytes(mutant)) else text
        with suppress(mlirun.Error):
            fuzz_subjects.compile_for(kind, text)
            compiled += 1
    assert compiled or kind == "rocm"  # That target needs tools that may be absent.


def test_lone_ops_compile_or_are_refused():
    rng, ops, compiled = random.Random(1), lone_ops.collect(fuzz_seeds.programs()), 0
    for _ in range(150):
        text = lone_ops.program(ops, rng)
        compiled += is_accepted(partial(fuzz_subjects.compile_for, rng.choice(KINDS)), text)
    assert compiled
