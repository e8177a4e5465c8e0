"""Packing the commonest call, tensors of torch in layouts seen before, with least work."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from mlirun.program.call.arguments import Packer
from mlirun.program.call.arrays import span_of, version_raiser
from mlirun.program.call.provided_results import Provided
from mlirun.program.call.tensors import torch_maker
from mlirun.program.compile.compiled import Parameter
from mlirun.program.compile.elements import ELEMENTS
from mlirun.targets.llvm import HOST_ARRAY

_MOST_LAYOUTS = 1024
_METHODS = ("stride", "get_device", "data_ptr", "is_neg", "is_conj")  # Slow to look up.
# An address that low is an offset into a storage that is gone.
_DOUBTS = "p{0} & {mask} or p{0} < 0x100000000 or is_neg(x{0})"
_HOST_DOUBTS = "x{0}.untyped_storage().nbytes() // {size} < x{0}.storage_offset() + s{0}"

# A loop over the arguments would cost a fifth of the whole call, so the code is written out.
_SOURCE = """
def key({names}):
    return {key}

def pack(arguments):
    try:
        {names}, = arguments
        if {are_tensors}:
            {tails}, = known[{key}]
            {addresses}, = {pointers},
            if not ({doubts}):
                {allocating}
                call = layout(function, find_stream(), {slots})
                {raising}
                return call, ({results})
    except Exception:
        pass  # The usual checks will say what is wrong.
"""


class TorchFastPath:
    def __init__(
        self,
        parameters: Sequence[Parameter],
        packers: Sequence[Packer],
        provided: Provided,
        function: int,
        place: int,
    ) -> None:
        """`place` is the mark of where all the tensors are: on the device, or on the host."""
        self._place, self._provided = place, provided
        self._parameters, self._packers, self._function = parameters, packers, function
        self._arrays = [at for at, each in enumerate(parameters) if each.kind != "scalar"]
        self._is_possible = all(x.kind != "unranked" and not x.offset for x in parameters)
        self._known: dict[Any, list[Any]] = {}
        self._key: Callable[..., Any] | None = None
        # Gives the function, the caller's stream and all slots, and then the results that it has
        # provided. It gives None if checks are needed.
        self.pack: Callable[[Sequence[Any]], tuple[bytes, tuple[Any, ...]] | None] = lambda _: None

    def learn(
        self, arguments: Sequence[Any], slots: Sequence[int], find_stream: Callable[[], int]
    ) -> None:
        """Remember the layouts of a call that passed the usual checks."""
        torch: Any = sys.modules.get("torch")
        kinds = {torch.Tensor, torch.nn.Parameter} if torch else set()
        tails: list[Any] = []
        at = 0
        for parameter, value in zip(self._parameters, arguments, strict=True):
            own, at = slots[at : at + parameter.slot_count], at + parameter.slot_count
            if parameter.kind != "scalar":
                if not self._is_possible or type(value) not in kinds or own[0] != self._place:
                    return
                tails += struct.pack(f"{len(own) - 2}q", *own[2:]), span_of(value)
        for result, shape in zip(self._provided.results, self._provided.shapes(slots), strict=True):
            device = arguments[self._arrays[0]].device
            tails += torch_maker(shape, result.element, device), prod(shape)
        if len(self._known) >= _MOST_LAYOUTS:
            self._known.clear()
        self._key = self._key or self._write_code(torch.Tensor, kinds, find_stream)
        self._known[self._key(*arguments)] = tails

    def _write_code(
        self, tensor: type, kinds: set[type], find_stream: Callable[[], int]
    ) -> Callable[..., Any]:
        def each(text: str, separator: str = ", ") -> str:
            sizes = {at: ELEMENTS[self._parameters[at].element].size for at in self._arrays}
            return separator.join(text.format(at, size=x, mask=x - 1) for at, x in sizes.items())

        codes, slots = "qq", []
        for at, parameter in enumerate(self._parameters):
            is_array = at in self._arrays
            codes += f"qq{8 * (parameter.slot_count - 2)}s" if is_array else "q"
            slots.append(
                f"{self._place}, p{at}, t{at}" if is_array else f"*packers[{at}](x{at}, 0)"
            )
        results = range(len(self._provided.results))
        codes += "5q" * len(results)
        slots += (f"{self._place}, data_ptr(r{at}), 0, n{at}, 1" for at in results)
        arrays = {at: self._parameters[at] for at in self._arrays}
        conjugates = [f"is_conj(x{at})" for at, x in arrays.items() if "complex" in x.element]
        shrunk = [each(_HOST_DOUBTS, " or ")] if self._place == HOST_ARRAY else []
        written = "".join(f"x{at}, " for at, x in arrays.items() if "written" in x.effects)
        source = _SOURCE.format(
            names=", ".join(f"x{at}" for at in range(len(self._parameters))),
            key=each("x{0}.dtype, x{0}.shape, stride(x{0}), get_device(x{0})"),
            are_tensors=each("type(x{0}) in kinds", " and "),
            tails=", ".join([each("t{0}, s{0}"), *(f"new{at}, n{at}" for at in results)]),
            allocating="; ".join(f"r{at} = new{at}()" for at in results),
            results="".join(f"r{at}, " for at in results),
            addresses=each("p{0}"),
            pointers=each("data_ptr(x{0})"),
            doubts=" or ".join([each(_DOUBTS, " or "), *conjugates, *shrunk]),
            raising=f"raise_versions(({written}))" if written else "",
            slots=", ".join(slots),
        )
        scope: dict[str, Any] = {
            "kinds": kinds,
            **{name: getattr(tensor, name) for name in _METHODS},
            "function": self._function,
            "raise_versions": version_raiser(),
            "find_stream": find_stream,
            "known": self._known,
            "packers": self._packers,
            "layout": struct.Struct(codes).pack,
        }
        exec(source, scope)
        self.pack = scope["pack"]
        key: Callable[..., Any] = scope["key"]
        return key
