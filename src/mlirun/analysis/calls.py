"""Which functions a call may enter, and which functions reach which."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from mlirun.analysis.graphs import reachable
from mlirun.ir.core import Operation, Value
from mlirun.ir.interfaces import selected
from mlirun.ir.symbols import Symbols, own_references
from mlirun.syntax.functions import has_body


def arguments_of(call: Operation) -> Sequence[Value]:
    assert call.definition.call is not None
    return selected(call, call.definition.call.arguments)


def named_callee(op: Operation, symbols: Symbols) -> Operation | None:
    """None for an op that is no call, an indirect call, and a kernel that is compiled already."""
    name = op.props.get(op.definition.call.callee) if op.definition.call else None
    if not name:
        return None
    first, *nested = [name] if isinstance(name, str) else name
    found = symbols.around(op).get(first)
    for part in nested:
        found = symbols.table(found).get(part) if found and found.has("symbol_table") else None
    return found


def is_defined(op: Operation) -> bool:
    """Whether it is a function with a body."""
    return op.has("function") and has_body(op)


def defined_callee(op: Operation, symbols: Symbols) -> Operation | None:
    callee = named_callee(op, symbols)
    return callee if callee and is_defined(callee) else None


def is_plain_call(op: Operation) -> bool:
    """Whether an op is a call that does only what its callee does. A launch does more."""
    return op.definition.call is not None and op.definition.effects is None


def may_leave_program(op: Operation, symbols: Symbols) -> bool:
    """Whether it may call code that cannot be seen, which may print, time or touch anything."""
    return is_plain_call(op) and defined_callee(op, symbols) is None


def taken_functions(op: Operation, symbols: Symbols) -> Iterator[Operation]:
    """Those whose address it takes, so that indirect calls and outside code may enter them."""
    if op.definition.references and op.definition.call is None:
        for name in own_references(op):
            if (found := symbols.around(op).get(name)) and is_defined(found):
                yield found


def reached_functions(roots: Iterable[Operation], symbols: Symbols) -> list[Operation]:
    """Those that the ops in `roots` call or take the address of, at any depth."""
    found: dict[Operation, None] = {}
    pending = list(roots)
    while pending:
        for op in pending.pop().walk():
            if op.definition.references:
                for function in (defined_callee(op, symbols), *taken_functions(op, symbols)):
                    if function and function not in found:
                        found[function] = None
                        pending.append(function)
    return list(found)


class CallGraph:
    """The direct calls among the functions that one module defines."""

    def __init__(self, module: Operation) -> None:
        self.symbols = Symbols()
        self.calls: dict[Operation, list[tuple[Operation, Operation]]] = {}
        self.callers: dict[Operation, list[Operation]] = {}
        self.taken: set[Operation] = set()
        for member in module.body.ops():
            calls = []
            for op in () if member.has("symbol_table") else member.walk():
                if self._counts(member, op) and (callee := defined_callee(op, self.symbols)):
                    calls.append((op, callee))
                    self.callers.setdefault(callee, []).append(member)
                elif op.definition.references:
                    self.taken.update(taken_functions(op, self.symbols))
            if calls or is_defined(member):
                self.calls[member] = calls

    def _counts(self, function: Operation, op: Operation) -> bool:
        return is_plain_call(op)

    def callers_of(self, functions: Iterable[Operation]) -> set[Operation]:
        """These functions and all that reach them."""
        return set(reachable(functions, self.callers))

    def callees_first(self) -> list[Operation]:
        order: list[Operation] = []
        seen: set[Operation] = set()
        pending = [(function, False) for function in reversed(self.calls)]
        while pending:
            function, is_done = pending.pop()
            if is_done:
                order.append(function)
            elif function not in seen:
                seen.add(function)
                pending += [(function, True), *((to, False) for _, to in self.calls[function])]
        return order

    def recursive(self) -> set[Operation]:
        """At least one function of every cycle."""
        rank = {function: at for at, function in enumerate(self.callees_first())}
        return {to for f, calls in self.calls.items() for _, to in calls if rank[to] >= rank[f]}
