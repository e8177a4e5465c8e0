"""Turning any control-flow graph into `scf.if` and `scf.while`.

No code is duplicated, and paths join as early as they can, so a barrier or shuffle behind a
branch is reached by all threads together. Where nesting alone cannot say which block comes next,
a number says it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeAlias

from mlirun.builders import emit
from mlirun.builders.blocks import move_body
from mlirun.dialects.cf import case_values
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.cfg import components, edges, predecessors, reverse_postorder, successors
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.folding import constant_of, integer_of
from mlirun.passes.manager.base import Context, Pass

_BRANCHES = ("cf.br", "cf.cond_br", "cf.switch")
_OWNERS = ("func.func", "gpu.func", "gpu.launch", "gpu.all_reduce", "scf.execute_region")
_DEEPEST = 32  # A long chain of early exits would otherwise nest as deep as it is long.

Bindings: TypeAlias = dict[Value, Value]
Part: TypeAlias = list[Block]  # One block, or the blocks of a loop.


class Structurize(Pass):
    """Replace cf branches and scf.execute_region with scf.if and scf.while."""

    name = "lift-cf-to-scf"

    def run(self, op: Operation, context: Context) -> None:
        structurize(op)


def structurize(root: Operation) -> None:
    """Afterwards every region that branched by `cf` ops has one block."""
    for op in reversed(root.walk()):
        for region in op.regions:
            ends = [block.last.name for block in region.blocks if block.last]
            if op.name in _OWNERS and (ends[1:] or "ub.unreachable" in ends):
                try:
                    _Structurizer(op, region).run()
                except RecursionError:
                    raise op.error("has branches that are nested too deeply") from None
        if op.name == "scf.execute_region":
            op.replace_with(move_body(Builder.before(op), op.body))


class _Flow(NamedTuple):
    """Where control may go next, and what the values that each such block uses now stand for."""

    targets: dict[Block, Bindings]
    choice: Value | None = None  # The number of the block, if there are several.

    def only(self, keep: Callable[[Block], bool]) -> _Flow:
        targets = {block: values for block, values in self.targets.items() if keep(block)}
        return _Flow(targets, self.choice if len(targets) > 1 else None)


def _is_inside(value: Value, block: Block) -> bool:
    home = value.home
    while home is not None and home is not block:
        home = home.parent.block if home.parent else None
    return home is block


class _Structurizer:
    def __init__(self, op: Operation, region: Region) -> None:
        self.region = region
        self.blocks = reverse_postorder(region.blocks[:1])
        self.exit_name = op.definition.ends_with or "scf.yield"
        function_type = op.props.get("function_type")
        yields = () if op.name == "gpu.launch" else types_of(op.results)
        self.exit = Block(function_type.results if function_type else yields)
        self.exit_loc = self.blocks[-1].terminator.loc
        self.numbers = {block: at for at, block in enumerate([*self.blocks, self.exit])}
        self.following = {block: list(successors(block)) for block in self.blocks}
        self.live = self._live_values()
        self.b = Builder(op.loc, Block())
        self.depth = 0
        self.headers: set[Block] = set()  # Of the loops that have been entered.

    def run(self) -> None:
        entry, b = self.blocks[0], self.b
        old = [
            op for block in self.region.blocks if block not in self.numbers for op in block.ops()
        ]
        old += [block.terminator for block in self.blocks]
        b.block, b.anchor = entry, entry.terminator
        flow = self._sequence(self._parts(self.blocks[1:], ()), self._leave(entry, {}))
        b.loc = self.exit_loc
        results = flow.targets.get(self.exit, {})
        b.op(self.exit_name, [self._or_poison(results.get(x), x.type) for x in self.exit.args])
        for op in old:
            op.erase()
        self.region.blocks = [entry]

    def _live_values(self) -> dict[Block, list[Value]]:
        """For each block, its arguments and the values from other blocks that it may lead to."""
        live = {block: dict.fromkeys(block.args) for block in [*self.blocks[1:], self.exit]}
        before = predecessors(self.blocks)
        for block in self.blocks[1:]:
            for value in [v for op in block.ops() for each in op.walk() for v in each.operands]:
                pending = [block] if value.home in live else []
                while pending:
                    user = pending.pop()
                    if user is not value.home and value not in live[user]:
                        live[user][value] = None
                        pending += before[user]
        return {block: list(values) for block, values in live.items()}

    def _parts(self, blocks: Sequence[Block], headers: Collection[Block]) -> list[Part]:
        """The strongly connected parts in topological order, without the edges into `headers`."""
        for block in blocks:
            self.following[block] = [b for b in self.following[block] if b not in headers]
        return components(blocks, self.following.__getitem__)

    # Values

    def _or_poison(self, value: Value | None, type: Type) -> Value:
        return value or self.b("ub.poison", to=type)

    def _number(self, block: Block) -> Value:
        return emit.constant(self.b, self.numbers[block], t.i32)

    def _choice(self, flow: _Flow) -> Value:
        return flow.choice or self._number(next(iter(flow.targets), self.exit))

    def _goes_to(self, flow: _Flow, blocks: Collection[Block]) -> Value:
        chosen = [block for block in flow.targets if block in blocks]
        if flow.choice is None or not chosen:
            return emit.constant(self.b, bool(chosen), t.i1)
        if (select := flow.choice.made_by("arith.select")) and len(chosen) == 1:
            sides = [integer_of(constant_of(side)) for side in select.operands[1:]]
            if None not in sides:
                is_first = sides[0] == self.numbers[chosen[0]]
                condition = select.operands[0]
                return condition if is_first else emit.arith(self.b, "xori", condition, 1)
        tests = [emit.compare(self.b, "eq", flow.choice, self.numbers[each]) for each in chosen]
        return emit.any_of(self.b, tests)

    # Code

    def _sequence(self, ordered: list[Part], flow: _Flow) -> _Flow:
        parts, within = deque(ordered), {block for part in ordered for block in part}
        self.depth += 1
        while parts:
            first = parts[0]
            if any(block not in first for block in flow.targets):
                flow = self._selection(parts, within, flow)
                continue
            within.difference_update(parts.popleft())
            if first[1:] or first[0] in self.following[first[0]]:
                flow = self._loop(first, flow)
            else:
                flow = self._block(first[0], flow.targets[first[0]])
        self.depth -= 1
        return flow

    def _take_sides(
        self, parts: deque[Part], within: set[Block], starts: list[_Flow]
    ) -> list[list[Part]]:
        """Take out of `parts` those that only one side reaches, and look no further than that."""
        # A loop's headers stay side by side, since a branch to one ends the iteration.
        if self.depth > _DEEPEST and parts[0][0] not in self.headers:
            return [[parts.popleft()], []]  # From here on, one `if` follows another.
        sides = {x: {at} for at, start in enumerate(starts) for x in start.targets if x in within}
        undecided = set(sides)
        own: list[list[Part]] = [[], []]
        shared: list[Part] = []
        while undecided:
            part = parts.popleft()
            undecided.difference_update(part)
            reaching = {side for block in part for side in sides.get(block, ())}
            (own[min(reaching)] if len(reaching) == 1 else shared).append(part)
            for block in ({x for each in part for x in self.following[each]} & within) - set(part):
                sides[block] = sides.get(block, set()) | reaching
                (undecided.add if len(sides[block]) == 1 else undecided.discard)(block)
        parts.extendleft(reversed(shared))
        return own

    def _block(self, block: Block, bindings: Bindings) -> _Flow:
        for op in block.ops()[:-1]:
            for each in op.walk():
                each.remap_operands(bindings)
            self.b.insert(op)
        return self._leave(block, bindings)

    def _leave(self, block: Block, bindings: Bindings) -> _Flow:
        b, branch = self.b, block.terminator
        b.loc = branch.loc

        def now(value: Value) -> Value:
            return bindings.get(value, value)

        def arrive(target: Block, passed: Sequence[Value]) -> Bindings:
            arguments = dict(zip(target.args, passed, strict=True))
            return {value: now(arguments.get(value, value)) for value in self.live[target]}

        if branch.name == "ub.unreachable":
            return _Flow({self.exit: {x: self._or_poison(None, x.type) for x in self.exit.args}})
        if not branch.successors:
            return _Flow({self.exit: arrive(self.exit, branch.operands)})
        if branch.name not in _BRANCHES:
            raise branch.error("cannot be turned into structured control flow")
        otherwise, *cases = edges(branch)[:: -1 if branch.name == "cf.cond_br" else 1]
        conditions = [now(value) for value in branch.operands[: len(cases)]]
        if branch.name == "cf.switch":
            conditions = [
                emit.compare(b, "eq", conditions[0], each) for each in case_values(branch)
            ]
        targets, choice = {otherwise[0]: arrive(*otherwise)}, self._number(otherwise[0])
        for condition, (target, passed) in zip(conditions, cases, strict=True):
            choice = emit.select(b, condition, self._number(target), choice)
            values, earlier = arrive(target, passed), targets.get(target, {})
            for key, other in earlier.items():
                if other is not values[key]:
                    values[key] = emit.select(b, condition, values[key], other)
            targets[target] = values
        return _Flow(targets, choice if len(targets) > 1 else None)

    def _selection(self, parts: deque[Part], within: set[Block], flow: _Flow) -> _Flow:
        """An `if` on whether the first part comes next. What both sides reach stays in `parts`."""
        b, first = self.b, parts[0]
        starts = [flow.only(first.__contains__), flow.only(lambda block: block not in first)]
        condition, loc = self._goes_to(flow, first), b.loc
        sides, ends = [Block(), Block()], []
        owned = self._take_sides(parts, within, starts)
        within.difference_update(block for own in owned for part in own for block in part)
        for side, start, own in zip(sides, starts, owned, strict=True):
            with b.at(side):
                ends.append(self._sequence(own, start))
        b.loc = loc
        pairs = {
            (target, key): tuple(end.targets.get(target, {}).get(key) for end in ends)
            for target in ends[0].targets | ends[1].targets
            for key in self.live[target]
        }
        joined: dict[tuple[Value | None, ...], Value] = {}
        yielded: dict[tuple[Value | None, ...], Type] = {}
        for pair in pairs.values():
            value, *others = {each: None for each in pair if each}
            if others or any(_is_inside(value, side) for side in sides):
                yielded[pair] = value.type
            else:
                joined[pair] = value
        targets: dict[Block, Bindings] = {target: {} for end in ends for target in end.targets}
        has_choice = len(targets) > 1
        for at, (side, end) in enumerate(zip(sides, ends, strict=True)):
            with b.at(side):
                values = [self._or_poison(pair[at], type) for pair, type in yielded.items()]
                b.op("scf.yield", values + ([self._choice(end)] if has_choice else []))
        types = types_of(sides[0].terminator.operands)
        results = b.op("scf.if", condition, to=types, regions=[Region([x]) for x in sides]).results
        joined.update(zip(yielded, results, strict=False))
        for (target, key), pair in pairs.items():
            targets[target][key] = joined[pair]
        return _Flow(targets, results[-1] if has_choice else None)

    def _loop(self, part: Part, flow: _Flow) -> _Flow:
        """Each iteration starts at one of the blocks through which the loop was entered."""
        b, headers = self.b, list(flow.targets)
        self.headers.update(headers)
        is_irreducible = len(headers) > 1
        loc = b.loc = headers[0].terminator.loc
        carried = [
            (header, key)
            for header in headers
            for key in self.live[header]
            if is_irreducible or key.home in part
        ]
        inits = [flow.targets[header][key] for header, key in carried]
        inits += [self._choice(flow)] if is_irreducible else []
        before = Block(types_of(inits))
        start = {header: dict(values) for header, values in flow.targets.items()}
        for (header, key), argument in zip(carried, before.args, strict=False):
            start[header][key] = argument
        with b.at(before):
            body = self._parts(part, headers)
            end = self._sequence(body, _Flow(start, before.args[-1] if is_irreducible else None))
            b.loc = loc
            exits = end.only(lambda block: block not in headers).targets
            again = [end.targets[header][key] for header, key in carried]
            leaving = [value for values in exits.values() for value in values.values()]
            choice = [self._choice(end)] if is_irreducible or len(exits) > 1 else []
            passed = list(
                dict.fromkeys(v for v in again + leaving + choice if _is_inside(v, before))
            )
            b.op("scf.condition", self._goes_to(end, headers), passed)
        after = Block(types_of(passed))
        with b.at(after):
            renamed = dict(zip(passed, after.args, strict=True))
            b.op(
                "scf.yield", [renamed.get(v, v) for v in again + (choice if is_irreducible else [])]
            )
        loop = b.op(
            "scf.while", inits, to=types_of(passed), regions=[Region([before]), Region([after])]
        )
        renamed = dict(zip(passed, loop.results, strict=True))
        targets = {
            block: {key: renamed.get(value, value) for key, value in values.items()}
            for block, values in exits.items()
        }
        return _Flow(targets, renamed.get(choice[0], choice[0]) if len(exits) > 1 else None)
