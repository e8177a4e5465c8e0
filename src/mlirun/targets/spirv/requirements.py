"""Deducing the version, capabilities and extensions that a module needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mlirun.dialects.spirv.attributes import Vce
from mlirun.ir.core import Operation
from mlirun.support import spirv_grammar as grammar


class _Need(NamedTuple):
    capabilities: tuple[str, ...]  # Any one of them.
    version: grammar.Version | None
    extensions: tuple[str, ...]  # Any one stands in for the version.


class Requirements:
    """What each thing written needs, with the first op that needed it."""

    def __init__(self) -> None:
        self._needs: dict[_Need, Operation] = {}

    def use(self, entry: grammar.Entry, op: Operation) -> None:
        self._needs.setdefault(_Need(entry.capabilities, entry.version, entry.extensions), op)

    def capability(self, choices: Sequence[str], op: Operation) -> None:
        self._needs.setdefault(_Need(tuple(choices), (1, 0), ()), op)

    def deduce(self, allowed: Vce | None) -> Vce:
        """The least that meets every need. It must lie within `allowed`, if that is given."""
        capabilities = self._capabilities(allowed)
        needs = dict(self._needs)
        for name, op in capabilities.items():
            entry = grammar.entry("Capability", name)
            needs.setdefault(_Need((), entry.version, entry.extensions), op)
        version, extensions = (1, 0), {}
        for need, op in needs.items():
            usable = [e for e in need.extensions if allowed is None or e in allowed.extensions]
            if usable:
                extensions[next((e for e in usable if "_KHR_" in e), usable[0])] = need.version
            elif need.version and (allowed is None or need.version <= allowed.version):
                version = max(version, need.version)
            elif need.version or need.extensions:  # Otherwise its capability brings an extension.
                ways = ["SPIR-V {}.{}".format(*need.version)] if need.version else []
                raise op.error(
                    f"needs {' or '.join([*ways, *need.extensions])}, which the target lacks"
                )
        kept = [name for name, since in extensions.items() if since is None or since > version]
        return Vce(version, tuple(capabilities), tuple(kept))

    def _capabilities(self, allowed: Vce | None) -> dict[str, Operation]:
        possible = grammar.with_implied(allowed.capabilities) if allowed else None
        chosen: dict[str, Operation] = {}
        # Needs that leave no choice go first, since they may settle the others.
        for need, op in sorted(self._needs.items(), key=lambda each: len(each[0].capabilities)):
            if not need.capabilities or grammar.with_implied(chosen) & set(need.capabilities):
                continue
            choices = [each for each in need.capabilities if possible is None or each in possible]
            if not choices:
                names = " or ".join(need.capabilities)
                raise op.error(f"needs capability {names}, which the target lacks")
            # Kernel is a flavour, which only the memory model may choose.
            chosen[next((each for each in choices if each != "Kernel"), "Kernel")] = op
        return chosen
