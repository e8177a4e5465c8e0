"""Putting all kernels in one module, which is then compiled and loaded once."""

from __future__ import annotations

from mlirun.ir.attributes import StringAttr
from mlirun.ir.core import Operation
from mlirun.ir.symbols import SymbolTable, name_of, rename_references, symbol_name
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import keep_only_reachable
from mlirun.syntax.functions import has_body


class MergeKernelModules(Pass):
    """Merge the kernel modules. If any kernel is launched, drop those that are not."""

    name = "mlirun-merge-kernel-modules"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        modules = [each for each in op.body.ops() if each.name == "gpu.module"]
        launches = op.find("gpu.launch_func")
        if not modules:
            return
        launched: dict[str, set[str]] = {}
        for call in launches:
            launched.setdefault(call["kernel"][0], set()).add(call["kernel"][1])
        for module in modules if launches else ():
            names = launched.get(name_of(module), set())
            keep_only_reachable(module, [x for x in module.body.ops() if symbol_name(x) in names])
        first, *others = modules
        first.props["targets"] = first.props["offloadingHandler"] = None
        table = SymbolTable(first)
        moved = {name_of(module): _move_members(module, table) for module in others}
        for call in launches:
            module_name, name = call["kernel"]
            if module_name in moved:
                call.props["kernel"] = name_of(first), moved[module_name].get(name, name)


def _is_declaration(op: Operation) -> bool:
    return op.name in ("func.func", "llvm.func") and not has_body(op)


def _move_members(module: Operation, table: SymbolTable) -> dict[str, str]:
    """Move all into the table's module, and give the names that had to change."""
    members, own = module.body.ops(), SymbolTable(module)
    renamed = {}
    for member in members:
        name = symbol_name(member)
        earlier = table.get(name) if name else None
        if name and earlier and _is_declaration(earlier) and _is_declaration(member):
            continue
        if name and earlier:
            fresh = table.fresh_name(name)
            while own.get(fresh):
                fresh = table.fresh_name(fresh + "_")
            renamed[name] = fresh
            if "sym_name" in member.props:
                member.props["sym_name"] = fresh
            else:
                member.attrs["sym_name"] = StringAttr(fresh)
        table.module.body.insert(table.record(member) if name else member)
    if renamed:
        rename_references((each for member in members for each in member.walk()), renamed)
    module.erase()
    return renamed
