"""Letting kernels write a function's results straight into arrays that its caller provides."""

from __future__ import annotations

from functools import reduce
from itertools import chain

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.effects import Use
from mlirun.builders import emit, memrefs, tensors
from mlirun.dialects.memref.patterns import WITHIN
from mlirun.dialects.memref.views import RESHAPES
from mlirun.dialects.mlirun import RESULTS
from mlirun.dialects.slices import Slice
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, ArrayAttr, DictAttr, IntegerAttr, StringAttr
from mlirun.ir.base import Attribute
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.folding import known_integer
from mlirun.ir.symbols import references
from mlirun.passes.manager.base import Context, Pass
from mlirun.syntax.directives import mixed

# On a function, before its tensors are bufferised: whether each result is one.
TENSOR_RESULTS = "mlirun.tensor_results"
_ARITHMETIC = ("arith.addi", "arith.subi", "arith.muli", "arith.divui", "arith.maxsi")
_ALIGNMENT = 16  # That every library gives a new array.
_HOSTS_USES = Use.TOUCHED | Use.KEPT | Use.FREED | Use.WIDENED
_DEEPEST = 12


class ResultsFromCaller(Pass):
    """Have the caller allocate each new result whose sizes follow from those of the arguments."""

    name = "mlirun-results-from-caller"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        marked = {x: y for x in op.body.ops() if (y := x.attrs.pop(TENSOR_RESULTS, None))}
        if not marked or op.find("gpu.set_default_device"):
            return
        named, aliases = {name for each in op.body.ops() for name in references(each)}, Aliases(op)
        for function, flags in marked.items():
            is_plain = function["sym_name"] not in named and len(function.regions[0].blocks) == 1
            if is_plain and isinstance(flags, ArrayAttr):
                _convert(function, [each == UNIT for each in flags.items], aliases)


def _convert(function: Operation, are_tensors: list[bool], aliases: Aliases) -> None:
    exit, described = function.body.terminator, list[Attribute]()
    values = list(exit.operands)
    for value, is_tensor in zip(values, are_tensors, strict=True):
        alloc = _allocation(value, aliases) if is_tensor else None
        is_alone = alloc and sum(x in aliases.derived(alloc.results) for x in values) == 1
        sizes = (
            [_size(value, dim) for dim in range(t.as_memref(value.type).rank)] if is_alone else []
        )
        known = tuple(filter(None, sizes))
        described.append(ArrayAttr(known) if is_alone and len(known) == len(sizes) else UNIT)
    kept = [value for value, each in zip(values, described, strict=True) if each == UNIT]
    for alloc in [_allocation(value, aliases) for value in values if value not in kept]:
        assert alloc is not None
        flat = t.MemRefType((None,), t.as_memref(alloc.result.type).element)
        _replace(alloc, function.body.add_argument(flat))
    exit.set_group("values", kept)
    added = (DictAttr(),) * (len(values) - len(kept))
    function.attrs[RESULTS] = ArrayAttr(tuple(described))
    function.props.update(
        function_type=t.FunctionType(types_of(function.body.args), types_of(kept)),
        arg_attrs=function["arg_attrs"] and function["arg_attrs"] + added,
        res_attrs=None,
    )


def _allocation(value: Value, aliases: Aliases) -> Operation | None:
    """The op whose buffer the value shows all of, if only kernels use that."""
    block = value.home
    while (view := value.made_by(*RESHAPES)) and isinstance(value.type, t.MemRefType):
        value = view.operands[0]
    alloc = value.made_by("memref.alloc")
    if alloc is None or alloc.block is not block or (alloc["alignment"] or 1) > _ALIGNMENT:
        return None
    is_plain = not t.as_memref(value.type).layout and not t.as_memref(value.type).space
    return alloc if is_plain and not aliases.usage(value) & _HOSTS_USES else None


def _replace(alloc: Operation, parameter: Value) -> None:
    b, given = Builder.before(alloc), iter(alloc.operands)
    sizes = [next(given) if x is None else x for x in t.as_memref(alloc.result.type).shape]
    if alloc.operands:
        fits = emit.compare(b, "eq", emit.product(b, sizes), tensors.size(b, parameter, 0))
        tests = (emit.compare(b, "sge", size, 0) for size in alloc.operands)
        fits = emit.all_of(b, chain([fits], tests))
        b.op("cf.assert", fits, msg="a size is negative, or does not suit the result's shape")
    groups, props = Slice([0], sizes, memrefs.dense_strides(b, sizes)).spelt()
    type, attrs = alloc.result.type, dict[str, Attribute]({WITHIN: UNIT})
    alloc.replace_with(
        [b("memref.reinterpret_cast", parameter, *groups, to=type, attrs=attrs, **props)]
    )


def _applied(name: str, *operands: Attribute | None) -> Attribute | None:
    known = tuple(filter(None, operands))
    return ArrayAttr((StringAttr(name), *known)) if len(known) == len(operands) else None


def _size(memref: Value, dim: int, depth: int = 0) -> Attribute | None:
    """A number, `["dim", parameter, dimension]`, or an op of arith with two more of these."""
    op, shape = memref.op, getattr(memref.type, "shape", ())
    if not 0 <= dim < len(shape) or depth > _DEEPEST:
        return None
    if shape[dim] is not None:
        return IntegerAttr(shape[dim])
    if op is None:
        assert memref.block is not None
        is_parameter = memref.block.parent is not None and memref.block.parent.has("function")
        place = IntegerAttr(memref.block.args.index(memref)), IntegerAttr(dim)
        return _applied("dim", *place) if is_parameter else None
    if op.name == "memref.alloc":
        return _formula(op.operands[shape[:dim].count(None)], depth + 1)
    if op.name == "memref.expand_shape":
        return _formula(mixed(op, "output_shape", "static_output_shape")[dim], depth + 1)
    if op.name == "memref.collapse_shape":
        parts = (_size(op.operands[0], x, depth + 1) for x in op["reassociation"][dim])
        return reduce(lambda x, y: _applied("muli", x, y), parts)
    return _size(op.operands[0], dim, depth + 1) if op.name == "memref.cast" else None


def _formula(size: Value | int, depth: int) -> Attribute | None:
    if isinstance(size, int):
        return IntegerAttr(size)
    if (number := known_integer(size)) is not None:
        return IntegerAttr(number)
    op = size.op
    if op is None or depth > _DEEPEST or t.bit_width(size.type) != 64:
        return None
    if op.name == "memref.dim" and (dim := known_integer(op.operands[1])) is not None:
        return _size(op.operands[0], dim, depth + 1)
    if op.name == "arith.index_cast":
        return _formula(op.operands[0], depth + 1)
    if op.name in _ARITHMETIC:
        return _applied(op.name[6:], *(_formula(each, depth + 1) for each in op.operands))
    return None
