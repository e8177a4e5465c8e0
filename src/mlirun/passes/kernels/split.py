"""Sharing a module's lowered kernels among several modules, which all cores then compile."""

from __future__ import annotations

import os
from typing import Any

from mlirun.analysis.graphs import reachable
from mlirun.dialects.gpu.kernels import is_kernel
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region
from mlirun.ir.symbols import SymbolTable, name_of, references, symbol_name
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import keep_only_reachable
from mlirun.targets.llvm.storage import SHARED_SPACE

_WORTH_A_MODULE = 3000  # Ops.
_FOR_EACH_CORE = 2  # So that the cores end at about the same time.


class SplitKernelModules(Pass):
    """Spread a large module's kernels over several modules, which compile side by side.

    A module stays whole if its kernels share a variable.
    """

    name = "mlirun-split-kernel-modules"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        moved: dict[tuple[str, str], tuple[str, str]] = {}
        for module in op.body.ops():
            if module.name == "gpu.module" and not any(map(_is_variable, module.body.ops())):
                moved |= _split(module, SymbolTable(op))
        for call in op.find("gpu.launch_func") if moved else ():
            call.props["kernel"] = moved.get(call["kernel"], call["kernel"])


def _is_variable(op: Operation) -> bool:
    is_global = op.name == "llvm.mlir.global"
    return is_global and not op["constant"] and op["addr_space"] != SHARED_SPACE


def _split(module: Operation, table: SymbolTable) -> dict[tuple[str, str], tuple[str, str]]:
    members, cores = module.body.ops(), len(os.sched_getaffinity(0))
    sizes = {x: len(x.walk()) for x in members if x.name == "llvm.func" and is_kernel(x)}
    count = min(sum(sizes.values()) // _WORTH_A_MODULE, len(sizes), _FOR_EACH_CORE * cores)
    if min(count, cores) < 2:
        return {}
    shares: list[list[Operation]] = [[] for _ in range(count)]
    for kernel in sorted(sizes, key=lambda each: -sizes[each]):
        min(shares, key=lambda share: sum(sizes[each] for each in share)).append(kernel)
    needs = {name: list(references(each)) for each in members if (name := symbol_name(each))}
    moved = {}
    for share in shares[1:]:
        name, body = table.fresh_name(name_of(module)), Block()
        needed = set(reachable(map(name_of, share), needs))
        for member in (each for each in members if symbol_name(each) in needed):
            body.insert(member if member in share else member.clone({}))
        props: dict[str, Any] = module.props | {"sym_name": name}
        b, attrs = Builder.before(module), dict(module.attrs)
        table.record(b.op("gpu.module", regions=[Region([body])], attrs=attrs, **props))
        moved.update({(name_of(module), name_of(x)): (name, name_of(x)) for x in share})
    keep_only_reachable(module, shares[0])
    return moved
