"""Which values may show the same memory, and what may happen to it.

Values that hold memory are the nodes of a graph, whose edges lead from each value to those that it
may become. It holds for any order of the ops, and follows calls and launches.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeAlias

from mlirun.analysis.calls import arguments_of, is_defined, taken_functions
from mlirun.analysis.effects import Use, followed_callee, own_use
from mlirun.analysis.graphs import reachable
from mlirun.dialects.mlirun import result_parameters
from mlirun.ir.cfg import edges
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import (
    effects_of,
    is_device_only,
    memory_holders,
    view_links,
)
from mlirun.ir.interfaces import Link, exits
from mlirun.ir.symbols import Symbols, is_private, own_references, scope_of

# The nodes that are no values. What is kept leads to an unknown, and that to all that may be it.
CALLER = "caller"
UNKNOWN, UNKNOWN_IN_KERNELS = "unknown", "unknown in kernels"

Node: TypeAlias = Hashable


class Aliases:
    def __init__(
        self, root: Operation, symbols: Symbols | None = None, others: Iterable[Operation] = ()
    ) -> None:
        """For the ops in a module or function, in `others`, and in all that they call or launch."""
        self.symbols = symbols or Symbols()
        self._targets: dict[Node, list[Node]] = defaultdict(list)
        self._sources: dict[Node, list[Node]] = defaultdict(list)
        self._uses: dict[Value, Use] = defaultdict(lambda: Use.NONE)
        self._usages: dict[Value, Use] = {}
        self._seen: set[Operation] = set()
        self._pending = [*others, root]
        while self._pending:
            if (holder := self._pending.pop()) not in self._seen:
                self._add_all(holder)

    def origins(self, values: Iterable[Node]) -> set[Node]:
        """These values, and all that they may have been."""
        return set(reachable(values, self._sources))

    def derived(self, values: Iterable[Node]) -> set[Node]:
        """These values, and all that they may become."""
        return set(reachable(values, self._targets))

    def sharing(self, values: Iterable[Node]) -> set[Node]:
        """All that may show memory from the same allocation as one of these."""
        return self.derived(self.origins(values))

    def connected(self, value: Value) -> list[Value]:
        """All values that edges in either direction join to this one, which comes first."""
        found = reachable([value], self._sources, self._targets)
        return [each for each in found if isinstance(each, Value)]

    def outside_device_memory(self) -> set[Node]:
        """All that may show memory which the host can touch."""
        firsts = (node for node in self._targets if not self._sources.get(node))
        others = (x for x in firsts if not isinstance(x, Value) or not is_device_only(x))
        return self.derived([UNKNOWN, *others])

    def usage(self, value: Value) -> Use:
        """What may happen to memory through this value, before its function returns."""
        if value not in self._usages:
            total = Use.NONE
            for each in self._before_return(value):
                total |= self._uses[each]
            self._usages[value] = total
        return self._usages[value]

    def _before_return(self, value: Value) -> set[Value]:
        """As `derived`, but a function returns it only to calls that were given it."""
        found, pending = {value}, [value]
        held_back: dict[Operation, list[Value]] = defaultdict(list)
        entered: set[Operation] = set()
        while pending:
            current = pending.pop()
            following = [x for x in self._targets.get(current, ()) if isinstance(x, Value)]
            for call in (user for user in current.users if user.definition.call):
                entered.add(call)
                following += held_back.pop(call, ())
            for each in following:
                if each.op and each.op.definition.call and each.op not in entered:
                    held_back[each.op].append(each)
                elif each not in found:
                    found.add(each)
                    pending.append(each)
        return found

    def _link(self, source: Node, target: Node) -> None:
        self._targets[source].append(target)
        self._sources[target].append(source)

    def _link_all(self, links: Iterable[Link]) -> None:
        for sources, targets in links:
            for source, target in zip(sources, targets, strict=False):
                if source.type.holds_memory and target.type.holds_memory:
                    self._link(source, target)

    def _add_all(self, root: Operation) -> None:
        in_kernels = root.name == "gpu.module" or root.enclosing("gpu.module") is not None
        unknown = UNKNOWN_IN_KERNELS if in_kernels else UNKNOWN
        self._targets.setdefault(unknown, [])
        ops = root.walk("gpu.module")
        self._seen.update(op for op in ops if op.regions)
        for op in ops:
            for function in taken_functions(op, self.symbols) if op.definition.references else ():
                self._open_to(unknown, function)
            holders = memory_holders(op.operands)
            if holders:
                self._add_uses(op, holders, unknown)
            if op.has("function"):
                self._add_function(op)
            elif op.regions or op.successors or op.definition.call or memory_holders(op.results):
                self._add_links(op, unknown)

    def _open_to(self, unknown: Node, function: Operation) -> None:
        self._pending.append(function)
        for parameter in memory_holders(function.body.args):
            self._link(unknown, parameter)
        for value in memory_holders(x for exit in exits(function) for x in exit.operands):
            self._link(value, unknown)
            self._uses[value] |= Use.ANY | (Use.TOUCHED if unknown == UNKNOWN else Use.NONE)

    def _add_uses(self, op: Operation, operands: list[Value], unknown: Node) -> None:
        effects = effects_of(op)
        is_queued = effects is not None and effects.is_queued
        for value in operands:
            use = own_use(op, value, self.symbols)
            if Use.KEPT in use:
                self._link(value, UNKNOWN_IN_KERNELS if is_queued else unknown)
            if use & Use.ANY and unknown == UNKNOWN and not is_queued:
                use |= Use.TOUCHED
            self._uses[value] |= use

    def _add_links(self, op: Operation, unknown: Node) -> None:
        effects, links = effects_of(op), self._links_of(op)
        self._link_all(links)
        explained = {value for _, targets in links for value in targets}
        if effects and effects.allocates:
            explained.add(op.result)
            if effects.allocates == "static":
                self._link((scope_of(op), op.name, *own_references(op)), op.result)
            self._targets.setdefault(op.result, [])
        # Other blocks get their arguments from branches.
        entering = [x for region in op.regions for block in region.blocks[:1] for x in block.args]
        for value in memory_holders(op.results + entering):
            if value not in explained:
                # An op that is known to keep nothing may still hand an operand back.
                for source in (unknown, *(memory_holders(op.operands) if not effects else ())):
                    self._link(source, value)

    def _add_function(self, function: Operation) -> None:
        is_hidden = is_private(function) or function.props.get("linkage") in ("private", "internal")
        results = result_parameters(function)  # They are as new as an allocation.
        for parameter in memory_holders(function.body.args) if is_defined(function) else ():
            self._targets.setdefault(parameter, [])
            if not (is_hidden or parameter in results or function.enclosing("gpu.module")):
                self._link(CALLER, parameter)

    def _links_of(self, op: Operation) -> list[Link]:
        links: list[Link] = [(values, block.args) for block, values in edges(op)]
        if (effects := effects_of(op)) and effects.views:
            links += view_links(op, effects)
        if op.definition.flow:
            links += op.definition.flow.links(op)
        if op.definition.call and (callee := followed_callee(op, self.symbols)):
            self._pending.append(callee)
            links.append((arguments_of(op), callee.body.args))
            if memory_holders(op.results):
                links += [(_returned(exit, op), op.results) for exit in exits(callee)]
        return links


def aliases_around(op: Operation, known: dict[Operation, Aliases]) -> Aliases:
    """Those of the whole program, for a pass that runs on a part. Its runs share `known`."""
    root = [op, *op.ancestors()][-1]
    if root not in known:
        known[root] = Aliases(root, others=filter(is_defined, root.walk()))
    return known[root]


def _returned(exit: Operation, call: Operation) -> Sequence[Value]:
    """One for each of the call's results. A token comes first, and nothing stands for it."""
    return [*call.results[: len(call.results) - len(exit.operands)], *exit.operands]
