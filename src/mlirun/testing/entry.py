"""A function with its arguments, as the command line gives them, and its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from mlirun.program.call.function import Function
from mlirun.program.call.loading import Loaded
from mlirun.program.compile.compiled import Parameter
from mlirun.support.errors import Error, count, errors_in
from mlirun.support.location import Position


class Output(NamedTuple):
    name: str
    element: str
    value: Any


def _example_input(parameter: Parameter) -> str:
    from shlex import quote  # Every run imports this module.

    if parameter.kind == "scalar":
        return "--input 1"
    sizes = "".join(f"{4 if size is None else size}x" for size in parameter.shape)
    return f"--input {quote(f'{sizes}{parameter.element}=random')}"


class Entry:
    """The one function of a loaded program."""

    def __init__(self, loaded: Loaded, inputs: Sequence[str]) -> None:
        self.loaded = loaded
        self.signature = loaded.compiled.functions[0]
        self.function = Function(loaded, self.signature)
        self.arguments = self._read_inputs(inputs)

    def _read_inputs(self, texts: Sequence[str]) -> list[Any]:
        name, at, parameters, *_ = self.signature
        arrays = []
        if texts:
            from mlirun.testing.values import read_values

            arrays = read_values(texts, parameters)
        if len(arrays) != len(parameters):
            wanted = count(len(parameters), "argument")
            with errors_in(self.loaded.source):
                message = f"'{name}' takes {wanted}, but --input gave {len(arrays)}"
                error = Error(message, Position.parse(at))
                if parameters and all(each.kind != "other" for each in parameters):
                    error.note(f"for example: {' '.join(map(_example_input, parameters))}")
                raise error
        pairs = zip(arrays, parameters, strict=True)
        return [x.item() if each.kind == "scalar" and not x.shape else x for x, each in pairs]

    def describe_outputs(self) -> list[Parameter]:
        """What `call` will give."""
        pairs = zip(self.signature.parameters, self.arguments, strict=True)
        written = [
            parameter._replace(kind="memref", shape=value.shape)
            for parameter, value in pairs
            if "written" in parameter.effects and hasattr(value, "shape")
        ]
        return [*self.signature.results, *written]

    def call(self) -> list[Output]:
        """The results, and then the arguments that are written."""
        returned, results = self.function(*self.arguments), self.signature.results
        values = list(returned) if len(results) > 1 else [returned][: len(results)]
        outputs = [
            Output(f"result {at}", result.element, value)
            for at, (result, value) in enumerate(zip(results, values, strict=True), 1)
        ]
        pairs = enumerate(zip(self.signature.parameters, self.arguments, strict=True), 1)
        return outputs + [
            Output(parameter.name or f"argument {at}", parameter.element, value)
            for at, (parameter, value) in pairs
            if "written" in parameter.effects
        ]
