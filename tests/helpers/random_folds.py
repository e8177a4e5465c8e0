"""Random arithmetic and chains of views that invite simplifying, with their values from NumPy.

    PYTHONPATH=tests python -m helpers.random_folds COUNT [--first SEED]

runs them on the cpu device, with and without optimisation.
"""

import argparse
import operator
import random
import sys
from itertools import count
from typing import NamedTuple

import numpy as np

import mlirun

BATCH = 25
INPUTS = [0, 1, -1, 2, 3, 4, 7, -4, -9, 100, 127, -128, 255, 4096, 2**31 - 1, -(2**31), 2**40 + 6]
INPUTS += [2**63 - 1, -(2**63), 2**62 + 3, -77777, 1 - 2**63]
FLOATS = [0.0, -0.0, 1.0, -1.0, 2.0, 0.1, 3.0, 1e-3, 60000.0, np.inf, -np.inf, np.nan]
WIDTHS = {"i8": 8, "i16": 16, "i32": 32, "i64": 64, "index": 64}
_DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
_SLOTS = 8  # Results for each input.


def _wrap(number, width):
    return (number + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


def _truncated(a, b):
    return abs(a) // b * (-1 if a < 0 else 1)


_ANY = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul, "andi": operator.and_}
_ANY |= {"ori": operator.or_, "xori": operator.xor, "minsi": min, "maxsi": max}
_ANY |= {"minui": min, "maxui": max}
_BY_POSITIVE = {"divsi": _truncated, "remsi": lambda a, b: a - _truncated(a, b) * b}
_BY_POSITIVE |= dict.fromkeys(["divui", "floordivsi"], operator.floordiv) | {"remui": operator.mod}
_BY_POSITIVE |= dict.fromkeys(["ceildivsi", "ceildivui"], lambda a, b: -(-a // b))
_SHIFTS = {"shli": operator.lshift, "shrsi": operator.rshift, "shrui": operator.rshift}
_AFFINE = {"floordiv": operator.floordiv, "mod": operator.mod, "ceildiv": _BY_POSITIVE["ceildivsi"]}
_AFFINE |= {"*": operator.mul, "+": operator.add}


class Known(NamedTuple):
    name: str
    type: str
    values: list  # One for each input.


class Code:
    """The body of a loop over the inputs `%x` and `%y`, whose counter is `%i`."""

    def __init__(self, seed):
        self.rng, self.lines, self._numbers = random.Random(seed), [], count()
        self.known = [
            Known("%i", "index", list(range(len(INPUTS)))),
            Known("%x", "i64", INPUTS),
            Known("%y", "i64", INPUTS[::-1]),
        ]

    def op(self, text, type=None, values=None):
        name = f"%v{next(self._numbers)}"
        self.lines.append(f"{name} = {text}")
        return Known(name, type, values)

    def constant(self, number, type):
        number = _wrap(number, WIDTHS[type])
        return self.op(f"arith.constant {number} : {type}", type, [number] * len(INPUTS))

    def recent(self):
        return self.rng.choice(self.known[-self.rng.choice([1, 1, 3, 99]) :])

    def cast(self, x, type):
        if x.type == type:
            return x
        before, after, is_signed = WIDTHS[x.type], WIDTHS[type], self.rng.random() < 0.6
        name = "trunci" if after < before else "extsi" if is_signed else "extui"
        if "index" in (x.type, type):
            name = "index_cast" if is_signed else "index_castui"
        values = [_wrap(v if is_signed else v % 2**before, after) for v in x.values]
        return self.op(f"arith.{name} {x.name} : {x.type} to {type}", type, values)

    def operand(self, type):
        if self.rng.random() < 0.55:
            return self.constant(self.rng.choice([*range(-2, 9), 4, 8, 15, 16, *INPUTS[9:]]), type)
        return self.cast(self.recent(), type)

    def binary(self):
        rng, a = self.rng, self.recent()
        table, width = rng.choice([_ANY, _ANY, _ANY, _BY_POSITIVE, _SHIFTS]), WIDTHS[a.type]
        name = rng.choice([*table, *(["addi", "muli", "subi"] * 3 if table is _ANY else [])])
        if table is _ANY:
            a, b = rng.sample([a, self.operand(a.type)], 2)
        else:
            numbers = (
                [1, 2, 3, 4, 4, 6, 8, 16] if table is _BY_POSITIVE else [0, 1, 2, 3, width - 1]
            )
            b = self.constant(rng.choice(numbers), a.type)
        sides = ([v % 2**width for v in x.values] if "ui" in name else x.values for x in (a, b))
        exact = list(map(table[name], *sides))
        values = [_wrap(v, width) for v in exact]
        may_promise = name in ("addi", "subi", "muli", "shli") and values == exact
        flags = "overflow<nsw>" if may_promise and rng.random() < 0.5 else ""
        return self.op(f"arith.{name} {a.name}, {b.name} {flags} : {a.type}", a.type, values)

    def resized(self):
        return self.cast(self.recent(), self.rng.choice(list(WIDTHS)))

    def choice(self):
        a = self.recent()
        b, yes, no = (self.operand(a.type) for _ in range(3))
        predicate = self.rng.choice("eq ne slt sle sgt sge ult ule ugt uge".split())
        read = (lambda v: v % 2 ** WIDTHS[a.type]) if predicate[0] == "u" else int
        holds = map(getattr(operator, predicate[-2:]), map(read, a.values), map(read, b.values))
        values = [
            x if is_true else y for is_true, x, y in zip(holds, yes.values, no.values, strict=True)
        ]
        test = self.op(f"arith.cmpi {predicate}, {a.name}, {b.name} : {a.type}").name
        sides = (f"{{ scf.yield {x.name} : {a.type} }}" for x in (yes, no))
        forms = [
            f"arith.select {test}, {yes.name}, {no.name} : {a.type}",
            f"scf.if {test} -> {a.type} {' else '.join(sides)}",
        ]
        return self.op(self.rng.choice(forms), a.type, values)

    def _small(self):
        """An index with which affine arithmetic cannot overflow."""
        x = self.cast(self.recent(), "index")
        return x if max(map(abs, x.values)) < 2**32 else self.cast(self.cast(x, "i16"), "index")

    def _expression(self, leaves, depth):
        if not depth:
            return self.rng.choice(leaves)
        (text, values), kind = self._expression(leaves, depth - 1), self.rng.choice([*_AFFINE, "+"])
        number = self.rng.choice([1, 2, 3, 4, 4, 8, 12, *([-1, -4] if kind in "*+" else [])])
        other, others = number, [number] * len(INPUTS)
        if kind == "+" and self.rng.random() < 0.7:
            other, others = self._expression(leaves, self.rng.randrange(depth))
        return f"({text} {kind} {other})", list(map(_AFFINE[kind], values, others))

    def affine(self):
        a, b, kind = self._small(), self._small(), self.rng.choice(["apply"] * 3 + ["min", "max"])
        leaves = [("d0", a.values), ("d1", b.values)]
        parts = [
            self._expression(leaves, self.rng.randint(1, 3))
            for _ in range(1 + 2 * (kind != "apply"))
        ]
        values = [
            (max if kind == "max" else min)(x) for x in zip(*(x for _, x in parts), strict=True)
        ]
        map_ = f"affine_map<(d0, d1) -> ({', '.join(text for text, _ in parts)})>"
        return self.op(f"affine.{kind} {map_}({a.name}, {b.name})", "index", values)

    def loop(self):
        """A sum of remainders, over no more than a few rounds."""
        start, span = self._small(), self.rng.choice([0, 1, 1, 2, 5])
        step, by = self.rng.choice([1, 2, 4]), self.rng.choice([2, 3, 4])
        end = self.op(f"arith.addi {start.name}, {self.constant(span, 'index').name} : index")
        first, stride, divisor = (self.constant(x, "index").name for x in (7, step, by))
        text = f"""scf.for %k = {start.name} to {end.name} step {stride}
            iter_args(%sum = {first}) -> index {{
          %part = arith.remui %k, {divisor} : index
          %more = arith.addi %sum, %part : index
          scf.yield %more : index
        }}"""
        values = [7 + sum(k % 2**64 % by for k in range(x, x + span, step)) for x in start.values]
        return self.op(text, "index", values)

    @np.errstate(all="ignore")
    def floats(self):
        """The bits of a few ops on special values. Which NaN it is does not count."""
        type = self.rng.choice(list(_DTYPES))
        dtype, bits = _DTYPES[type], f"i{type[1:]}"

        def special():
            number = dtype(self.rng.choice(FLOATS))
            text = f"arith.constant 0x{number.view(f'u{number.itemsize}'):X} : {type}"
            return self.op(text, type, np.full(len(INPUTS), number))

        given = self.op(f"memref.load %{type}[%i] : memref<?x{type}>", type, float_inputs(dtype))
        x = self.rng.choice([given, given, special()])
        for _ in range(self.rng.randint(1, 3)):
            name = self.rng.choice(["add", "sub", "mul", "truediv", "neg"])
            sides = (
                [x]
                if name == "neg"
                else self.rng.sample([x, self.rng.choice([x, special(), special()])], 2)
            )
            text = f"arith.{name.removeprefix('true')}f {', '.join(s.name for s in sides)} : {type}"
            x = self.op(text, type, getattr(operator, name)(*(s.values for s in sides)))
        is_nan = self.op(f"arith.cmpf uno, {x.name}, {x.name} : {type}").name
        pattern = self.op(f"arith.bitcast {x.name} : {type} to {bits}").name
        values = np.where(np.isnan(x.values), 5, x.values.view(f"i{x.values.itemsize}")).tolist()
        return self.op(
            f"arith.select {is_nan}, {self.constant(5, bits).name}, {pattern} : {bits}",
            bits,
            values,
        )

    def view(self):
        """An element, or a size, of the table as seen through a few views."""
        array, name, is_static = table(), "%table", True
        type = "memref<4x6x8xi64>"
        for _ in range(self.rng.randint(2, 4)):
            kind = self.rng.choice(["subview"] * 3 + ["transpose", "cast"])
            if kind == "cast":
                is_static, text = False, f"memref.cast {name}"
            elif kind == "transpose":
                order = self.rng.sample(range(array.ndim), array.ndim)
                dims = (", ".join(f"d{at}" for at in x) for x in (sorted(order), order))
                array, text = (
                    array.transpose(order),
                    "memref.transpose {} ({}) -> ({})".format(name, *dims),
                )
            else:
                array, text = self._subview(array, name, is_static)
            old, type = type, _type_of(array, is_static)
            name = self.op(f"{text} : {old} to {type}").name
        if self.rng.random() < 0.2:
            dim = self.rng.randrange(array.ndim)
            text = f"memref.dim {name}, {self.constant(dim, 'index').name} : {type}"
            return self.op(text, "index", [array.shape[dim]] * len(INPUTS))
        at = [self.rng.randrange(size) for size in array.shape]
        indices = ", ".join(self.constant(x, "index").name for x in at)
        return self.op(
            f"memref.load {name}[{indices}] : {type}", "i64", [int(array[*at])] * len(INPUTS)
        )

    def _subview(self, array, name, is_static):
        def spelled(number):
            if is_static or self.rng.random() < 0.5:
                return str(number)
            return self.op(f"arith.muli %one, {self.constant(number, 'index').name} : index").name

        starts = [self.rng.randrange(min(size, 3)) for size in array.shape]
        steps = [self.rng.choice([1, 1, 2]) for _ in starts]
        array = array[*(slice(x, None, y) for x, y in zip(starts, steps, strict=True))]
        sizes = list(array.shape)
        if array.ndim > 1 and 1 not in sizes and self.rng.random() < 0.4:
            dropped = self.rng.randrange(array.ndim)
            array, sizes[dropped] = array[*[slice(None)] * dropped, 0], 1
        lists = (map(spelled, starts), map(str, sizes), map(spelled, steps))
        return array, f"memref.subview {name}" + " ".join(f"[{', '.join(x)}]" for x in lists)


def table():
    return np.arange(4 * 6 * 8).reshape(4, 6, 8)


def float_inputs(dtype):
    return np.resize(np.array(FLOATS, dtype), len(INPUTS))


def _type_of(array, is_static):
    strides = ", ".join(str(x // array.itemsize) if is_static else "?" for x in array.strides)
    offset = array.flat[0] if is_static else "?"  # Each element holds its own place.
    return f"memref<{'x'.join(map(str, array.shape))}xi64, strided<[{strides}], offset: {offset}>>"


def function(seed):
    """Its text, and the results that it must store."""
    code, out = Code(seed), f"memref<{_SLOTS}x?xi64>"
    kinds = [code.binary, code.resized, code.choice, code.affine, code.loop, code.floats, code.view]
    for _ in range(24):
        code.known.append(code.rng.choices(kinds, [12, 3, 2, 3, 1, 1, 1])[0]())
    results = [code.cast(x, "i64") for x in code.rng.sample(code.known[3:], _SLOTS)]
    for slot, x in enumerate(results):
        code.lines.append(
            f"memref.store {x.name}, %out[{code.constant(slot, 'index').name}, %i] : {out}"
        )
    floats = ", ".join(f"%{type}: memref<?x{type}>" for type in _DTYPES)
    body = "\n".join(code.lines)
    text = f"""func.func @seed{seed}(%one: index, %xs: memref<?xi64>, %ys: memref<?xi64>,
        %table: memref<4x6x8xi64>, {floats}, %out: {out}) {{
      affine.for %i = 0 to {len(INPUTS)} {{
        %x = memref.load %xs[%i] : memref<?xi64>
        %y = memref.load %ys[%i] : memref<?xi64>
        {body}
      }}
      return
    }}
    """
    return text, [x.values for x in results]


def wrong_seeds(seeds, optimize, prepare=str):
    texts, expected = zip(*map(function, seeds), strict=True)
    program = mlirun.compile(prepare("".join(texts)), "cpu", optimize=optimize)
    inputs = np.array(INPUTS), np.array(INPUTS[::-1]), table(), *map(float_inputs, _DTYPES.values())
    out = np.zeros((len(seeds), _SLOTS, len(INPUTS)), np.int64)
    for seed, results in zip(seeds, out, strict=True):
        program[f"seed{seed}"](1, *inputs, results)
    return [seed for seed, x, y in zip(seeds, out.tolist(), expected, strict=True) if x != y]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    options = parser.parse_args()
    faults, end = 0, options.first + options.count
    for start in range(options.first, end, BATCH):
        for optimize in (True, False):
            for seed in wrong_seeds(range(start, min(start + BATCH, end)), optimize):
                faults += 1
                print(f"seed {seed} differs with {optimize=}", flush=True)
    print(f"{options.count} programs, {faults} faults")
    return faults > 0


if __name__ == "__main__":
    sys.exit(main())
