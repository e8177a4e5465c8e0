"""Ops without reductions: random bodies and maps, and copies."""

from helpers.random_nests import scalars as s
from helpers.random_nests.nest import Nest, dims

TYPES = "f32 f32 f32 f64 f16 bf16 i8 i16 i32 i32 i64".split()
_COMPLEX = "complex<f32>"


def convert(x, type):
    """A cast that is defined for every value, and that keeps floats small."""
    if x.type == _COMPLEX:
        x = s.apply("sub", s.part("re", x), s.part("im", x))
    if type == _COMPLEX:
        return s.make_complex(convert(x, "f32"), s.constant(2, "f32"))
    if type == "i1" != x.type:
        return s.compare("ogt" if x.type in s.EXACT else "sgt", x, 0)
    if x.type in s.EXACT and type not in s.EXACT:
        x = s.apply("minnumf", s.apply("maxnumf", x, -100), 100)
    elif x.type not in (*s.EXACT, "i1") and type in s.EXACT:
        x = s.apply("remsi", x, 11)
    return s.cast(x, type)


def expression(p, leaves, type, depth):
    def inner(type=type):
        return expression(p, leaves, type, depth - 1)

    rng, is_float = p.rng, type in s.EXACT
    if depth <= 0 or type == "i1":
        return convert(rng.choice(leaves), type)
    if type == _COMPLEX:
        return s.apply(f"complex.{rng.choice(['add', 'sub', 'mul'])}", inner(), inner())
    kind = rng.choices(["binary", "cast", "select", "divide", "if", "assert"], [16, 3, 4, 3, 1, 1])
    match kind[0]:
        case "cast":
            return convert(inner(rng.choice(TYPES)), type)
        case "select":
            predicates = "oeq une olt oge ugt" if is_float else "eq ne slt sge ult ugt"
            condition = s.compare(rng.choice(predicates.split()), inner(), inner())
            return s.select(condition, inner(), inner())
        case "divide" if not is_float:
            op = rng.choice(["divsi", "remsi", "divui", "remui", "floordivsi"])
            # A lane beyond the edge that divided by a padding of 0 would trap.
            divisor = s.apply("ori", s.apply("andi", inner(), 7), 1)
            return s.apply(op, inner(), divisor if p.chance(0.6) else rng.randint(1, 9))
        case "if":
            x = inner() if is_float else s.apply("andi", inner(), 3)
            condition = s.compare("one" if is_float else "ne", x, 0)
            return s.only_if(condition, "subf" if is_float else "divsi", inner(), x)
        case "assert":
            x = inner()
            return s.asserted(x, s.compare("ueq" if is_float else "eq", x, x))
    ops = ["add", "add", "sub", "mul", "max", "min"] + ["xori", "andi", "minui"] * (not is_float)
    return s.apply(rng.choice(ops), inner(), inner() if p.chance(0.8) else rng.randint(-3, 3))


def input_map(p, nest):
    """Axes that are permuted, left out, reversed, strided or divided, and constants."""
    axes = [axis for axis in nest.axes if p.chance(0.85)]
    map = []
    for axis in p.shuffled(axes) if p.chance(0.4) else axes:
        d, n, last = f"d{axis}", p.rng.randint(2, 4), max(nest.sizes[axis] - 1, 0)
        forms = [d], [f"{last} - {d}"], [f"{d} * 2"], [f"{d} + {n}"], [f"{d} mod {n}"]
        forms += [f"{d} floordiv {n}"], [f"{d} floordiv {n}", f"{d} mod {n}"], ["0"], [d, "1"]
        map += p.rng.choices(forms, [40, 3, 3, 2, 1, 1, 1, 3, 1])[0]
    return map


def _gathered(p, nest):
    """No index or divisor in memory is 0, as the padding of a tile would be."""
    count, map = p.rng.randint(1, 40), input_map(p, nest)
    table = p.argument(p.rng.choice(TYPES), [p.size(count)])
    shape = nest.shape(map)
    positions = p.argument("i32", shape, p.numbers.integers(1, count + 1, shape))
    position = nest.read(positions, map)
    if p.chance(0.5):
        position = s.asserted(position, s.compare("sgt", position, 0))
    if p.chance(0.3):
        return s.apply("divsi", s.constant(40, "i32"), position)
    return s.load(table, s.cast(s.apply("sub", position, 1), "index"))


def _inexact(p, x):
    p.tolerance = 1e-5, 0
    x = s.apply("minnumf", s.apply("math.absf", x), 8)
    op = p.rng.choice(["math.exp", "math.sqrt", "divf"])
    return s.apply(op, x, s.apply("add", x, 3)) if op == "divf" else s.apply(op, x)


def elementwise(p, work=None):
    nest = Nest(p, p.sizes(p.rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4]), work or 300_000))
    usual, leaves, targets = p.rng.choice([*TYPES, _COMPLEX]), [], []

    def element():
        return usual if p.chance(0.7) else p.rng.choice([*TYPES, "i1"])

    for _ in range(p.rng.choice([1, 1, 1, 2, 3])):
        map = dims(p.shuffled(nest.axes) if p.chance(0.3) else nest.axes)
        array = p.argument(element(), nest.shape(map))
        targets.append(nest.update(array, map))
        if p.chance(0.3):
            leaves.append(targets[-1] if p.chance(0.5) else nest.read(array, map))
    for _ in range(p.rng.randint(1, 3)):
        map = input_map(p, nest)
        leaves.append(nest.read(p.argument(element(), nest.shape(map)), map))
    if p.chance(0.15):
        leaves.append(nest.read(p.scalar(p.rng.randint(-3, 3), p.rng.choice(TYPES)), []))
    if p.chance(0.3):
        leaves += nest.indices
    results = [expression(p, leaves, x.type, p.rng.randint(1, 3)) for x in targets]
    if p.chance(0.2) and results[0].type in TYPES:
        results[0] = s.apply("add", results[0], convert(_gathered(p, nest), results[0].type))
    if p.chance(0.25) and results[0].type in s.EXACT and not work:
        results[0] = _inexact(p, results[0])
    nest.run(*results)


def copies(p):
    kind = p.rng.choice(["copy", "copy", "fill", "transpose", "transpose", "broadcast", "through"])
    element = p.rng.choice([*TYPES, "i1", *[_COMPLEX] * (kind != "fill")])
    rank = p.rng.choice([1, 2, 2, 2, 3, 3, 4] + [0] * (kind in ("copy", "fill")))
    nest = Nest(p, p.sizes(rank, 500_000))
    p.mixes_sizes = kind not in ("transpose", "broadcast")
    out = p.argument(element, nest.sizes)
    if kind == "fill":
        p.fill(out, 1 if element == "i1" else p.rng.choice([0, -1, 7]))
        return
    axes, named = list(nest.axes), None
    if kind == "transpose":
        axes = p.shuffled(axes) if rank > 2 else axes[::-1]
        named = kind, f"permutation = {[axes.index(x) for x in nest.axes]}"
    elif kind == "broadcast":
        added = sorted(p.rng.sample(axes, p.rng.randint(1, rank)))
        axes, named = [x for x in axes if x not in added], (kind, f"dimensions = {added}")
    shape = nest.shape(dims(axes))
    source = p.argument(element, shape, p.data(element, shape, most=120))
    if named:
        nest.update(out, dims(nest.axes))
        nest.run(nest.read(source, dims(axes)), named=named)
    elif kind == "through":
        p.copy(source, middle := p.temporary(element, shape))
        p.copy(middle, out)
    else:
        p.copy(source, out)
