"""Finding the values that are constant on every path that can be taken.

A value counts as unreached until a reachable op gives it one, so a loop that only passes a
constant round is seen through. Regions, branches and the calls of private functions are followed.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mlirun.analysis.calls import CallGraph
from mlirun.ir import types as t
from mlirun.ir.base import Attribute
from mlirun.ir.builder import Builder
from mlirun.ir.cfg import Edge, edges
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.folding import constant_of, integer_of
from mlirun.ir.interfaces import OF_REGIONS, Link, exits
from mlirun.ir.symbols import is_private
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import remove_dead_ops


class PropagateConstants(Pass):
    """Replace each value that is a constant wherever it is reached."""

    name = "sccp"

    def run(self, op: Operation, context: Context) -> None:
        for value, constant in _Solver(op).constants.items():
            owner = value.owner
            if constant is not None and value.users and constant_of(value) is None:
                assert owner and value.home
                b = Builder(owner.loc, value.home, value.op or value.home.first)
                is_lowered = owner.name.startswith("llvm.")
                name = "llvm.mlir.constant" if is_lowered else "arith.constant"
                value.replace_uses(b(name, to=value.type, value=constant))
        remove_dead_ops(op)


class _Solver:
    def __init__(self, root: Operation) -> None:
        self.constants: dict[Value, Attribute | None] = {}  # None for one that varies.
        self._reached: set[Block] = set()
        self._pending: dict[Operation, None] = {}
        self._heirs: dict[Value, list[Operation]] = {}  # The ops that fold to a value.
        self._callees: dict[Operation, Operation] = {}
        self._calls: dict[Operation, list[Operation]] = {}  # Of the functions that have no others.
        for graph in (CallGraph(op) for op in root.walk() if op.has("symbol_table")):
            for call, callee in (pair for pairs in graph.calls.values() for pair in pairs):
                if is_private(callee) and callee.name == "func.func" and callee not in graph.taken:
                    self._callees[call] = callee
                    self._calls.setdefault(callee, []).append(call)
        self._enter_blindly(root)
        while self._pending:
            op, _ = self._pending.popitem()
            if op.block in self._reached:
                self._visit(op)

    def _meet(self, value: Value, constant: Attribute | None) -> None:
        is_number = t.is_signless_number(t.scalar_of(value.type))
        if not is_number or getattr(constant, "type", None) is not value.type:
            constant = None
        if value in self.constants:
            if self.constants[value] in (constant, None):
                return
            constant = None
        self.constants[value] = constant
        self._pending.update(dict.fromkeys([*value.users, *self._heirs.pop(value, ())]))

    def _vary(self, values: Iterable[Value]) -> None:
        for value in values:
            self._meet(value, None)

    def _pass_on(self, links: Iterable[Link]) -> None:
        for sources, targets in links:
            for source, target in zip(sources, targets, strict=True):
                if source in self.constants:
                    self._meet(target, self.constants[source])

    def _reach(self, block: Block) -> None:
        if block not in self._reached:
            self._reached.add(block)
            self._pending.update(dict.fromkeys(reversed(block.ops())))

    def _enter_blindly(self, op: Operation) -> None:
        for entry in (block for region in op.regions for block in region.blocks[:1]):
            self._vary(entry.args)
            self._reach(entry)

    def _visit(self, op: Operation) -> None:
        if op.successors or op.has("terminator"):
            self._enter_blindly(op)
            self._vary(op.results)
            if op.successors:
                self._branch(op)
            elif op.parent:
                self._pending.update(dict.fromkeys(self._calls.get(op.parent, [op.parent])))
        elif callee := self._callees.get(op):
            self._reach(callee.body)
            returned = [(x.operands, op.results) for x in exits(callee) if x.block in self._reached]
            self._pass_on([(op.operands, callee.body.args), *returned])
        elif op.has("fixed_body"):
            self._vary(op.results)
        elif op.definition.flow and op.definition.effects is OF_REGIONS:
            self._follow(op, list(op.definition.flow.links(op)))
        elif op.regions and op not in self._calls:
            self._enter_blindly(op)
            self._vary(op.results)
        elif all(value in self.constants for value in op.operands):
            self._fold(op)

    def _branch(self, op: Operation) -> None:
        if op.has("unknown"):
            ways: list[Edge] = [(block, []) for block in op.successors]
        elif op.name.endswith(".cond_br"):
            ways = [edges(op)[side] for side in self._sides(op)]
        else:
            ways = edges(op)
        for block, values in ways:
            self._reach(block)
            self._pass_on([(values, block.args[: len(values)])])
            self._vary(block.args[len(values) :])

    def _sides(self, choice: Operation) -> Sequence[int]:
        """The places of the successors or regions that may be taken."""
        if choice.operands[0] not in self.constants:
            return ()
        number = integer_of(self.constants[choice.operands[0]])
        if number is None:
            return range(len(choice.successors or choice.regions))
        if choice.name == "scf.index_switch":
            return [choice["cases"].index(number) + 1 if number in choice["cases"] else 0]
        return [int(not number)]

    def _follow(self, op: Operation, links: list[Link]) -> None:
        explained = {value for _, targets in links for value in targets}
        entries = [block for region in op.regions for block in region.blocks[:1]]
        self._vary(
            x for x in op.results + [x for y in entries for x in y.args] if x not in explained
        )
        if op.name in ("scf.if", "scf.index_switch"):
            entries = [x for side in self._sides(op) for x in op.regions[side].blocks]
            links = [(entry.terminator.operands, op.results) for entry in entries]
        for entry in entries:
            self._reach(entry)
        self._pass_on(links)

    def _fold(self, op: Operation) -> None:
        fold, folded = op.definition.fold, op.props["value"] if op.has("constant") else None
        if fold and not t.is_tensor(op.result.type):
            folded = fold(op, [self.constants[value] for value in op.operands])
        if isinstance(folded, Value):
            self._heirs.setdefault(folded, []).append(op)
            folded = self.constants.get(folded)
        for result in op.results:
            self._meet(result, folded)
