"""Choosing a pipeline, and running it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module

from mlirun.ir.attributes import UNIT
from mlirun.ir.core import Operation
from mlirun.ir.symbols import name_of
from mlirun.passes.manager.base import Context, Step, run_steps
from mlirun.passes.to_llvm.control import C_INTERFACE, C_PREFIX
from mlirun.program.compile.dump import Dump
from mlirun.support.errors import Error
from mlirun.syntax.functions import has_body

TARGETS = "cpu, vulkan, opencl, or a chip such as sm_90a or gfx90a"


class UnknownTarget(Error):
    """A name that is no target's."""


def steps_for_target(target: str, wants_binary: bool) -> list[Step]:
    """The pipeline of `mlirun run` for a device that need not be present."""
    if target == "cpu":
        from mlirun.passes.pipelines import cpu

        return cpu.steps()
    if target in ("vulkan", "opencl"):
        from mlirun.runtime import devices
        from mlirun.runtime.devices.base import Absent

        with suppress(Absent):  # SPIR-V depends on the device, so one that is here comes first.
            return devices.of_kind(target).steps()
        steps: list[Step] = import_module(f"mlirun.passes.pipelines.{target}").steps()
        return steps
    if re.fullmatch(r"sm_\d{2,3}[af]?", target):
        from mlirun.passes.pipelines import cuda

        return cuda.steps(target, "bin" if wants_binary else "isa")
    if re.fullmatch(r"gfx\d{2,3}[0-9a-f]", target):
        from mlirun.passes.pipelines import rocm

        return rocm.steps(target)
    raise UnknownTarget(f"unknown target '{target}'; give {TARGETS}")


def local_chip() -> str | None:
    from mlirun.runtime.devices import cuda

    return cuda.local_chip()


def lower(module: Operation, steps: Sequence[Step], dump: Dump | None = None) -> None:
    context = Context(local_chip=local_chip)
    if dump:
        context.after_pass, context.keep = dump.stage, dump.file
    run_steps(steps, module, context)


def match_interfaces(module: Operation, is_provided: Callable[[str], bool]) -> None:
    """Call each outside function by the convention in which it exists."""
    for function in module.body.ops():
        if function.name == "func.func" and not has_body(function):
            name = name_of(function)
            is_plain, is_wrapped = is_provided(name), is_provided(C_PREFIX + name)
            if is_wrapped and not is_plain:
                function.attrs[C_INTERFACE] = UNIT
            elif is_plain and not is_wrapped:
                function.attrs.pop(C_INTERFACE, None)
