"""Reductions: those that only combine, extremes with their index, and those whose order matters."""

from math import prod

import numpy as np

from helpers.random_nests import scalars as s
from helpers.random_nests.elementwise import TYPES, input_map
from helpers.random_nests.nest import Nest, dims

_ON_FLOATS = "addf addf addf mulf maximumf minimumf maxnumf minnumf".split()
_ON_INTEGERS = "addi addi muli andi ori xori maxsi minsi maxui minui".split()
_WIDER = {"f16": "f32", "bf16": "f32", "f32": "f64", "i8": "i32", "i16": "i32", "i32": "i64"}
_MOST_STEPS = 6000  # Of a model that goes through the loops in Python.


def _nest(p, most_steps=None, most_reduced=4):
    while True:
        sizes = p.sizes(p.rng.choice([1, 2, 2, 2, 3, 3, 4]), 1_000_000)
        count = min(p.rng.choice([1, 1, 1, 2, 2, 3, 4]), len(sizes), most_reduced)
        nest = Nest(p, sizes, p.rng.sample(range(len(sizes)), count))
        if not most_steps or _depth(nest) <= most_steps:
            return nest


def _depth(nest):
    return max(1, prod(nest.sizes[axis] for axis in nest.reduced))


def _output_map(p, nest):
    if p.chance(0.25):
        return [f"d{axis}" if axis in nest.kept else "0" for axis in nest.axes]
    return dims(p.shuffled(nest.kept) if p.chance(0.2) else nest.kept)


def _with_nans(p, values, depth):
    return np.where(p.numbers.random(values.shape) < min(0.3, 0.7 / depth), np.nan, values)


def _terms(p, op, element, shape, depth, total=None):
    """Values whose combination is exact, and tells if one was missed or taken twice."""
    draw, rare = p.numbers.integers, p.numbers.random(shape) < 2 / depth
    if op == "addf":
        return p.data(element, shape, 2, s.EXACT[total or element] / (5 * depth))
    if op == "mulf":
        return p.numbers.choice([-1, 1], shape) * np.where(rare & (draw(0, 3, shape) == 0), 2, 1)
    if op == "muli":
        return draw(-4, 4, shape) * 2 + 1
    if op in ("andi", "ori"):
        bits = rare << draw(0, 7, shape)
        return ~bits if op == "andi" else bits
    values = np.where(rare, draw(-60, 61, shape), draw(-20, 21, shape))
    values += p.rng.choice([-61, 0, 61])  # So that a padding of 0 would win.
    return _with_nans(p, values, depth) if element in s.EXACT and p.chance(0.2) else values


def _combining(p):
    nest, pairs, is_plain = _nest(p), [], p.chance(0.3)
    p.mixes_sizes = not is_plain
    whole = dims(nest.axes if is_plain or p.chance(0.7) else p.shuffled(nest.axes))
    for _ in range(1 if is_plain else p.rng.choice([1, 1, 2, 3])):
        element = p.rng.choice(TYPES)
        op = p.rng.choice(_ON_FLOATS if element in s.EXACT else _ON_INTEGERS)
        total = _WIDER.get(element, element) if p.chance(0.3) else element
        map = input_map(p, nest) if pairs and p.chance(0.4) else whole
        shape = nest.shape(map)
        data = _terms(p, op, element, shape, _depth(nest), total)
        term = s.cast(nest.read(p.argument(element, shape, data), map), total)
        if op in ("addi", "xori", "addf") and total not in ("f16", "bf16") and p.chance(0.4):
            extra = p.rng.choice([1, term, *([] if is_plain else nest.indices)])
            if extra in nest.indices:
                extra = s.cast(s.apply("andi", extra, 3), total)
            term = s.apply("mul" if extra is term else "add", term, extra)
        map = dims(nest.kept) if is_plain else _output_map(p, nest)
        shape = nest.shape(map)
        start = None if op.startswith(("add", "mul")) else _terms(p, op, total, shape, 50)
        out = p.argument(total, shape, start)
        if p.chance(0.4):
            p.fill(out, {"mul": 1, "and": -1, "max": -125, "min": 125}.get(op[:3], 0))
        nest.update(out, map)
        pairs.append((op, term))
    nest.fold(*pairs, named="reduce" if is_plain else None)


def _extreme_with_index(p):
    nest = _nest(p, _MOST_STEPS, p.rng.choice([1, 1, 1, 2]))
    element, counter = p.rng.choice(TYPES), p.rng.choice(["i32", "i64", "i64", "index"])
    stem, is_float = p.rng.choice(["max", "min"]), element in s.EXACT
    data = p.data(element, nest.sizes, p.rng.choice([1, 5, 100]))
    if is_float and p.chance(0.3):
        data = _with_nans(p, data.astype(float), _depth(nest))
    x = nest.read(p.argument(element, nest.sizes, data), dims(nest.axes))
    map = _output_map(p, nest)
    values, places = (p.argument(type, nest.shape(map)) for type in (element, counter))
    if p.chance(0.7):
        p.fill(values, (np.inf if is_float else 127) * (-1 if stem == "max" else 1))
        p.fill(places, p.rng.choice([0, -1]))
    is_index_first = p.chance(0.2)
    order = slice(None, None, -1 if is_index_first else 1)
    best, place = [nest.update(array, map) for array in (values, places)[order]][order]
    index = nest.indices[nest.reduced[0]]
    for axis in nest.reduced[1:]:
        index = s.apply("add", s.apply("mul", index, nest.sizes[axis]), nest.indices[axis])
    sign = p.rng.choice("ooou" if is_float else "sssu")
    is_swapped, is_negated = p.chance(0.3), p.chance(0.2)
    relation = "g" if (stem == "max") ^ is_swapped ^ is_negated else "l"
    wins = s.compare(
        sign + relation + p.rng.choice("tte"), *((best, x) if is_swapped else (x, best))
    )

    def chosen(new, old):
        return s.select(wins, *((old, new) if is_negated else (new, old)))

    op = stem + (p.rng.choice(["imumf", "imumf", "numf"]) if is_float else f"{sign}i")
    value = chosen(x, best) if p.chance(0.5) else s.apply(op, *p.shuffled([x, best]))
    nest.run(*(value, chosen(s.cast(index, counter), place))[order])


def _ordered(p):
    nest, element = _nest(p, _MOST_STEPS), p.rng.choice(["i8", "i32", "i64"])
    map = dims(p.shuffled(nest.axes))
    x = nest.read(p.argument(element, nest.shape(map)), map)
    map = _output_map(p, nest)
    total = nest.update(p.argument(element, nest.shape(map)), map)
    added = s.apply("add", total, x)
    results = [
        s.apply("add", s.apply("mul", total, p.rng.choice([2, 3])), x),
        s.apply("sub", x, total),
        s.apply("max", added, 0),
        s.apply("xori", added, total),
        s.select(s.compare("sgt", x, 2), x, total),
        x,
    ]
    if p.chance(0.25):  # Each output only combines, but one takes in the other as it grows.
        second = nest.update(p.argument(element, nest.shape(map)), map)
        nest.run(added, s.apply("add", second, total))
    else:
        nest.run(p.rng.choice(results))


def reduction(p):
    p.rng.choices([_combining, _extreme_with_index, _ordered], [6, 3, 1.5])[0](p)
