"""Linking nested modules of the llvm dialect into the module around them."""

from __future__ import annotations

from mlirun.ir.core import Operation
from mlirun.ir.symbols import SymbolTable, rename_references, symbol_name
from mlirun.syntax.functions import has_body

_LOCAL = ("private", "internal")


def link_nested_modules(root: Operation) -> None:
    modules = root.find("builtin.module")[1:]
    for module in modules:
        module.detach()
    table = SymbolTable(root)
    for module in modules:
        _rename_locals(module, table)
        for member in module.body.ops():
            name = symbol_name(member)
            other = table.get(name) if name else None
            if other is not None and _strength(other, member) >= _strength(member, other):
                member.erase()
                continue
            if other is not None:
                other.erase()
            root.body.insert(member)
            if name:
                table.record(member)


def _strength(op: Operation, rival: Operation) -> int:
    """0 for a declaration, 1 for a definition that gives way, and 2 for one that does not."""

    def own(each: Operation) -> int:
        if each.props.get("linkage", "external").startswith(("linkonce", "weak", "common")):
            return 1
        return 2 if has_body(each) or each.props.get("value") is not None else 0

    is_alike = op.name == rival.name and op.name in ("llvm.func", "llvm.mlir.global")
    key = "function_type" if op.name == "llvm.func" else "global_type"
    if not is_alike or op[key] is not rival[key] or own(op) == own(rival) == 2:
        error = rival.error(f"'@{symbol_name(op)}' clashes with a symbol of another module")
        raise error.note("the other is here", op.loc)
    return own(op)


def _rename_locals(module: Operation, table: SymbolTable) -> None:
    own, renamed = SymbolTable(module), {}
    for member in module.body.ops():
        name = symbol_name(member)
        if name and member.props.get("linkage") in _LOCAL and table.get(name):
            fresh = name
            while table.get(fresh) or own.get(fresh):
                fresh += "_"
            member.props["sym_name"] = renamed[name] = fresh
            own.record(member)
    rename_references(module.walk(), renamed)
