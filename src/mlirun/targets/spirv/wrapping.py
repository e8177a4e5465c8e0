"""Giving a finished shader a new entry point, which works around two limits of Vulkan drivers.

It adds offsets to the built-in ids, so that a large grid can run in parts. After the kernel it runs
a short loop: a driver that has begun to cut loops short ends that one early too.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence

from mlirun.support import spirv_grammar as grammar
from mlirun.targets.spirv import words
from mlirun.targets.spirv.words import Instruction

_SHIFTED = ("WorkgroupId", "GlobalInvocationId", "NumWorkgroups")
# The buffer has an offset for each of those, the passes to make, and whether fewer were made.
CONTROL = struct.Struct("=3I4x3I4x3I4x2I")
_PASSES, _IS_CUT_SHORT = 3, 4
_MEMBER_OFFSETS = (0, 16, 32, 48, 52)

_PROBE_PASSES = 4  # More than the driver's compiler peels off a loop.

_EXTENSION = "SPV_KHR_storage_buffer_storage_class"
_CHAINS = ("AccessChain", "InBoundsAccessChain")
_BEFORE_TYPES = (
    "Capability Extension ExtInstImport MemoryModel EntryPoint ExecutionMode ExecutionModeId String"
    " Source SourceContinued SourceExtension Name MemberName ModuleProcessed"
).split()


def control(
    base: Sequence[int], part: Sequence[int], grid: Sequence[int], block: Sequence[int]
) -> bytes:
    """The buffer's contents for the `part` of a `grid` that starts at the block `base`."""
    threads = (start * size % 2**32 for start, size in zip(base, block, strict=True))
    others = (whole - size for whole, size in zip(grid, part, strict=True))
    return CONTROL.pack(*base, *threads, *others, _PROBE_PASSES, 0)


def was_cut_short(contents: bytes | memoryview) -> bool:
    return bool(CONTROL.unpack(contents)[-1])


def wrap(code: bytes, name: str, binding: int) -> bytes:
    """A module with only the entry point `name`, which finds the buffer at `binding` of set 0."""
    return _Wrapper(words.unpack(code), name, binding).finish()


def _make(name: str, *operands: int) -> Instruction:
    return Instruction(grammar.entry("Op", name).number, operands)


def _enum(kind: str, name: str) -> int:
    return grammar.entry(kind, name).number


class _Wrapper:
    def __init__(self, module: Sequence[int], name: str, binding: int) -> None:
        self._header = list(module[: words.HEADER_WORDS])
        listing = list(words.instructions(module))
        types_at = next(at for at, x in enumerate(listing) if x.name not in _BEFORE_TYPES)
        functions_at = next(at for at, x in enumerate(listing) if x.name == "Function")
        self._head, self._globals = listing[:types_at], listing[types_at:functions_at]
        self._functions = listing[functions_at:]
        self._decorations: list[Instruction] = []
        self._body: list[Instruction] = []

        points = (each.operands for each in self._head if each.name == "EntryPoint")
        point = next(each for each in points if words.read_string(each[2:]) == name)
        kernel, interface = point[1], point[2 + len(words.string(name)) :]
        self._word = self._declared("TypeInt", 32, 0)
        self._ids = self._declared("TypeVector", self._word, 3)
        self._buffer = self._add_buffer(binding)
        void, entry = self._declared("TypeVoid"), self._fresh()
        self._emit("Function", void, entry, 0, self._declared("TypeFunction", void))
        self._emit("Label", start := self._fresh())
        copies = self._shift_built_ins(interface)
        self._value("FunctionCall", void, kernel)
        self._probe_loops(start)
        self._emit("Return")
        self._emit("FunctionEnd")
        if self._header[1] >= 0x10400:  # From version 1.4 on, the interface has all variables.
            point = (*point, self._buffer, *copies)
        self._replace_entry_points(kernel, _make("EntryPoint", point[0], entry, *point[2:]))

    def finish(self) -> bytes:
        sections = self._head, self._decorations, self._globals, self._functions, self._body
        return words.pack(self._header + [x for each in sections for x in words.encode(each)])

    def _fresh(self) -> int:
        self._header[3] += 1
        return self._header[3] - 1

    def _emit(self, name: str, *operands: int) -> None:
        self._body.append(_make(name, *operands))

    def _value(self, name: str, type: int, *operands: int) -> int:
        self._emit(name, type, result := self._fresh(), *operands)
        return result

    def _global(self, name: str, type: int, *operands: int) -> int:
        self._globals.append(_make(name, type, result := self._fresh(), *operands))
        return result

    def _declared(self, name: str, *operands: int) -> int:
        """A module may have most types only once."""
        for each in self._globals:
            if each.name == name and tuple(each.operands[1:]) == operands:
                return each.operands[0]
        self._globals.append(_make(name, result := self._fresh(), *operands))
        return result

    def _pointer(self, storage: str, type: int) -> int:
        return self._declared("TypePointer", _enum("StorageClass", storage), type)

    def _pointee(self, pointer: int) -> int:
        pointers = (each.operands for each in self._globals if each.name == "TypePointer")
        return next(type for id, _, type in pointers if id == pointer)

    def _variable(self, storage: str, type: int) -> int:
        return self._global(
            "Variable", self._pointer(storage, type), _enum("StorageClass", storage)
        )

    def _add_buffer(self, binding: int) -> int:
        members = [self._ids] * len(_SHIFTED) + [self._word] * 2
        self._globals.append(_make("TypeStruct", block := self._fresh(), *members))
        buffer, offset = self._variable("StorageBuffer", block), _enum("Decoration", "Offset")
        self._decorations += [
            _make("Decorate", block, _enum("Decoration", "Block")),
            _make("Decorate", buffer, _enum("Decoration", "DescriptorSet"), 0),
            _make("Decorate", buffer, _enum("Decoration", "Binding"), binding),
            *(_make("MemberDecorate", block, x, offset, y) for x, y in enumerate(_MEMBER_OFFSETS)),
        ]
        after = next(at for at, each in enumerate(self._head) if each.name != "Capability")
        self._head.insert(after, _make("Extension", *words.string(_EXTENSION)))
        return buffer

    def _member(self, number: int, type: int) -> int:
        index = self._global("Constant", self._word, number)
        return self._value("AccessChain", self._pointer("StorageBuffer", type), self._buffer, index)

    def _shift_built_ins(self, interface: Sequence[int]) -> list[int]:
        """Let the kernel read private copies, to which the offsets have been added."""
        members: dict[tuple[int, ...], int] = {
            (_enum("Decoration", "BuiltIn"), _enum("BuiltIn", name)): at
            for at, name in enumerate(_SHIFTED)
        }
        pointers = {x.operands[1]: x.operands[0] for x in self._globals if x.name == "Variable"}
        copies = {}
        for id, *decoration in [x.operands for x in self._globals if x.name == "Decorate"]:
            if id in interface and (member := members.get((*decoration,))) is not None:
                type = self._pointee(pointers[id])
                copies[id] = self._variable("Private", type)
                offset = self._value("Load", self._ids, self._member(member, self._ids))
                shifted = self._value("IAdd", type, self._value("Load", type, id), offset)
                self._emit("Store", copies[id], shifted)
        for at, each in enumerate(self._functions):
            if each.name in ("Load", *_CHAINS) and each.operands[2] in copies:
                type, result, variable, *rest = each.operands
                if each.name in _CHAINS:
                    type = self._pointer("Private", self._pointee(type))
                self._functions[at] = _make(each.name, type, result, copies[variable], *rest)
        return list(copies.values())

    def _probe_loops(self, start: int) -> None:
        word, truth = self._word, self._declared("TypeBool")
        zero, one = (self._global("Constant", word, number) for number in (0, 1))
        wanted = self._value("Load", word, self._member(_PASSES, word))
        loop, after, report, end, made = (self._fresh() for _ in range(5))
        self._emit("Branch", loop)
        self._emit("Label", loop)
        self._emit("IAdd", word, made, self._value("Phi", word, zero, start, made, loop), one)
        is_short = self._value("ULessThan", truth, made, wanted)
        self._emit("LoopMerge", after, loop, 0)
        self._emit("BranchConditional", is_short, loop, after)
        self._emit("Label", after)
        is_other = self._value("INotEqual", truth, made, wanted)  # `is_short` would be folded.
        self._emit("SelectionMerge", end, 0)
        self._emit("BranchConditional", is_other, report, end)
        self._emit("Label", report)
        self._emit("Store", self._member(_IS_CUT_SHORT, word), one)
        self._emit("Branch", end)
        self._emit("Label", end)

    def _replace_entry_points(self, kernel: int, point: Instruction) -> None:
        listing, self._head = self._head, []
        for each in listing:
            if each.name.startswith("ExecutionMode"):
                if each.operands[0] == kernel:
                    self._head.append(_make(each.name, point.operands[1], *each.operands[1:]))
            elif each.name != "EntryPoint":
                self._head += [each, point] if each.name == "MemoryModel" else [each]
