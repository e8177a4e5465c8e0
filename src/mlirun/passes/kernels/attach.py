"""What the `*-attach-target` passes share."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from mlirun.dialects.gpu.attributes import TargetAttr
from mlirun.ir.attributes import ArrayAttr, DictAttr, IntegerAttr, StringAttr
from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation
from mlirun.support.errors import Error


def target_attribute(
    name: str, options: Any, strings: Iterable[str], flags: dict[str, Attribute]
) -> TargetAttr:
    """The target that a pass's `options` describe. Those at their defaults are left out."""
    defaults, fields = type(options), dict[str, Attribute]()
    if options.O != defaults.O:
        fields["O"] = IntegerAttr(options.O)
    for field in strings:
        if getattr(options, field) != getattr(defaults, field):
            fields[field] = StringAttr(getattr(options, field))
    if flags:
        fields["flags"] = DictAttr.of(flags)
    if options.l:
        fields["link"] = ArrayAttr(tuple(map(StringAttr, options.l)))
    return TargetAttr(name, tuple(fields.items()))


def attach_target(root: Operation, target: Attribute, pattern: str = "") -> None:
    """Add `target` to each `gpu.module` in whose name the regular expression is found."""
    try:
        wanted = re.compile(pattern)
    except re.error as error:
        raise Error(f"the option module='{pattern}' is no regular expression: {error}") from None
    for module in root.walk("gpu.module"):
        if module.name == "gpu.module" and wanted.search(module["sym_name"]):
            targets = module["targets"] or ()
            module.props["targets"] = targets if target in targets else (*targets, target)
