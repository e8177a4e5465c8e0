"""The extents of axes."""

from math import prod

_EDGES = 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257


class Size(int):
    """Each object is one axis. `source` is an array and its dimension that have this size."""

    is_dynamic = False
    source = None


def _extent(rng, most):
    roll = rng.random()
    if roll < 0.1:
        return 0 if roll < 0.012 else 1
    if roll < 0.35:
        return rng.randint(2, max(2, min(most, rng.choice([6, 40, 300]))))
    return rng.choice([size for size in _EDGES if size <= most] or [2])


def extents(rng, count, work):
    """Their product is at most `work`."""
    found = [_extent(rng, work) for _ in range(count)]
    kept = rng.randrange(count) if count and work >= 4000 and rng.random() < 0.15 else None
    if kept is not None:
        long = rng.choice([rng.randint(1000, 20000), 1023, 1024, 1025, 4096, 4097, 16384])
        found[kept] = min(long, work // 2)
    while prod(max(size, 1) for size in found) > work:
        at = rng.choice([at for at, size in enumerate(found) if size > 1 and at != kept])
        found[at] = min(_extent(rng, found[at] - 1) or 1, found[at] - 1)
    return found


def large_side(rng, most):
    if rng.random() < 0.15:
        return rng.randint(1, most)
    step = rng.choice([step for step in (8, 8, 16, 64, 128) if step <= most])
    return step * rng.randint(1, most // step) + rng.choice([0] * 8 + [-1, 1])
