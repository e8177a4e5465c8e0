"""The kernels of `sources/kernels`: for any size, their inputs and the right answers."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

FOLDER = Path(__file__).with_name("sources") / "kernels"


class Case(NamedTuple):
    """`@name` takes the inputs and then the output. Its twins take `sizes` after those."""

    name: str
    inputs: list[np.ndarray]
    expected: np.ndarray
    grid: tuple[int, int]
    block: tuple[int, int]
    sizes: tuple[int, ...]

    def path(self, suffix: str = "mlir") -> Path:
        return FOLDER / f"{self.name}.{suffix}"

    def output(self) -> np.ndarray:
        """What the kernel is to be given: zeros, since one adds to it and one leaves its border."""
        is_integer = self.expected.dtype.kind == "i"
        return aligned(np.zeros(self.expected.shape, np.int32 if is_integer else np.float32))

    def check(self, output: np.ndarray) -> None:
        """Raises unless `output` is what one call makes of `output()`."""
        if self.expected.dtype.kind == "i":
            np.testing.assert_array_equal(output, self.expected, self.name)
            return
        # Sums of both signs cancel, so their error goes by the largest.
        slack = 1e-4 * np.abs(self.expected).max() if self.expected.min() < 0 else 0
        if not np.allclose(output, self.expected, rtol=1e-4, atol=slack):
            np.testing.assert_allclose(output, self.expected, 1e-4, slack, err_msg=self.name)


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a page, so that an OpenCL driver may use it in place."""
    space = np.empty(array.nbytes + 4096, np.uint8)
    copy = space[-space.ctypes.data % 4096 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _random(*shape: int, seed: int = 0) -> np.ndarray:
    return aligned(np.random.default_rng(seed).random(shape, np.float32))


def _blocks(count: int, each: int) -> int:
    return -(-count // each)


def add(n: int) -> Case:
    a, b = _random(n), _random(n, seed=1)
    return Case("add", [a, b], a + b, (_blocks(n, 256), 1), (256, 1), (n,))


def transpose(rows: int, columns: int) -> Case:
    a, grid = _random(rows, columns), (_blocks(columns, 32), _blocks(rows, 32))
    return Case("transpose", [a], a.T.copy(), grid, (32, 8), (rows, columns))


def transpose16(rows: int, columns: int) -> Case:
    a, grid = _random(rows, columns), (_blocks(columns, 16), _blocks(rows, 16))
    return Case("transpose16", [a], a.T.copy(), grid, (16, 16), (rows, columns))


def row_dot(rows: int, columns: int) -> Case:
    a, x = _random(rows, columns), _random(columns, seed=1)
    return Case("row_dot", [a, x], a @ x.astype(float), (rows, 1), (256, 1), (columns,))


def matmul(rows: int, depth: int, columns: int) -> Case:
    a, b = _random(rows, depth), _random(depth, columns, seed=1)
    grid = _blocks(columns, 16), _blocks(rows, 16)
    return Case("matmul", [a, b], a.astype(float) @ b, grid, (16, 16), (rows, depth, columns))


def row_sums(rows: int, columns: int) -> Case:
    a = _random(rows, columns)
    return Case("row_sums", [a], a.sum(1, float), (rows, 1), (256, 1), (columns,))


def softmax(rows: int, columns: int) -> Case:
    a = _random(rows, columns)
    a *= 10
    powers = np.exp(a - a.max(1, keepdims=True))
    powers /= powers.sum(1, float, keepdims=True)
    return Case("softmax", [a], powers, (rows, 1), (256, 1), (columns,))


def stencil(rows: int, columns: int) -> Case:
    a, new = _random(rows, columns), np.zeros((rows, columns), np.float32)
    around = a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1]
    new[1:-1, 1:-1] = a[1:-1, 1:-1] / 2 + around / 8
    grid = _blocks(columns, 32), _blocks(rows, 8)
    return Case("stencil", [a], new, grid, (32, 8), (rows, columns))


def histogram(n: int) -> Case:
    values = aligned(np.random.default_rng(0).integers(-(2**31), 2**31, n, np.int32))
    counts = np.bincount(values & 255, minlength=256)
    return Case("histogram", [values], counts, (_blocks(n, 4096), 1), (256, 1), (n,))


def scan(rows: int, columns: int) -> Case:
    a = _random(rows, columns)
    return Case("scan", [a], a.cumsum(1, float), (rows, 1), (256, 1), (columns,))


def nbody(n: int) -> Case:
    bodies = _random(n, 4)
    places, masses = bodies[:, :3].astype(float), bodies[:, 3].astype(float)
    squares, pulls = (places**2).sum(1), np.empty((n, 3))
    for start in range(0, n, 64):
        some = slice(start, start + 64)
        apart = 0.01 + squares[some, None] + squares - 2 * places[some] @ places.T
        strengths = masses / (apart * np.sqrt(apart))
        pulls[some] = strengths @ places - strengths.sum(1, keepdims=True) * places[some]
    return Case("nbody", [bodies], pulls, (_blocks(n, 256), 1), (256, 1), (n,))


_MOVING = add, transpose, transpose16, stencil, histogram
_SUMMING = matmul, row_sums, row_dot, softmax, scan, nbody
MAKERS: dict[str, Callable[..., Case]] = {make.__name__: make for make in _MOVING + _SUMMING}
# Small, and no multiple of any block.
RAGGED = {
    "add": (1237,),
    "transpose": (45, 70),
    "transpose16": (45, 70),
    "row_dot": (3, 777),
    "matmul": (19, 37, 21),
    "row_sums": (3, 777),
    "softmax": (3, 777),
    "stencil": (21, 70),
    "histogram": (9001,),
    "scan": (3, 777),
    "nbody": (300,),
}
