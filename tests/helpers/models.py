"""Small models of three real families, with random weights, as torch-mlir exports them.

PYTHONPATH=tests python -m helpers.models FOLDER

saves them for `helpers.torch_operators run`, which needs no torch-mlir.
"""

import pickle
import sys
from functools import cache
from pathlib import Path

from benchmarks import torch_models

from helpers import support


@cache
def exported(family):
    """The text, the inputs and torch's results."""
    for name in ("torch_mlir", "transformers"):
        support.need_module(name)
    model, make_input = torch_models.small(family)
    x = make_input(2)
    return str(torch_models.export(model, x)), [x], [model(x)]


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(exist_ok=True)
    for each in torch_models.FAMILIES:
        Path(sys.argv[1], f"{each}@small").write_bytes(pickle.dumps(exported(each)))
