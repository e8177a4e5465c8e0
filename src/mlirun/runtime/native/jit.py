"""Linking objects into this process."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import count

from mlirun.runtime.native import abi, orc
from mlirun.support import cache, elf
from mlirun.support.errors import RunError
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


class Library:
    """A linked object. It sees `imports`, then the lasting libraries, then the process."""

    def __init__(
        self, code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None
    ) -> None:
        self._code = code
        with _lock:
            self.name = f"mlirun{next(_numbers)}"
            tracker, self._exports = orc.link(self.name, code, _lasting, imports or {}, exports)
            self._trackers = [tracker]  # To drop any would unload the code.
            _programs.add(self)

    def __getitem__(self, name: str) -> int:
        return self._exports[name]

    def find(self, name: str) -> int | None:
        """A symbol that was not asked for when linking."""
        with _lock:
            try:
                tracker, address = orc.look_up(self.name, name)
            except RunError:
                return None
            self._trackers.append(tracker)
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
            _lasting.append(self.name)
            _programs.remove(self)

    def close(self) -> None:
        with _lock:
            _programs.discard(self)
            while self._trackers:
                orc.unload(self._trackers.pop())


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
