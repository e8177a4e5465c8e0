"""The copy of a kernel from which its variant is made."""

from __future__ import annotations

from mlirun.dialects.gpu.matrices import MATRIX_OPS
from mlirun.ir import types as t
from mlirun.ir.attributes import StringAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import constant_of
from mlirun.ir.symbols import SymbolTable, name_of
from mlirun.passes import emit
from mlirun.passes.aliases import memrefs
from mlirun.passes.expand import arith, gpu, memref
from mlirun.passes.inline import inline_call
from mlirun.passes.structurize import structurize
from mlirun.passes.to_llvm.kernels import known_extent
from mlirun.passes.tuning.effects import Weigher
from mlirun.syntax.functions import has_body
from mlirun.targets import VARIANT_SUFFIX

_MOST_WEIGHT, _DEEPEST_CALL = 1500, 4
_PORTABLE = "affine arith cf complex gpu index math memref mlirun scf ub vector".split()
_SIMPLER = {**arith.INDEX, **arith.AFFINE, **memref.VIEWS}
_SIMPLER["gpu.global_id"] = gpu.IDS["gpu.global_id"]


def plain_copy(original: Operation, table: SymbolTable, weigh: Weigher) -> Operation | None:
    """One with no calls, branches or shorthand. None for a huge one, or one tuned by hand."""
    name, room = name_of(original) + VARIANT_SUFFIX, _MOST_WEIGHT - weigh(original.walk())
    if room < 0 or table.get(name) or not all(map(_holds_numbers, memrefs(original.body.args))):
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


def _holds_numbers(buffer: Value) -> bool:
    type = t.as_memref(buffer.type)
    is_numeric = t.is_number(t.scalar_of(type.element)) or isinstance(type.element, t.ComplexType)
    return is_numeric and type.strided is not None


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
