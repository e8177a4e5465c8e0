"""What LLVM 23 and 24 write otherwise than 22. It is read, and printed as 22 does.

`syntax/loose_properties.py` reads the custom forms whose properties have only left the dictionary.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from mlirun.dialects.respelling import retired, variant
from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.base import Attribute
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.numbers import bits_to_float
from mlirun.syntax import properties as p
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.op_syntax import NEWER_PROPERTIES, PROPERTY_WORDS, SEGMENTS, Draft, NewerProperty

_FASTMATH = p.Flags("reassoc nnan ninf nsz arcp contract afn", "arith.fastmath", "fast")
_LLVM_FASTMATH = p.Flags(" ".join(_FASTMATH.bits), "llvm.fastmath", "fast")
_ROUNDING = p.Enum("to_nearest_even downward upward toward_zero to_nearest_away", t.i32)
_FAST = "[[ fastmath ~ $fastmath ]]"


def _add(ops: str, names: str, kind: p.Property, adopt: Callable[[Draft, str, Any], bool]) -> None:
    for op in ops.split():
        added = dict.fromkeys(names.split(), NewerProperty(kind, adopt))
        NEWER_PROPERTIES.setdefault(op, {}).update(added)


def _hint(ops: str, names: str, kind: p.Property = p.ANY) -> None:
    """A promise or a permission, without which the op does the same."""
    _add(ops, names, kind, lambda *_: True)


def _only(ops: str, name: str, kind: p.Property, usual: object) -> None:
    _add(ops, name, kind, lambda _, __, value: bool(value == usual))


def _as_attribute(ops: str, names: str) -> None:
    def adopt(draft: Draft, name: str, value: Attribute) -> bool:
        draft.attrs["gpu.kernel" if name == "kernel" else name] = value
        return True

    _add(ops, names, p.ANY, adopt)


def _as_property(
    ops: str, name: str, kind: p.Property, convert: Callable[[Any], dict[str, Any]]
) -> None:
    def adopt(draft: Draft, _: str, value: Any) -> bool:
        draft.props.update(convert(value))
        return True

    _add(ops, name, kind, adopt)


def _last_segment(op: str, count: int) -> None:
    """An optional last operand that has come or gone. Today's op has `count` groups."""

    def adopt(draft: Draft, name: str, sizes: tuple[int, ...]) -> bool:
        fitted = (*sizes, 0)[:count] if abs(len(sizes) - count) == 1 else sizes
        draft.attrs[name] = p.I32S.encode(fitted)
        return sum(fitted) == sum(sizes)

    _add(op, SEGMENTS, p.I32S, adopt)


PROPERTY_WORDS.update(
    dict.fromkeys(_ROUNDING.cases, ("roundingmode",)),
    cta_only=("isCTAOnly",),
    element_type=("eltype", "eltType"),
    element_type_a=("eltypeA",),
    element_type_b=("eltypeB",),
    fastmath=("fastmathFlags",),
    fragment=("frag",),
    int_overflow=("intOverflowBehavior",),
    memfence=("address_spaces",),
    nneg=("nonNeg",),
    reduction=("redKind",),
    unsigned=("unsignedCmp",),
)

_as_attribute("builtin.module func.func gpu.module", "dlti")
_as_attribute("affine.dma_start affine.dma_wait", "src_map dst_map tag_map")
_hint("affine.load affine.store affine.vector_load affine.vector_store", "alignment")
_hint("memref.load", "invariant")
_hint("vector.contract vector.multi_reduction", "fastmath", _FASTMATH)
_hint("linalg.unpack", SEGMENTS, p.I32S)  # Those of `pack`, which its parser leaves behind.
_only("scf.parallel", "unsignedCmp", p.UNIT, False)

# arith

_hint("arith.extui arith.index_castui arith.uitofp", "nonNeg", p.UNIT)
_only(
    "arith.addf arith.subf arith.mulf arith.divf math.fma",
    "roundingmode",
    _ROUNDING,
    "to_nearest_even",
)


def _constant(b: Builder, value: float, like: Value) -> Value:
    type = like.type
    if isinstance(type, t.TensorType):
        scalar = b("arith.constant", value=a.number(value, type.element))
        dynamic = (
            b("arith.constant", value=a.number(x, t.index))
            for x in range(type.rank)
            if type.shape[x] is None
        )
        return b("tensor.splat", scalar, [b("tensor.dim", like, dim) for dim in dynamic], to=type)
    return b("arith.constant", value=a.number(value, type))


@retired(
    "arith.convertf",
    "in: any -> out: any",
    f"$in [[ $roundingmode ]] {_FAST} attrs : type($in) to type($out)",
    roundingmode=_ROUNDING.optional(),
    fastmath=_FASTMATH,
)
def _convert(b: Builder, op: Operation) -> Sequence[Value]:
    wide = b("arith.extf", op.operands[0], to=t.shaped_like(op.result.type, t.f32))
    return [b("arith.truncf", wide, to=op.result.type, roundingmode=op["roundingmode"])]


@retired(
    "arith.maximumnumf arith.minimumnumf",
    "lhs: Any, rhs: Any -> result: Any",
    f"$lhs , $rhs {_FAST} attrs : type($result)",
    fastmath=_FASTMATH,
)
def _extreme_number(b: Builder, op: Operation) -> Sequence[Value]:
    def unless_nan(value: Value, other: Value) -> Value:
        return b("arith.select", b("arith.cmpf", value, value, predicate="uno"), other, value)

    lhs, rhs = op.operands
    return [b(op.name.replace("numf", "f"), unless_nan(lhs, rhs), unless_nan(rhs, lhs))]


@retired("arith.flush_denormals", "in: Any -> out: Any", "$in attrs : type($out)")
def _flush(b: Builder, op: Operation) -> Sequence[Value]:
    [value] = op.operands
    scalar = t.scalar_of(t.element_of(value.type))
    if not isinstance(scalar, t.FloatType):
        raise op.error(f"needs floats, but got {value.type}")
    smallest = _constant(b, bits_to_float(1 << scalar.mantissa, scalar), value)
    is_tiny = b("arith.cmpf", b("math.absf", value), smallest, predicate="olt")
    return [b("arith.select", is_tiny, b("math.copysign", _constant(b, 0, value), value), value)]


# gpu

_as_attribute("gpu.func", "kernel sym_name")
_as_attribute("gpu.func gpu.launch", "workgroup_attributions")
_as_attribute("gpu.func gpu.module gpu.binary", "sym_visibility")
_hint("gpu.barrier", "address_spaces")
_only(
    "gpu.barrier", "scope", p.Enum("subgroup workgroup cluster", "gpu.barrier_scope"), "workgroup"
)
_only("gpu.launch gpu.launch_func", "cooperative", p.UNIT, False)
_last_segment("gpu.launch", 11)


@retired("gpu.ballot", "predicate: i1 -> result: fixed", "$predicate attrs : type($result)")
def _ballot(b: Builder, op: Operation) -> Sequence[Value]:
    type = op.result.type
    lane, width = b("gpu.lane_id"), b("arith.constant", value=a.number(t.bit_width(type), t.index))
    shift = b("arith.index_castui", b("arith.remui", lane, width), to=type)
    counts = b("arith.andi", op.operands[0], b("arith.cmpi", lane, width, predicate="ult"))
    return [
        b("gpu.subgroup_reduce", b("arith.shli", b("arith.extui", counts, to=type), shift), op="or")
    ]


# llvm


class _Range(p.Property):
    def parse(self, parser: AttributeParser) -> Attribute:
        return a.DialectAttr("llvm.constant_range", parser.verbatim())


_hint("llvm.fpext llvm.fptrunc", "fastmathFlags", _LLVM_FASTMATH)
_hint("llvm.load", "noundef", p.UNIT)
_hint("llvm.load", "range", _Range("a range"))
_as_property("llvm.mlir.global", "tls_mode", p.I64, lambda mode: {"thread_local_": mode != 0})
_hint("llvm.inline_asm", "convergent", p.UNIT)
for _name, _types in (
    ("masked.load masked.gather vector.reduce.fadd vector.reduce.fmul", "signature"),
    ("masked.store masked.scatter", "type($value) , type($mask) into type($address)"),
):
    for _each in _name.split():
        variant(f"llvm.intr.{_each}", f"llvm.intr.{_each}", format=f"( operands ) attrs : {_types}")

# nvvm, nvgpu, rocdl and amdgpu

_last_segment("nvvm.barrier", 3)
_only("nvvm.barrier nvvm.barrier.arrive nvvm.barrier.reduction", "aligned", p.BOOL, True)
_only("nvvm.mbarrier.init", "layout", p.I32, 0)
_hint("nvvm.inline_ptx", "memoryClobber", p.BOOL)  # It always does.
_as_property(
    "nvvm.redux.sync",
    "kind",
    p.Enum("add and max min or umax umin xor", "nvvm.reduction_kind"),
    lambda kind: {"kind": kind},
)
variant("nvvm.fence.proxy", "nvvm.fence.proxy", format="$kind attrs")
variant(
    "nvvm.cp.async.bulk.tensor.global.shared.cta",
    "nvvm.cp.async.bulk.tensor.global.shared.cta",
    format="$map , $source , box [ $coordinates ] [[ l2_cache_hint = $hint ]]"
    " predicate = $predicate attrs : type($map) , type($source)",
)


@retired(
    "nvvm.barrier.reduction",
    "id?: i32, predicate: i32 -> result: i32",
    "$reductionOp $predicate [[ id = $id ]] attrs -> type($result)",
    reductionOp=p.Enum("popc and or", "nvvm.reduction"),
)
def _reducing_barrier(b: Builder, op: Operation) -> Sequence[Value]:
    return b.op(
        "nvvm.barrier", op.group("id"), (), op.group("predicate"), to=t.i32, **op.props
    ).results


def _round_as_asked(op: Operation) -> None:
    if op.props.pop("approx", False) or op["rounding"] == "none":
        op.props["rounding"] = "approx"


variant(
    "nvgpu.rcp",
    "nvgpu.rcp",
    _round_as_asked,
    "$in attrs : type($result)",
    approx=p.BOOL.optional(False),
    ftz=p.BOOL.optional(False),
    rounding=p.Enum("none rn rz rm rp", "nvvm.fp_rnd_mode").optional("none"),
)
