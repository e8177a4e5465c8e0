"""Compiling equal kernels once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

from mlirun.dialects.mlirun import OPS, PLAN
from mlirun.ir.core import Operation
from mlirun.ir.structure import structure_of
from mlirun.ir.symbols import name_of
from mlirun.passes.manager.base import Context, Pass


class ShareEqualKernels(Pass):
    """Keep one of each set of equal kernels that the compiler has made in a module."""

    name = "mlirun-share-equal-kernels"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        alike: dict[Hashable, list[Operation]] = defaultdict(list)
        for module in (each for each in op.body.ops() if each.name == "gpu.module"):
            for kernel in (each for each in module.body.ops() if OPS in each.attrs):
                alike[module, kernel["function_type"], kernel.attrs.get(PLAN)].append(kernel)
        renamed: dict[tuple[str, str], tuple[str, str]] = {}
        for kernels in (each for each in alike.values() if len(each) > 1):
            firsts: dict[Hashable, Operation] = {}
            for kernel in kernels:
                if (first := firsts.setdefault(_without_name(kernel), kernel)) is not kernel:
                    renamed[_path(kernel)] = _path(first)
                    kernel.erase()
        for call in op.find("gpu.launch_func") if renamed else ():
            call.props["kernel"] = renamed.get(call["kernel"], call["kernel"])


def _without_name(kernel: Operation) -> Hashable:
    attrs = kernel.attrs
    kernel.attrs = {name: value for name, value in attrs.items() if name != "sym_name"}
    key, kernel.attrs = structure_of([kernel]).key, attrs
    return key


def _path(kernel: Operation) -> tuple[str, str]:
    assert kernel.parent is not None
    return name_of(kernel.parent), name_of(kernel)
