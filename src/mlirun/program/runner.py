"""Running a program that is lowered already, as upstream's `mlir-runner` does."""

from __future__ import annotations

import ctypes

from mlirun.ir.core import Operation
from mlirun.program.call.loading import load
from mlirun.program.compile import host_code
from mlirun.runtime import devices
from mlirun.runtime.link.libraries import Libraries
from mlirun.targets.llvm.function import not_lowered

_RESULTS = {"f32": ctypes.c_float, "i32": ctypes.c_int32, "i64": ctypes.c_int64, "void": None}


class LoweredProgram:
    """Its `entry` takes nothing, and returns the type that `result` names."""

    def __init__(
        self, module: Operation, entry: str, result: str, libraries: Libraries, level: int
    ) -> None:
        _check_entry(host_code.find_entry(module, entry), result)
        self._entry, self._result = entry, _RESULTS[result]
        kind = libraries.device_kind or host_code.device_kind_of(module) or "cpu"
        self.device = devices.of_kind(kind)
        compiled = host_code.build(module, [entry], self.device, level)
        self._executable = load(compiled, [entry], self.device, libraries)

    def run(self) -> float | None:
        result = (self._result or ctypes.c_int32)()
        slots = ctypes.pointer(result)
        self._executable.call(self._entry, ctypes.addressof(slots))
        self._executable.finish()
        return result.value if self._result else None


def _check_entry(entry: Operation, result: str) -> None:
    if entry.name != "llvm.func":
        raise not_lowered(entry)
    type = entry["function_type"]
    if type.inputs:
        raise entry.error("is the entry point, so it cannot take arguments")
    if (given := str(type.result).removeprefix("!llvm.")) != result:
        remedy = (
            f"pass --entry-point-result={given}" if given in _RESULTS else "no flag allows that"
        )
        raise entry.error(f"returns {given}, not {result}; {remedy}")
