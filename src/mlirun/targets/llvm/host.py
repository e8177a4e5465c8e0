"""The host's module, in which binaries and launches become calls of the GPU runtime."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mlirun.dialects.gpu import launch
from mlirun.dialects.gpu.attributes import Object
from mlirun.dialects.gpu.kernels import selected_object
from mlirun.dialects.llvm.types import ptr, void
from mlirun.dialects.mlirun import DEFERRED
from mlirun.ir import types as t
from mlirun.ir.attributes import IntegerAttr, StringAttr
from mlirun.ir.base import Type, quoted
from mlirun.ir.core import Operation, Value
from mlirun.ir.symbols import SymbolTable, name_of
from mlirun.support.text import joined, to_bytes
from mlirun.targets.llvm import (
    BINARY_HEAD,
    CALL_PREFIX,
    CONSTRUCT,
    DATA_PREFIX,
    DESTRUCT,
    RELAY,
    LinkedData,
    constants,
)
from mlirun.targets.llvm.constants import symbol
from mlirun.targets.llvm.function import FunctionWriter, not_lowered
from mlirun.targets.llvm.instructions import (
    WRITERS,
    convention,
    value_attributes,
    words,
    write_call,
)
from mlirun.targets.llvm.layout import alignment_of, size_of, spelt
from mlirun.targets.llvm.module import ModuleWriter, global_text

_LARGEST_WRITTEN_SPLAT, _LARGEST_WRITTEN_DATA = 1 << 16, 1 << 10
_UNCOUNTED_LAUNCH = "mgpuLaunchClusterKernel"  # Upstream does not pass the number of parameters.
_NEVER_FAILING = ("mlirunNoteWork", "mlirunEndTemporary")
_RUNTIME_PREFIXES = ("mgpu", "mlirun", "mlirAsyncRuntimeAwait")


class HostWriter(ModuleWriter):
    """Kernels are looked up once, and each runtime call first says where it is in the source.

    An entry is called through 8-byte slots: the address for its result, and then its parameters.
    """

    _CLUSTER_LAUNCH = "mlirunLaunchClusters"
    _LINKS_DATA = True

    def __init__(
        self, module: Operation, entries: Sequence[Operation] = (), awaits_binaries: bool = False
    ) -> None:
        """With `awaits_binaries`, modules of kernels need be compiled only before `linked_data`."""
        super().__init__(module)
        self._awaits_binaries = awaits_binaries
        self.writers = {**WRITERS, "gpu.launch_func": self._launch, "llvm.call": self._call}
        self._data: list[LinkedData] = []
        self._entries = entries
        self._sizes: dict[bytes, str] = {}
        self._strings: dict[str, str] = {}
        self._kernels: dict[tuple[str, str], tuple[str, Operation]] = {}
        self._declarations: dict[str, str] = {}
        self._binaries: dict[str, Operation] = {}
        self._splats: list[tuple[Operation, bytes]] = []
        self._structors: dict[str, list[tuple[int, Operation]]] = {"ctors": [], "dtors": []}

    def member(self, op: Operation) -> None:
        if op.name == "gpu.binary" or (op.name == "gpu.module" and self._awaits_binaries):
            self._binaries[name_of(op)] = op
        elif op.name in ("llvm.mlir.global_ctors", "llvm.mlir.global_dtors"):
            kind = op.name.removeprefix("llvm.mlir.global_")
            functions = (self.symbols.resolve(op, name, "llvm.func") for name in op[kind])
            self._structors[kind] += zip(op["priorities"], functions, strict=True)
        elif not (op.name == "llvm.mlir.global" and self._LINKS_DATA and self._link(op)):
            super().member(op)

    def _link(self, op: Operation) -> bool:
        """Keep a global's data out of the text, if it is large."""
        content, name = constants.stored_bytes(op), name_of(op)
        if len(content or b"") <= _LARGEST_WRITTEN_DATA or op["addr_space"] or op["thread_local_"]:
            return False
        assert content is not None
        alignment = op["alignment"] or alignment_of(op["global_type"])
        kind = "constant" if op["constant"] else "global"
        self.parts.append(
            f"{symbol(name)} = external {kind} [{len(content)} x i8], align {alignment}"
        )
        self._renamed[name] = f"{DATA_PREFIX}{len(self._data)}"
        self._data.append(LinkedData(name, content, alignment, bool(op["constant"])))
        return True

    def variable(self, op: Operation) -> None:
        """A large splat is filled in when the program starts."""
        is_large = size_of(op["global_type"]) > _LARGEST_WRITTEN_SPLAT and not op["addr_space"]
        element = constants.repeated_bytes(op) if is_large else None
        self.parts.append(global_text(op, as_zeros=element is not None))
        if element and any(element):
            self._splats.append((op, element))

    def _fill(self, w: FunctionWriter, op: Operation, element: bytes) -> None:
        """Each copy doubles the part that is filled."""
        whole, size = symbol(name_of(op)), size_of(op["global_type"])
        source, filled = self._bytes(f"mlirun.element.{name_of(op)}", element), 0
        while filled < size:
            step = min(filled or len(element), size - filled)
            rest = f"getelementptr (i8, ptr {whole}, i64 {filled})"
            w.do(f"call void @llvm.memcpy(ptr {rest}, ptr {source}, i64 {step}, i1 0)")
            source, filled = whole, filled + step

    def finish(self) -> None:
        start, end = FunctionWriter({}), FunctionWriter({})
        for op, element in self._splats:
            self._fill(start, op, element)
        for number, (name, binary) in enumerate(self._binaries.items(), len(self._data)):
            self._at(start, binary)
            cell = symbol(f"mlirun.module.{name}")
            self.parts.append(f"{cell} = internal global ptr null")
            start.do(f"store ptr {self._load(start, binary, number)}, ptr {cell}")
        for (module, name), (cell, site) in self._kernels.items():
            handle = start.let(f"load ptr, ptr {symbol(f'mlirun.module.{module}')}")
            self._at(start, site)
            arguments = f"ptr {handle}", f"ptr {self._string(name)}"
            function = self._runtime(start, "ptr", "mgpuModuleGetFunction", *arguments)
            start.do(f"store ptr {function}, ptr {cell}")
            self.parts.append(f"{cell} = internal global ptr null")
        for w, kind in ((start, "ctors"), (end, "dtors")):
            for _, structor in sorted(self._structors[kind], key=lambda x: x[0], reverse=w is end):
                w.do(_call_of(structor, []))
        for name in self._binaries:
            handle = end.let(f"load ptr, ptr {symbol(f'mlirun.module.{name}')}")
            self._runtime(end, "void", "mgpuModuleUnload", f"ptr {handle}")
        self._define(CONSTRUCT, start)
        self._define(DESTRUCT, end)
        for entry in self._entries:
            self._define(CALL_PREFIX + name_of(entry), _through_slots(entry))
        self.parts += [text for name, text in self._declarations.items() if self.is_free(name)]

    def _define(self, name: str, w: FunctionWriter) -> None:
        """One of the functions that the runtime calls."""
        body = "\n".join([*w.lines, "  ret void"])
        self.parts.append(f"define void {symbol(name)}(ptr %slots) {{\n{body}\n}}")

    def _bytes(self, name: str, data: bytes, alignment: int = 1, section: object = None) -> str:
        value = f"[{len(data)} x i8] c{quoted(data)}"
        place = f", section {section}" if isinstance(section, StringAttr) else ""
        self.parts.append(f"{symbol(name)} = private constant {value}{place}, align {alignment}")
        return symbol(name)

    def _string(self, text: str) -> str:
        if text not in self._strings:
            name = f"mlirun.string.{len(self._strings)}"
            self._strings[text] = self._bytes(name, to_bytes(text) + b"\0")
        return self._strings[text]

    def _runtime(self, w: FunctionWriter, result: str, name: str, *arguments: str) -> str:
        types = joined(argument.partition(" ")[0] for argument in arguments)
        self._declarations[name] = f"declare {result} @{name}({types})"
        call = f"call {result} @{name}({joined(arguments)})"
        if result != "void":
            return w.let(call)
        w.do(call)
        return ""

    def _at(self, w: FunctionWriter, op: Operation) -> None:
        self._runtime(w, "void", "mlirunAt", f"ptr {self._string(str(op.loc.shown_at))}")

    def _load(self, w: FunctionWriter, binary: Operation, number: int) -> str:
        """`number` is the binary's place in `linked_data`. Gives the module's handle."""
        self.parts.append(f"@{DATA_PREFIX}{number} = external constant i8")
        return self._runtime(w, "ptr", "mlirunLoadBinary", f"ptr @{DATA_PREFIX}{number}")

    def linked_data(self) -> Iterator[LinkedData]:
        yield from self._data
        table = SymbolTable(self.module)
        for name in self._binaries:
            binary = table.get(name)
            assert binary is not None
            chosen = selected_object(binary)
            level = _assembly_level(chosen)
            head = BINARY_HEAD.pack(len(chosen.data), -1 if level is None else level)
            yield LinkedData(name, head + chosen.data + b"\0", 8, is_constant=True)

    def _call(self, w: FunctionWriter, op: Operation) -> str:
        is_relayed = op.parent is not None and RELAY in op.parent.attrs
        if (
            (op["callee"] or "").startswith(_RUNTIME_PREFIXES)
            and not is_relayed
            and op["callee"] not in _NEVER_FAILING
        ):
            self._at(w, op)
        return write_call(w, op)

    def _deferral(self, op: Operation) -> str:
        """What the runtime needs to hold a launch back: the size of each parameter, in words."""
        if DEFERRED not in op.attrs or not self._LINKS_DATA:
            return "null"
        types = (value.type for value in op.group("args"))
        words = b"".join((-(-size_of(x) // 8)).to_bytes(4, "little") for x in types)
        if words not in self._sizes:
            self._sizes[words] = self._bytes(f"mlirun.sizes.{len(self._sizes)}", words, 4)
        return self._sizes[words]

    def _launch(self, w: FunctionWriter, op: Operation) -> None:
        stream = op.optional("stream")
        is_lowered = not op.results and not op.group("after") and (not stream or stream.type is ptr)
        if not is_lowered or op.operand("gridX").type is t.index:
            raise not_lowered(op)
        fresh = symbol(f"mlirun.kernel.{len(self._kernels)}")
        cell, _ = self._kernels.setdefault(op["kernel"], (fresh, op))
        function = w.let(f"load ptr, ptr {cell}")
        sizes = [
            f"i64 {_widened(w, size)}"
            for level in ("cluster", "grid", "block")
            for size in launch.sizes(op, level)
        ]
        shared = op.optional("shared")
        parameters = _parameters(w, op.group("args"))
        self._at(w, op)
        queue = f"ptr {w.names[stream] if stream else self._runtime(w, 'ptr', 'mgpuStreamCreate')}"
        function_name = "mgpuLaunchKernel" if len(sizes) == 6 else self._CLUSTER_LAUNCH
        count = [f"i64 {len(op.group('args'))}"] * (function_name != _UNCOUNTED_LAUNCH)
        self._runtime(
            w,
            "void",
            function_name,
            f"ptr {function}",
            *sizes,
            w.typed(shared) if shared else "i32 0",
            queue,
            f"ptr {parameters}",
            f"ptr {self._deferral(op)}",
            *count,
        )
        if stream is None:
            self._runtime(w, "void", "mgpuStreamSynchronize", queue)
            self._runtime(w, "void", "mgpuStreamDestroy", queue)


class StandaloneWriter(HostWriter):
    """For an ordinary linker and upstream's runtimes: no call is mlirun's own."""

    _CLUSTER_LAUNCH = _UNCOUNTED_LAUNCH
    _LINKS_DATA = False

    def linked_name(self, name: str) -> str:
        return name

    def _at(self, w: FunctionWriter, op: Operation) -> None:
        pass

    def _load(self, w: FunctionWriter, binary: Operation, number: int) -> str:
        chosen, name = selected_object(binary), f"mlirun.binary.{name_of(binary)}"
        section = chosen.properties.get("section") if chosen.properties else None
        if (level := _assembly_level(chosen)) is None:
            data, size = self._bytes(name, chosen.data, 8, section), len(chosen.data)
            return self._runtime(w, "ptr", "mgpuModuleLoad", f"ptr {data}", f"i64 {size}")
        text = self._bytes(name, chosen.data + b"\0", 8, section)
        return self._runtime(w, "ptr", "mgpuModuleLoadJIT", f"ptr {text}", f"i32 {level}")

    def _define(self, name: str, w: FunctionWriter) -> None:
        if w.lines:
            body, kind = (
                "\n".join([*w.lines, "  ret void"]),
                "ctors" if name == CONSTRUCT else "dtors",
            )
            entry = f"{{i32, ptr, ptr}} {{i32 65535, ptr {symbol(name)}, ptr null}}"
            self.parts += [
                f"define internal void {symbol(name)}() {{\n{body}\n}}",
                f"@llvm.global_{kind} = appending global [1 x {{i32, ptr, ptr}}] [{entry}]",
            ]


def _assembly_level(chosen: Object) -> int | None:
    """How far the driver is to optimise the object. None if that is no text."""
    # Upstream also calls SPIR-V's words assembly, but a NUL cannot mark where those end.
    if chosen.format != "assembly" or b"\0" in chosen.data.rstrip(b"\0"):
        return None
    level = chosen.properties and chosen.properties.get("O")
    return level.value if isinstance(level, IntegerAttr) else 0


def _widened(w: FunctionWriter, size: Value) -> str:
    if t.bit_width(size.type) == 64:
        return w.names[size]
    return w.let(f"{'zext' if t.bit_width(size.type) < 64 else 'trunc'} {w.typed(size)} to i64")


def _parameters(w: FunctionWriter, values: Sequence[Value]) -> str:
    """An array of pointers to the values. Each has at least 8 bytes, all of them defined."""
    array, slots = w.slots_in_array(tuple(_slot_type(value.type) for value in values))
    for value, slot in zip(values, slots, strict=True):
        if _is_short(value.type):
            w.do(f"store i64 0, ptr {slot}")
        text = f"i8 {w.let(f'zext {w.typed(value)} to i8')}" if value.type is t.i1 else None
        w.do(f"store {text or w.typed(value)}, ptr {slot}")
    return array


def _is_short(type: Type) -> bool:
    return t.is_number(type) and t.bit_width(type) < 64


def _slot_type(type: Type) -> str:
    return "i64" if _is_short(type) or type is ptr else spelt(type)


def _call_of(function: Operation, values: Sequence[str]) -> str:
    """A call that agrees with the function's convention, and with how it takes narrow integers."""
    type = function["function_type"]
    attributes = value_attributes(function["arg_attrs"], len(values))
    arguments = joined(map(words, map(spelt, type.inputs), attributes, values))
    callee = f"{symbol(name_of(function))}({arguments})"
    return words("call", convention(function), spelt(type.result), callee)


def _through_slots(function: Operation) -> FunctionWriter:
    w, type = FunctionWriter({}), function["function_type"]
    arguments = []
    for at, parameter in enumerate(map(spelt, type.inputs), 1):
        slot = w.let(f"getelementptr i64, ptr %slots, i64 {at}")
        arguments.append(w.let(f"load {parameter}, ptr {slot}, align 8"))
    call = _call_of(function, arguments)
    if type.result is void:
        w.do(call)
    else:
        value = f"{spelt(type.result)} {w.let(call)}"
        w.do(f"store {value}, ptr {w.let('load ptr, ptr %slots')}, align 8")
    return w
