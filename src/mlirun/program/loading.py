"""From compiled code to an executable."""

from __future__ import annotations

from collections.abc import Iterable

from mlirun.ir.diagnostics import CompileError, suggestion
from mlirun.ir.location import Position
from mlirun.program.compiled import Compiled
from mlirun.runtime import native
from mlirun.runtime.device import Device
from mlirun.runtime.executable import Executable
from mlirun.runtime.libraries import PRINTERS, Libraries


def load(
    compiled: Compiled,
    entries: Iterable[str],
    device: Device,
    libraries: Libraries,
    stdout: int | None = None,
) -> Executable:
    needs = dict(compiled.outside)
    for at in [needs[name] for name in PRINTERS if name in needs][:1]:
        needs = dict.fromkeys(PRINTERS, at) | needs
    imports = {}
    for name, at in needs.items():
        address = libraries.address(name)
        if address is None:
            hint = suggestion(name, native.provided()) or "; name its library with --shared-libs"
            raise CompileError(f"no library defines '{name}'{hint}", Position.parse(at))
        imports[name] = address
    return Executable(compiled.code, entries, imports, device, stdout)
