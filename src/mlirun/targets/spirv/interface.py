"""What a SPIR-V compiler and a runtime tell each other; see `docs/internals/spirv.md`."""

from __future__ import annotations

import re
import struct
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from mlirun.support import spirv_grammar as grammar
from mlirun.support.errors import RunError
from mlirun.targets.spirv.words import instructions, read_string, unpack

# Specialisation constants of the general layout, all of 32 bits.
BLOCK_SIZE_IDS = (0, 1, 2)
SHARED_WORDS_ID = 3
THREAD_COUNT_ID = 4

# Byte offsets in its push constants.
BASE_BLOCK_OFFSET = 0
GRID_SIZE_OFFSET = 12
ARGUMENTS_OFFSET = 24

# Instructions whose integer result a GPU gets from a float.
THROUGH_FLOATS = ("UDiv", "UMod", "SDiv", "SRem", "SMod", "ConvertFToU", "ConvertFToS")

_LAYOUT_NAME = re.compile(
    r"(.*)\.(pushed|buffered)\.(\d+)((?:\.\d+_\d+_\d+)*)\.(\d+)(\.counted)?", re.DOTALL
)


class Field(NamedTuple):
    """The `width` bytes that `params[slot]` points at belong at `offset`."""

    slot: int
    offset: int
    width: int


@dataclass(frozen=True)
class Layout:
    """Where a kernel in the general layout finds its arguments."""

    slots: int  # How many the launch passes. Those that the kernel ignores have no field.
    fields: tuple[Field, ...]
    is_buffered: bool  # Whether offsets are in a buffer rather than in the push constants.
    lanes: int  # The subgroup size that its subgroup instructions, if it has any, rely on.
    counts_loops: bool  # It notices by itself if the driver cuts a loop short.

    @property
    def size(self) -> int:
        """The bytes up to the end of the last field, in whole words."""
        end = max((field.offset + field.width for field in self.fields), default=0)
        return (end + 3) & ~3

    @property
    def push_constant_size(self) -> int:
        return ARGUMENTS_OFFSET + 8 if self.is_buffered else max(ARGUMENTS_OFFSET, self.size)

    def name(self, kernel: str) -> str:
        """The name of the push-constant variable, which is how a layout travels in SPIR-V."""
        fields = "".join(".{}_{}_{}".format(*field) for field in self.fields)
        place = "buffered" if self.is_buffered else "pushed"
        return f"{kernel}.{place}.{self.slots}{fields}.{self.lanes}{'.counted' * self.counts_loops}"


class Binding(NamedTuple):
    set: int
    binding: int
    is_uniform: bool  # A uniform buffer rather than a storage buffer.


class Parameter(NamedTuple):
    """One parameter of a Kernel-flavour entry point. A "local" one points at shared memory."""

    kind: Literal["scalar", "global", "local"]
    width: int


@dataclass(frozen=True)
class EntryPoint:
    name: str
    model: str  # "GLCompute" or "Kernel".
    local_size: tuple[int, ...] | None  # None if the launch chooses it.
    bindings: tuple[Binding, ...]  # Those that it uses.
    layout: Layout | None  # None unless it is in the general layout.
    parameters: tuple[Parameter, ...]
    shared_bytes: int  # Static shared memory.


@dataclass(frozen=True)
class Interface:
    version: grammar.Version
    capabilities: frozenset[str]
    extensions: frozenset[str]
    entry_points: dict[str, EntryPoint]
    has_loops: bool
    has_barriers: bool
    has_wide_conversions: bool  # One of `THROUGH_FLOATS` that gives 64 bits.

    @property
    def is_kernel_flavour(self) -> bool:
        return "Kernel" in self.capabilities

    def check(self, kind: str, device: str, missing: Set[str], newest: grammar.Version) -> None:
        """Refuse a device of the wrong kind, with `missing` capabilities, or that is too old."""
        own = "opencl" if self.is_kernel_flavour else "vulkan"
        if own != kind:
            raise RunError(f"this SPIR-V is for the {own} device, not for {device}")
        if missing:
            raise RunError(f"{device} lacks what this SPIR-V needs: {', '.join(sorted(missing))}")
        if self.version > newest:
            have, most = (".".join(map(str, x)) for x in (self.version, newest))
            raise RunError(f"this is SPIR-V {have}, but {device} takes at most {most}")


def specialisation(block: Sequence[int], shared_bytes: int) -> tuple[int, ...]:
    """The value of each specialisation constant of the general layout, by id."""
    x, y, z = block
    return (x, y, z, max(1, (shared_bytes + 3) // 4), x * y * z)


def is_spirv(data: bytes) -> bool:
    return data[:4] == struct.pack("<I", grammar.MAGIC)


def reflect(data: bytes) -> Interface:
    """Raises RunError if the bytes are not SPIR-V. It does not validate the instructions."""
    if not is_spirv(data) or len(data) < 20 or len(data) % 4:
        raise RunError("the kernel binary is not SPIR-V: its header or its length is wrong")
    words = unpack(data)
    try:
        module = _Module(words)
        capabilities = frozenset(_named("Capability", each[0]) for each in module.all["Capability"])
        return Interface(
            (words[1] >> 16 & 255, words[1] >> 8 & 255),
            capabilities,
            frozenset(read_string(each) for each in module.all["Extension"]),
            {point.name: point for point in map(module.entry_point, module.all["EntryPoint"])},
            module.has_loops,
            module.has_barriers,
            module.has_wide_conversions,
        )
    except (LookupError, ValueError, RecursionError):
        raise RunError(
            "the kernel binary is not valid SPIR-V: it is cut short or damaged"
        ) from None


def _named(kind: str, number: int) -> str:
    return grammar.by_number(kind).get(number, str(number))


# The operands through which an instruction reaches a variable or a function.
_REFERENCES = {
    **dict.fromkeys(("Store", "AtomicStore"), slice(0, 1)),
    **dict.fromkeys(("CopyMemory", "CopyMemorySized"), slice(0, 2)),
    **dict.fromkeys(("FunctionCall", "Select", "Phi"), slice(2, None)),
}
_FIRST_OPERAND_REFERS = re.compile(r"Load|Atomic.*|.*AccessChain|ArrayLength|CopyObject|Bitcast")


class _Module:
    def __init__(self, words: Sequence[int]) -> None:
        self.all: dict[str, list[Sequence[int]]] = defaultdict(list)  # Outside functions.
        self.types: dict[int, tuple[str, Sequence[int]]] = {}
        self.function_types: dict[int, int] = {}
        self.references: dict[int, set[int]] = {}
        self._size = cache(self._measure)  # Each struct may hold the one before it twice.
        self.has_loops = self.has_barriers = self.has_wide_conversions = False
        inside: set[int] | None = None
        labels: set[int] = set()
        for each in instructions(words):
            name, operands = each.name, each.operands
            if name == "Function":
                self.function_types[operands[1]] = operands[3]
                inside = self.references[operands[1]] = set()
            elif name == "FunctionEnd":
                inside = None
            elif inside is None:
                self.all[name].append(operands)
                if name.startswith("Type"):
                    self.types[operands[0]] = name[4:], operands[1:]
            elif name == "Label":
                labels.add(operands[0])
            elif name.startswith("Branch"):
                self.has_loops |= not labels.isdisjoint(operands[:3])
            elif name == "ControlBarrier":
                self.has_barriers = True
            elif name in THROUGH_FLOATS:
                kind, facts = self.types[operands[0]]
                scalar = facts[0] if kind == "Vector" else operands[0]
                self.has_wide_conversions |= self._size(scalar) == 8
            elif name in _REFERENCES:
                inside.update(operands[_REFERENCES[name]])
            elif _FIRST_OPERAND_REFERS.fullmatch(name):
                inside.add(operands[2])
        if inside is not None or not self.all["MemoryModel"]:
            raise ValueError("the module is incomplete")
        self.constants = {each[1]: each[2] for each in self.all["Constant"]}
        self.variables = {each[1]: each for each in self.all["Variable"]}
        self.local_sizes = {
            each[0]: tuple(each[2:])
            for each in self.all["ExecutionMode"]
            if _named("ExecutionMode", each[1]) == "LocalSize"
        }
        names = (_LAYOUT_NAME.fullmatch(read_string(each[1:])) for each in self.all["Name"])
        self.layout_names = {match[1]: match for match in names if match}
        self.decorations = {
            (each[0], _named("Decoration", each[1])): each[2:] for each in self.all["Decorate"]
        }

    def entry_point(self, operands: Sequence[int]) -> EntryPoint:
        function, name = operands[1], read_string(operands[2:])
        used = self._reached(function)
        variables = [self.variables[id] for id in used if id in self.variables]
        bindings = [self._binding(v) for v in variables if (v[1], "Binding") in self.decorations]
        shared = [v[0] for v in variables if _named("StorageClass", v[2]) == "Workgroup"]
        layout = self._layout(name)
        return EntryPoint(
            name,
            _named("ExecutionModel", operands[0]),
            None if layout else self.local_sizes.get(function),
            tuple(sorted(set(bindings))),
            layout,
            tuple(map(self._parameter, self.types[self.function_types[function]][1][1:])),
            sum(self._size(self.types[pointer][1][1]) for pointer in shared),
        )

    def _reached(self, function: int) -> set[int]:
        found: set[int] = set()
        pending = [function]
        while pending:
            fresh = self.references.get(pending.pop(), set()) - found
            found |= fresh
            pending += fresh
        return found

    def _binding(self, variable: Sequence[int]) -> Binding:
        pointer, id, storage = variable[:3]
        is_legacy_storage = (self.types[pointer][1][1], "BufferBlock") in self.decorations
        return Binding(
            self.decorations.get((id, "DescriptorSet"), [0])[0],
            self.decorations[id, "Binding"][0],
            _named("StorageClass", storage) == "Uniform" and not is_legacy_storage,
        )

    def _layout(self, kernel: str) -> Layout | None:
        match = self.layout_names.get(kernel)
        if match is None:
            return None
        fields = tuple(Field(*map(int, text.split("_"))) for text in match[4].split(".")[1:])
        if any(field.slot >= int(match[3]) for field in fields):
            raise ValueError("a field has no slot")
        return Layout(int(match[3]), fields, match[2] == "buffered", int(match[5]), bool(match[6]))

    def _parameter(self, type: int) -> Parameter:
        kind, operands = self.types[type]
        if kind != "Pointer":
            return Parameter("scalar", self._size(type))
        is_local = _named("StorageClass", operands[0]) == "Workgroup"
        return Parameter("local" if is_local else "global", 8)

    def _measure(self, type: int) -> int:
        """Without padding in structs; an array whose length is specialised counts as empty."""
        kind, operands = self.types[type]
        if kind in ("Int", "Float"):
            return operands[0] // 8
        if kind in ("Vector", "Matrix"):
            return self._size(operands[0]) * (4 if operands[1] == 3 else operands[1])
        if kind == "Array":
            return self._size(operands[0]) * self.constants.get(operands[1], 0)
        if kind == "Struct":
            return sum(map(self._size, operands))
        return 1 if kind == "Bool" else 8
