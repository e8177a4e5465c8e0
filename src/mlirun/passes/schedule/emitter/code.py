"""A builder that writes formulas as IR, each once and as far out as it can stand."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

from mlirun.builders import emit, launches
from mlirun.builders.memrefs import metadata
from mlirun.dialects.gpu import kernels
from mlirun.dialects.gpu.attributes import WORKGROUP
from mlirun.dialects.memref.patterns import WITHIN
from mlirun.dialects.mlirun import PLAN
from mlirun.dialects.slices import Slice
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, IntegerAttr, StringAttr, number
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.indexing import Atom, Division, Index
from mlirun.passes.schedule.nests import sizes
from mlirun.passes.schedule.nests.model import Access
from mlirun.passes.schedule.nests.sizes import (
    Applied,
    Factors,
    Formula,
    Part,
    Size,
    highest,
    lowest,
)
from mlirun.targets import UNROLL
from mlirun.targets.target import Target

Condition: TypeAlias = Value | bool
Values: TypeAlias = Sequence[Value]

_WORD, _SHORT = 1 << 31, 1 << 16
_MOST_UNROLLED = 32


class _Scope(NamedTuple):
    block: Block
    anchor: Operation | None
    known: dict[Hashable, Any]


class Code(Builder):
    def __init__(self, op: Operation, target: Target) -> None:
        assert op.block is not None
        super().__init__(op.loc, op.block, op)
        self.origin, self.target = op, target
        self._scopes = [_Scope(op.block, op, {})]
        self._levels: dict[Block | None, int] = {}
        self.aligned: set[Access] = set()  # The host has seen that their offsets are.
        self._floor = 0  # The scope of the kernel that is being built.

    @property
    def is_cpu(self) -> bool:
        return self.target.kind == "cpu"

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
            and form.high < _WORD + form.constant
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
        if lift * by < _WORD:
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
        if mnemonic.endswith("ui") and max(map(highest, operands)) < _WORD:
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

    def when(
        self,
        condition: Condition,
        then: Callable[[], Values | None],
        otherwise: Callable[[], Values | None] | None = None,
    ) -> Values:
        if isinstance(condition, Value):
            return emit.if_(self, condition, then, otherwise)
        chosen = then if condition else otherwise
        return (chosen() if chosen else None) or ()

    # Loops and launches

    def loop(
        self,
        lower: Size,
        upper: Size,
        step: Callable[[Size, Values], Values | None],
        carried: Values = (),
        unroll: int = 0,
    ) -> Values:
        """`step(counter, carried)`, from `lower` up to `upper`. It may ask for unrolling."""
        trips = upper - lower
        can_hint = self.target.kind in ("cuda", "cpu", "rocm") and unroll <= _MOST_UNROLLED
        if highest(trips) <= 0 or trips == 1 or (trips == unroll and not can_hint):
            for at in range(highest(trips)):
                carried = step(lower + at, carried) or ()
            return carried
        block = Block([t.index, *types_of(carried)])
        with self.at(block):
            counter = sizes.symbol(block.args[0], max(lowest(lower), 0), highest(upper) - 1)
            self.op("scf.yield", step(counter, block.args[1:]))
        bounds = map(self.value, (lower, upper, 1))
        loop = self.op("scf.for", *bounds, carried, to=types_of(carried), regions=[Region([block])])
        loop.attrs.update({UNROLL: IntegerAttr(unroll)} if unroll else {})
        return loop.results

    def launch(
        self,
        blocks: Size,
        threads: int,
        plan: object,
        kernel: Callable[[Size, Size], object],
        shared: int = 0,
    ) -> None:
        """`kernel(block, thread)`, unless there are no blocks. `shared` is dynamic memory."""

        def start() -> None:
            widest = self.target.most_blocks_in_a_row
            rows = 1 if widest >= _WORD - 1 else sizes.most(sizes.parts(blocks, widest), 1)
            columns = sizes.parts(blocks, rows)
            op = launches.launch(self, [self.value(columns), self.value(rows)], [threads])
            op.attrs[PLAN] = StringAttr(str(plan))
            op.set_group("shared", [self.constant(shared, t.i32)] if shared else [])
            x, y, _, thread = op.body.args[:4]
            op.detach()  # What is hoisted to the host must come first.
            with self.at(op.body, op.body.first):
                self._floor, self.kernel = len(self._scopes) - 1, op
                block = sizes.symbol(x, 0, min(highest(columns), _WORD) - 1)
                block += sizes.symbol(y, 0, highest(rows) - 1) * columns
                exists = True if rows == 1 else self.less(block, blocks)
                if isinstance(exists, Value):
                    block = sizes.symbol(self.value(block), 0, min(highest(blocks), _WORD) - 1)

                def run() -> None:
                    self._floor = len(self._scopes) - 1
                    kernel(block, sizes.symbol(thread, 0, threads - 1))

                self.when(exists, run)
            self._floor = 0
            self.insert(op)

        self.when(self.less(0, blocks), start)

    def fit_together(self, blocks: int) -> None:
        """Limit the kernel's registers, so that a multiprocessor can hold so many blocks."""
        if blocks > 1 and self.target.kind == "cuda":
            self.kernel.attrs["nvvm.minctasm"] = IntegerAttr(blocks, t.i32)

    def barrier(self) -> None:
        self.op("gpu.barrier")

    # Memory

    def shared(self, count: int, element: Type) -> Value:
        """A new buffer in workgroup memory."""
        attrs = self.kernel.attrs
        attrs[kernels.WORKGROUP_COUNT] = IntegerAttr(len(self.kernel.body.args) - 11)
        return self.kernel.body.add_argument(t.MemRefType((count,), element, None, WORKGROUP))

    def carved(self, raw: Value, start: Size, shape: Sequence[int], element: Type) -> Value:
        """A part of a buffer of bytes."""
        type = t.MemRefType(tuple(shape), element, None, WORKGROUP)
        return self.pure("memref.view", raw, self.value(start), to=type)

    def scratch(self, count: Size, element: Type) -> Value:
        """New memory on the device. The caller frees it."""
        type, size = t.MemRefType((None,), element), [self.value(count)]
        if self.is_cpu:
            return self("memref.alloc", size, to=type)
        return self("gpu.alloc", (), size, to=type)

    def free(self, scratch: Value) -> None:
        if self.is_cpu:
            self.op("memref.dealloc", scratch)
        else:
            self.op("gpu.dealloc", (), scratch, to=())

    def view(
        self, memref: Value, offset: Size, shape: Sequence[Size], steps: Sequence[Size]
    ) -> Value:
        """A memref's own elements in another arrangement, counted from its buffer's start."""
        lists = ([offset], shape, steps)
        groups, props = Slice(
            *([x if isinstance(x, int) else self.value(x) for x in each] for each in lists)
        ).spelt()
        (start,), extents, strides = props.values()
        source = t.as_memref(memref.type)
        layout = None if (start, strides) == (0, (1,)) else t.StridedLayout(strides, start)
        type = t.MemRefType(extents, source.element, layout, source.space)
        return self(
            "memref.reinterpret_cast", memref, *groups, to=type, attrs={WITHIN: UNIT}, **props
        )

    def row(self, memref: Value) -> Value:
        """A memref's buffer with one index. No access looks at its length."""
        type = t.as_memref(memref.type)
        if type.rank == 1 and type.layout is None:
            return memref
        scope = self._scopes[self._floor]
        if (memref, "row") not in scope.known:
            with Builder.at(self, scope.block, scope.anchor):
                length = sizes.symbol(self.constant(sizes.HIGHEST))
                scope.known[memref, "row"] = self.view(memref, 0, [length], [1])
        row: Value = scope.known[memref, "row"]
        return row

    def address(self, memref: Value) -> Size:
        return sizes.symbol(self.pure("mlirun.address_of", memref))
