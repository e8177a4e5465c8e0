"""Writing a `spirv.module` as a binary."""

from __future__ import annotations

import struct

from mlirun.dialects.spirv.attributes import ARRAY_LENGTH, WORKGROUP_SIZE, Vce
from mlirun.dialects.spirv.types import ArrayType
from mlirun.ir import types as t
from mlirun.ir.attributes import FloatAttr, SymbolRefAttr
from mlirun.ir.core import Operation
from mlirun.support import spirv_grammar as grammar
from mlirun.syntax.functions import has_body
from mlirun.targets.spirv.function import FunctionWriter
from mlirun.targets.spirv.words import string
from mlirun.targets.spirv.writer import Writer, literal

_DECORATING_PROPERTIES = {
    "descriptor_set": "DescriptorSet",
    "binding": "Binding",
    "location": "Location",
}


def deduce_vce(module: Operation, allowed: Vce | None) -> Vce:
    """The least that `module` needs. A need outside `allowed` is an error at the op that has it."""
    return _ModuleWriter(module).w.requirements.deduce(allowed)


def to_binary(module: Operation, allowed: Vce | None = None) -> bytes:
    """If the module does not say what it `requires`, that is deduced, within `allowed`."""
    writer = _ModuleWriter(module)
    words = writer.finish(module["vce_triple"] or writer.w.requirements.deduce(allowed))
    return struct.pack(f"<{len(words)}I", *words)


class _ModuleWriter:
    def __init__(self, module: Operation) -> None:
        self.w = w = Writer(module)
        self._model = (
            w.enum("AddressingModel", module["addressing_model"]),
            w.enum("MemoryModel", module["memory_model"]),
        )
        self._symbols = {op["sym_name"]: op for op in module.body.ops() if "sym_name" in op.props}
        self._written: set[Operation] = set()
        self._uses: dict[str, list[str]] = {}
        self._entry_points: list[tuple[Operation, int]] = []
        self._modes: list[int] = []
        self._functions: list[int] = []
        # Functions go first, so that a missing capability is reported where it is used.
        for op in sorted(module.body.ops(), key=lambda op: op.name != "spirv.func"):
            self._write(op)

    def finish(self, vce: Vce) -> list[int]:
        w, words = self.w, list[int]()
        for name in vce.capabilities:
            w.emit(words, "Capability", grammar.entry("Capability", name).number)
        for name in vce.extensions:
            w.emit(words, "Extension", *string(name))
        words += w.imports
        w.emit(words, "MemoryModel", *self._model)
        for op, model in self._entry_points:
            interface = map(w.id, self._interface(op, vce.version))
            w.emit(words, "EntryPoint", model, w.id(op["fn"]), *string(op["fn"]), *interface)
        header = [grammar.MAGIC, vce.version[0] << 16 | vce.version[1] << 8, 0, w.bound, 0]
        return header + words + self._modes + w.names + w.decorations + w.globals + self._functions

    def _interface(self, entry_point: Operation, version: grammar.Version) -> list[str]:
        """Its inputs and outputs; from SPIR-V 1.4 on, every global variable that it uses."""
        reached = [entry_point["fn"], *dict.fromkeys(entry_point["interface"])]
        for name in reached:
            reached += [each for each in self._uses.get(name, ()) if each not in reached]
        return [
            name
            for name in reached
            if (op := self._symbols[name]).name == "spirv.GlobalVariable"
            and (version >= (1, 4) or op["type"].storage in ("Input", "Output"))
        ]

    def _write(self, op: Operation) -> None:
        if op in self._written:
            return
        self._written.add(op)
        w = self.w
        w.op = op
        if op.props.get("linkage_attributes") or (op.name == "spirv.func" and not has_body(op)):
            raise op.error("links to another module, which is not supported")
        if op.name == "spirv.func":
            function = FunctionWriter(w, op)
            function.write(self._functions)
            self._uses[op["sym_name"]] = list(function.symbols_used)
        elif op.name == "spirv.GlobalVariable":
            self._variable(op)
        elif op.name == "spirv.SpecConstant":
            self._spec_constant(op)
        elif op.name == "spirv.SpecConstantComposite":
            members = [self._defined(name, op) for name in op["constituents"]]
            id = w.id(op["sym_name"])
            w.emit(w.globals, "SpecConstantComposite", w.type(op["type"]), id, *members)
            if op["sym_name"] == WORKGROUP_SIZE:
                w.decorate(id, "BuiltIn", w.enum("BuiltIn", "WorkgroupSize"))
        elif op.name == "spirv.EntryPoint":
            self._entry_points.append((op, w.enum("ExecutionModel", op["execution_model"])))
        elif op.name == "spirv.ExecutionMode":
            mode = w.enum("ExecutionMode", op["execution_mode"])
            w.emit(self._modes, "ExecutionMode", w.id(op["fn"]), mode, *map(w.word, op["values"]))
        else:
            raise op.error("cannot be written as SPIR-V outside a function")
        if "sym_name" in op.props:
            w.name(w.id(op["sym_name"]), op["sym_name"])

    def _defined(self, name: str, user: Operation) -> int:
        """The id of a symbol, which is written now if it comes later in the text."""
        if name not in self._symbols:
            raise user.error(f"refers to undefined symbol '@{name}'")
        self._write(self._symbols[name])
        self.w.op = user
        return self.w.id(name)

    def _variable(self, op: Operation) -> None:
        w, pointer, id = self.w, op["type"], self.w.id(op["sym_name"])
        type, length = w.type(pointer), op.attrs.get(ARRAY_LENGTH)
        if isinstance(length, SymbolRefAttr) and isinstance(pointer.pointee, ArrayType):
            length_id = self._defined(length.path[0], op)
            type = w.sized_array_pointer(pointer.pointee.element, length_id, pointer.storage)
        initializer = [self._defined(op["initializer"], op)] if op["initializer"] else []
        w.mark_block(pointer)
        w.emit(
            w.globals, "Variable", type, id, w.enum("StorageClass", pointer.storage), *initializer
        )
        for property, decoration in _DECORATING_PROPERTIES.items():
            if op[property] is not None:
                w.decorate(id, decoration, w.word(op[property]))
        if op["built_in"]:
            w.decorate(id, "BuiltIn", w.enum("BuiltIn", op["built_in"]))
        w.decorate_from(id, op.attrs)

    def _spec_constant(self, op: Operation) -> None:
        w, value, id = self.w, op["default_value"], self.w.id(op["sym_name"])
        bits = value.bits if isinstance(value, FloatAttr) else value.value
        w.compute_with(value.type)
        if value.type is t.i1:
            w.emit(w.globals, f"SpecConstant{bool(bits)}", w.type(t.i1), id)
        else:
            w.emit(w.globals, "SpecConstant", w.type(value.type), id, *literal(bits, value.type))
        w.decorate_from(id, op.attrs)
