"""The formula of each op of the math dialect that has one."""

from __future__ import annotations

from collections.abc import Callable

from mlirun.builders.formula import Term
from mlirun.passes.expand.maths import exponential, trigonometry

FORMULAS: dict[str, Callable[..., Term]] = {
    name: getattr(module, name)
    for module, names in (
        (exponential, "exp exp2 expm1 log log2 log10 log1p powf cbrt"),
        (exponential, "sinh cosh tanh asinh acosh atanh erf erfc"),
        (trigonometry, "sin cos tan asin acos atan atan2"),
    )
    for name in names.split()
}
# The others should compute an f32 result in f64.
ACCURATE_IN_F32 = ("exp", "exp2", "expm1", "log", "log2", "log1p", "tanh", "erf")
