"""Writing one function: its regions become plain blocks, and block arguments become phis."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from mlirun.dialects.spirv import matrices
from mlirun.dialects.spirv.control import MERGE, switch_literals
from mlirun.dialects.spirv.types import as_pointer
from mlirun.ir import types as t
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.cfg import edges, reverse_postorder
from mlirun.ir.core import Block, Operation, Value
from mlirun.support import spirv_grammar as grammar
from mlirun.syntax.op_syntax import SYNTAX
from mlirun.targets.spirv.writer import Writer, literal

_CONSTRUCTS = ("spirv.mlir.selection", "spirv.mlir.loop")
_ONLY_MOVE_VALUES = ("spirv.Load", "spirv.UConvert", "spirv.SConvert", "spirv.FConvert")
_ENUMS_AS_IDS = {"IdScope": "Scope", "IdMemorySemantics": "MemorySemantics"}


@dataclass
class _Label:
    """One SPIR-V block. If it starts an IR block, that one's arguments are its phis."""

    id: int
    starts: Block | None = None
    words: list[int] = field(default_factory=list)


def _instruction_name(op: Operation) -> str:
    """`spirv.EXT.AtomicFAdd` is the instruction AtomicFAddEXT."""
    *vendor, mnemonic = op.name.split(".")[1:]
    return mnemonic + "".join(vendor)


def _is_declaration(op: Operation) -> bool:
    return bool(op.definition.parents) or "sym_name" in op.props


def _in_writing_order(blocks: list[Block]) -> list[Block]:
    """Each block behind those that dominate it; unreachable ones last."""
    reached = reverse_postorder(blocks[:1])
    seen = set(reached)
    return reached + [block for block in blocks if block not in seen]


class FunctionWriter:
    def __init__(self, writer: Writer, function: Operation) -> None:
        self.w = writer
        self.function = function
        self.symbols_used: dict[str, None] = {}
        self._aliases: dict[Value, int] = {}  # Values that need no instruction of their own.
        self._variables: list[int] = []
        self._labels: list[_Label] = []
        self._incoming: dict[Block, list[tuple[int, list[int]]]] = defaultdict(list)

    def write(self, out: list[int]) -> None:
        w, function = self.w, self.function
        type, id = function["function_type"], w.id(function["sym_name"])
        control = w.enum("FunctionControl", function["function_control"])
        w.emit(out, "Function", w.result_type(type.results), id, control, w.type(type))
        for argument in function.body.args:
            w.compute_with(argument.type)
            w.emit(out, "FunctionParameter", w.type(argument.type), w.id(argument))
        for block in _in_writing_order(function.regions[0].blocks):
            self._start(block)
            self._ops(block.ops())
        w.op = function
        for label in self._labels:
            w.emit(out, "Label", label.id)
            if label is self._labels[0]:
                out += self._variables
            elif label.starts:
                self._phis(out, label.starts)
            out += label.words
        w.emit(out, "FunctionEnd")

    def _id(self, value: Value) -> int:
        return self._aliases.get(value) or self.w.id(value)

    def _emit(self, name: str, *operands: int) -> None:
        self.w.emit(self._labels[-1].words, name, *operands)

    def _phis(self, out: list[int], block: Block) -> None:
        for at, argument in enumerate(block.args):
            pairs = [id for label, ids in self._incoming[block] for id in (ids[at], label)]
            name = "Phi" if pairs else "Undef"
            self.w.emit(out, name, self.w.type(argument.type), self.w.id(argument), *pairs)

    # Control flow

    def _start(self, block: Block) -> None:
        self._labels.append(_Label(self.w.id(block), block))

    def _continue_in_new_block(self) -> None:
        label = _Label(self.w.fresh())
        self._emit("Branch", label.id)
        self._labels.append(label)

    def _ops(self, ops: list[Operation]) -> None:
        for op in ops:
            self.w.op = op
            if op.name in _CONSTRUCTS:
                self._construct(op)
            elif op.successors:
                self._branch(op)
            else:
                self._instruction(op)

    def _construct(self, op: Operation) -> None:
        blocks = op.regions[0].blocks
        if not blocks:
            return
        w, entry, merge = self.w, blocks[0], blocks[-1]
        is_loop = op.name == "spirv.mlir.loop"
        # A merge block cannot also be a header, so each construct starts afresh.
        self._continue_in_new_block()
        self._ops(entry.ops()[:-1])
        w.op = entry.terminator
        if not is_loop and not w.is_kernel and len(entry.terminator.successors) > 1:
            self._emit(
                "SelectionMerge", w.id(merge), w.enum("SelectionControl", op["selection_control"])
            )
        self._ops([entry.terminator])
        for block in _in_writing_order(blocks)[1:]:
            if block is not merge:
                self._start(block)
                if is_loop and block is blocks[1] and not w.is_kernel:
                    self._loop_header(op, block)
                else:
                    self._ops(block.ops())
        self._start(merge)
        self._aliases.update(zip(op.results, map(self._id, merge.terminator.operands), strict=True))

    def _loop_header(self, loop: Operation, header: Block) -> None:
        w, ops = self.w, header.ops()
        continues, merge = loop.regions[0].blocks[-2:]
        # The merge instruction ends the first SPIR-V block, and a plain branch must follow it.
        splits = any(op.regions or op.name == "spirv.Switch" for op in ops)
        self._ops([] if splits else ops[:-1])
        control = w.enum("LoopControl", loop["loop_control"])
        self._emit("LoopMerge", w.id(merge), w.id(continues), control)
        if splits:
            self._continue_in_new_block()
        self._ops(ops if splits else ops[-1:])

    def _branch(self, op: Operation) -> None:
        passed: dict[Block, list[int]] = {}
        for block, values in edges(op):
            ids = list(map(self._id, values))
            if passed.setdefault(block, ids) != ids:
                raise op.error("passes different values to one block, which SPIR-V cannot express")
        for block, ids in passed.items():
            self._incoming[block].append((self._labels[-1].id, ids))
        targets = [self.w.id(block) for block in op.successors]
        if op.name == "spirv.Branch":
            self._emit("Branch", *targets)
        elif op.name == "spirv.BranchConditional":
            weights = map(self.w.word, op["branch_weights"] or ())
            self._emit("BranchConditional", self._id(op.operands[0]), *targets, *weights)
        else:
            selector = op.operands[0]
            cases = zip(switch_literals(op), targets[1:], strict=True)
            words = [word for case, id in cases for word in (*literal(case, selector.type), id)]
            self._emit("Switch", self._id(selector), targets[0], *words)

    # Other ops

    def _symbol(self, name: str) -> int:
        self.symbols_used[name] = None
        return self.w.id(name)

    def _instruction(self, op: Operation) -> None:
        w = self.w
        if not op.name.startswith("spirv.") or op.regions or op.name == MERGE:
            raise op.error("cannot be written as SPIR-V inside a function")
        if op.results and op.name not in _ONLY_MOVE_VALUES:
            w.compute_with(op.result.type)
        if op.name not in (*_ONLY_MOVE_VALUES, "spirv.Store"):
            for operand in op.operands:
                w.compute_with(operand.type)
        if op.name == "spirv.Constant":
            self._aliases[op.result] = w.constant(op["value"], op.result.type)
        elif op.name == "spirv.Undef":
            self._aliases[op.result] = w.undefined(op.result.type)
        elif op.name in ("spirv.mlir.addressof", "spirv.mlir.referenceof"):
            w.type(op.result.type)
            self._aliases[op.result] = self._symbol(op.props.get("variable") or op["spec_const"])
        else:
            self._real_instruction(op)
            if op.attrs and op.results:
                w.decorate_from(w.id(op.result), op.attrs)

    def _real_instruction(self, op: Operation) -> None:
        w, ids = self.w, list(map(self._id, op.operands))
        result = [w.type(op.result.type), w.id(op.result)] if op.results else []
        prefix, _, mnemonic = op.name.removeprefix("spirv.").partition(".")
        if op.name == "spirv.Variable":
            w.emit(self._variables, "Variable", *result, w.enum("StorageClass", "Function"), *ids)
        elif op.name == "spirv.FunctionCall":
            result = result or [w.result_type(()), w.fresh()]
            self._emit("FunctionCall", *result, self._symbol(op["callee"]), *ids)
        elif op.name in (matrices.LOAD, matrices.STORE):
            ids.insert(-1, w.u32(matrices.LAYOUT.cases.index(op["matrix_layout"])))
            ids += [w.enum("MemoryAccess", op["memory_operand"])] if op["memory_operand"] else []
            ids += [w.word(op["alignment"])] if op["alignment"] else []
            self._emit(_instruction_name(op), *result, *ids)
        elif op.name == matrices.MULTIPLY_ADD:
            signs = matrices.OPERANDS.number(op["matrix_operands"] or ())
            self._emit(_instruction_name(op), *result, *ids, signs)
        elif prefix in ("GL", "CL"):
            self._emit("ExtInst", *result, w.extended_set(prefix), w.enum(prefix, mnemonic), *ids)
        elif (name := _instruction_name(op)) in grammar.names("Op") and not _is_declaration(op):
            self._require_for_types(op)
            self._emit(name, *result, *self._operands(op, name, iter(ids)))
        else:
            raise op.error("cannot be written as SPIR-V inside a function")

    def _operands(self, op: Operation, name: str, ids: Iterator[int]) -> Iterator[int]:
        """Interleave operands and properties as the grammar lists them."""
        w = self.w
        properties = (op[each] for each in SYNTAX[op.name].properties)
        for listed in grammar.entry("Op", name).operands:
            kind = listed.rstrip("*?")
            if kind == "IdRef":
                yield from ids if listed != kind else [next(ids)]
            elif kind in _ENUMS_AS_IDS:
                yield w.u32(w.enum(_ENUMS_AS_IDS[kind], next(properties)))
            elif kind == "LiteralInteger":
                yield from map(w.word, next(properties))
            elif not kind.startswith("IdResult") and (value := next(properties)) is not None:
                yield w.enum(kind, value)
        if op.props.get("alignment") is not None:
            yield w.word(op["alignment"])

    def _require_for_types(self, op: Operation) -> None:
        """The capabilities that depend on operands, which the grammar cannot say."""
        if "Atomic" in op.name:
            width = t.bit_width(as_pointer(op.operands[0].type).pointee)
            if op.name == "spirv.EXT.AtomicFAdd":
                self.w.require(f"AtomicFloat{width}AddEXT")
            elif width == 64:
                self.w.require("Int64Atomics")
        elif "Dot" in op.name and op.name != "spirv.Dot":
            is_packed = op["format"] is not None
            self.w.require("DotProductInput4x8BitPacked" if is_packed else "DotProductInputAll")
        elif op.name == "spirv.GroupNonUniformBroadcast":
            lane = op.operands[1].made_by("spirv.Constant")
            if not (lane and isinstance(lane["value"], IntegerAttr)):
                self.w.requirements.use(grammar.Entry(0, (1, 5), (), (), ()), op)
