"""The bufferization dialect, which stands between tensors and memrefs."""

from __future__ import annotations

from mlirun.dialects.memref.storage import verify_same_elements
from mlirun.dialects.slices import agree
from mlirun.dialects.tensor.elements import verify_sizes
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import NO_EFFECTS, Effects, Updates
from mlirun.ir.verifier import expect_types
from mlirun.syntax.declare import define
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import ANY, UNIT


def tensor_like(memref: t.AnyMemRefType) -> t.AnyTensorType:
    if isinstance(memref, t.MemRefType):
        return t.TensorType(memref.shape, memref.element)
    return t.UnrankedTensorType(memref.element)


@directive
def _converted_types() -> Piece:
    """`source to result`. Before LLVM 20, only the memref's type was written."""

    def read(parser: Parser, draft: Draft) -> None:
        first, definition = parser.type(), draft.syntax.definition
        types: list[Type] = [first]
        if isinstance(first, t.AnyMemRefType) and parser.token != "to":
            types.insert(definition.operands[0].name == "buffer", tensor_like(first))
        else:
            parser.expect("to")
            types.append(parser.type())
        draft.types = {definition.operands[0].name: types[:1], "result": types[1:]}

    def write(printer: Printer, op: Operation) -> None:
        printer.write(f"{op.operands[0].type} to {op.result.type}")

    return Piece(read, write)


def _verify_conversion(op: Operation) -> None:
    memref, tensor = sorted(types_of(op.operands + op.results), key=t.is_tensor)
    if tensor_like(t.as_any_memref(memref)) is not tensor:
        raise op.error(f"needs equal shapes and elements, but got {memref} and {tensor}")


def _verify_allocation(op: Operation) -> None:
    if not op.group("copy"):
        verify_sizes(op)
    elif op.group("dynamicSizes"):
        raise op.error("takes no sizes beside a tensor to copy")


def _verify_materialization(op: Operation) -> None:
    source, dest = types_of(op.operands)
    shapes = [getattr(each, "shape", None) for each in (source, dest)]
    is_alike = agree(shapes[0], shapes[1]) if shapes[0] and shapes[1] else len(set(shapes)) == 1
    if t.element_of(source) is not t.element_of(dest) or dest is t.element_of(dest) or not is_alike:
        raise op.error(f"cannot put {source} in {dest}")
    expect_types(op, "results", types_of(op.results), [dest] * t.is_tensor(dest))
    if op["writable"] == t.is_tensor(dest):
        raise op.error("needs 'writable' exactly if its destination is a memref")


def _verify_dealloc(op: Operation) -> None:
    if len(op.group("memrefs")) != len(op.group("conditions")):
        raise op.error("needs one condition for each memref")


define(
    "bufferization.alloc_tensor",
    "dynamicSizes*: index, copy?: Tensor, size_hint?: index -> result: Tensor",
    "~ ( $dynamicSizes ) [[ copy ~ ( $copy ) ]] [[ size_hint ~ = ~ $size_hint ]] attrs"
    " : type($result)",
    props={"memory_space": ANY.optional()},
    verify=_verify_allocation,
    effects=NO_EFFECTS,
)
define(
    "bufferization.dealloc_tensor",
    "tensor: anytensor",
    "$tensor attrs : type($tensor)",
    effects=Effects(inspects="tensor"),
)
define(
    "bufferization.to_tensor",
    "buffer: buffer -> result: anytensor",
    "$buffer ?restrict ?writable attrs : converted_types()",
    props={"restrict": UNIT, "writable": UNIT},
    verify=_verify_conversion,
    effects=Effects(reads="buffer", keeps="buffer"),
)
define(
    "bufferization.to_buffer",
    "tensor: anytensor -> result: buffer",
    "$tensor ?read_only attrs : converted_types()",
    props={"read_only": UNIT},
    verify=_verify_conversion,
    effects=NO_EFFECTS,
)
define(
    "bufferization.materialize_in_destination",
    "source: anytensor, dest: any -> result?: anytensor",
    "$source in ?restrict ?writable $dest attrs : signature",
    props={"restrict": UNIT, "writable": UNIT},
    verify=_verify_materialization,
    effects=lambda op: NO_EFFECTS if op.results else Effects(writes="dest"),
    updates=Updates(lambda op: [1] * len(op.results), overwrites=lambda op, at: True),
)
define(
    "bufferization.clone",
    "source: buffer -> result: buffer",
    "$source attrs : type($source) to type($result)",
    verify=lambda op: verify_same_elements(op, op.operands[0].type, op.result.type),
    effects=Effects(reads="source", allocates="heap"),
)
define(
    "bufferization.dealloc",
    "memrefs*: buffer, conditions*: i1, retained*: buffer -> results*: i1",
    "[[ ( $memrefs : type($memrefs) ) if ( $conditions ) ]]"
    " [[ retain ( $retained : type($retained) ) ]] attrs",
    verify=_verify_dealloc,
    infer=lambda operands, _: [t.i1] * (len(operands) - 2 * types_of(operands).count(t.i1)),
    effects=Effects(frees="memrefs", inspects="retained"),
)
