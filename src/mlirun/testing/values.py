"""Values as the command line writes them: `2.5`, `4x8xf32=1`, `1024xf32=random`, `a.npy`."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from mlirun.ir import types as t
from mlirun.ir.numbers import bits_to_float, fitted_bits
from mlirun.program.compile.compiled import Parameter
from mlirun.program.compile.elements import (
    ELEMENTS,
    element_of,
    integer_range,
    is_unknown_to_numpy,
    numpy_dtype,
)
from mlirun.support.errors import Error, count, suggestion

_TYPE = re.compile(r"((?:\d{1,18}x)*)(.*)", re.DOTALL)
_TRUTHS = {"true": 1, "false": 0}
_RANDOM_INTEGERS = 100
_MOST_SHOWN = 1000


def read_values(texts: Sequence[str], wanted: Sequence[Parameter]) -> list[Any]:
    """An array for each text, or for each in a `.npz`. Those beyond `wanted` are left as None."""
    arrays: list[Any] = []
    for text in texts:
        rest = wanted[len(arrays) :]
        with _reading(text):
            if text.endswith(".npz"):
                arrays += _load_archive(text, rest)
            else:
                arrays.append(_read_one(text, rest[0], len(arrays)) if rest else None)
    return arrays


@contextmanager
def _reading(text: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError, MemoryError) as error:
        raise Error(f"cannot read the value '{text[:60]}': {error}") from None
    except OSError as error:
        raise Error(f"cannot read '{text}': {error.strerror or error}") from None


def _read_one(text: str, wanted: Parameter, seed: int) -> np.ndarray[Any, Any]:
    """A value without a type takes that of `wanted`."""
    if wanted.kind == "other":
        raise ValueError(f"the command line has no way to write {wanted.type}")
    if not text.endswith(".npy"):
        return _parse(text, wanted, seed)
    with open(text, "rb") as file:
        return _load(file, wanted.element)


def _load_archive(path: str, wanted: Sequence[Parameter]) -> list[np.ndarray[Any, Any]]:
    """In the order of the parameters if the arrays have their names, or else as they were saved."""
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            expected = [f"{each.name.lstrip('%')}.npy" for each in wanted[: len(names)]]
            names = expected if sorted(expected) == sorted(names) else names
            elements = [each.element for each in wanted] + [""] * len(names)
            return [_load(archive.open(x), each) for x, each in zip(names, elements, strict=False)]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"it is not in NumPy's .npz format ({error})") from None


def _load(file: IO[bytes], element: str) -> np.ndarray[Any, Any]:
    start = file.read(32)
    if not start.startswith(b"\x93NUMPY"):
        raise ValueError("it is not in NumPy's .npy format")
    file.seek(0)
    if b"'<f1'" in start:  # NumPy writes this for float8_e5m2, but cannot read it.
        file, element = io.BytesIO(file.read().replace(b"'<f1'", b"'|V1'", 1)), "f8E5M2"
    try:
        array: np.ndarray[Any, Any] = np.lib.format.read_array(file, allow_pickle=False)
    except (SyntaxError, TokenError, TypeError):  # NumPy evaluates the header as Python.
        raise ValueError("its header is damaged") from None
    is_raw = array.dtype.kind == "V" and is_unknown_to_numpy(element)
    if is_raw and array.itemsize == ELEMENTS[element].size:
        array = array.view(numpy_dtype(element))  # The format has no name for these types.
    return array.astype(
        array.dtype.newbyteorder("=") if not array.dtype.isnative else array.dtype, "C"
    )


def _parse(text: str, wanted: Parameter, seed: int) -> np.ndarray[Any, Any]:
    written, equals, content = text.rpartition("=")
    words = [word.strip() for word in content.split(",")] if content else []
    if equals:
        match = _TYPE.fullmatch(written)
        assert match is not None
        shape, element = tuple(map(int, match[1].split("x")[:-1])), match[2]
        if element not in ELEMENTS:
            raise ValueError(f"'{element}' is no element type{suggestion(element, ELEMENTS)}")
    elif re.fullmatch(r"(\d+x)+\D.*", text) and not text.startswith("0x"):
        raise ValueError(f"the values are missing, as in {text}=0 or {text}=random")
    elif wanted.kind == "unranked" or None in wanted.shape:
        raise ValueError(f"{wanted.type} needs a shape, as in 4x{wanted.element}=1,2,3,4")
    else:
        shape, element = tuple(size or 0 for size in wanted.shape), wanted.element
    dtype = numpy_dtype(element)
    if words == ["random"]:
        generator = np.random.default_rng(seed)
        if "f" in element:
            return np.asarray(generator.random(shape)).astype(dtype)
        most = 2 if element == "i1" else _RANDOM_INTEGERS
        return np.asarray(generator.integers(most, size=shape)).astype(dtype)
    if len(words) not in (1, math.prod(shape)):
        raise ValueError(
            f"it needs one number or {count(math.prod(shape), 'number')}, not {len(words)}"
        )
    numbers = np.array([_number(word, element) for word in words], dtype)
    return np.full(shape, numbers[0], dtype) if len(words) == 1 else numbers.reshape(shape)


def _number(word: str, element: str) -> Any:
    try:
        if "f" in element:
            real = complex(word) if element.startswith("complex") else float(word)
        else:
            number = _TRUTHS[word] if word in _TRUTHS else int(word, 16 if "0x" in word else 10)
    except ValueError:
        raise ValueError(f"'{word}' is no value of type {element}") from None
    if "f" in element:
        return _rounded(word, real, element)
    allowed = integer_range(element)
    if number not in allowed:
        raise ValueError(f"{number} is beyond the range of {element}")
    return number - allowed.stop if 0 < -allowed.start <= number else number


def _rounded(word: str, number: complex, element: str) -> complex:
    """NumPy would make what is too large infinite, and ml_dtypes rounds twice."""
    type = t.FLOATS[element.removeprefix("complex<").rstrip(">")]
    with suppress(OverflowError):
        parts = [bits_to_float(fitted_bits(x, type), type) for x in (number.real, number.imag)]
        if sum(map(math.isinf, parts)) <= word.lower().count("inf"):
            return complex(*parts) if isinstance(number, complex) else parts[0]
    raise ValueError(f"{word} is beyond the range of {element}")


def as_array(value: Any, element: str) -> np.ndarray[Any, Any]:
    return value if isinstance(value, np.ndarray) else np.array(value, numpy_dtype(element))


def type_text(array: np.ndarray[Any, Any]) -> str:
    return "".join(f"{size}x" for size in array.shape) + element_of(array.dtype)


def number_text(value: Any) -> str:
    return str(value).lower().strip("()")


def show(value: Any, element: str) -> str:
    """In the notation of `--input`; the middle of a large array is left out."""
    array = as_array(value, element)
    if not isinstance(value, np.ndarray):
        return number_text(array[()])
    flat = array.reshape(-1)
    parts = [flat] if flat.size <= _MOST_SHOWN else [flat[:8], flat[-8:]]
    return f"{type_text(array)}=" + ",...,".join(",".join(map(number_text, x)) for x in parts)


def to_npy(array: np.ndarray[Any, Any]) -> bytes:
    buffer = io.BytesIO()
    # NumPy could not read what it writes for float8_e5m2. The others become raw bytes anyway.
    np.save(
        buffer, array.view("V1") if array.dtype.name == "float8_e5m2" else array, allow_pickle=False
    )
    return buffer.getvalue()
