"""The function that torch calls with each graph that it has traced."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import GraphModule

from mlirun.support.errors import Error
from mlirun.torch_backend.amendments import AMENDMENTS
from mlirun.torch_backend.functional import compile_functional, outputs_of
from mlirun.torch_backend.gradients import (
    WithoutBackward,
    first_with_gradient,
    has_gradient,
    take_grad_mode,
)


def compile_graph(
    graph: GraphModule,
    inputs: Sequence[Any],
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    from torch._functorch.aot_autograd import aot_module_simplified

    try:
        from torch_mlir.extras.fx_decomp_util import get_decomposition_table
    except ImportError as error:
        raise Error(f"this needs torch-mlir ({error}); pip install 'mlirun[torch]'") from None
    for name in [*(options or {}).keys() - {"device"}, *filter(None, [mode])]:
        raise Error(f"the backend has no option or mode '{name}'; its only option is 'device'")
    compiler = partial(compile_functional, (options or {}).get("device") or _device_of(graph))
    learner, grad_mode = first_with_gradient(graph), take_grad_mode(graph)
    with torch.no_grad():
        forward = aot_module_simplified(
            graph, inputs, compiler, decompositions=get_decomposition_table() | AMENDMENTS
        )
    needs_gradient = [has_gradient(each) for each in outputs_of(graph)]

    def call(*arguments: Any) -> Any:
        if learner and any(needs_gradient):
            with torch.enable_grad():
                results = WithoutBackward.apply(forward, learner, needs_gradient, *arguments)
        else:
            with torch.no_grad():
                results = forward(*arguments)
        if grad_mode is not None:
            torch.set_grad_enabled(grad_mode)
        return results

    return call


def _device_of(graph: GraphModule) -> str:
    """That of the graph's tensors, of which single numbers may stay on the CPU."""
    for node in graph.graph.nodes:
        value = node.meta.get("example_value")
        if isinstance(value, torch.Tensor) and value.is_cuda:
            return f"{'rocm' if torch.version.hip else 'cuda'}:{value.device.index}"
    return "cpu"
