"""One kernel of a module in the general layout, as a module of its own.

NVIDIA's driver gives each pipeline the workgroup memory of every kernel in its module, so that
fewer blocks run at once.
"""

from __future__ import annotations

from collections import defaultdict

from mlirun.support import spirv_grammar as grammar
from mlirun.targets.spirv import words

# The operand that names what an instruction outside the functions is about.
_SUBJECTS = {"EntryPoint": 1, "Variable": 1, "ExecutionMode": 0, "Name": 0, "Decorate": 0}
_COMMON = 0  # No id is 0.


class Splitter:
    """Each of the module's functions is an entry point, and calls no other."""

    def __init__(self, code: bytes) -> None:
        everything = words.unpack(code)
        self._header = everything[: words.HEADER_WORDS]
        self._listing = list(words.instructions(everything))
        self._places: dict[int, list[int]] = defaultdict(list)  # By function or variable.
        self._functions: dict[str, int] = {}
        owners, function = self._owners(), _COMMON
        for at, each in enumerate(self._listing):
            function = each.operands[1] if each.name == "Function" else function
            subject = each.operands[_SUBJECTS[each.name]] if each.name in _SUBJECTS else _COMMON
            self._places[function or owners.get(subject, _COMMON)].append(at)
            if each.name == "EntryPoint":
                self._functions[words.read_string(each.operands[2:])] = subject

    def _owners(self) -> dict[int, int]:
        owners, function = {}, _COMMON
        built_in = grammar.entry("StorageClass", "Input").number
        for each in self._listing:
            function = each.operands[1] if each.name == "Function" else function
            kinds = grammar.entry("Op", each.name).operands if each.name else ()
            if function and "IdResult" in kinds:
                owners[each.operands[kinds.index("IdResult")]] = function
            elif each.name == "Variable" and each.operands[2] != built_in:
                owners[each.operands[1]] = each.operands[1]
        return owners

    def module_of(self, kernel: str) -> bytes:
        function = self._functions[kernel]
        body = (self._listing[at] for at in self._places[function])
        # Shared memory and push constants are composites, which only an access chain reaches.
        used = {each.operands[2] for each in body if each.name.endswith("AccessChain")}
        places = sorted(at for id in (_COMMON, function, *used) for at in self._places.get(id, ()))
        return words.pack([*self._header, *words.encode(self._listing[at] for at in places)])
