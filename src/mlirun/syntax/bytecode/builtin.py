"""The builtin dialect's own encodings, by the numbers of upstream's `BuiltinDialectBytecode.td`.

Types and rare attributes are spelt as text and parsed, since the parser knows which are valid.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Binary, Dim, Expr, IntegerSet, Symbol
from mlirun.ir.base import Attribute, Type, quoted
from mlirun.ir.numbers import unsigned
from mlirun.support.errors import CompileError
from mlirun.support.limits import DEEPEST_NESTING
from mlirun.support.location import UNKNOWN_ORIGIN, Origin, Position
from mlirun.support.text import joined
from mlirun.syntax.attribute_parser import DistinctAttr

if TYPE_CHECKING:
    from mlirun.syntax.bytecode.entries import Entry, Fields

PLACE = 11
_DYNAMIC = -(2**63)
_MOST_AFFINE_INPUTS = 4096  # Their number takes only a few bytes of a damaged file.
_AFFINE_OPERATORS = ("+", "*", "mod", "floordiv", "ceildiv")


def as_attribute(entry: Entry) -> Attribute:
    return a.LocationAttr(entry) if isinstance(entry, Origin) else entry


def _unsupported(what: str, f: Fields) -> Entry:
    raise CompileError(f"{what} is not supported")


def _name(f: Fields) -> str:
    return f.one(a.StringAttr).value


def _extents(f: Fields) -> tuple[t.Extent, ...]:
    return tuple([_extent(f) for _ in f.items()])


def _extent(f: Fields) -> t.Extent:
    value = f.signed()
    return None if value == _DYNAMIC else value


# Types


def _named(name: str, f: Fields) -> Attribute:
    return f.parsed(name, is_type=True)


def _integer_type(f: Fields) -> Attribute:
    width, signedness = divmod(f.number(), 4)
    return _named(f"{('', 's', 'u')[f.checked(signedness, 3, 'signedness')]}i{width}", f)


def _function_type(f: Fields) -> Type:
    inputs, results = [tuple([f.type() for _ in f.items()]) for _ in range(2)]
    return t.FunctionType(inputs, results)


def _shaped(kind: str, fields: str, f: Fields) -> Attribute:
    """`fields` says which are stored. `extra` is a memory space or an encoding."""
    extras = [f.attribute()] if "extra" in fields else []
    shape = _extents(f) if "shape" in fields else ()
    element = f.type()
    if "layout" in fields:
        layout = f.attribute()
        if not isinstance(layout, AffineMap | t.StridedLayout):
            raise CompileError("a memref's layout must be an affine map or strides")
        if not (isinstance(layout, AffineMap) and layout.is_identity and layout.dims == len(shape)):
            extras.insert(0, layout)
    f.will_spell()
    sizes = "*x" if "unranked" in fields else "".join(f"{'?' if x is None else x}x" for x in shape)
    return _named(f"{kind}<{sizes}{joined([element, *extras])}>", f)


_NAMED_TYPES = {
    1: "index",
    12: "none",
    **dict(enumerate("bf16 f16 f32 f64 f80 f128".split(), 3)),
    **dict(enumerate("tf32 f8E5M2 f8E4M3 f8E4M3FN f8E5M2FNUZ f8E4M3FNUZ".split(), 21)),
    **dict(
        enumerate("f8E4M3B11FNUZ f8E3M4 f4E2M1FN f6E2M3FN f6E3M2FN f8E8M0FNU token".split(), 27)
    ),
}
TYPES: dict[int, Callable[[Fields], Entry]] = {
    **{code: partial(_named, name) for code, name in _NAMED_TYPES.items()},
    0: _integer_type,
    2: _function_type,
    9: partial(_shaped, "complex", ""),
    10: partial(_shaped, "memref", "shape layout"),
    11: partial(_shaped, "memref", "extra shape layout"),
    13: partial(_shaped, "tensor", "shape"),
    14: partial(_shaped, "tensor", "extra shape"),
    15: partial(_unsupported, "a tuple"),
    16: partial(_shaped, "memref", "unranked"),
    17: partial(_shaped, "memref", "extra unranked"),
    18: partial(_shaped, "tensor", "unranked"),
    19: partial(_shaped, "vector", "shape"),
    20: partial(_unsupported, "a scalable vector"),
}

# Numbers and elements


def _number(f: Fields) -> Attribute:
    type = f.type()
    if not t.is_number(type):
        raise f.damaged("a number has a type that is none")
    width = t.bit_width(type)
    if width <= 8:
        bits = f.byte()
    elif width <= 64:
        bits = f.signed()
    else:
        words = f.checked(len(f.items()), width // 64 + 2, "word")
        bits = sum(unsigned(f.signed(), 64) << 64 * at for at in range(words))
    return a.from_pattern(unsigned(bits, width), type)


def _dense_array(f: Fields) -> Attribute:
    type, count, data = f.type(), f.number(), f.take(f.number())
    if not t.is_number(type) or len(data) != count * a.storage_size(type):
        raise f.damaged("an array's bytes do not fill it")
    elements = a.DenseAttr(t.TensorType((count,), type), bytes(data))
    return a.DenseArrayAttr(type, tuple(elements.stored()))


def _elements_type(f: Fields) -> tuple[t.VectorType | t.TensorType, int]:
    type = f.type()
    if not isinstance(type, t.VectorType | t.TensorType) or not t.is_number(
        a.part_of(type.element)
    ):
        raise CompileError("a dense constant needs a vector or tensor of numbers")
    if type.count is None:
        raise CompileError("a dense constant needs a static shape")
    return type, type.count


def _dense(f: Fields) -> Attribute:
    (type, count), data = _elements_type(f), bytes(f.take(f.number()))
    size = a.storage_size(type.element)
    if type.element is t.i1:  # Packed eight to a byte; one byte of equal bits is a splat.
        if data in (b"\x00", b"\xff"):
            return a.DenseAttr(type, bytes([data[0] & 1]))
        if len(data) == (count + 7) // 8:
            return a.DenseAttr.of_bytes(
                type, bytes(data[at // 8] >> at % 8 & 1 for at in range(count))
            )
    elif len(data) in (size, count * size):
        return a.DenseAttr.of_bytes(type, data)
    raise f.damaged("a constant's bytes do not fill its type")


def _resource(f: Fields) -> Attribute:
    (type, count), blobs = _elements_type(f), f.entries.blobs
    handle = f.below(len(blobs), "resource")
    name, blob = f.entries.container.resources[handle][0], blobs[handle]
    if not blob.alignment:
        raise CompileError(
            f"the resource '{name}' is missing or was elided, so this constant has no data;"
            " write the program again without '--elide-resource-data-from-bytecode'"
        )
    if len(blob.data) != (size := count * a.storage_size(type.element)):
        raise CompileError(
            f"resource '{name}' has {len(blob.data):,} bytes, but this needs {size:,}"
        )
    return a.ResourceAttr(type, blob.data, name, blob.alignment)


def _sparse(f: Fields) -> Attribute:
    (type, _), places, values = _elements_type(f), f.one(a.DenseAttr), f.one(a.DenseAttr)
    rank, numbers = max(len(type.shape), 1), places.patterns()
    f.length += len(numbers)
    f.will_spell()
    rows = [numbers[at : at + rank] for at in range(0, len(numbers), rank)]
    given = str(values).removeprefix("dense<").partition("> : ")[0]
    return f.parsed(f"sparse<{f'{rows}, {given}' if rows else ''}> : {type}")


# Affine maps and sets, which are text before LLVM 23


def _affine(f: Fields, depth: int = 0) -> Expr:
    if depth > DEEPEST_NESTING:
        raise CompileError(f"this affine expression has more than {DEEPEST_NESTING} terms")
    kind = f.below(3 + len(_AFFINE_OPERATORS), "affine operator")
    if kind < 3:
        return f.signed() if kind == 2 else (Dim, Symbol)[kind](f.number())
    operator, lhs, rhs = _AFFINE_OPERATORS[kind - 3], _affine(f, depth + 1), _affine(f, depth + 1)
    match operator, rhs:
        case "+", Binary("*", term, int(factor)) if factor < -1:  # Upstream prints a subtraction.
            rhs = Binary("*", Binary("*", term, -factor), -1)
    return Binary(operator, lhs, rhs)


def _inputs(f: Fields, count: int) -> int:
    return f.checked(count, _MOST_AFFINE_INPUTS, "affine input")


def _affine_map(f: Fields) -> Attribute:
    dims, form = divmod(f.number(), 4)
    if form == 0:
        return AffineMap.minor_identity(_inputs(f, dims), dims)
    if form == 3:
        symbols, results = _inputs(f, f.number()), tuple([_affine(f) for _ in f.items()])
        return f.parsed(str(AffineMap(_inputs(f, dims), symbols, results)))
    chosen = range(dims) if form == 1 else f.items()  # A permutation, or a part of one.
    return AffineMap(_inputs(f, dims), 0, tuple([Dim(f.below(dims, "dimension")) for _ in chosen]))


def _integer_set(f: Fields) -> Attribute:
    dims, symbols = _inputs(f, f.number()), _inputs(f, f.number())
    sides = [_affine(f) for _ in f.items()]
    return f.parsed(str(IntegerSet(dims, symbols, tuple([(x, bool(f.byte())) for x in sides]))))


def _strided(f: Fields) -> Attribute:
    offset = _extent(f)
    return t.StridedLayout(_extents(f), offset)


# Locations


def _place(is_range: bool, f: Fields) -> Origin:
    file, numbers = _name(f), [f.number() for _ in (f.items() if is_range else range(2))]
    line, column, *end = numbers + [0] * (2 - len(numbers))
    f.checked(len(end), 3, "end of a range")
    f.will_spell()
    to = f" to {joined(end[:-1])}:{end[-1]}" if end else ""
    return Origin(f"{quoted(file)}:{line}:{column}{to}", Position(file, line, column))


def _call_site(f: Fields) -> Origin:
    callee, caller = f.one(Origin), f.one(Origin)
    f.will_spell()
    return callee._replace(text=f"callsite({callee.text} at {caller.text})")


def _fused(has_metadata: bool, f: Fields) -> Origin:
    parts = [f.one(Origin) for _ in f.items()]
    metadata = [f.attribute()] if has_metadata else []
    f.will_spell()
    head = "fused" + "".join(f"<{each}>" for each in metadata)
    first = next((part for part in parts if part.position), UNKNOWN_ORIGIN)
    return first._replace(text=f"{head}[{joined(part.text for part in parts)}]")


def _named_origin(f: Fields) -> Origin:
    name, inner = _name(f), f.one(Origin)
    f.will_spell()
    text = quoted(name) + ("" if inner is UNKNOWN_ORIGIN else f"({inner.text})")
    return Origin(text, inner.position, name)


# Other attributes


def _symbol(f: Fields) -> Attribute:
    root, nested = _name(f), [f.one(a.SymbolRefAttr).path[0] for _ in f.items()]
    return a.SymbolRefAttr((root, *nested))


ATTRIBUTES: dict[int, Callable[[Fields], Entry]] = {
    0: lambda f: a.ArrayAttr(tuple([f.attribute() for _ in f.items()])),
    1: lambda f: a.DictAttr.of({_name(f): f.attribute() for _ in f.items()}),
    2: lambda f: a.StringAttr(f.string()),
    3: partial(_unsupported, "a string with a type"),
    4: lambda f: a.SymbolRefAttr((_name(f),)),
    5: _symbol,
    6: lambda f: f.type(),
    7: lambda f: a.UNIT,
    8: _number,
    9: _number,
    10: _call_site,
    PLACE: partial(_place, False),
    12: partial(_fused, False),
    13: partial(_fused, True),
    14: _named_origin,
    15: lambda f: UNKNOWN_ORIGIN,
    16: _resource,
    17: _dense_array,
    18: _dense,
    19: partial(_unsupported, "a dense constant of strings"),
    20: _sparse,
    21: lambda f: DistinctAttr(f.index, f.attribute()),
    22: partial(_place, True),
    23: _affine_map,
    24: _integer_set,
    25: _strided,
}
