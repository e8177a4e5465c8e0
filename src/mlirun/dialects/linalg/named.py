"""Structured ops whose name says what they compute."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import filterfalse, zip_longest
from typing import Any

from mlirun.dialects.linalg import bodies
from mlirun.dialects.linalg.bodies import Body
from mlirun.dialects.linalg.model import (
    Nest,
    define_structured,
    inferred_nest,
    read_operands,
    read_results,
    selection,
    shape_of,
    write_operands,
    write_results,
)
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Dim, Expr, combine
from mlirun.ir.attributes import DenseAttr, number
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.support.errors import count
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import AFFINE_MAP, Enum, ListOf, Property

_Compute = Callable[..., Value]

_MAPS = ListOf(AFFINE_MAP)
_CAST = {"cast": Enum("cast_signed cast_unsigned", "linalg.type_fn", "<>").optional()}
_KIND = Enum(" ".join([*bodies.UNARY, *bodies.BINARY, "select"]), "linalg.elementwise_kind", "<>")
_STEPS = dict.fromkeys(("strides", "dilations"), Property("a dense constant", DenseAttr).optional())

# Each operand's subscripts. Loops are in the order of the output's letters, and then of the rest.
_PRODUCTS_WITH_MAPS = {
    "matmul": "mk,kn,mn",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_reduce_matmul": "bmk,bkn,mn",
}
_PRODUCTS = {
    "dot": "k,k,",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "batch_matvec": "bmk,bk,bm",
    "batch_vecmat": "bk,bkn,bn",
    "mmt4d": "MKmk,NKnk,MNmn",
    "batch_mmt4d": "bMKmk,bNKnk,bMNmn",
    "quantized_matmul": "mk,kn,,,mn",
    "quantized_batch_matmul": "bmk,bkn,,,bmn",
}
# The layouts of input and filter. Those with `+q` also have a form with zero points.
_CONVOLUTIONS = (
    "ncw_fcw nwc_wcf nchw_fchw+q ngchw_fgchw ngchw_gfchw+q nhwc_fhwc+q nhwc_hwcf+q nhwgc_gfhwc+q"
    " ncdhw_fcdhw ndhwc_dhwcf+q"
)
_DEPTHWISE = (
    "ncw_cw nwc_wc nwc_wcm nchw_chw nhwc_hwc+q nhwc_hwcm+q ncdhw_cdhw ndhwc_dhwc ndhwc_dhwcm"
)
_POOLINGS = {
    "ncw nchw": "sum max",
    "ndhwc": "sum max min",
    "nwc nhwc": "sum max min max_unsigned min_unsigned",
}
_SPATIAL = "dhw"


def subscript_maps(subscripts: str, loops: str = "") -> tuple[AffineMap, ...]:
    operands = subscripts.split(",")
    order = list(dict.fromkeys(loops + operands[-1] + "".join(operands)))
    return tuple(selection(len(order), [order.index(x) for x in each]) for each in operands)


def _read(compute: _Compute | None, inputs: int, parser: Parser, draft: Draft) -> None:
    start, loc, kinds = parser.start, parser.here(), draft.syntax.properties
    parser.attributes(draft)
    if "kind" in kinds and parser.token == "<":
        draft.props["kind"] = _KIND.parse(parser)
    for name in ("kind", "indexing_maps"):
        if name in kinds and parser.accept(name):
            parser.expect("=")
            draft.props[name] = kinds[name].parse(parser)
    parser.attributes(draft)
    types = read_operands(parser, draft)
    parser.attributes(draft)
    read_results(parser, draft)
    if compute is None:
        if "kind" not in draft.props:
            raise parser.error("expected 'kind=#linalg.elementwise_kind<...>'", start)
        compute, inputs = _pointwise(draft.props["kind"]), bodies.arity(draft.props["kind"])
    if len(types) != inputs + 1 or len(draft.operands.get("outs", ())) != 1:
        raise parser.error(f"expected {count(inputs, 'input')} and one output", start)
    if "indexing_maps" in kinds and (maps := _default_maps(draft, len(types))):
        draft.props.setdefault("indexing_maps", maps)

    def signed_as_asked(b: Body, *values: Value) -> Value:
        b.is_signed = draft.props.get("cast") != "cast_unsigned"
        return compute(b, *values)

    draft.regions.append(bodies.build(loc, types, signed_as_asked))


def _default_maps(draft: Draft, operands: int) -> Sequence[AffineMap]:
    name = draft.syntax.definition.name.removeprefix("linalg.")
    if name != "elementwise":
        return _product_maps(name)
    rank = len(getattr(draft.types["outs"][0], "shape", ()))
    return (selection(rank, range(rank)),) * operands


def _product_maps(name: str) -> Sequence[AffineMap]:
    subscripts = _PRODUCTS_WITH_MAPS.get(name)
    return subscript_maps(subscripts, "b" * ("batch" in name)) if subscripts else ()


def _write(printer: Printer, op: Operation) -> None:
    if "kind" in op.props:
        printer.write(f"kind={_KIND.encode(op['kind'])}")
    if maps := op.props.get("indexing_maps"):
        is_plain = op.name == "linalg.elementwise" and all(map.is_identity for map in maps)
        if not is_plain and maps != _product_maps(op.name.removeprefix("linalg.")):
            printer.write(f"indexing_maps = {_MAPS.text(maps)}")
    printer.attributes(op, ("kind", "indexing_maps"))
    write_operands(printer, op)
    write_results(printer, op)


def _define(
    name: str,
    nest: Callable[[Operation], Nest],
    compute: _Compute | None,
    inputs: int,
    props: Mapping[str, Property] | None = None,
) -> None:
    define_structured(
        f"linalg.{name}", nest, (partial(_read, compute, inputs), _write), props or {}
    )


def _pointwise(function: str) -> _Compute:
    return lambda b, *values: b.apply(function, *values[:-1])


def _converted(b: Body, value: Value, output: Value) -> Value:
    return b.cast(value, output.type)


def _accumulated_product(b: Body, *values: Value) -> Value:
    *inputs, total = values
    factors = []
    for value, zero_point in zip_longest(inputs[:2], inputs[2:]):
        factor = b.cast(value, total.type)
        if zero_point:
            factor = b.apply("sub", factor, b.cast(zero_point, total.type))
        factors.append(factor)
    return b.apply("add", total, b.apply("mul", *factors))


def _pooled(kind: str, b: Body, value: Value, _: Value, total: Value) -> Value:
    b.is_signed = not kind.endswith("unsigned")
    function = "add" if kind == "sum" else kind + "_signed" * b.is_signed
    return b.apply(function, total, b.cast(value, total.type))


def _random(b: Body, low: Value, high: Value, seed: Value, output: Value) -> Value:
    """Upstream's generator, op for op: one linear congruential step for each index."""

    def constant(value: float, type: Type, written: Type = t.i64) -> Value:
        return b.cast(b("arith.constant", value=number(value, written)), type)

    half = constant(2**31 - 1, t.f64)
    column, row = (b.cast(b("linalg.index", dim=dim), t.i32) for dim in (1, 0))
    for index in (row, column):
        seed = b.apply("add", index, seed)
        seed = b.apply("mul", seed, constant(1103515245, t.i32))
        seed = b.apply("add", seed, constant(12345, t.i32))
    drawn = b.apply("add", half, b.cast(seed, t.f64))
    scale = b.apply("mul", b.apply("sub", high, low), constant(2.3283064e-10, t.f64, t.f64))
    return b.cast(b.apply("add", b.apply("mul", drawn, scale), low), output.type)


def _same_shapes(op: Operation) -> Nest:
    if not op.operands:
        raise op.error("needs an output")
    rank = len(shape_of(op.operands[-1]))
    is_whole = [isinstance(getattr(value.type, "shape", None), tuple) for value in op.operands]
    is_whole[0] &= op.name != "linalg.fill"
    return inferred_nest([selection(rank, range(rank * whole)) for whole in is_whole])


def _given_maps(op: Operation) -> Nest:
    if not op["indexing_maps"]:
        raise op.error("needs one indexing map for each operand")
    return inferred_nest(op["indexing_maps"])


def _fixed_maps(subscripts: str, _: Operation) -> Nest:
    return inferred_nest(subscript_maps(subscripts))


def _windowed(image: str, filter: str, output: str, scalars: int, op: Operation) -> Nest:
    """The nest in which the input is read at `output * stride + window * dilation`."""
    spatial = [letter for letter in image if letter in _SPATIAL]
    window = "".join(x.upper() if x in _SPATIAL else x for x in filter)
    loops = list(dict.fromkeys(output + window))
    steps: dict[str, Any] = {}
    for name in _STEPS:
        values = op.props[name].patterns() if op.props.get(name) else [1] * len(spatial)
        if len(values) != len(spatial):
            raise op.error(f"needs {len(spatial)} {name}")
        steps[name] = dict(zip(spatial, values, strict=True))

    def scaled(letter: str, factor: int) -> Expr:
        loop = Dim(loops.index(letter))
        return loop if factor == 1 else combine("*", loop, factor)

    def subscript(x: str) -> Expr:
        if x not in spatial:
            return scaled(x, 1)
        return combine(
            "+", scaled(x, steps["strides"][x]), scaled(x.upper(), steps["dilations"][x])
        )

    others = [[loops.index(x) for x in each] for each in (window, *[""] * scalars, output)]
    first = AffineMap(len(loops), 0, tuple(map(subscript, image)))
    return inferred_nest([first, *(selection(len(loops), each) for each in others)])


def _define_convolutions(prefix: str, layouts: str) -> None:
    for entry in layouts.split():
        layout, _, quantized = entry.partition("+")
        image, filter = layout.split("_")
        output = image.replace("c", "f") if "f" in filter else image + "m" * ("m" in filter)
        name = f"{prefix}_{sum(letter in _SPATIAL for letter in image)}d_{layout}"
        for suffix, scalars in (("", 0), ("_q", 2))[: 1 + bool(quantized)]:
            nest = partial(_windowed, image, filter, output, scalars)
            _define(name + suffix, nest, _accumulated_product, 2 + scalars, _STEPS)


_define("fill", _same_shapes, _converted, 1)
_define("fill_rng_2d", partial(_fixed_maps, ",,,mn"), _random, 3)
_define("copy", _same_shapes, _converted, 1, _CAST)
for _function in (
    *filterfalse(bodies.NEWER_UNARY.__contains__, bodies.UNARY),
    *bodies.BINARY,
    "select",
):
    if _function not in ("max_unsigned", "min_unsigned"):
        _name = _function.removesuffix("_signed")
        _define(_name, _same_shapes, _pointwise(_function), bodies.arity(_function))
_define("elementwise", _given_maps, None, 0, {"kind": _KIND, "indexing_maps": _MAPS})
for _name in (*_PRODUCTS_WITH_MAPS, "contract"):
    _maps = _MAPS.optional(_product_maps(_name)) if _name != "contract" else _MAPS
    _define(_name, _given_maps, _accumulated_product, 2, {"indexing_maps": _maps, **_CAST})
for _name, _subscripts in _PRODUCTS.items():
    _define(_name, partial(_fixed_maps, _subscripts), _accumulated_product, _subscripts.count(","))
for _axes in ("w", "hw", "dhw"):
    _define(
        f"conv_{len(_axes)}d", partial(_windowed, _axes, _axes, _axes, 0), _accumulated_product, 2
    )
_define_convolutions("conv", _CONVOLUTIONS)
_define_convolutions("depthwise_conv", _DEPTHWISE)
for _layouts, _kinds in _POOLINGS.items():
    for _layout in _layouts.split():
        _nest = partial(_windowed, _layout, _layout.replace("n", "").replace("c", ""), _layout, 0)
        for _kind in _kinds.split():
            _define(f"pooling_{_layout}_{_kind}", _nest, partial(_pooled, _kind), 2, _STEPS)
