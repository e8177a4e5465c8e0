"""The two steps that `mlirun run` takes for async ops. A program without any loads nothing."""

from __future__ import annotations

from mlirun.builders.blocks import replace_with_yield
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region
from mlirun.ir.definition import REGISTRY
from mlirun.passes.manager.base import Context, Pass


def may_have_tasks() -> bool:
    return "async.execute" in REGISTRY.ops


class FunctionsAsTasks(Pass):
    """Make each async.func a plain function around one task, which other passes understand."""

    name = "mlirun-async-functions-as-tasks"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        if may_have_tasks():
            from mlirun.passes.to_llvm.tasks.coroutines import as_plain_functions

            for each in op.walk():
                if each.name.startswith("async.") and each.enclosing("gpu.launch", "gpu.module"):
                    raise each.error("cannot stand inside a kernel")
            for function in as_plain_functions(op):
                _wrap_in_task(function)


def _wrap_in_task(function: Operation) -> None:
    from mlirun.dialects.asynchronous import TOKEN, payloads

    results, first = function["function_type"].results, function.body
    entry, body = Block(), Block()
    entry.args, first.args = first.args, []
    for argument in entry.args:
        argument.block = entry
    for exit in function.find("async.return"):
        replace_with_yield(exit)
    b, inner = Builder(function.loc, body), Region(function.regions[0].take_blocks())
    b.op("async.yield", b.op("scf.execute_region", to=payloads(results), regions=[inner]).results)
    b.block, hidden = entry, [] if results[0] is TOKEN else [TOKEN]
    task = b.op("async.execute", to=[*hidden, *results], regions=[Region([body])])
    b.op("func.return", task.results[len(hidden) :])
    function.regions[0].insert([entry])


class LowerTasks(Pass):
    """Convert the async dialect to coroutines and calls of the runtime."""

    name = "mlirun-lower-async"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        names = {each.name for each in op.walk("gpu.module")} if may_have_tasks() else set()
        if not any(name.startswith("async.") for name in names):
            return
        from mlirun.passes.control.scf_to_cf import lower_scf
        from mlirun.passes.to_llvm.tasks import conversion, coroutines, references

        coroutines.lower_tasks(op, asserts_end_program="async.runtime.is_error" not in names)
        if names.isdisjoint(("async.runtime.add_ref", "async.runtime.drop_ref")):
            lower_scf(op, skip="gpu.module")
            references.CountReferences().run(op, context)
            references.CancelReferences().run(op, context)
        conversion.AsyncToLLVM().run(op, context)
