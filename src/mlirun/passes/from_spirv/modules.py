"""A `spirv.module` as a nested module of the llvm dialect."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from mlirun.builders import emit
from mlirun.dialects.llvm.types import ArrayType, FuncType, StructType, void
from mlirun.ir import types as t
from mlirun.ir.attributes import ArrayAttr, DenseAttr, from_pattern
from mlirun.ir.base import Attribute, Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Region, Value, types_of
from mlirun.ir.folding import integer_of
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.passes.control.scf_to_cf import open_gap
from mlirun.passes.expand import intel
from mlirun.passes.from_spirv import numbers
from mlirun.passes.from_spirv.converter import SpirvConverter, global_name, pointee
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import ReconcileCasts
from mlirun.passes.to_llvm import driver
from mlirun.passes.to_llvm.converter import Converter
from mlirun.passes.to_llvm.numbers import converted_constant
from mlirun.syntax.declare import family

_CONSTRUCTS = Patterns()
_PATTERNS = Patterns(numbers.PATTERNS)

_RENAMED = {
    "spirv.Branch": "llvm.br", "spirv.BranchConditional": "llvm.cond_br",
    "spirv.Return": "llvm.return", "spirv.ReturnValue": "llvm.return",
    "spirv.Unreachable": "llvm.unreachable", "spirv.Undef": "llvm.mlir.undef",
    "spirv.VectorExtractDynamic": "llvm.extractelement",
    "spirv.VectorInsertDynamic": "llvm.insertelement",
}  # fmt: skip
_ATOMICS = {
    "spirv.AtomicAnd": "_and", "spirv.AtomicOr": "_or", "spirv.AtomicXor": "_xor",
    "spirv.AtomicIAdd": "add", "spirv.AtomicISub": "sub", "spirv.AtomicSMax": "max",
    "spirv.AtomicSMin": "min", "spirv.AtomicUMax": "umax", "spirv.AtomicUMin": "umin",
    "spirv.AtomicExchange": "xchg", "spirv.EXT.AtomicFAdd": "fadd",
    "spirv.AtomicIIncrement": "add", "spirv.AtomicIDecrement": "sub",
}  # fmt: skip


@dataclass(frozen=True)
class SpirvToLLVM(Pass):
    """Convert each spirv.module to a nested module of the llvm dialect."""

    name = "convert-spirv-to-llvm"
    anchor = "builtin.module"

    client_api: Literal["Unknown", "Metal", "OpenCL", "Vulkan", "WebGPU"] = "Unknown"

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(_CONSTRUCTS, backwards=True)
        others = {each for each in op.walk() if not each.name.startswith("spirv.")}
        Rewriter(op).run(intel.PATTERNS)
        rw = SpirvConverter(op)
        rw.is_for_opencl = self.client_api == "OpenCL"
        for module in op.find("spirv.module"):
            rw.symbols.table(module)  # It goes on answering with the unconverted symbols.
        rw.run(_PATTERNS)
        for module in op.find("spirv.module"):
            body = Region(module.regions[0].take_blocks())
            Builder.before(module).op("builtin.module", regions=[body], sym_name=module["sym_name"])
            module.erase()
        # What the patterns made is arith, math and vector, which the usual patterns finish.
        rest = Converter(op)
        Rewriter(op).run(driver.EXPANSIONS, only=lambda each: each not in others)
        for each in op.walk():
            if each.name.startswith("spirv."):
                raise each.error("is not supported on the CPU in this flow; 'mlirun run' has more")
        rest.run(driver.PATTERNS, only=lambda each: each not in others)
        ReconcileCasts().run(op, context)


@_CONSTRUCTS("spirv.mlir.selection", "spirv.mlir.loop")
def _construct(rw: Rewriter, op: Operation) -> list[Value]:
    blocks = op.regions[0].take_blocks()
    if not blocks:
        return []
    tail, merge = open_gap(rw, op, blocks), blocks[-1].terminator
    rw.op("spirv.Branch", successors=blocks[:1])
    Builder.before(merge).op("spirv.Branch", merge.operands, successors=[tail])
    merge.erase()
    return list(tail.args)


@_PATTERNS(*_RENAMED, "spirv.Switch")
def _renamed(rw: Converter, op: Operation) -> list[Value]:
    for successor in op.successors:
        rw.convert_arguments(successor)
    groups = [rw.all_converted(group) for group in op.groups()]
    types = [rw.convert(type) for type in types_of(op.results)]
    if op.name != "spirv.Switch":
        return rw.op(_RENAMED[op.name], *groups, to=types, successors=op.successors).results
    cases = op["literals"]
    return rw.op(
        "llvm.switch",
        *groups,
        successors=op.successors,
        case_values=cases
        and DenseAttr(t.VectorType((cases.count,), groups[0][0].type), cases.data),
        case_operand_segments=op["case_operand_segments"],
    ).results


# Threads run one after another, so their memory is always in order.
@_PATTERNS(*family("spirv", "EntryPoint ExecutionMode MemoryBarrier KHR.AssumeTrue SpecConstant"))
def _nothing(rw: Converter, op: Operation) -> None:
    return None


@_PATTERNS("spirv.func")
def _function(rw: Converter, op: Operation) -> None:
    type, blocks = op["function_type"], op.regions[0].take_blocks()
    result = rw.convert(type.results[0]) if type.results else void
    rw.op(
        "llvm.func",
        regions=[Region(blocks)],
        sym_name=op["sym_name"],
        function_type=FuncType(result, tuple(map(rw.convert, type.inputs))),
    )
    for block in blocks:
        rw.convert_arguments(block)


@_PATTERNS("spirv.FunctionCall")
def _call(rw: Converter, op: Operation) -> list[Value]:
    types = [rw.convert(type) for type in types_of(op.results)]
    return rw.op("llvm.call", rw.all_converted(op.operands), to=types, callee=op["callee"]).results


@_PATTERNS("spirv.GlobalVariable")
def _global(rw: SpirvConverter, op: Operation) -> None:
    if op["initializer"]:
        raise op.error("with an initializer is not supported on the CPU")
    is_own = op["type"].storage in ("Private", "Workgroup")
    rw.op(
        "llvm.mlir.global",
        regions=[Region()],
        sym_name=global_name(op, op.parent),
        global_type=rw.convert(pointee(op["type"])),
        linkage="private" if is_own else "external",
        addr_space=rw.space_of(op["type"]),
    )


@_PATTERNS("spirv.mlir.addressof")
def _address(rw: Converter, op: Operation) -> Value:
    variable = rw.symbols.resolve(op, op["variable"], "spirv.GlobalVariable")
    module = op.enclosing("spirv.module")
    type = rw.convert(op.result.type)
    return rw("llvm.mlir.addressof", to=type, global_name=global_name(variable, module))


@_PATTERNS("spirv.mlir.referenceof")
def _specialisation(rw: Converter, op: Operation) -> Value:
    value = rw.symbols.resolve(op, op["spec_const"], "spirv.SpecConstant")["default_value"]
    return _constant_of(rw, value, rw.convert(op.result.type))


@_PATTERNS("spirv.Constant")
def _constant(rw: Converter, op: Operation) -> Value:
    return _constant_of(rw, op["value"], rw.convert(op.result.type))


def _constant_of(rw: Converter, value: Attribute | Iterator[int], type: Type) -> Value:
    """`value` may be the bits of the elements that remain of a dense constant."""
    if isinstance(value, DenseAttr) and isinstance(type, ArrayType):
        value = iter(value.patterns())
    if isinstance(type, ArrayType | StructType):
        types = type.fields if isinstance(type, StructType) else [type.element] * type.count
        parts = value.items if isinstance(value, ArrayAttr) else [value] * len(types)
        members = [_constant_of(rw, *pair) for pair in zip(parts, types, strict=True)]
        return rw.pack(members, type)
    if not isinstance(value, Attribute):
        if isinstance(type, t.VectorType):
            value = DenseAttr.of(type, [next(value) for _ in range(type.count)])
        else:
            value = from_pattern(next(value), type)
    return rw("llvm.mlir.constant", to=type, value=converted_constant(value, type))


@_PATTERNS("spirv.CompositeConstruct")
def _compose(rw: Converter, op: Operation) -> Value:
    type, members = rw.convert(op.result.type), rw.all_converted(op.operands)
    if not isinstance(type, t.VectorType):
        return rw.pack(members, type)
    parts = [emit.lanes(rw, x) if isinstance(x.type, t.VectorType) else [x] for x in members]
    return rw("vector.from_elements", [lane for part in parts for lane in part], to=type)


@_PATTERNS("spirv.CompositeExtract", "spirv.CompositeInsert")
def _member(rw: Converter, op: Operation) -> Value:
    *inserted, whole = rw.all_converted(op.operands)
    *path, last = op["indices"]
    holder = rw.member(whole, *path) if path else whole
    if not isinstance(holder.type, t.VectorType):
        name = "llvm.insertvalue" if inserted else "llvm.extractvalue"
        return rw(name, whole, *inserted, position=(*path, last))
    name = "llvm.insertelement" if inserted else "llvm.extractelement"
    result = rw(name, holder, *inserted, rw.constant(last, t.i32))
    if inserted and path:
        return rw("llvm.insertvalue", whole, result, position=tuple(path))
    return result


@_PATTERNS("spirv.VectorShuffle")
def _shuffle(rw: Converter, op: Operation) -> Value:
    lanes = [lane for each in rw.all_converted(op.operands) for lane in emit.lanes(rw, each)]
    chosen = [lanes[at] for at in op["components"]]
    return rw("vector.from_elements", chosen, to=rw.convert(op.result.type))


@_PATTERNS("spirv.Variable")
def _variable(rw: Converter, op: Operation) -> Value:
    address = rw.slot(rw.convert(pointee(op.result.type)))
    for value in rw.all_converted(op.operands):
        rw.op("llvm.store", value, address)
    return address


@_PATTERNS("spirv.Load")
def _load(rw: Converter, op: Operation) -> Value:
    address, type = rw.converted(op.operands[0]), rw.convert(op.result.type)
    return rw("llvm.load", address, to=type, alignment=op["alignment"])


@_PATTERNS("spirv.Store")
def _store(rw: Converter, op: Operation) -> None:
    address, value = rw.all_converted(op.operands)
    rw.op("llvm.store", value, address, alignment=op["alignment"])


@_PATTERNS(*family("spirv", "AccessChain PtrAccessChain InBoundsPtrAccessChain"))
def _chain(rw: Converter, op: Operation) -> Value:
    def index(value: Value) -> Value | int:
        maker = value.made_by("llvm.mlir.constant")
        known = integer_of(maker["value"]) if maker else None
        return value if known is None else known

    base, *indices = rw.all_converted(op.operands)
    first = [0] if op.name == "spirv.AccessChain" else []
    return rw.step(base, rw.convert(pointee(op.operands[0].type)), *first, *map(index, indices))


@_PATTERNS(*_ATOMICS)
def _atomic(rw: Converter, op: Operation) -> Value:
    address, *given = rw.all_converted(op.operands)
    value = given[0] if given else rw.constant(1, rw.convert(op.result.type))
    return rw("llvm.atomicrmw", address, value, bin_op=_ATOMICS[op.name], ordering="monotonic")


@_PATTERNS("spirv.AtomicCompareExchange", "spirv.AtomicCompareExchangeWeak")
def _exchange(rw: Converter, op: Operation) -> Value:
    address, value, expected = rw.all_converted(op.operands)
    found = rw("llvm.load", address, to=value.type)
    rw.op(
        "llvm.store",
        emit.select(rw, emit.compare(rw, "eq", found, expected), value, found),
        address,
    )
    return found
