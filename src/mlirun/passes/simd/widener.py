"""Rewriting the code of one thread as that of a gang."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from mlirun.builders import emit
from mlirun.builders.atomics import update_atomically
from mlirun.builders.combiners import combine
from mlirun.ir import types as t
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.effects import only_loads
from mlirun.passes.simd import Unfit, ramps, shuffles
from mlirun.passes.simd.gang import Gang, Lanes, Ramp
from mlirun.passes.simd.memory import Place
from mlirun.passes.simd.varying import SUBGROUP_OPS, is_plain_buffer

_MOST_REPEATED_OPS = 600  # Guarded code is written twice: for a whole gang, and with a mask.
_MOST_PRIVATE_BYTES = 1 << 16  # They lie on the stack.

_Test = Callable[[list[Lanes]], list[Lanes]]  # Carried values to a condition and those passed on.
_Step = Callable[[list[Lanes]], list[Lanes]]


class Widener:
    """`varying` has every value that may differ between lanes. Raises `Unfit`."""

    def __init__(self, g: Gang, varying: set[Value]) -> None:
        self.g, self.varying = g, varying
        self.values: dict[Value, Lanes] = {}
        self._private: dict[Value, Value] = {}
        self.gathering: set[Operation] = set()  # The accesses that are not contiguous.
        self._spare_ops, self._spare_bytes = _MOST_REPEATED_OPS, _MOST_PRIVATE_BYTES
        self._rules: dict[str, Callable[[Operation], Sequence[Lanes]]] = {
            "scf.if": self._if,
            "scf.for": self._for,
            "scf.while": self._while,
            "memref.alloca": self._alloca,
            "memref.load": lambda op: [self._place(op).load()],
            "memref.store": self._store,
            "memref.atomic_rmw": self._atomic,
            "gpu.shuffle": lambda op: shuffles.shuffle(g, op["mode"], *self._operands(op)),
            "mlirun.read_lane": lambda op: [shuffles.read_lane(g, *self._operands(op)[:2])],
            "mlirun.active_lanes": lambda op: [Lanes.exact(g.bits(g.mask))],
        }

    def __getitem__(self, value: Value) -> Lanes:
        return self.values.get(value) or Lanes.exact(value)

    def _operands(self, op: Operation) -> list[Lanes]:
        return [self[value] for value in op.operands]

    def run(self, block: Block, arguments: Sequence[Lanes] = ()) -> list[Lanes]:
        """Build a block's ops, and give what its terminator passes on."""
        self.values.update(zip(block.args, arguments, strict=True))
        *ops, exit = block.ops()
        for op in ops:
            self.g.loc = op.loc
            self.values.update(zip(op.results, self._widened(op), strict=True))
        return self._operands(exit)

    def _widened(self, op: Operation) -> Sequence[Lanes]:
        g, operands = self.g, self._operands(op)
        is_uniform = all(x.uniform for x in operands) and self._private.keys().isdisjoint(
            op.operands
        )
        is_harmless = op.has("pure") or only_loads(op) or op.name == "memref.store"
        if is_uniform and is_harmless and not op.regions:
            scalars = {
                old: new.uniform or old for old, new in zip(op.operands, operands, strict=True)
            }
            return list(map(Lanes.exact, g.insert(op.clone(scalars)).results))
        if op.name in self._rules:
            return self._rules[op.name](op)
        if op.name.startswith(("arith.", "math.")) and len(op.results) == 1:
            return [ramps.apply(g, op.name, operands, op.result.type, **op.props)]
        return self._lane_by_lane(op)

    def _lane_by_lane(self, op: Operation) -> list[Lanes]:
        g, inner = self.g, op.walk()
        if any(each.name in SUBGROUP_OPS for each in inner):
            raise Unfit
        used = dict.fromkeys(x for each in inner for x in each.operands if not op.defines(x))
        readers = {value: g.reader(self[value]) for value in used}

        def one(lane: Value, *gathered: Value) -> list[Value]:
            results = g.insert(op.clone({x: read(lane) for x, read in readers.items()})).results
            return [
                g("vector.insert", result, vector, [lane], to=vector.type, static_position=(None,))
                for result, vector in zip(results, gathered, strict=True)
            ]

        return list(map(Lanes.of, g.each_lane(one, [g.zeros(x.type) for x in op.results])))

    # Memory

    def _alloca(self, op: Operation) -> list[Lanes]:
        """The lanes' copies of each element lie side by side."""
        if not is_plain_buffer(op):
            raise Unfit
        type = t.as_memref(op.result.type)
        together = t.MemRefType((*type.shape, self.g.width), type.element, None, type.space)
        self._spare_bytes -= (together.count or 0) * t.byte_size(type.element)
        if self._spare_bytes < 0:
            raise Unfit
        self._private[op.result] = self.g("memref.alloca", to=together, alignment=64)
        return [Lanes.exact(self._private[op.result])]

    def _place(self, op: Operation) -> Place:
        memref, indices = self[op.operand("memref")].uniform, [self[x] for x in op.group("indices")]
        if memref is None or t.as_memref(memref.type).strided is None:
            raise Unfit
        if op.operand("memref") in self._private:
            indices.append(Lanes.exact(emit.constant(self.g, 0), 1))
        place = Place(self.g, op, memref, indices)
        if place.ramp is None:
            self.gathering.add(op)
        return place

    def _store(self, op: Operation) -> list[Lanes]:
        self._place(op).store(self[op.operands[0]])
        return []

    def _atomic(self, op: Operation) -> list[Lanes]:
        """Lanes that update one element do so in turn, within a single atomic step."""
        g, place = self.g, [self[x].uniform for x in op.operands[1:]]
        if op.result.users or None in place:
            return self._lane_by_lane(op)
        read = g.reader(self[op.operands[0]])

        def step(lane: Value, total: Value) -> list[Value]:
            return [combine(g, op["kind"], total, read(lane))]

        model = op.clone(dict(zip(op.operands[1:], filter(None, place), strict=True)))
        old = update_atomically(g, model, lambda found: g.each_lane(step, [found])[0])
        model.erase()
        return [Lanes.exact(old)]

    # Branches

    def _if(self, op: Operation) -> list[Lanes]:
        g, condition = self.g, self[op.operands[0]]
        flag = Lanes.exact(emit.constant(g, 0, t.i1))
        outer = _Crossing(self, op.results, [flag if x.type is t.i1 else None for x in op.results])
        inner = _Crossing(self, op.results, [None] * len(op.results))

        def side(at: int, mask: Value | None, crossing: _Crossing) -> list[Value]:
            g.mask, blocks = mask, op.regions[at].blocks
            return crossing.pack(self.run(blocks[0])) if blocks else []

        def together(choice: Value) -> list[Value]:
            return emit.if_(g, choice, *(partial(side, at, g.mask, outer) for at in (0, 1)))

        def masked(at: int, choices: Value) -> list[Value]:
            if not any(block.first is not block.last for block in op.regions[at].blocks):
                return side(at, g.mask, inner)
            mask = g.within(emit.arith(g, "xori", choices, 1) if at else choices)
            zeros = [g.zeros(each.type) for each in op.results]
            return emit.if_(g, g.any(mask), partial(side, at, mask, inner), lambda: zeros)

        def apart() -> list[Value]:
            choices = g.vector(condition)
            pairs = zip(masked(0, choices), masked(1, choices), strict=True)
            return outer.pack([Lanes.of(emit.select(g, choices, *pair)) for pair in pairs])

        ramp = condition.ramp
        if ramp and ramp.holds is None:
            results = together(ramp.base)
        elif ramp and ramp.holds and g.mask is None and self._may_repeat(op):
            results = emit.if_(g, ramp.holds, partial(together, ramp.base), apart)
        else:
            results = apart()
        return outer.unpack(iter(results))

    def _may_repeat(self, op: Operation) -> bool:
        size = len(op.walk())
        if size > self._spare_ops:
            return False
        self._spare_ops -= size
        return True

    # Loops

    def _for(self, op: Operation) -> list[Lanes]:
        g, (lower, upper, step, *inits) = self.g, self._operands(op)
        if lower.uniform and upper.uniform and step.uniform:
            crossing = _Crossing(self, op.body.args[1:], inits)
            packed = crossing.pack(inits)
            body = Block(types_of([lower.uniform, *packed]))
            with g.at(body):
                arguments = [Lanes.exact(body.args[0]), *crossing.unpack(iter(body.args[1:]))]
                g.op("scf.yield", crossing.pack(self.run(op.body, arguments)))
            bounds, regions = (lower.uniform, upper.uniform, step.uniform), [Region([body])]
            loop = g.op(
                "scf.for", *bounds, packed, to=types_of(packed), regions=regions, **op.props
            )
            return crossing.unpack(iter(loop.results))

        def test(carried: list[Lanes]) -> list[Lanes]:
            predicate = "ult" if op["unsignedCmp"] else "slt"
            goes_on = ramps.apply(g, "arith.cmpi", [carried[0], upper], t.i1, predicate=predicate)
            return [goes_on, *carried]

        def advance(carried: list[Lanes]) -> list[Lanes]:
            following = self.run(op.body, carried)
            return [ramps.apply(g, "arith.addi", [carried[0], step], step.type), *following]

        return self._loop(op.body.args, op.body.args, [lower, *inits], test, advance, True)[1:]

    def _while(self, op: Operation) -> list[Lanes]:
        before, after = (region.blocks[0] for region in op.regions)
        test, advance = partial(self.run, before), partial(self.run, after)
        diverges = before.terminator.operands[0] in self.varying
        return self._loop(before.args, after.args, self._operands(op), test, advance, diverges)

    def _loop(
        self,
        tested: Sequence[Value],
        passed: Sequence[Value],
        inits: list[Lanes],
        test: _Test,
        advance: _Step,
        diverges: bool,
    ) -> list[Lanes]:
        """If it `diverges`, it also carries a mask, and the values with which lanes have left."""
        g, entering = self.g, _Crossing(self, tested, inits)
        extra: list[Value] = []
        if diverges:
            extra = [
                g.mask or emit.constant(g, 1, g.wide(t.i1)),
                *(g.zeros(x.type) for x in passed),
            ]
        start, count = extra + entering.pack(inits), len(extra)
        before = Block(types_of(start))
        with g.at(before):
            g.mask = before.args[0] if diverges else g.mask
            condition, *values = test(entering.unpack(iter(before.args[count:])))
            leaving, goes_on = _Crossing(self, passed, values), condition.uniform
            if diverges:
                pairs = zip(values, before.args[1:count], strict=True)
                latest = [emit.select(g, before.args[0], g.vector(new), old) for new, old in pairs]
                extra = [g.within(g.vector(condition)), *latest]
                goes_on = g.any(extra[0])
            onward = extra + leaving.pack(values)
            g.op("scf.condition", goes_on, onward)
        after = Block(types_of(onward))
        with g.at(after):
            g.mask = after.args[0] if diverges else g.mask
            again = entering.pack(advance(leaving.unpack(iter(after.args[count:]))))
            g.op("scf.yield", after.args[:count] + again)
        regions = [Region([before]), Region([after])]
        results = g.op("scf.while", start, to=types_of(onward), regions=regions).results
        return list(map(Lanes.of, results[1:count])) if diverges else leaving.unpack(iter(results))


class _Crossing:
    """How values pass into or out of a region: as a scalar, or a vector and perhaps a ramp.

    A value that starts as a ramp, by `models`, is expected to remain one of the same stride.
    """

    def __init__(
        self, widener: Widener, values: Sequence[Value], models: Sequence[Lanes | None]
    ) -> None:
        self.g = widener.g
        self.varies = [value in widener.varying for value in values]
        self.strides = [
            x.ramp.stride if x and x.ramp and not t.is_float_like(x.type) else None for x in models
        ]

    def pack(self, values: Sequence[Lanes]) -> list[Value]:
        g, packed = self.g, []
        for lanes, varies, stride in zip(values, self.varies, self.strides, strict=True):
            if not varies:
                assert lanes.uniform is not None
                packed.append(lanes.uniform)
                continue
            packed.append(g.vector(lanes))
            if lanes.ramp and lanes.ramp.stride == stride:
                packed += [lanes.ramp.base, lanes.ramp.holds or emit.constant(g, 1, t.i1)]
            elif stride is not None:
                packed += [emit.constant(g, 0, lanes.type), emit.constant(g, 0, t.i1)]
        return packed

    def unpack(self, packed: Iterator[Value]) -> list[Lanes]:
        values = []
        for varies, stride in zip(self.varies, self.strides, strict=True):
            first = next(packed)
            if varies:
                ramp = None if stride is None else Ramp(next(packed), stride, next(packed))
                values.append(Lanes.of(first, ramp))
            else:
                values.append(Lanes.exact(first))
        return values
