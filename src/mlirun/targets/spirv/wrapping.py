"""Giving a finished shader a new entry point, which works around two limits of Vulkan drivers.

It adds offsets to the built-in ids, so that a large grid can run in parts. After the kernel it runs
a short loop: a driver that has begun to cut loops short ends that one early too.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence

from mlirun.targets.spirv import words
from mlirun.targets.spirv.editing import Editor, enum, make
from mlirun.targets.spirv.words import Instruction

_SHIFTED = ("WorkgroupId", "GlobalInvocationId", "NumWorkgroups")
# The buffer has an offset for each of those, the passes to make, and whether fewer were made.
CONTROL = struct.Struct("=3I4x3I4x3I4x2I")
_PASSES, _IS_CUT_SHORT = 3, 4
_MEMBER_OFFSETS = (0, 16, 32, 48, 52)

_PROBE_PASSES = 4  # More than the driver's compiler peels off a loop.

_EXTENSION = "SPV_KHR_storage_buffer_storage_class"
_CHAINS = ("AccessChain", "InBoundsAccessChain")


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
    return _Bound(code, name, binding).finish()


def watch_loops(code: bytes, name: str, flag: int) -> bytes:
    """For the general layout: it sets the word at the device's address `flag`, which was 0."""
    return _Addressed(code, name, flag).finish()


class _Wrapper(Editor):
    def __init__(self, code: bytes, name: str) -> None:
        super().__init__(code)
        points = (each.operands for each in self.head if each.name == "EntryPoint")
        self._point = next(each for each in points if words.read_string(each[2:]) == name)
        self.word = self.type("Int", 32, 0)
        self._void, self._entry, self._start = self.type("Void"), self.fresh(), self.fresh()
        self.emit("Function", self._void, self._entry, 0, self.type("Function", self._void))
        self.emit("Label", self._start)

    def call_kernel(self) -> None:
        self.value("FunctionCall", self._void, self._point[1])

    def probe_loops(self, wanted: int, flag: int, *access: int) -> None:
        """Set `flag` unless a loop makes `wanted` passes. That ends the entry point."""
        word, truth = self.word, self.type("Bool")
        zero, one = (self.define("Constant", word, number) for number in (0, 1))
        loop, after, report, end, made = (self.fresh() for _ in range(5))
        self.emit("Branch", loop)
        self.emit("Label", loop)
        self.emit("IAdd", word, made, self.value("Phi", word, zero, self._start, made, loop), one)
        is_short = self.value("ULessThan", truth, made, wanted)
        self.emit("LoopMerge", after, loop, 0)
        self.emit("BranchConditional", is_short, loop, after)
        self.emit("Label", after)
        is_other = self.value("INotEqual", truth, made, wanted)  # `is_short` would be folded.
        self.emit("SelectionMerge", end, 0)
        self.emit("BranchConditional", is_other, report, end)
        self.emit("Label", report)
        self.emit("Store", flag, one, *access)
        self.emit("Branch", end)
        self.emit("Label", end)
        self.emit("Return")
        self.emit("FunctionEnd")

    def replace_entry_points(self, *variables: int) -> None:
        model, kernel, *rest = self._point
        if self.header[1] >= 0x10400:  # From version 1.4 on, the interface has all variables.
            rest += variables
        point = make("EntryPoint", model, self._entry, *rest)
        listing, self.head = self.head, list[Instruction]()
        for each in listing:
            if each.name.startswith("ExecutionMode"):
                if each.operands[0] == kernel:
                    self.head.append(make(each.name, self._entry, *each.operands[1:]))
            elif each.name != "EntryPoint":
                self.head += [each, point] if each.name == "MemoryModel" else [each]


class _Addressed(_Wrapper):
    def __init__(self, code: bytes, name: str, flag: int) -> None:
        super().__init__(code, name)
        self.call_kernel()
        address = self.define("Constant", self.type("Int", 64, 0), flag % 2**32, flag >> 32)
        pointer = self.value(
            "ConvertUToPtr", self.pointer("PhysicalStorageBuffer", self.word), address
        )
        access = enum("MemoryAccess", "Aligned"), 4
        unknown = self.value("Load", self.word, pointer, *access)  # So the loop is not unrolled.
        wanted = self.value(
            "IAdd", self.word, unknown, self.define("Constant", self.word, _PROBE_PASSES)
        )
        self.probe_loops(wanted, pointer, *access)
        self.replace_entry_points()


class _Bound(_Wrapper):
    def __init__(self, code: bytes, name: str, binding: int) -> None:
        super().__init__(code, name)
        self._ids = self.type("Vector", self.word, 3)
        self._buffer = self._add_buffer(binding)
        copies = self._shift_built_ins(self._point[2 + len(words.string(name)) :])
        self.call_kernel()
        wanted = self.value("Load", self.word, self._member(_PASSES, self.word))
        self.probe_loops(wanted, self._member(_IS_CUT_SHORT, self.word))
        self.replace_entry_points(self._buffer, *copies)

    def _pointee(self, pointer: int) -> int:
        pointers = (each.operands for each in self.globals if each.name == "TypePointer")
        return next(type for id, _, type in pointers if id == pointer)

    def _variable(self, storage: str, type: int) -> int:
        return self.define("Variable", self.pointer(storage, type), enum("StorageClass", storage))

    def _add_buffer(self, binding: int) -> int:
        members = [self._ids] * len(_SHIFTED) + [self.word] * 2
        self.globals.append(make("TypeStruct", block := self.fresh(), *members))
        buffer, offset = self._variable("StorageBuffer", block), enum("Decoration", "Offset")
        self.decorations += [
            make("Decorate", block, enum("Decoration", "Block")),
            make("Decorate", buffer, enum("Decoration", "DescriptorSet"), 0),
            make("Decorate", buffer, enum("Decoration", "Binding"), binding),
            *(make("MemberDecorate", block, x, offset, y) for x, y in enumerate(_MEMBER_OFFSETS)),
        ]
        after = next(at for at, each in enumerate(self.head) if each.name != "Capability")
        self.head.insert(after, make("Extension", *words.string(_EXTENSION)))
        return buffer

    def _member(self, number: int, type: int) -> int:
        index = self.define("Constant", self.word, number)
        return self.value("AccessChain", self.pointer("StorageBuffer", type), self._buffer, index)

    def _shift_built_ins(self, interface: Sequence[int]) -> list[int]:
        """Let the kernel read private copies, to which the offsets have been added."""
        members: dict[tuple[int, ...], int] = {
            (enum("Decoration", "BuiltIn"), enum("BuiltIn", name)): at
            for at, name in enumerate(_SHIFTED)
        }
        pointers = {x.operands[1]: x.operands[0] for x in self.globals if x.name == "Variable"}
        copies, own_code = {}, len(self.functions)
        for id, *decoration in [x.operands for x in self.globals if x.name == "Decorate"]:
            if id in interface and (member := members.get((*decoration,))) is not None:
                type = self._pointee(pointers[id])
                copies[id] = self._variable("Private", type)
                offset = self.value("Load", self._ids, self._member(member, self._ids))
                shifted = self.value("IAdd", type, self.value("Load", type, id), offset)
                self.emit("Store", copies[id], shifted)
        for at, each in enumerate(self.functions[:own_code]):
            if each.name in ("Load", *_CHAINS) and each.operands[2] in copies:
                type, result, variable, *rest = each.operands
                if each.name in _CHAINS:
                    type = self.pointer("Private", self._pointee(type))
                self.functions[at] = make(each.name, type, result, copies[variable], *rest)
        return list(copies.values())
