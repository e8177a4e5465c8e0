"""How the cost of compiling a PyTorch model grows with its size, and that of its calls in time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import mlirun
from benchmarks import commands, harness, memory, torch_models
from benchmarks.growth import Cost, cost_of
from benchmarks.harness import Row

LAYERS = 20


def _saved(folder: Path, model: Any, x: Any) -> Path:
    path = folder / "model.mlir"
    with path.open("w") as file:
        torch_models.export(model, x).operation.print(file=file)
    return path


def _cost_here(path: Path) -> Cost:
    """The time leaves out starting up, which would flatter a ratio."""
    mlirun.compile(harness.SOURCES / "launches.mlir", "cpu")
    return cost_of(partial(mlirun.compile, path, "cpu"))


def _cost(path: Path) -> Cost:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(_cost_here, path).result()


def _published(folder: Path) -> Iterator[Row]:
    """A smaller model would not outweigh the compiler's own memory."""
    model, x = torch_models.distilgpt2()
    path, weights = _saved(folder, model, x), sum(each.nbytes for each in model.parameters())
    bound = (path.stat().st_size + 2 * weights) / 2**20
    what = "Compiling distilgpt2"
    yield Row(what, _cost(path).mebibytes, bound, "Its text and twice its weights", "MiB")


def _layers(folder: Path) -> Iterator[Row]:
    def cost(layers: int) -> Cost:
        model, make_input = torch_models.small("gpt2", layers)
        return _cost(_saved(folder, model, make_input(2)))

    deep, shallow = cost(LAYERS), cost(LAYERS // 10)
    what = f"to compile {LAYERS} layers of a small GPT-2"
    yield Row(f"Time {what}", deep.seconds, shallow.seconds, "A tenth of them")
    yield Row(f"Memory {what}", deep.mebibytes, shallow.mebibytes, "A tenth of them", "MiB")


def _calls(folder: Path) -> Iterator[Row]:
    model, make_input = torch_models.small("gpt2")
    path = _saved(folder, model, x := make_input(2))
    for kind in dict.fromkeys(name.partition(":")[0] for name in mlirun.devices()):
        main = mlirun.compile(path, kind).main

        def calls(numbers: range, main: Callable[[Any], Any] = main) -> None:
            for _ in numbers:
                main(x)

        yield memory.growth(f"calls of a small GPT-2 on {kind}", 1_000, calls, kind)


PARTS = {"calls": _calls, "layers": _layers, "published": _published}


def measure(*parts: str) -> Iterator[Row]:
    for name in ("torch_mlir", "transformers"):
        if not find_spec(name):
            raise harness.Unavailable(f"{name} is not installed")
    with commands.scratch_folder() as folder:
        for part in parts or PARTS:
            yield from PARTS[part](folder)
