"""Choosing a target, and running passes for it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from mlirun.analysis.effects import ACCESS
from mlirun.ir.attributes import UNIT, StringAttr
from mlirun.ir.core import Operation
from mlirun.ir.symbols import name_of
from mlirun.passes.manager.base import Context, Step, run_steps
from mlirun.passes.to_llvm.control import C_INTERFACE, C_PREFIX
from mlirun.program.compile.dump import Dump
from mlirun.runtime.link.libraries import Libraries
from mlirun.syntax.functions import has_body
from mlirun.targets import known
from mlirun.targets.target import Target


def find_target(name: str) -> Target:
    """The device need not be present. SPIR-V depends on it, so one that is here comes first."""
    if name in ("vulkan", "opencl"):
        from mlirun.runtime import devices
        from mlirun.runtime.devices.base import Absent

        with suppress(Absent):
            return devices.of_kind(name).target
    return known.named(name)


def local_chip() -> str | None:
    from mlirun.runtime.devices import cuda

    return cuda.local_chip()


def lower(
    module: Operation, steps: Sequence[Step], target: Target, dump: Dump | None = None
) -> None:
    context = Context(target, local_chip=local_chip)
    if dump:
        context.after_pass, context.keep = dump.stage, dump.file
    run_steps(steps, module, context)


def match_interfaces(module: Operation, libraries: Libraries) -> None:
    """Call each outside function by the convention in which it exists, and note what it does."""
    for function in module.body.ops():
        if function.has("function") and not has_body(function):
            name = name_of(function)
            if function.name == "func.func":
                forms = name, C_PREFIX + name
                has = (
                    libraries.own_address
                    if any(map(libraries.own_address, forms))
                    else libraries.has
                )
                is_plain, is_wrapped = map(has, forms)
                if is_wrapped and not is_plain:
                    function.attrs[C_INTERFACE] = UNIT
                elif is_plain and not is_wrapped:
                    function.attrs.pop(C_INTERFACE, None)
                name = C_PREFIX + name if C_INTERFACE in function.attrs else name
            if access := libraries.access(name):
                function.attrs[ACCESS] = StringAttr(access)
