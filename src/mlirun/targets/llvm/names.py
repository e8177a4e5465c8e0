"""The names that a program's own functions must not have in LLVM IR."""

from __future__ import annotations

import re

# LLVM turns intrinsics and loops into calls of these, and the runtime's own code calls some. A
# function of the program that had such a name would be called in their place.
_TAKEN = (
    r"(?:a?(?:sin|cos|tan)h?|atan2|sincos|exp(?:2|10|m1)?|log(?:2|10|1p)?|pow|sqrt|cbrt|fma|fmod"
    r"|fmin|fmax|floor|ceil|trunc|l?l?round|roundeven|l?l?rint|nearbyint|ldexp|frexp|modf)[fl]?"
    r"|mem(?:cpy|move|set|cmp)|bcmp|strlen|[mc]alloc|aligned_alloc|free|puts|putchar"
    r"|__\w+|mlirun\w+"
)


def apart_from_libraries(name: str) -> str:
    return f"{name}.own" if re.fullmatch(_TAKEN, name) else name
