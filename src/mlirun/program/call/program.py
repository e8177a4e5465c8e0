"""What `mlirun.compile` gives: a program's functions and kernels, by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from mlirun.program.call.arguments import ArgumentError
from mlirun.program.call.function import Function
from mlirun.program.call.loading import Loaded
from mlirun.program.compile.compiled import Signature
from mlirun.program.compile.request import Request
from mlirun.support.errors import Error, count, suggestion

_LAUNCH_SLOTS = 7


class UnknownName(Error, AttributeError, KeyError):
    """A function or kernel that the program does not have."""


class Program:
    """Each public function is an attribute, and an item for names that Python cannot spell."""

    def __init__(self, request: Request, receive: Callable[[str], object]) -> None:
        self._loaded = Loaded(request, receive)
        self._request = request._replace(device=self._loaded.executable.device)
        self._receive = receive
        self._signatures = {each.name: each for each in self._loaded.compiled.functions}
        self._kernels = {
            kernel: Kernel(self._loaded, self._signatures.pop(launcher))
            for kernel, launcher in self._loaded.compiled.launchers
        }

    def __repr__(self) -> str:
        return f"<mlirun program on {self._request.device.name}: {', '.join(self._signatures)}>"

    def __dir__(self) -> Iterable[str]:
        return {*super().__dir__(), *self._signatures}

    def __iter__(self) -> Iterator[str]:
        return iter(self._signatures)

    def __getitem__(self, name: str) -> Function:
        if name not in self._signatures:
            raise UnknownName(
                f"the program has no public function '{name}'{_hint(name, self._signatures)}"
            )
        return Function(self._loaded, self._signatures[name])

    def __getattr__(self, name: str) -> Function:
        if "_signatures" not in vars(self):
            raise AttributeError(name)
        function = vars(self)[name] = self[name]
        return function

    def kernel(self, name: str) -> Kernel:
        """A `gpu.func`, as "module::name" or, if that is unique, by its name alone."""
        known = self._loaded.compiled.kernels
        plain = name.replace("@", "")
        matches = [each for each in known if plain in (each, each.partition("::")[2])]
        if len(matches) != 1:
            problem = "several kernels" if matches else "no kernel"
            raise UnknownName(f"the program has {problem} '{name}'{_hint(name, matches or known)}")
        if matches[0] not in self._kernels:
            loaded = Loaded(self._request._replace(kernel=matches[0]), self._receive)
            self._kernels[matches[0]] = Kernel(loaded, loaded.compiled.functions[0])
        return self._kernels[matches[0]]


def _hint(name: str, known: Iterable[str]) -> str:
    names = list(known)
    return suggestion(name, names) or (f"; it has {', '.join(names[:10])}" if names else "")


class Kernel:
    def __init__(self, loaded: Loaded, launcher: Signature) -> None:
        self._signature, self._launcher = launcher, Function(loaded, launcher)

    def launch(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        *arguments: Any,
        shared: int = 0,
    ) -> None:
        """Each size is a number, or up to three. `shared` is the dynamic shared memory in bytes."""
        name, wanted = self._signature.name, len(self._signature.parameters) - _LAUNCH_SLOTS
        if len(arguments) != wanted:
            raise ArgumentError(
                f"'{name}' takes {count(wanted, 'argument')}, but got {len(arguments)}"
            )
        self._launcher(*arguments, *_three("grid", grid), *_three("block", block), shared)


def _three(level: str, sizes: int | Sequence[int]) -> tuple[int, ...]:
    given = tuple(sizes) if isinstance(sizes, Iterable) else (sizes,)
    if not 1 <= len(given) <= 3:
        raise ArgumentError(f"the {level} needs one to three sizes, but got {len(given)}")
    return (*given, 1, 1)[:3]
