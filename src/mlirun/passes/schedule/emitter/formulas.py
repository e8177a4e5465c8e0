"""A builder that writes formulas as IR, each once and as far out as it can stand."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

from mlirun.builders import emit
from mlirun.builders.memrefs import metadata
from mlirun.ir import types as t
from mlirun.ir.attributes import number
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.indexing import Atom, Division, Index
from mlirun.passes.schedule.nests import sizes
from mlirun.passes.schedule.nests.sizes import (
    Applied,
    Factors,
    Formula,
    Part,
    Size,
    highest,
    lowest,
)
from mlirun.targets.target import Target

Condition: TypeAlias = Value | bool

WORD, _SHORT = 1 << 31, 1 << 16


class _Scope(NamedTuple):
    block: Block
    anchor: Operation | None
    known: dict[Hashable, Any]


class FormulaBuilder(Builder):
    def __init__(self, op: Operation, target: Target) -> None:
        assert op.block is not None
        super().__init__(op.loc, op.block, op)
        self.origin, self.target = op, target
        self._scopes = [_Scope(op.block, op, {})]
        self._levels: dict[Block | None, int] = {}
        self._floor = 0  # The scope of the kernel that is being built.

    @contextmanager
    def at(self, block: Block, anchor: Operation | None = None) -> Iterator[None]:
        """Enter a region of an op that is placed afterwards."""
        self._levels[block] = len(self._scopes)
        self._scopes.append(_Scope(block, anchor, {}))
        with super().at(block, anchor):
            yield
        self._scopes.pop()

    def recall(self, key: Hashable) -> Any:
        """What was remembered in this region or around it."""
        for scope in self._scopes[::-1]:
            if key in scope.known:
                return scope.known[key]
        return None

    def remember(self, key: Hashable, value: Any) -> None:
        self._scopes[-1].known[key] = value

    def pure(self, name: str, *operands: Value, on_host: bool = False, **options: Any) -> Value:
        """With `on_host`, it may even leave the kernel."""
        key = name, operands, *options.items()
        found: Value | None = self.recall(key)
        if found is None:
            levels = (self._levels.get(each.home, 0) for each in operands)
            scope = self._scopes[max([0 if on_host else self._floor, *levels])]
            b = Builder(self.loc, scope.block, scope.anchor)
            found = scope.known[key] = b(name, *operands, **options)
        return found

    def constant(self, value: float, type: Type = t.index) -> Value:
        return self.pure("arith.constant", on_host=True, value=number(value, type))

    # Formulas

    def value(self, size: Size, on_host: bool = False) -> Value:
        return self.constant(size) if isinstance(size, int) else self._sum(size.form, on_host)

    def _sum(self, form: Index, on_host: bool) -> Value:
        """The constant comes last, where it can become part of an address."""
        # LLVM finds out by itself where 32 bits will do, and a shader's compiler does not.
        is_short = (
            all(x.low >= 0 and by > 0 for x, by in form.terms.items())
            and form.high < WORD + form.constant
        )
        in_words = (
            is_short and len(form.terms) > 1 and self._floor > 0 and self.target.kind == "vulkan"
        )
        type = t.i32 if in_words else t.index
        terms = [self._term(atom, factor, type, on_host) for atom, factor in form.terms.items()]
        terms.sort(key=lambda term: self._levels.get(term.home, 0))
        add = partial(self.pure, "arith.addi", on_host=on_host)
        if in_words:
            terms = [
                self.pure("arith.index_castui", reduce(add, terms), to=t.index, on_host=on_host)
            ]
        terms += [self.constant(form.constant)] if form.constant or not terms else []
        return reduce(add, terms)

    def _term(self, atom: Atom, factor: int, type: Type, on_host: bool) -> Value:
        value = self._atom(atom, on_host)
        if type is not t.index:
            value = self.pure("arith.index_castui", value, to=type, on_host=on_host)
        if factor == 1:
            return value
        return self.pure("arith.muli", value, self.constant(factor, type), on_host=on_host)

    def _atom(self, atom: Atom, on_host: bool) -> Value:
        value: Value | None = self.recall((atom, on_host))
        if value is None:
            value = self._new_atom(atom, on_host)
            is_passed = not on_host and self._levels.get(value.home, 0) < self._floor
            if is_passed and atom.low >= 0 and atom.high < _SHORT:  # Tell the kernel of its range.
                value = self.pure(
                    "arith.andi", value, self.constant(2 ** atom.high.bit_length() - 1)
                )
            self._scopes[self._levels.get(value.home, 0)].known[atom, on_host] = value
        return value

    def _new_atom(self, atom: Atom, on_host: bool) -> Value:
        name = atom.name
        if isinstance(atom, Division):
            return self._division(atom)
        if isinstance(name, Factors):
            values = sorted(
                (self._atom(each, on_host) for each in name),
                key=lambda value: self._levels.get(value.home, 0),
            )
            return reduce(lambda x, y: self.pure("arith.muli", x, y, on_host=on_host), values)
        if isinstance(name, Part):
            return self._part(name)
        if isinstance(name, Applied):
            return self._applied(name.mnemonic, *name.operands)
        assert isinstance(name, Value)
        return name

    def _division(self, division: Division) -> Value:
        form, by = division.of, division.by
        lift = -(form.low // by) if form.low < 0 else 0  # Whole steps that make it positive.
        if lift * by < WORD:
            mnemonic = "remui" if division.is_remainder else "divui"
            value = self._applied(mnemonic, sizes.of(form + lift * by), by)
            return value if division.is_remainder else self.value(sizes.symbol(value) - lift, True)
        quotient = self._applied("floordivsi", sizes.of(form), by)
        if not division.is_remainder:
            return quotient
        return self.value(sizes.of(form) - sizes.symbol(quotient) * by, on_host=True)

    def _applied(self, mnemonic: str, *operands: Size) -> Value:
        values = [self.value(each, on_host=True) for each in operands]
        if mnemonic == "power_of_two":
            last = self.value(operands[0] * 2 - 1, on_host=True)
            wide = self.pure("arith.index_castui", last, to=t.i64, on_host=True)
            zeros = self.pure("math.ctlz", wide, on_host=True)
            power = self.pure("arith.shrui", self.constant(-1 << 63, t.i64), zeros, on_host=True)
            return self.pure("arith.index_castui", power, to=t.index, on_host=True)
        by = operands[1]
        if mnemonic == "remui" and sizes.is_power_of_two(by):
            return self.pure("arith.andi", values[0], self.value(by - 1, True), on_host=True)
        if mnemonic == "divui" and sizes.is_power_of_two(by):
            return self.pure("arith.shrui", values[0], self._logarithm(by), on_host=True)
        if mnemonic.endswith("ui") and max(map(highest, operands)) < WORD:
            words = (self.pure("arith.index_castui", x, to=t.i32, on_host=True) for x in values)
            result = self.pure(f"arith.{mnemonic}", *words, on_host=True)
            return self.pure("arith.index_castui", result, to=t.index, on_host=True)
        return self.pure(f"arith.{mnemonic}", *values, on_host=True)

    def _logarithm(self, power: Size) -> Value:
        if isinstance(power, int):
            return self.constant(power.bit_length() - 1)
        wide = self.pure("arith.index_castui", self.value(power, True), to=t.i64, on_host=True)
        zeros = self.pure("math.cttz", wide, on_host=True)
        return self.pure("arith.index_castui", zeros, to=t.index, on_host=True)

    def _part(self, part: Part) -> Value:
        memref, position = part
        if 0 < position <= t.as_memref(memref.type).rank:
            return self.pure("memref.dim", memref, self.constant(position - 1), on_host=True)
        scope = self._scopes[self._levels.get(memref.home, 0)]
        if (memref, Part) not in scope.known:
            b = Builder(self.loc, scope.block, scope.anchor)
            found = metadata(b, self.origin, memref)
            scope.known[memref, Part] = [found.offset, *found.sizes, *found.strides]
        return emit.constant(self, scope.known[memref, Part][position])

    # Conditions

    def less(self, first: Size, second: Size) -> Condition:
        if highest(first - second) < 0 or lowest(first - second) >= 0:
            return highest(first - second) < 0
        if isinstance(first, Formula) and highest(first) < _SHORT and lowest(second) >= 0:
            second = sizes.least(second, highest(first) + 1)  # Then 32 bits will do.
        return self.pure("arith.cmpi", self.value(first), self.value(second), predicate="slt")

    def within(self, number: Size, limit: int) -> Condition:
        """Whether it lies from 0 up to a limit."""
        if lowest(number) >= 0 or highest(number) < 0:
            return highest(number) >= 0 and self.less(number, limit)
        sides = [self.value(number), self.constant(limit)]
        if max(-lowest(number), highest(number), limit) < WORD:
            sides = [self.pure("arith.index_cast", each, to=t.i32) for each in sides]
        return self.pure("arith.cmpi", *sides, predicate="ult")

    def flag(self, condition: Condition) -> Value:
        return condition if isinstance(condition, Value) else self.constant(condition, t.i1)

    def equal(self, first: Size, second: Size) -> Condition:
        if not lowest(first - second) <= 0 <= highest(first - second) or first == second:
            return first == second
        return self.pure("arith.cmpi", self.value(first), self.value(second), predicate="eq")

    def all(self, conditions: Iterable[Condition]) -> Condition:
        listed = list(dict.fromkeys(conditions))
        values = [each for each in listed if isinstance(each, Value)]
        if False in listed or not values:
            return False not in listed
        values.sort(key=lambda value: self._levels.get(value.home, 0))
        return reduce(lambda x, y: self.pure("arith.andi", x, y), values)
