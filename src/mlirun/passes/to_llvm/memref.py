"""Patterns for memref's accesses, globals and views."""

from __future__ import annotations

from mlirun.analysis.lifetimes import may_outlive_iteration
from mlirun.builders.atomics import update_atomically
from mlirun.builders.combiners import combine
from mlirun.dialects.llvm.types import ArrayType, StructType, is_llvm, ptr
from mlirun.ir import types as t
from mlirun.ir.attributes import ArrayAttr, DenseAttr, StringAttr, from_pattern
from mlirun.ir.base import Attribute, Type
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.folding import known_integer
from mlirun.ir.rewrite import KEEP, Patterns, Replacement, Rewriter
from mlirun.ir.symbols import is_private
from mlirun.passes.to_llvm import descriptor
from mlirun.passes.to_llvm.allocations import pointer_of
from mlirun.passes.to_llvm.converter import SHARED_SPACE, Converter
from mlirun.passes.to_llvm.descriptor import Descriptor
from mlirun.passes.to_llvm.numbers import converted_constant
from mlirun.syntax.directives import mixed
from mlirun.targets.llvm import GLOBAL_MEMORY

PATTERNS = Patterns()
EXPANSIONS = Patterns()

ORDERING = "mlirun.ordering"  # On an atomic that needs less than upstream gives each.

_ATOMIC_INSTRUCTIONS = {
    "addf": "fadd", "addi": "add", "andi": "_and", "assign": "xchg", "maximumf": "fmaximum",
    "maxnumf": "fmax", "maxs": "max", "maxu": "umax", "minimumf": "fminimum", "minnumf": "fmin",
    "mins": "min", "minu": "umin", "ori": "_or", "xori": "_xor",
}  # fmt: skip


def element_address(rw: Converter, op: Operation) -> Value:
    return Descriptor(rw, op.operand("memref")).address(op.group("indices"))


def _access_properties(op: Operation) -> dict[str, object]:
    return {name: op[name] for name in ("alignment", "nontemporal") if op[name]}


@PATTERNS("memref.load")
def _load(rw: Converter, op: Operation) -> Value:
    type = rw.convert(op.result.type)
    return rw("llvm.load", element_address(rw, op), to=type, **_access_properties(op))


@PATTERNS("mlirun.prefetch")
def _prefetch(rw: Converter, op: Operation) -> None:
    rw.op("llvm.intr.prefetch", element_address(rw, op), rw=0, hint=2, cache=1)


@PATTERNS("memref.store")
def _store(rw: Converter, op: Operation) -> None:
    store = rw.op("llvm.store", rw.converted(op.operands[0]), element_address(rw, op))
    store.props.update(_access_properties(op))


def _ordering(atomic: Operation) -> str:
    given = atomic.attrs.get(ORDERING)
    return given.value if isinstance(given, StringAttr) else "acq_rel"


@EXPANSIONS("memref.atomic_rmw")
def _atomic_without_instruction(rw: Rewriter, op: Operation) -> Replacement:
    kind, value = op["kind"], op.operands[0]
    is_native = t.bit_width(value.type) >= 8 and value.type not in t.FLOAT8
    if kind in _ATOMIC_INSTRUCTIONS and is_native:
        return KEEP
    return update_atomically(rw, op, lambda old: combine(rw, kind, old, value))


@PATTERNS("memref.atomic_rmw")
def _atomic(rw: Converter, op: Operation) -> Value:
    value, instruction = rw.converted(op.operands[0]), _ATOMIC_INSTRUCTIONS[op["kind"]]
    if t.bit_width(value.type).bit_count() != 1:
        raise op.error(f"cannot update {op.result.type} atomically: its width is no power of two")
    address = element_address(rw, op)
    return rw("llvm.atomicrmw", address, value, bin_op=instruction, ordering=_ordering(op))


@PATTERNS("mlirun.compare_and_swap")
def _compare_and_swap(rw: Converter, op: Operation) -> list[Value]:
    type = rw.convert(op.result.type)
    if not t.is_number(type):
        raise op.error(f"cannot update {op.result.type} atomically")
    bits, word = t.IntegerType(t.bit_width(type)), t.IntegerType(8 * t.byte_size(type))

    def as_word(name: str) -> Value:
        return rw.resize(rw("llvm.bitcast", rw.converted(op.operand(name)), to=bits), word)

    outcome = rw(
        "llvm.cmpxchg",
        element_address(rw, op),
        as_word("expected"),
        as_word("value"),
        success_ordering=_ordering(op),
        failure_ordering="monotonic",
    )
    found = rw("llvm.bitcast", rw.resize(rw.member(outcome, 0), bits), to=type)
    return [found, rw.member(outcome, 1)]


@PATTERNS("memref.copy")
def _copy(rw: Converter, op: Operation) -> None:
    if all(isinstance(x.type, t.MemRefType) and x.type.is_contiguous for x in op.operands):
        source, target = (Descriptor(rw, value) for value in op.operands)
        size = source.bytes
        rw.op("llvm.intr.memmove", target.address(), source.address(), size, isVolatile=False)
    else:
        element = rw.convert(t.as_any_memref(op.operands[0].type).element)
        ends = [rw.spill(descriptor.unranked(rw, value)) for value in op.operands]
        rw.call("memrefCopy", rw.constant(rw.size_of(element)), *ends)


@PATTERNS("memref.global")
def _global(rw: Converter, op: Operation) -> None:
    memref, value = op["type"], op["initial_value"]
    if memref.layout:
        raise op.error(f"of {memref} is not supported: a global cannot have a layout")
    element: Type = rw.convert(memref.element)
    type = element
    for size in reversed(memref.shape):
        type = ArrayType(size, type)
    space = rw.pointer_into(memref).space
    is_external = value is None and space != SHARED_SPACE and not is_private(op)
    result = rw.op(
        "llvm.mlir.global",
        regions=[Region()],
        sym_name=op["sym_name"],
        global_type=type,
        linkage="private" if is_private(op) else "external",
        addr_space=space,
        constant=op["constant"],
        alignment=op["alignment"],
    )
    if isinstance(value, DenseAttr):
        if space == SHARED_SPACE:
            raise op.error("in workgroup memory cannot have an initial value")
        result.props["value"] = (
            converted_constant(value, t.TensorType(memref.shape, element))
            if memref.shape
            else _only_element(value, element)
        )
    elif not is_external and is_llvm(type):
        result.regions[0].insert([Block()])
        with rw.at(result.body):
            rw.op("llvm.return", rw("llvm.mlir.undef", to=type))


def _only_element(value: DenseAttr, type: Type) -> Attribute:
    if isinstance(type, StructType):
        return ArrayAttr(tuple(map(from_pattern, value.stored(), type.fields)))
    return from_pattern(value.stored()[0], type)


@PATTERNS("memref.get_global")
def _get_global(rw: Converter, op: Operation) -> Value:
    type = t.as_memref(op.result.type)
    start = rw("llvm.mlir.addressof", to=rw.pointer_into(type), global_name=op["name"])
    unfreeable = rw("llvm.inttoptr", rw.constant(GLOBAL_MEMORY, t.i64), to=start.type)
    whole = descriptor.from_pointer(rw, type, start)
    return rw("llvm.insertvalue", whole, unfreeable, position=(descriptor.ALLOCATED,))


@PATTERNS("memref.dim")
def _dim(rw: Converter, op: Operation) -> Value:
    memref, dim = op.operands
    if not isinstance(memref.type, t.MemRefType):
        return descriptor.unranked_part(rw, memref, descriptor.SIZES, rw.converted(dim))
    sizes = Descriptor(rw, memref).sizes
    known = known_integer(dim)
    if known is not None and 0 <= known < len(sizes):
        return rw.constant(sizes[known])
    chosen = rw.constant(0)
    for at, size in enumerate(sizes):
        is_this = rw("llvm.icmp", rw.converted(dim), rw.constant(at), predicate="eq")
        chosen = rw("llvm.select", is_this, rw.constant(size), chosen)
    return chosen


@PATTERNS("memref.rank")
def _rank(rw: Converter, op: Operation) -> Value:
    type = op.operands[0].type
    if isinstance(type, t.MemRefType):
        return rw.constant(type.rank)
    return rw.member(rw.converted(op.operands[0]), 0)


@PATTERNS("memref.extract_aligned_pointer_as_index", "mlirun.address_of")
def _pointer_as_index(rw: Converter, op: Operation) -> Value:
    return rw("llvm.ptrtoint", pointer_of(rw, op.operands[0], descriptor.ALIGNED), to=rw.index)


@PATTERNS("mlirun.same_allocation")
def _same_allocation(rw: Converter, op: Operation) -> Value:
    starts = (rw.to_space(pointer_of(rw, each, descriptor.ALLOCATED)) for each in op.operands)
    return rw("llvm.icmp", *starts, predicate="eq")


@PATTERNS("memref.extract_strided_metadata")
def _metadata(rw: Converter, op: Operation) -> list[Value]:
    source = Descriptor(rw, op.operands[0])
    base = descriptor.pack(rw, t.as_memref(op.result.type), [source.allocated, source.aligned, 0])
    return [base, *map(rw.constant, (source.offset, *source.sizes, *source.strides))]


@PATTERNS("memref.assume_alignment")
def _assume_alignment(rw: Converter, op: Operation) -> Value:
    source = Descriptor(rw, op.operands[0])
    address = rw("llvm.ptrtoint", source.address(), to=rw.index)
    low_bits = rw("llvm.and", address, rw.constant(op["alignment"] - 1))
    rw.op("llvm.intr.assume", rw("llvm.icmp", low_bits, rw.constant(0), predicate="eq"))
    return source.value


@PATTERNS("memref.cast")
def _cast(rw: Converter, op: Operation) -> Value:
    source = op.operands[0]
    if isinstance(op.result.type, t.UnrankedMemRefType):
        if not may_outlive_iteration(op.result):
            return descriptor.unranked(rw, source)
        value = rw.converted(source)
        address = rw("llvm.alloca", rw.constant(1), to=ptr, elem_type=value.type)
        rw.op("llvm.store", value, address)
        return rw.pack([rw.constant(t.as_memref(source.type).rank), address])
    if isinstance(source.type, t.UnrankedMemRefType):
        return rw("llvm.load", rw.member(rw.converted(source), 1), to=rw.convert(op.result.type))
    return rw.converted(source)


@PATTERNS("memref.memory_space_cast")
def _space_cast(rw: Converter, op: Operation) -> Value:
    type = t.as_memref(op.result.type)
    parts = descriptor.to_slots(rw, op.operands[0], False)
    pointers = [rw.to_space(each, rw.pointer_into(type)) for each in parts[:2]]
    return descriptor.pack(rw, type, pointers + parts[2:])


@PATTERNS("memref.reinterpret_cast")
def _reinterpret(rw: Converter, op: Operation) -> Value:
    pointers = [
        pointer_of(rw, op.operands[0], at) for at in (descriptor.ALLOCATED, descriptor.ALIGNED)
    ]
    extents = [
        rw.converted(extent) if isinstance(extent, Value) else extent
        for group in ("offsets", "sizes", "strides")
        for extent in mixed(op, group, f"static_{group}")
    ]
    return descriptor.pack(rw, t.as_memref(op.result.type), [*pointers, *extents])


@PATTERNS("memref.view")
def _view(rw: Converter, op: Operation) -> Value:
    source, type = Descriptor(rw, op.operands[0]), t.as_memref(op.result.type)
    start = source.address([op.operand("byte_shift")])
    sizes = descriptor.shape(rw, type, op.group("sizes"))
    return descriptor.dense(rw, type, source.allocated, start, sizes)
