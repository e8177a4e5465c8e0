"""Random ops follow `torch.manual_seed`.

torch-mlir keeps its generator's state in a global that starts at 0, so every graph of every
process would draw the same numbers.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.fx import GraphModule

_SETTER = """
ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
func.func @seed(%seed: i64) {
  %state = tensor.from_elements %seed : tensor<i64>
  ml_program.global_store @global_seed = %state : tensor<i64>
  return
}
"""


def is_random(graph: GraphModule) -> bool:
    tags = (getattr(node.target, "tags", ()) for node in graph.graph.nodes)
    return any(torch.Tag.nondeterministic_seeded in each for each in tags)


def add_setter(module: Any) -> None:
    """Give the module a function `seed`, which takes the generator's next state."""
    from torch_mlir import ir

    present = ir.SymbolTable(module.operation)
    setter = ir.Module.parse(_SETTER, module.context)
    for op in list(setter.body.operations):
        if op.sym_name.value not in present:
            module.body.append(op)


def next_seed() -> int:
    return int(torch.randint(2**62, (), device="cpu"))
