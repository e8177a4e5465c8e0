"""A forward call must work without `torch.no_grad()`, so only the backward one fails."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node

from mlirun.support.errors import RunError


def has_gradient(node: Any) -> bool:
    value = node.meta.get("example_value") if isinstance(node, Node) else None
    return bool(getattr(value, "requires_grad", False))


def first_with_gradient(graph: GraphModule) -> str | None:
    """The op, and the place in the model."""
    for node in graph.graph.nodes:
        if node.op.startswith("call") and has_gradient(node):
            places = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
            where = " at {}:{}".format(*places[-1]) if places else ""
            return f"'{getattr(node.target, '__name__', node.target)}'{where}"
    return None


def take_grad_mode(graph: GraphModule) -> bool | None:
    """Remove the graph's changes of torch's grad mode, and give the mode that they would leave."""
    changes = graph.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    last: bool | None = changes[-1].args[0] if changes else None
    for node in changes:
        graph.graph.erase_node(node)
    graph.recompile()
    return last


class WithoutBackward(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, run: Callable[..., Any], learner: str, needs: list[bool], *arguments: Any
    ) -> tuple[Any, ...]:
        context.learner, results = learner, tuple(run(*arguments))
        others = (x for x, is_needed in zip(results, needs, strict=True) if not is_needed)
        context.mark_non_differentiable(*filter(torch.is_tensor, others))
        return results

    @staticmethod
    def backward(context: Any, *gradients: Any) -> None:
        raise RunError(
            f"this needs the gradient of {context.learner}, but the backend 'mlirun' does only"
            " inference; train the model without it, or detach its results"
        )
