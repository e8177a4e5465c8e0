"""Random functions on tensors, of the kind that fuses, against NumPy and bit for bit."""

from typing import NamedTuple

import numpy as np

from helpers import support
from helpers.observing import compile_verified
from helpers.random_graphs import steps
from helpers.random_graphs.graph import Graph

_SIZES = 1, 2, 3, 4, 6, 8, 8, 12, 16, 17
_MOST_ELEMENTS = 20_000
_BUFFERIZE = (
    "--convert-tensor-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries"
    " function-boundary-type-conversion=identity-layout-map",
    "--buffer-deallocation-pipeline",
    "--convert-bufferization-to-memref",
)


class Case(NamedTuple):
    text: str
    arguments: list
    results: list


def case(seed):
    """One with sums has whole numbers. The others have fractions, which each op must round."""
    g = Graph(seed, is_exact=seed % 3 > 0)
    shape = [g.pick(_SIZES) for _ in range(g.pick([1, 2, 2, 3, 4, 4, 4]))]
    shape[0] = min(shape[0], 3) if len(shape) == 4 else shape[0]
    unknown = g.pick([(), (), (), (0,), (0, len(shape) - 1)])
    x = g.source(shape, g.pick([np.float32, np.float32, np.float16, np.int32]), set(unknown))
    g.tensors.append(x)
    kinds = steps.MOVING + 2 * steps.ELEMENTWISE + steps.SUMMING * g.is_exact
    for _ in range(g.pick([4, 8, 16])):
        x = g.pick(kinds)(g, g.tensors[-1] if g.chance(0.85) else g.pick(g.tensors))
        g.tensors += [x] if x and x.array.size <= _MOST_ELEMENTS and x.array.ndim < 6 else []
    results = [g.tensors[-1], *(x for x in g.tensors[1:-1] if g.chance(0.07))]
    text = g.function(f"seed{seed}", results)
    return Case(text, [x.array.copy() for x in g.arguments], [x.array for x in results])


def _upstream(text, *flags):
    return support.call(support.upstream("mlir-opt"), *flags, stdin=text).stdout


def _checked_by_upstream(text, flag):
    return _upstream(support.opt(text, flag))


# What each route makes of the text, and how it compiles that.
ROUTES = {
    "fused": (str, {}),
    "no_optimize": (str, {"optimize": False}),
    "upstream_bufferizes": (lambda text: _upstream(text, *_BUFFERIZE), {}),
    "named_fusion": (lambda text: _checked_by_upstream(text, "--linalg-fuse-elementwise-ops"), {}),
    "unit_dims": (lambda text: _checked_by_upstream(text, "--linalg-fold-unit-extent-dims"), {}),
}


def wrong_seeds(seeds, device="cpu", route="fused"):
    """Each function is called three times, so that the arena and the replays are in use."""
    cases, (prepare, options) = {seed: case(seed) for seed in seeds}, ROUTES[route]
    text = prepare("".join(each.text for each in cases.values()))
    program, wrong = compile_verified(text, device, **options), []
    for seed, (_, arguments, wanted) in cases.items():
        for _ in range(3):
            results = program[f"seed{seed}"](*(each.copy() for each in arguments))
            pairs = zip(results if len(wanted) > 1 else [results], wanted, strict=True)
            if not all(x.dtype == y.dtype and np.array_equal(x, y) for x, y in pairs):
                wrong.append(seed)
                break
    return wrong
