"""The element types that can cross between Python and a program."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np


# In the order of DLPack's codes.
FLOAT8_FORMATS = ("E3M4", "E4M3", "E4M3B11FNUZ", "E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ")


class Element(NamedTuple):
    size: int
    dtypes: tuple[str, ...]  # NumPy's names for what it accepts; results come as the first.
    code: str = ""  # For `struct`, if that knows the type.


def _integers() -> dict[str, Element]:
    found = {}
    for size, code in ((1, "b"), (2, "h"), (4, "i"), (8, "q")):
        signed, unsigned = f"int{8 * size}", f"uint{8 * size}"
        found[f"i{8 * size}"] = Element(size, (signed, unsigned), code)
        found[f"si{8 * size}"] = Element(size, (signed,), code)
        found[f"ui{8 * size}"] = Element(size, (unsigned,), code.upper())
    return found


ELEMENTS = {
    **_integers(),
    "i1": Element(1, ("bool",), "?"),
    "index": Element(8, ("int64", "uint64"), "q"),
    "f16": Element(2, ("float16",), "e"),
    "bf16": Element(2, ("bfloat16",)),
    **{f"f8{name}": Element(1, (f"float8_{name.lower()}",)) for name in FLOAT8_FORMATS},
    "f32": Element(4, ("float32",), "f"),
    "f64": Element(8, ("float64",), "d"),
    "complex<f32>": Element(8, ("complex64",)),
    "complex<f64>": Element(16, ("complex128",)),
}


def integer_range(element: str) -> range:
    """The numbers that fit. A signless type takes those of both signednesses."""
    width = 1 if element == "i1" else 8 * ELEMENTS[element].size
    lowest = 0 if element.startswith("u") or width == 1 else -(1 << width - 1)
    return range(lowest, 1 << width - element.startswith("s"))


def is_unknown_to_numpy(element: str) -> bool:
    return element.startswith(("bf16", "f8"))


def numpy_dtype(element: str) -> np.dtype[Any]:
    import numpy as np

    if is_unknown_to_numpy(element):
        import ml_dtypes  # noqa: F401  Teaches NumPy the name.
    return np.dtype(ELEMENTS[element].dtypes[0])


def element_of(dtype: np.dtype[Any]) -> str:
    """The MLIR name of a dtype, or else its own."""
    names = (name for name, element in ELEMENTS.items() if element.dtypes[0] == dtype.name)
    return next(names, dtype.name)
