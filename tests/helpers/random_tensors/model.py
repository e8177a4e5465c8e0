"""What a random program prints, by NumPy. Every update copies, so nothing can be done in place."""

import numpy as np

from mlirun.dialects.slices import Slice
from mlirun.ir.affine import value_of
from mlirun.ir.symbols import SymbolTable

from helpers import oracle


def _changed(array, place, value):
    copy = array.copy()
    copy[place] = np.reshape(value, copy[place].shape)
    return copy


def _wrapped(number):
    return (int(number) + 2**31) % 2**32 - 2**31


def _sized(type, dynamic):
    given = iter(dynamic)
    return [next(given) if size is None else size for size in type.shape]


def _constant(op):
    value, type = op["value"], op.result.type
    if hasattr(type, "shape"):
        return np.reshape(list(map(_wrapped, value.patterns())), type.shape)
    return _wrapped(value.value)


def _read(op, source, *rest):
    *outer, start, padding = rest
    return np.append(source[tuple(outer)][start:], [padding] * 2)[:2]


def _write(op, vector, dest, *place):
    *outer, start = place
    return _changed(dest, (*outer, slice(start, start + 2)), vector[: dest.shape[-1] - start])


# The ops with one result and no region that needs running.
_FUNCTIONS = {
    "arith.constant": _constant,
    "arith.addi": lambda op, a, b: _wrapped(int(a) + int(b)),
    "arith.subi": lambda op, a, b: _wrapped(int(a) - int(b)),
    "arith.muli": lambda op, a, b: _wrapped(int(a) * int(b)),
    "arith.remui": lambda op, a, b: a % b,
    "arith.index_castui": lambda op, a: int(a) % 2**32,
    "arith.cmpi": lambda op, a, b: {"eq": a == b, "ult": a < b}[op["predicate"]],
    "arith.select": lambda op, condition, a, b: a if condition else b,
    "tensor.empty": lambda op, *sizes: np.full(_sized(op.result.type, sizes), 12345),
    "tensor.cast": lambda op, a: a,
    "tensor.from_elements": lambda op, *elements: np.reshape(elements, op.result.type.shape),
    "tensor.extract": lambda op, a, *place: a[place],
    "tensor.insert": lambda op, value, a, *place: _changed(a, place, value),
    "tensor.collapse_shape": lambda op, a: a.reshape(-1),
    "tensor.expand_shape": lambda op, a: a.reshape(op.result.type.shape),
    "tensor.concat": lambda op, *parts: np.concatenate(parts),
    "linalg.fill": lambda op, value, a: np.full(a.shape, value),
    "linalg.matmul": lambda op, a, b, c: (a @ b + c).astype(np.int32).astype(np.int64),
    "vector.transfer_read": _read,
    "vector.transfer_write": _write,
}


class _Model:
    """Each other op is the method of its name."""

    def __init__(self, text):
        self.symbols, self.values, self.lines = SymbolTable(oracle.read(text)), {}, []

    def of(self, values):
        return [x if isinstance(x, int) else self.values[x] for x in values]

    def run(self, block, arguments=()):
        """The values that leave the block's region."""
        self.values.update(zip(block.args, arguments, strict=True))
        *ops, last = block.ops()
        for op in ops:
            operands = self.of(op.operands)
            if op.name in _FUNCTIONS:
                results = [_FUNCTIONS[op.name](op, *operands)]
            else:
                results = getattr(self, op.name.partition(".")[2])(op, *operands)
            self.values.update(zip(op.results, results, strict=True))
        if last.name == "cf.cond_br":
            (condition,), *sides = map(self.of, last.groups())
            return self.run(last.successors[not condition], sides[not condition])
        passed = self.of(last.operands)
        return self.run(last.successors[0], passed) if last.successors else passed

    def place(self, op):
        bounds = zip(*map(self.of, Slice.of(op)), strict=True)
        return tuple(slice(start, start + size * step, step) for start, size, step in bounds)

    def extract_slice(self, op, whole, *_):
        return [whole[self.place(op)].squeeze()]

    def insert_slice(self, op, part, whole, *_):
        return [_changed(whole, self.place(op), part)]

    def pad(self, op, source):
        [value] = self.run(op.body, [0])
        return [np.pad(source, (*op["static_low"], *op["static_high"]), constant_values=value)]

    def generic(self, op, *arrays):
        result = arrays[-1].copy()
        for point in np.ndindex(result.shape):
            places = (tuple(value_of(x, point) for x in map.results) for map in op["indexing_maps"])
            [result[point]] = self.run(
                op.body, [a[at] for a, at in zip(arrays, places, strict=True)]
            )
        return [result]

    def print(self, op, *number):
        self.lines.append(f"{number[0]}\n" if number else op["stringLiteral"])
        return []

    def call(self, op, *arguments):
        return self.run(self.symbols.get(op["callee"]).body, arguments)

    def if_(self, op, condition):
        return self.run(op.regions[not condition].blocks[0])

    def for_(self, op, start, end, step, *carried):
        for counter in range(start, end, step):
            carried = self.run(op.body, [counter, *carried])
        return carried

    def while_(self, op, *carried):
        while True:
            goes_on, *passed = self.run(op.regions[0].blocks[0], carried)
            if not goes_on:
                return passed
            carried = self.run(op.regions[1].blocks[0], passed)

    def forall(self, op, shared):
        result, [insert] = shared, op.body.terminator.body.ops()
        for row in range(len(shared)):
            self.run(op.body, [row, shared])
            result = _changed(result, self.place(insert), self.values[insert.operands[0]])
        return [result]

    def __getattr__(self, keyword):
        return object.__getattribute__(self, f"{keyword}_")


def printed(text):
    model = _Model(text)
    model.run(model.symbols.get("main").body)
    return "".join(model.lines)
