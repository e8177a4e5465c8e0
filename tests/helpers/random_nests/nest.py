"""One structured op: its text, and its effect on the models of its outputs."""

import itertools
import re
from functools import cache

import numpy as np

from helpers.random_nests.scalars import COMBINERS, EXACT, Scalar, apply, unsigned


class Inexact(Exception):
    """The result would depend on the order of a reduction, so the program is drawn again."""


def dims(axes):
    return [f"d{axis}" for axis in axes]


@cache
def _function(map):
    text = "".join(f"{x}, " for x in map).replace("floordiv", "//").replace("mod", "%")
    return eval("lambda d: (" + re.sub(r"d(\d+)", r"d[\1]", text) + ")")


class Nest:
    """A map is a list of affine expressions, as text. `named` spells an op that has a name."""

    def __init__(self, program, sizes, reduced=()):
        self.p, self.sizes, self.reduced = program, list(sizes), tuple(sorted(reduced))
        self.axes = range(len(sizes))
        self.kept = [axis for axis in self.axes if axis not in reduced]
        self.ins, self.outs = {}, {}
        self.indices = [Scalar("index", f"{{r}} = linalg.index {x} : index") for x in self.axes]

    def _grid(self, least=0):
        return list(np.ix_(*(np.arange(max(size, least)) for size in self.sizes)))

    def shape(self, map):
        """The least that holds all that `map` reaches."""
        bare, reached = dict(zip(dims(self.axes), self.sizes, strict=True)), self._grid(1)
        return [
            1 if x == "0" else bare[x] if x in bare else self.p.size(int(np.max(at)) + 1)
            for x, at in zip(map, _function(tuple(map))(reached), strict=True)
        ]

    def read(self, array, map):
        self.ins[x := Scalar(array.element)] = array, tuple(map)
        return x

    def update(self, array, map):
        self.outs[x := Scalar(array.element)] = array, tuple(map)
        return x

    def maps(self):
        start = f"affine_map<({', '.join(dims(self.axes))})"
        operands = (self.ins | self.outs).values()
        maps = ", ".join(f"{start} -> ({', '.join(map)})>" for _, map in operands)
        return f"indexing_maps = [{maps}]"

    def _write(self, results, named):
        ins, outs = ([array for array, _ in x.values()] for x in (self.ins, self.outs))
        names, lines = {x: f"%x{at}" for at, x in enumerate(self.ins | self.outs)}, []
        block = f"({', '.join(f'{name}: {x.type}' for x, name in names.items())})"
        yielded = ", ".join(x.write(names, lines) for x in results)
        lines.append(f"linalg.yield {yielded} : {', '.join(x.type for x in results)}")
        body = "".join(f"  {line}\n" for line in lines)
        if named == "reduce":
            tail = f"dimensions = {list(self.reduced)} {block} {{\n{body}}}"
            self.p.write(named, ins, outs, tail, has_arrow=False)
        elif isinstance(named, tuple):
            self.p.write(named[0], ins, outs, named[1], has_arrow=False)
        elif named:
            self.p.write(named, ins, outs)
        else:
            kinds = ", ".join('"parallel"' if x in self.kept else '"reduction"' for x in self.axes)
            head = f"generic {{{self.maps()}, iterator_types = [{kinds}]}}"
            self.p.write(head, ins, outs, f"{{\n^bb0{block}:\n{body}}}")

    def _values(self, point):
        values = dict(zip(self.indices, map(np.asarray, point), strict=True))
        for x, (array, indices) in (self.ins | self.outs).items():
            values[x] = np.array(array.model[_function(indices)(point)])
        return values

    def _store(self, out, point, value):
        array, map = self.outs[out]
        *at, value = np.broadcast_arrays(*_function(map)(point), value)
        array.model[tuple(at)] = value if at else value.reshape(())

    def run(self, *results, named=None, is_serial=False):
        """Step through the reduction loops in order, or through all loops if `is_serial`."""
        self._write(results, named)
        stepped, point = self.axes if is_serial else self.reduced, self._grid()
        for steps in itertools.product(*(range(self.sizes[x]) for x in stepped)):
            for axis, step in zip(stepped, steps, strict=True):
                point[axis] = step
            if all(self.sizes):
                values = self._values(point)
                for out, result in zip(self.outs, results, strict=True):
                    self._store(out, point, result.compute(values))

    def _combined(self, op, out, term):
        return apply(op, *((out, term) if self.p.chance(0.7) else (term, out)))

    def _demand(self, is_exact):
        if not self.p.tolerance and not np.all(is_exact):
            raise Inexact

    def _start(self):
        point = [0 if axis in self.reduced else x for axis, x in enumerate(self._grid())]
        return point, self._values(self._grid())

    def fold(self, *pairs, named=None):
        """Combine a term into each output. A pair is a key of `COMBINERS` and the term."""
        jobs = [(out, *pair) for out, pair in zip(self.outs, pairs, strict=True)]
        self._write([self._combined(op, out, term) for out, op, term in jobs], named)
        if not all(self.sizes):
            return
        point, values = self._start()
        over = {"axis": self.reduced, "keepdims": True}
        for out, op, term in jobs:
            terms, start = np.broadcast_to(term.compute(values), self.sizes), values[out]
            if out.type in EXACT:
                terms, start = terms.astype(float), start.astype(float)
            elif op.endswith("ui"):
                terms, start = unsigned(terms), unsigned(start)
            if op == "addf":
                self._demand(abs(terms).sum(**over) + abs(start) <= EXACT[out.type])
            elif op == "mulf":
                self._demand(abs(np.log2(abs(terms))).sum(**over) <= 10)
            total = COMBINERS[op](start, COMBINERS[op].reduce(terms, **over))
            self._store(out, point, np.asarray(total).astype(values[out].dtype))

    def contract(self, a, b, named=None):
        """Add up products, without an array of all of them."""
        (out,) = self.outs
        self._write([self._combined("add", out, apply("mul", a, b))], named)
        if not all(self.sizes):
            return
        point, values = self._start()
        factors = [x.compute(values).astype(float) for x in (a, b)]
        kept = [axis for axis in self.kept if self.sizes[axis] > 1]
        labels = [[axis for axis, n in enumerate(x.shape) if n > 1] for x in factors]
        shape = [self.sizes[axis] if axis in kept else 1 for axis in self.axes]

        def total(x, y, start):
            operands = x.squeeze(), labels[0], y.squeeze(), labels[1], kept
            return np.einsum(*operands, optimize=True).reshape(shape) + start.astype(float)

        if out.type in EXACT:
            self._demand(total(*map(abs, factors), abs(values[out])) <= EXACT[out.type])
        result = np.asarray(total(*factors, values[out]))
        self._store(out, point, result if out.type in EXACT else result.astype(np.int64))
