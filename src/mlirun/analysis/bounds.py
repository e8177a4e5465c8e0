"""How large a kernel's indices can be, in terms of what the host knows when it launches."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import product
from math import floor
from typing import NamedTuple, TypeAlias

from mlirun.dialects.gpu.device import MOST_THREADS
from mlirun.dialects.gpu.ids import AXES
from mlirun.dialects.gpu.kernels import known_size, parameters_of
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import constant_of, integer_of

LIMIT = 2**31 - 1

# Beyond this, a factor is more likely to be a hash's than a stride, and no launch would fit.
_LARGEST_FACTOR = 2**24
_MOST_TERMS = 8
_LEVELS = {"thread_id": "block", "block_dim": "block", "block_id": "grid", "grid_dim": "grid"}
_WITHIN_BLOCK = ("gpu.lane_id", "gpu.subgroup_id", "gpu.subgroup_size", "gpu.num_subgroups")


class Quantity(NamedTuple):
    """One axis of the "grid" or "block", a "scalar" argument, or an "extent" of a memref argument.

    Extents are counted as `memref.extract_strided_metadata` gives them.
    """

    kind: str
    position: int
    extent: int = 0


Product: TypeAlias = tuple[Quantity, ...]  # Sorted.
Polynomial: TypeAlias = dict[Product, float]  # No coefficient is negative.


class Bound(NamedTuple):
    """A value is from `-below` to `above`, provided that no quantity is negative."""

    above: Polynomial
    below: Polynomial
    is_loose: bool = False  # It may be far above the truth, as after a division by a variable.

    @property
    def size(self) -> Polynomial:
        return _larger(self.above, self.below)

    @property
    def most(self) -> float | None:
        """The largest value, if that is a number and none is negative."""
        return None if self.below or any(self.above) else self.above.get((), 0)


def _sum(a: Polynomial, b: Polynomial) -> Polynomial:
    return {key: a.get(key, 0) + b.get(key, 0) for key in a | b}


def _larger(a: Polynomial, b: Polynomial) -> Polynomial:
    return {key: max(a.get(key, 0), b.get(key, 0)) for key in a | b}


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for first, second in product(a, b):
        total = _sum(total, {tuple(sorted(first + second)): a[first] * b[second]})
    return total


def _number(value: float) -> Bound:
    return Bound({(): value} if value > 0 else {}, {(): -value} if value < 0 else {})


def _up_to(quantity: Quantity) -> Bound:
    return Bound({(quantity,): 1}, {})


def _combined(how: Callable[[Polynomial, Polynomial], Polynomial], a: Bound, b: Bound) -> Bound:
    return Bound(how(a.above, b.above), how(a.below, b.below), a.is_loose or b.is_loose)


def _negated(a: Bound) -> Bound:
    return Bound(a.below, a.above, a.is_loose)


def _times(a: Bound, b: Bound) -> Bound | None:
    if (a.is_loose and any(b.size)) or (b.is_loose and any(a.size)):
        return None
    by_above = Bound(_product(a.above, b.above), _product(a.below, b.above), a.is_loose)
    by_below = Bound(_product(a.below, b.below), _product(a.above, b.below), b.is_loose)
    return _combined(_larger, by_above, by_below)


def _is_plausible(bound: Bound) -> bool:
    """Whether a large launch could keep it within 32 bits."""
    size = bound.size
    factors = (factor for key, factor in size.items() if key)
    has_square = any(len(set(key)) < len(key) for key in size)
    is_small = max(factors, default=0) <= _LARGEST_FACTOR and sum(size.values()) <= LIMIT
    return is_small and not has_square and len(size) <= _MOST_TERMS


class Bounds:
    """The bounds of one kernel's values, and the `limits` under which those relied on hold."""

    def __init__(self, kernel: Operation) -> None:
        self._kernel = kernel
        self._known: dict[Value, Bound | None] = {}
        self.limits: dict[Product, int] = {}  # Each product, unsigned, must be at most so much.

    def of(self, value: Value) -> Bound | None:
        if value not in self._known:
            bound = self._find(value) if value.type is t.index else None
            self._known[value] = bound if bound and _is_plausible(bound) else None
        return self._known[value]

    def forget(self) -> None:
        """The kernel has changed."""
        self._known.clear()

    def rely_on(self, bounds: list[Bound | None]) -> bool:
        """Make launches prove that the bounds hold and fit an i32; unless one of them is None."""
        if None in bounds:
            return False
        for bound in filter(None, bounds):
            terms = dict(bound.size)
            room = LIMIT - terms.pop((), 0)
            for key, factor in terms.items():
                self._limit(key, floor(room / len(terms) / factor))
        return True

    def _limit(self, key: Product, most: int) -> None:
        """With each factor and partial product checked too, the check cannot overflow."""
        for part in (*((each,) for each in key), *(key[:at] for at in range(2, len(key)))):
            self.limits.setdefault(part, LIMIT)
        self.limits[key] = min(most, self.limits.get(key, LIMIT))

    def of_counter(self, loop: Operation) -> Bound | None:
        """That of a loop's counter, up to the step that ends the loop."""
        counter, step = self.of(loop.body.args[0]), self.of(loop.operands[2])
        bound = counter and step and _combined(_sum, counter, step)
        return bound if bound and _is_plausible(bound) else None

    def _all(self, values: Iterable[Value]) -> list[Bound]:
        """Nothing, unless each has a bound."""
        found = [self.of(value) for value in values]
        return [] if None in found else [each for each in found if each]

    def _either(self, values: Iterable[Value]) -> Bound | None:
        bounds = self._all(values)
        return _combined(_larger, *bounds) if bounds else None

    def _argument(self, value: Value, kind: str, extent: int = 0) -> Bound | None:
        arguments = parameters_of(self._kernel)
        if value not in arguments:
            return None
        return _up_to(Quantity(kind, arguments.index(value), extent))

    def _find(self, value: Value) -> Bound | None:
        op = value.op
        if op is None:
            owner = value.owner
            if owner and owner.name == "scf.for" and value is owner.body.args[0]:
                return self._counter(owner)
            return self._argument(value, "scalar")
        at, (dialect, _, name) = op.results.index(value), op.name.partition(".")
        if (number := integer_of(constant_of(value))) is not None:
            return _number(number)
        if dialect == "gpu" and name in _LEVELS:
            axis, known = AXES.index(op["dimension"]), known_size(self._kernel, _LEVELS[name])
            return _number(known[axis]) if known else _up_to(Quantity(_LEVELS[name], axis))
        if op.name in _WITHIN_BLOCK:
            return _number(MOST_THREADS)
        if op.name == "memref.extract_strided_metadata":
            return self._argument(op.operands[0], "extent", at - 1)
        if op.name == "scf.if":
            return self._either(side.blocks[0].terminator.operands[at] for side in op.regions)
        if op.name == "scf.for":
            return self._either([op.group("inits")[at], op.body.terminator.operands[at]])
        return self._arithmetic(name, op.operands) if dialect == "arith" else None

    def _counter(self, loop: Operation) -> Bound | None:
        bounds = self._all(loop.operands[:2])
        if not bounds or (loop["unsignedCmp"] and any(each.below for each in bounds)):
            return None
        lower, upper = bounds
        self.rely_on([lower])  # The result leaves its quantities out, so check them here.
        return Bound(upper.above, lower.below, upper.is_loose)

    def _arithmetic(self, name: str, operands: list[Value]) -> Bound | None:
        if name in ("index_cast", "index_castui"):
            return self._cast(operands[0], is_signed=name == "index_cast")
        if name in ("select", "minsi", "maxsi", "minui", "maxui"):
            return self._either(operands[-2:])
        if name in ("andi", "remui"):  # The second operand alone bounds these.
            mask = self.of(operands[1])
            if mask and not mask.below:
                return mask
        if len(bounds := self._all(operands)) != 2:
            return None
        (a, b), number = bounds, integer_of(constant_of(operands[1]))
        if name in ("addi", "subi"):
            return _combined(_sum, a, b if name == "addi" else _negated(b))
        if name == "muli":
            return _times(a, b)
        if name in ("shli", "shrsi", "shrui"):
            if b.most is None or b.most > 31 or (name == "shrui" and a.below):
                return None
            if name == "shli":
                return _times(a, _number(2**b.most))
            return _quotient(a, _number(1), 2 ** (number or 0))
        if name in ("ori", "xori"):
            return None if a.below or b.below else _combined(_sum, a, b)
        if name == "remsi":
            return Bound(b.size, b.size if a.below else {}, b.is_loose)
        is_unsigned = name in ("divui", "ceildivui") and not a.below and not b.below
        if is_unsigned or name in ("divsi", "ceildivsi", "floordivsi"):
            return _quotient(a, b, number)
        return None

    def _cast(self, source: Value, is_signed: bool) -> Bound | None:
        width = t.bit_width(source.type)
        if width <= 16:
            return Bound({(): 2**width}, {(): 2**width} if is_signed else {})
        return self._argument(source, "scalar")


def _quotient(a: Bound, b: Bound, divisor: int | None) -> Bound:
    """With room to round either way."""
    if b.below:
        a = Bound(a.size, a.size, a.is_loose)
    share: Polynomial = {(): 1 / abs(divisor or 1)}
    above, below = (_sum(_product(side, share), {(): 1}) for side in (a.above, a.below))
    return Bound(above, below if a.below else {}, a.is_loose or divisor is None)
