"""Sums of products, with the ops that come before and after them."""

from math import prod

from helpers.random_nests import scalars as s
from helpers.random_nests.elementwise import convert
from helpers.random_nests.nest import Nest, dims
from helpers.random_nests.sizes import large_side

# The type of the factors, and that of the sum.
_NARROW = [("f16", "f32"), ("f16", "f16"), ("bf16", "f32"), ("bf16", "bf16"), ("i8", "i32")]
_NARROW += [("f8E4M3FN", "f32")]
_WIDE = [("f32", "f32")] * 3 + [("f64", "f64"), ("i32", "i32")]
_NAMED = [
    *[("matmul", "mk kn mn")] * 4,
    *[("batch_matmul", "bmk bkn bmn")] * 2,
    ("batch_reduce_matmul", "lmk lkn mn"),
    ("matvec", "mk k m"),
    ("vecmat", "k kn n"),
    ("batch_matvec", "bmk bk bm"),
    ("dot", "k k "),
    ("mmt4d", "mkMl nkNl mnMN"),
]


def types(p):
    return p.rng.choice(_NARROW if p.chance(0.85 if p.is_large else 0.5) else _WIDE)


def _worked_on(p, x, keeps_zero):
    """Work that turns 0 into something else shows padding that was added up."""
    steps = [("mul", x), ("max", 0), ("mul", -2), *[("add", 1), ("sub", 2)] * (not keeps_zero)]
    op, other = p.rng.choice(steps)
    return s.apply(op, x, other)


def factor(p, nest, element, total, shape, is_sparse):
    """Data for one factor. Where the sum is narrow, one of the two is mostly 0."""
    if total not in s.EXACT:
        return p.data(element, shape, 127 if element == "i8" else 50)
    depth = max(1, prod(nest.sizes[axis] for axis in nest.reduced))
    if s.EXACT[total] > 100 * depth:
        return p.data(element, shape, 3)
    return p.data(element, shape, 1, s.EXACT[total] / (10 * depth) if is_sparse else 1)


def _epilogue(p, array, is_private):
    for left in range(p.rng.randint(1, 3))[::-1]:
        nest = Nest(p, array.shape)
        every, kind = dims(nest.axes), p.rng.choice(["bias", "bias", "relu", "cast", "residual"])
        x = nest.read(array, every)
        if kind == "cast":
            type = p.rng.choice(["f32", "f16", "bf16", "i32", "i8"])
            x = s.cast(x, type) if type == "f32" else convert(x, type)
        elif kind == "relu":
            x = s.apply("max", x, 0)
        else:
            map = every if kind == "residual" else p.rng.sample(every, min(1, len(every)))
            x = s.apply("add", x, nest.read(p.argument(x.type, nest.shape(map)), map))
        if is_private and not left:
            every = p.shuffled(every) if p.chance(0.15) else every
            array = p.argument(x.type, nest.shape(every))
        elif x.type != array.element or p.chance(0.5):
            is_private = bool(left) and p.chance(0.8)
            array = (p.temporary if is_private else p.argument)(x.type, array.shape)
        nest.update(array, every)
        nest.run(x)


def accumulate(p, nest, total, map, finish, start=0):
    """Give `nest` its output, call `finish`, and perhaps work on the result."""
    has_epilogue = p.chance(0.45)
    is_private = has_epilogue and p.chance(0.6)
    out = (p.temporary if is_private else p.argument)(total, nest.shape(map))
    if is_private or p.chance(0.5):
        p.fill(out, start if p.chance(0.8) else 3)
    nest.update(out, map)
    finish()
    if has_epilogue:
        _epilogue(p, out, is_private)


def multiply(p, nest, arrays, maps, total, named):
    """The second array is the sparse one."""
    factors, is_signed = [], bool(named) or p.chance(0.85)
    for at, (array, map) in enumerate(zip(arrays, maps[:2], strict=True)):
        x, when = nest.read(array, map), None if named else p.rng.choice([*[None] * 6, 0, 1])
        keeps_zero = at == 1 and total in ("f16", "bf16")
        x = _worked_on(p, x, keeps_zero) if when == 0 else x
        x = s.cast(x, total, is_signed)
        factors.append(_worked_on(p, x, keeps_zero) if when == 1 else x)
    factors = factors if named else p.shuffled(factors)

    def finish():
        nest.contract(*factors, named=named and named.replace("MAPS", nest.maps()))

    accumulate(p, nest, total, maps[2], finish)


def _spelling(p):
    """The op's name if it has one, and a letter for each dimension of each operand."""
    if p.chance(0.45):
        named, spec = p.rng.choice(_NAMED)
        a, b, c = spec.split(" ")
        if named in ("matmul", "batch_matmul") and p.chance(0.5):
            a, b = (x[:-2] + "".join(p.shuffled(x[-2:])) for x in (a, b))
            named += " MAPS"
        return named, (a, b, c)
    counts = [1] * (12 if p.is_large else 5) + [0, 2]
    m, n, k = (pair[: p.rng.choice(counts)] for pair in ("mM", "nN", "kl"))
    batch = "bB"[: p.rng.choice([0, 0, 0, 1, 1, 2])]
    usual = batch + m + k, batch + k + n, batch + m + n
    spec = ["".join(p.shuffled(x)) if p.chance(0.5) else x for x in usual]
    return "contract MAPS" if k and p.chance(0.2) else None, spec


def _large_sizes(p, letters):
    while True:
        found = [large_side(p.rng, 600) if x in "mnk" else p.rng.randint(1, 4) for x in letters]
        if prod(found) <= 3e8:
            return list(map(p.size, found))


def contraction(p):
    named, spec = _spelling(p)
    letters = list(dict.fromkeys(spec[2] + spec[0] + spec[1]))
    letters = p.shuffled(letters) if not named and p.chance(0.3) else letters
    sizes = _large_sizes(p, letters) if p.is_large else p.sizes(len(letters))
    nest = Nest(p, sizes, [at for at, x in enumerate(letters) if x not in spec[2]])
    maps = [dims(map(letters.index, x)) for x in spec]
    element, total = types(p)
    arrays = [
        p.argument(element, shape, factor(p, nest, element, total, shape, at == 1))
        for at, shape in enumerate(map(nest.shape, maps[:2]))
    ]
    multiply(p, nest, arrays, maps, total, named)
