"""Ops whose operands lie in one array. They mean what their loops do, in order."""

from helpers.random_nests import memory
from helpers.random_nests import scalars as s
from helpers.random_nests.nest import Nest, dims

_MOST_STEPS = 3000


def _views(p, element, room, *cuts):
    """Subviews of one argument, or arguments that the caller overlaps.

    A cut is the starts, the shape and the steps. Equal cuts may be one value.
    """
    place = memory.dense([p.size(x) for x in room])
    storage = p.storage(element, place)
    whole = p.passed(element, storage, place, True) if p.chance(0.5) else None
    views = []
    for cut in cuts:
        if cut == cuts[0] and views and p.chance(0.5):
            views.append(views[0])
        elif whole:
            views.append(p.subview(whole, *cut))
        else:
            inner = place.sliced(*cut)
            is_dense = inner.strides == memory.dense(inner.shape).strides
            views.append(p.passed(element, storage, inner, is_dense))
    return views


def _step(p, nest, source, map, out, is_serial):
    x, every = nest.read(source, map), dims(nest.axes)
    old = nest.update(out, every)
    if map == every and p.chance(0.3):
        nest.run(x, named="copy", is_serial=is_serial)
    elif map == ["d1", "d0"] and p.chance(0.5):
        nest.run(x, named=("transpose", "permutation = [1, 0]"), is_serial=is_serial)
    else:
        nest.run(s.apply("add", x, old if p.chance(0.4) else 1), is_serial=is_serial)


def _shifted(p, element):
    nest = Nest(p, p.sizes(p.rng.choice([1, 2, 2]), _MOST_STEPS))
    starts = [[p.rng.choice([0, 0, 1, 2, 5]) for _ in nest.axes] for _ in range(2)]
    room = [max(size, 1) + max(pair) for size, *pair in zip(nest.sizes, *starts, strict=True)]
    source, out = _views(p, element, room, *((x, nest.sizes, [1] * len(room)) for x in starts))
    _step(p, nest, source, dims(nest.axes), out, True)


def _rearranged(p, element):
    """Transposed, reversed or broadcast onto itself."""
    size, p.mixes_sizes = p.size(p.rng.choice([1, 2, 3, 8, 17, 33, 40])), False
    cut = [0, 0], [size, size], [1, 1]
    source, out = _views(p, element, cut[1], cut, cut)
    maps = [["d1", "d0"]] * 3 + [["d0", f"{size - 1} - d1"], ["0", "d1"], ["d0", "0"]]
    _step(p, Nest(p, cut[1]), source, p.rng.choice(maps), out, True)


def _harmless(p, element):
    """The same elements, or blocks of columns, or alternate rows or columns."""
    nest = Nest(p, p.sizes(2, 100_000))
    rows, columns = nest.sizes
    room, start, steps = p.rng.choice(
        [
            ([rows, columns], [0, 0], [1, 1]),
            ([rows, 2 * columns], [0, int(columns)], [1, 1]),
            ([rows, 2 * columns + 1], [0, 1], [1, 2]),
            ([2 * rows + 1, columns], [1, 0], [2, 1]),
        ]
    )
    cuts = p.shuffled([(x, nest.sizes, steps) for x in ([0, 0], start)])
    source, out = _views(p, element, [x + 2 * (0 in nest.sizes) for x in room], *cuts)
    _step(p, nest, source, dims(nest.axes), out, False)


def _summed_into_itself(p, element):
    nest = Nest(p, [p.size(x or 1) for x in p.sizes(2, _MOST_STEPS)], [p.rng.randrange(2)])
    map = ["d0" if 0 in nest.kept else "0", "d1" if 1 in nest.kept else "0"]
    start = [0 if x in nest.kept else p.rng.randrange(nest.sizes[x]) for x in nest.axes]
    cuts = ([0, 0], nest.sizes, [1, 1]), (start, nest.shape(map), [1, 1])
    source, out = _views(p, element, nest.sizes, *cuts)
    x = nest.read(source, ["d0", "d1"])
    nest.run(s.apply("add", nest.update(out, map), x), is_serial=True)


def _multiplied_into_itself(p, element):
    size, is_apart = p.size(p.rng.choice([2, 3, 4, 8, 9, 13])), p.chance(0.3)
    starts = [0, 0], [0, int(size) if is_apart else p.rng.choice([0, 0, 1])]
    cuts = ((x, [size, size], [1, 1]) for x in starts)
    shared, out = _views(p, element, [size, size + starts[1][1]], *cuts)
    nest = Nest(p, [size] * 3, [2])
    a, b = p.shuffled([shared, p.argument(element, [size, size])])
    product = s.apply("mul", nest.read(a, ["d0", "d2"]), nest.read(b, ["d2", "d1"]))
    total = s.apply("add", nest.update(out, ["d0", "d1"]), product)
    nest.run(total, named=p.rng.choice(["matmul", None]), is_serial=True)


def overlap(p):
    """Where values may grow without bound they are integers, which wrap."""
    integers = ["i8", "i32", "i32", "i64"]
    if p.chance(0.3):
        p.rng.choice([_summed_into_itself, _multiplied_into_itself])(p, p.rng.choice(integers))
    else:
        p.rng.choice([_shifted, _rearranged, _harmless])(p, p.rng.choice([*integers, "f32", "f32"]))
