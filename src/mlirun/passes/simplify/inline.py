"""Replacing calls with the bodies of their callees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mlirun.analysis.calls import CallGraph, is_defined
from mlirun.builders.blocks import move_body, replace_with_yield
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.symbols import is_private
from mlirun.passes.manager.base import Context, Nested, Pass, Step, run_steps
from mlirun.passes.manager.text import parse_steps
from mlirun.passes.simplify.cleanup import keep_only_reachable
from mlirun.support.limits import MOST_INLINED_OPS

_NO_THRESHOLD = 2**32 - 1


@dataclass(frozen=True)
class Inline(Pass):
    """Inline every function that is not recursive, and remove the private ones left unused."""

    name = "inline"

    default_pipeline: str = "canonicalize"  # It runs on each function afterwards.
    op_pipelines: tuple[str, ...] = ()  # Such as `func.func(cse)`, in the place of that.
    inlining_threshold: int = _NO_THRESHOLD  # A callee's ops, in percent of its caller's.
    max_iterations: int = 4  # Callees come first here, so one round is enough.

    def __post_init__(self) -> None:
        self._pipelines()

    def _pipelines(self) -> dict[str | None, Sequence[Step]]:
        pipelines: dict[str | None, Sequence[Step]] = {None: parse_steps(self.default_pipeline)}
        for step in parse_steps(",".join(self.op_pipelines)):
            if not isinstance(step, Nested):
                raise ValueError("needs op-pipelines of the form 'func.func(cse)'")
            pipelines[step.anchor] = step.inner
        return pipelines

    def run(self, op: Operation, context: Context) -> None:
        for module in op.walk():
            if module.has("symbol_table"):
                self._inline_in(module)
        pipelines = self._pipelines()
        for function in filter(is_defined, op.walk()):
            steps = pipelines.get(function.name, pipelines[None])
            run_steps(steps, function, Context(context.target))

    def _inline_in(self, module: Operation) -> None:
        graph = Inliner(module)
        allowed = {each for each in graph.callers if not each["no_inline"]}
        allowed -= {each for each in allowed if each.find("async.coro.id", "llvm.intr.coro.id")}
        allowed -= graph.recursive()
        if 0 <= self.inlining_threshold < _NO_THRESHOLD:
            sizes = {function: len(function.walk()) - 1 for function in graph.calls}
            for function, calls in graph.calls.items():
                most = sizes[function] * self.inlining_threshold
                calls[:] = [(call, callee) for call, callee in calls if 100 * sizes[callee] <= most]
        graph.inline(allowed)
        roots = [
            each for each in module.body.ops() if each.name != "func.func" or not is_private(each)
        ]
        keep_only_reachable(module, roots)


class Inliner(CallGraph):
    """Its graph has only the calls that can be inlined."""

    def __init__(self, module: Operation) -> None:
        super().__init__(module)
        self._table = self.symbols.table(module)

    def _counts(self, function: Operation, op: Operation) -> bool:
        return op.name == "func.call" and function.name in ("func.func", "gpu.func")

    def inline(self, chosen: set[Operation]) -> None:
        """Inline the chosen functions wherever they are called."""
        order = self.callees_first()
        self._check_growth([call for each in order for call, _ in self.calls[each]], chosen)
        for function in order:
            for call, callee in self.calls[function]:
                if callee in chosen:
                    inline_call(call, callee)

    def inline_within(self, holders: list[Operation], chosen: set[Operation]) -> None:
        """Inline the chosen functions in `holders` alone, which copies each op only once."""
        pending = [call for holder in holders for call in holder.find("func.call")]
        self._check_growth(pending, chosen)
        recursive = self.recursive()
        while pending:
            call = pending.pop()
            if (callee := self._table.get(call["callee"])) and callee in chosen:
                if callee in recursive:
                    raise call.error(f"must be inlined here, but '@{call['callee']}' is recursive")
                pending += inline_call(call, callee)

    def _check_growth(self, calls: list[Operation], chosen: set[Operation]) -> None:
        """Functions that each call the next twice would fill any memory."""
        sizes: dict[Operation | None, int] = {}
        for function in filter(chosen.__contains__, self.callees_first()):
            inlined = sum(sizes.get(callee, 0) for _, callee in self.calls[function])
            sizes[function] = len(function.walk()) + inlined
        total = 0
        for call in calls:
            total += sizes.get(self._table.get(call["callee"]), 0)
            if total > MOST_INLINED_OPS:
                raise call.error(f"inlines more than the limit of {MOST_INLINED_OPS:,} ops")


def inline_call(call: Operation, callee: Operation) -> list[Operation]:
    """Gives the calls that came with the callee's body."""
    body = callee.regions[0].clone({})
    calls = [x for block in body.blocks for op in block.ops() for x in op.find("func.call")]
    entry = body.blocks[0]
    for parameter, argument in zip(entry.args, call.operands, strict=True):
        parameter.replace_uses(argument)
    entry.args = []
    builder = Builder.before(call)
    results: list[Value]
    if len(body.blocks) == 1 and entry.terminator.name == "func.return":
        results = move_body(builder, entry)
        entry.terminator.erase()
    else:
        for exit in [block.terminator for block in body.blocks]:
            if exit.name == "func.return":
                replace_with_yield(exit)
        types = types_of(call.results)
        results = builder.op("scf.execute_region", to=types, regions=[body]).results
    call.replace_with(results)
    return calls
