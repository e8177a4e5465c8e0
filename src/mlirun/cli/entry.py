"""The function that a command calls, with its arguments."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from typing import Any

from mlirun.cli.execution import handle_crashes, handle_interrupts
from mlirun.cli.process import FAILURE
from mlirun.program.function import Function
from mlirun.program.loading import Loaded
from mlirun.program.request import Request
from mlirun.runtime import devices
from mlirun.runtime.device import CHECK_HINT
from mlirun.runtime.libraries import Libraries
from mlirun.support.errors import Error, count
from mlirun.support.location import Position, Source


class Entry:
    """The function that the flags name, loaded on a device."""

    def __init__(
        self,
        options: Namespace,
        source: Source,
        device: str,
        receive: Callable[[str], object] | None = None,
    ) -> None:
        libraries = Libraries(path for paths in options.shared_libs for path in paths.split(","))
        check = getattr(options, "check", False)
        request = Request(
            source,
            devices.select(device, check, getattr(options, "subgroup_size", None)),
            libraries,
            options.entry,
            dump_dir=getattr(options, "dump_dir", None),
            uses_cache=not options.no_cache,
            is_device_chosen=getattr(options, "device", device) is not None,
        )
        handle_interrupts()
        self.loaded = Loaded(request, receive)
        self.signature = self.loaded.compiled.functions[0]
        self.function = Function(self.loaded, self.signature)
        self.arguments = self._read_inputs(options.input, source)
        crashed = f"the program crashed on {device}, perhaps by a bad address"
        hint = "" if check else f"note: {CHECK_HINT}\n"
        handle_crashes(FAILURE, f"{source.name}: error: {crashed}\n{hint}")

    def _read_inputs(self, texts: list[str], source: Source) -> list[Any]:
        name, at, parameters, *_ = self.signature
        if len(texts) != len(parameters):
            wanted = count(len(parameters), "argument")
            error = Error(
                f"'{name}' takes {wanted}, but --input gave {len(texts)}", Position.parse(at)
            )
            error.source = source
            raise error
        if not texts:
            return []
        from mlirun.cli.values import read_value

        pairs = enumerate(zip(texts, parameters, strict=True))
        return [read_value(text, parameter, seed) for seed, (text, parameter) in pairs]

    def call(self) -> list[tuple[str, str, Any]]:
        """The name, element type and value of each output: results, then the arguments written."""
        returned, results = self.function(*self.arguments), self.signature.results
        values = list(returned) if len(results) > 1 else [returned][: len(results)]
        outputs = [
            (f"result {at}", result.element, value)
            for at, (result, value) in enumerate(zip(results, values, strict=True), 1)
        ]
        pairs = enumerate(zip(self.signature.parameters, self.arguments, strict=True), 1)
        return outputs + [
            (parameter.name or f"argument {at}", parameter.element, value)
            for at, (parameter, value) in pairs
            if "written" in parameter.effects
        ]
