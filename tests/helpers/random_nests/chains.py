"""Chains of ops over rows, as softmax and the normalisations are written."""

import numpy as np

from helpers.random_nests import scalars as s
from helpers.random_nests.elementwise import elementwise
from helpers.random_nests.nest import Nest, dims


class _Rows:
    """Writes ops over the rows of one shape. An operand is an array and its map."""

    def __init__(self, p, type):
        self.p, self.type = p, type
        self.sizes = p.sizes(p.rng.choice([1, 2, 2, 2, 3, 3, 4]), 300_000)
        self.every = dims(range(len(self.sizes)))
        self.axis = len(self.sizes) - 1 if p.chance(0.65) else p.rng.randrange(len(self.sizes))
        self.length = self.sizes[self.axis]
        self.private_share, self.made = p.rng.choice([1, 1, 0.7, 0]), []

    def _array(self, shape, type=None, is_last=False):
        p, type = self.p, type or self.type
        if p.chance(0.08):
            elementwise(p, work=2000)
        if not is_last and p.chance(self.private_share):
            return p.temporary(type, shape)
        return p.argument(type, shape, is_dense=not is_last)

    def _read(self, nest, operand):
        return s.cast(nest.read(*operand), self.type)

    def reduce(self, op, start, operand, term=lambda x: x):
        p, nest = self.p, Nest(self.p, self.sizes, [self.axis])
        with_unit = [*self.every[: self.axis], "0", *self.every[self.axis + 1 :]]
        map = with_unit if p.chance(0.3) else dims(nest.kept)
        out = p.fill(self._array(nest.shape(map)), start)
        nest.update(out, map)
        nest.fold((s.by_kind(self.type, op), term(self._read(nest, operand))))
        self.made.append((out, map))
        if map is not with_unit and p.chance(0.4):
            return p.with_unit_axis(out, self.axis), with_unit
        return out, map

    def per_row(self, function, operand):
        nest = Nest(self.p, operand[0].shape)
        out = self._array(nest.sizes)
        nest.update(out, dims(nest.axes))
        nest.run(function(nest.read(operand[0], dims(nest.axes))))
        return out, operand[1]

    def each(self, function, *operands, into=None, last=None):
        """`last` is the element type of a result that the caller sees."""
        if not last and self.p.chance(0.15) and operands[-1][1] != self.every:
            operands = *operands[:-1], self._spread(operands[-1])
        nest = Nest(self.p, self.sizes)
        out = into or self._array(self.sizes, last, is_last=bool(last))
        nest.update(out, self.every)
        nest.run(s.cast(function(*(self._read(nest, x) for x in operands)), out.element))
        self.made.append((out, self.every))
        return out, self.every

    def _spread(self, operand):
        nest, out = Nest(self.p, self.sizes), self._array(self.sizes)
        nest.update(out, self.every)
        nest.run(self._read(nest, operand))
        return out, self.every

    def finish(self, function, element, first, *others):
        """The last op, which now and then overwrites its first operand."""
        is_in_place = first[0].storage and self.p.chance(0.3)
        self.each(function, first, *others, into=first[0] if is_in_place else None, last=element)


def _binary(op):
    return lambda a, b: s.apply(op, a, b)


def _softmax(rows, x, element):
    p, top = rows.p, rows.reduce("max", -np.inf, x)
    if p.chance(0.5):
        powers = rows.each(lambda a, b: s.apply("math.exp", s.apply("sub", a, b)), x, top)
    else:
        shifted = rows.each(_binary("sub"), x, top)
        into = shifted[0] if p.chance(0.3) else None
        powers = rows.each(lambda a: s.apply("math.exp", a), shifted, into=into)
    rows.finish(_binary("divf"), element, powers, rows.reduce("add", 0, powers))


def _named_softmax(rows, x, element):
    p, source = rows.p, x[0]
    out = source if p.chance(0.15) else p.argument(element, rows.sizes)
    p.write(f"softmax dimension({rows.axis})", [source], [out])
    over = {"axis": rows.axis, "keepdims": True}
    powers = np.exp(source.model.astype(float) - source.model.max(**over, initial=-np.inf))
    out.model[...] = powers / powers.sum(**over)


def _layer_norm(rows, x, element):
    p, count = rows.p, max(rows.length, 1)
    p.tolerance = p.tolerance[0], 100 * p.tolerance[0]
    if p.chance(0.75):
        mean = rows.per_row(lambda a: s.apply("divf", a, count), rows.reduce("add", 0, x))
        x = rows.each(_binary("sub"), x, mean)
    if p.chance(0.5):
        squares = rows.reduce("add", 0, x, lambda a: s.apply("mul", a, a))
    else:
        squares = rows.reduce("add", 0, rows.each(_binary("mul"), x, x))
    scale = rows.per_row(
        lambda a: s.apply("math.rsqrt", s.apply("add", s.apply("divf", a, count), 0.125)), squares
    )
    gain, bias = ((p.argument(element, [rows.length]), [f"d{rows.axis}"]) for _ in range(2))
    scaled = rows.each(_binary("mul"), x, scale)
    rows.finish(
        lambda a, b, c: s.apply("add", s.apply("mul", a, b), c), element, scaled, gain, bias
    )


def _exact(rows, x, element):
    """Random steps on integers."""
    rng = rows.p.rng
    for _ in range(rng.randint(1, 3)):
        op, start = rng.choice([("add", 0), ("max", -200), ("min", 200)])
        summary = rows.reduce(op, start, x)
        if rows.p.chance(0.3):
            summary = rows.per_row(lambda a: s.apply("min", a, 3), summary)
        if rows.p.chance(0.2):  # The next reduction runs across these rows.
            rows.axis = rng.randrange(len(rows.sizes))
        x = rows.each(_binary(rng.choice(["add", "sub"])), x, summary)
    rows.finish(_binary("add"), element, x, summary)


def chain(p):
    write = p.rng.choice(
        [_softmax, _softmax, _named_softmax, _layer_norm, _layer_norm, _exact, _exact]
    )
    type = p.rng.choice(["f32", "f32", "f32", "i32" if write is _exact else "f64"])
    is_narrow = write in (_softmax, _layer_norm) and type == "f32" and p.chance(0.25)
    element, rows = p.rng.choice(["f16", "bf16"]) if is_narrow else type, _Rows(p, type)
    if write is not _exact:  # The error of a sum grows with its length.
        p.tolerance = np.finfo(s.DTYPES[type]).eps * (100 + rows.length / 2), 0
    data = p.data(element, rows.sizes) - p.rng.choice([0, 0, 100 * (write is not _layer_norm)])
    write(rows, (p.argument(element, rows.sizes, data), rows.every), element)
    if rows.made and p.chance(0.3):
        array, _ = p.rng.choice(rows.made)
        nest = Nest(p, array.shape)
        map = dims(p.shuffled(nest.axes))
        nest.update(p.argument(array.element, nest.shape(map)), map)
        nest.run(nest.read(array, dims(nest.axes)))
