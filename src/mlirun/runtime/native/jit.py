"""Linking objects into this process."""

from __future__ import annotations

import ctypes
import os
import re
import threading
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache as once
from importlib import import_module
from itertools import count
from typing import Any

from mlirun.runtime.native import abi
from mlirun.support import cache, elf
from mlirun.support.errors import Error, RunError
from mlirun.targets.llvm import backend
from mlirun.version import __version__

_lock = threading.RLock()
_numbers = count()
_lasting: list[str] = []
_programs: set[Library] = set()  # The other libraries that are open.

# LLVM's tables must be whole in the child.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


@once
def _llvm() -> Any:
    try:
        return import_module("llvmlite.binding")
    except (ImportError, OSError) as error:
        raise Error(f"llvmlite does not load ({error}); reinstall it") from None


@once
def _engine() -> Any:
    llvm = _llvm()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in ("libm.so.6", "libgcc_s.so.1"):  # Generated code calls into both.
        with suppress(OSError):
            ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    machine = llvm.Target.from_default_triple().create_target_machine(
        reloc="pic", codemodel="default"
    )
    engine = llvm.create_lljit_compiler(machine, use_jit_link=True, suppress_errors=True)
    engine.close = lambda: None  # Native threads may run its code until the process has ended.
    return engine


class Library:
    """A linked object. It sees `imports`, then the lasting libraries, then the process."""

    def __init__(
        self, code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None
    ) -> None:
        self._code = code
        self._found: list[Any] = []
        builder = _llvm().JITLibraryBuilder().add_object_img(code)
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        with _lock:
            self.name = f"mlirun{next(_numbers)}"
            for name in _lasting:
                builder.add_jit_library(name)
            try:
                self._tracker = builder.add_current_process().link(_engine(), self.name)
            except RuntimeError as error:
                raise RunError(f"cannot link the compiled code: {error}") from None
            _programs.add(self)

    def __getitem__(self, name: str) -> int:
        address: int = self._tracker[name]
        return address

    def find(self, name: str) -> int | None:
        """A symbol that was not asked for when linking."""
        with _lock:
            try:
                found = _engine().lookup(self.name, name)
            except RuntimeError:
                return None
        self._found.append(found)  # Dropping it would unload the code.
        address: int = found[name]
        return address

    def variables(self, names: Container[str]) -> list[tuple[int, int]]:
        """The address and size of each of these that the object has."""
        found = (each for each in elf.symbols(self._code) if each.section and each.name in names)
        return [(self.find(each.name) or 0, each.size) for each in found]

    def machine_code(self) -> Iterator[tuple[int, int]]:
        """The start and size of each section of code."""
        for name, offset, size in elf.code_sections(self._code):
            if address := self.find(name):
                yield address - offset, size

    def make_lasting(self) -> None:
        with _lock:
            self._tracker.detach()
            _lasting.append(self.name)
            _programs.remove(self)

    def close(self) -> None:
        with _lock:
            _programs.discard(self)
            for tracker in (*self._found, self._tracker):
                tracker.close()


def program_code() -> list[tuple[int, int]]:
    """The machine code of all programs and their CPU kernels, without the runtime's."""
    with _lock:
        return [each for library in list(_programs) for each in library.machine_code()]


def read_sources(beside: str, *names: str) -> str:
    texts = []
    for name in names:
        with open(os.path.join(os.path.dirname(beside), name), encoding="utf-8") as file:
            texts.append(file.read())
    return "\n".join(texts)


def exported(text: str) -> list[str]:
    return re.findall(r"^define (?!internal)[^@\n]*@(\w+)\(", text, re.MULTILINE)


def own_library(text: str, imports: Mapping[str, int] | None = None) -> Library:
    """Compile part of the runtime, written in LLVM IR, and keep it for the life of the process.

    The text may use the accessors of `abi`. Its functions that are not internal are exported.
    """
    whole = text + abi.accessors()
    name = "runtime-" + cache.key(__version__, os.uname().machine, whole)
    code = cache.read(name)
    if code is None:
        code = backend.compile_ir(whole, backend.Machine(), level=2)["object"]
        cache.write(name, code)
    library = Library(code, exported(text), imports)
    library.make_lasting()
    return library
