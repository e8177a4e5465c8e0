"""The copy of a kernel from which its variant is made."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.spans import has_span
from mlirun.dialects.gpu.ids import known_extent
from mlirun.dialects.gpu.matrices import MATRIX_OPS
from mlirun.ir import types as t
from mlirun.ir.attributes import StringAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.effects import memrefs
from mlirun.ir.folding import constant_of
from mlirun.ir.symbols import SymbolTable, name_of
from mlirun.passes.control.structurize import structurize
from mlirun.passes.expand import arith, gpu, memref
from mlirun.passes.simplify.inline import inline_call
from mlirun.passes.variants.costs import Weigher
from mlirun.syntax.functions import has_body
from mlirun.targets import VARIANT_SUFFIX

_MOST_WEIGHT, _DEEPEST_CALL = 1500, 4
_PORTABLE = "affine arith cf complex gpu index math memref mlirun scf ub vector".split()
_SIMPLER = {**arith.INDEX, **arith.AFFINE, **memref.VIEWS}
_SIMPLER["gpu.global_id"] = gpu.IDS["gpu.global_id"]


def plain_copy(original: Operation, table: SymbolTable, weigh: Weigher) -> Operation | None:
    """One with no calls, branches or shorthand. None for a huge one, or one tuned by hand."""
    name, room = name_of(original) + VARIANT_SUFFIX, _MOST_WEIGHT - weigh(original.walk())
    if room < 0 or table.get(name) or not all(map(has_span, memrefs(original.body.args))):
        return None
    kernel = Builder.after(original).insert(original.clone({}))
    kernel.attrs["sym_name"] = StringAttr(name)
    for _ in range(_DEEPEST_CALL):
        for call in kernel.find("func.call"):
            callee = table.get(call["callee"])
            if room >= 0 and callee and _may_inline(callee):
                room -= weigh(callee.walk())
                inline_call(call, callee)
    if room < 0 or not all(map(_is_portable, kernel.walk())):
        kernel.erase()
        return None
    structurize(kernel)
    gpu.SubgroupRewriter(kernel, lanes=0).run(_SIMPLER)
    return kernel


def _may_inline(function: Operation) -> bool:
    return function.name == "func.func" and has_body(function) and not function["no_inline"]


def _is_portable(op: Operation) -> bool:
    return op.name.partition(".")[0] in _PORTABLE and op.name not in MATRIX_OPS


def insert_constants(kernel: Operation, calls: list[Operation]) -> None:
    """The sizes and arguments on which all `calls` agree."""
    for query in kernel.find("gpu.block_dim", "gpu.grid_dim"):
        if size := known_extent(query):
            query.replace_with([emit.constant(Builder.before(query), size)])
    columns = zip(*(call.group("args") for call in calls), strict=True)
    for parameter, arguments in zip(kernel.body.args, columns, strict=False):
        value, *others = {constant_of(argument) for argument in arguments}
        if not others and t.is_number(parameter.type) and arguments[0].made_by("arith.constant"):
            b = Builder.at_start(kernel.body, kernel.loc)
            parameter.replace_uses(b("arith.constant", value=value))
