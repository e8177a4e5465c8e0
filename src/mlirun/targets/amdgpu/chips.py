"""What the name of an AMD chip says about it."""

from __future__ import annotations

import re

_NAME = re.compile(r"gfx(\d{1,2})(\d)([0-9a-f])")


def version(chip: str) -> int | None:
    """As the device libraries count: 9010 for gfx90a. None if this is not a chip's name."""
    match = _NAME.fullmatch(chip)
    return match and 1000 * int(match[1]) + 100 * int(match[2]) + int(match[3], 16)


def lanes(chip: str, features: str = "") -> int:
    """From gfx10 on, a subgroup has 32 lanes unless a feature asks for 64."""
    is_wide = (version(chip) or 0) < 10000 or "+wavefrontsize64" in features
    return 64 if is_wide else 32
