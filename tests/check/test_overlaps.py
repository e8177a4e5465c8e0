"""Copies between random views of one array are reported just where NumPy's indices collide."""

from collections import Counter

import numpy as np
import pytest

import mlirun

pytestmark = pytest.mark.slow

VIEW = "memref<?x?xi16, strided<[?, ?], offset: ?>>"
COPIES = [
    f"memref.copy %from, %to : {VIEW} to {VIEW}",
    f"linalg.copy ins(%from : {VIEW}) outs(%to : {VIEW})",
]


def random_slices(rng, shape):
    slices = []
    for size in shape:
        step = int(rng.integers(1, 4))
        first = int(rng.integers(8 - (size - 1) * step))
        slices.append((slice(first, first + size * step, step), int(rng.choice([1, -1]))))
    (rows, down), (columns, across) = slices
    return lambda array: array[rows, columns][::down, ::across]


@pytest.mark.parametrize("copy", COPIES)
def test_random_views(copy):
    text = f"func.func @f(%from: {VIEW}, %to: {VIEW}) {{ {copy}\nreturn }}"
    run, rng, seen = mlirun.compile(text, check=True).f, np.random.default_rng(0), Counter()
    for _ in range(400):
        shape, array = rng.integers(1, 4, 2), np.arange(64, dtype=np.int16).reshape(8, 8)
        source, target = (random_slices(rng, shape)(each) for each in (array, array))
        read, written = source.copy(), target.copy()
        collisions = np.count_nonzero(np.isin(read, written) & (read != written))
        seen[bool(collisions)] += 1
        if collisions:
            with pytest.raises(mlirun.RunError, match=rf"error: overlap: .*\({collisions} time"):
                run(source, target)
        else:
            run(source, target)
            assert (target == read).all()
    assert min(seen[True], seen[False]) > 40
