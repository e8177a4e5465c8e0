"""What the `*-attach-target` passes share."""

from __future__ import annotations

import re

from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation
from mlirun.support.errors import Error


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
