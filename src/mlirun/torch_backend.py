"""`torch.compile(model, backend="mlirun")`. torch finds `compile_graph` by its entry point."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import GraphModule, Node

from mlirun.program import api
from mlirun.program.compile.other_formats import TORCH_TO_LINALG
from mlirun.support.errors import CompileError, Error, RunError

_LEAVE_TO_TORCH = (
    "write it with other ops, or put it in a function with '@torch.compiler.disable',"
    " which torch then runs itself"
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
    compiler = partial(_compile_functional, (options or {}).get("device") or _device_of(graph))
    learner, grad_mode = _first_with_gradient(graph), _take_grad_mode(graph)
    with torch.no_grad():
        forward = aot_module_simplified(
            graph, inputs, compiler, decompositions=get_decomposition_table()
        )
    needs_gradient = [_has_gradient(each) for each in _outputs(graph)]

    def call(*arguments: Any) -> Any:
        if learner and any(needs_gradient):
            with torch.enable_grad():
                results = _WithoutBackward.apply(forward, learner, needs_gradient, *arguments)
        else:
            with torch.no_grad():
                results = forward(*arguments)
        if grad_mode is not None:
            torch.set_grad_enabled(grad_mode)
        return results

    return call


def _outputs(graph: GraphModule) -> list[Any]:
    return list(graph.graph.output_node().args[0])


def _device_of(graph: GraphModule) -> str:
    """That of the graph's tensors, of which single numbers may stay on the CPU."""
    for node in graph.graph.nodes:
        value = node.meta.get("example_value")
        if isinstance(value, torch.Tensor) and value.is_cuda:
            return f"{'rocm' if torch.version.hip else 'cuda'}:{value.device.index}"
    return "cpu"


# Gradients. A forward call must work without `torch.no_grad()`, so only the backward one fails.


def _has_gradient(node: Any) -> bool:
    value = node.meta.get("example_value") if isinstance(node, Node) else None
    return bool(getattr(value, "requires_grad", False))


def _first_with_gradient(graph: GraphModule) -> str | None:
    """The op, and the place in the model."""
    for node in graph.graph.nodes:
        if node.op.startswith("call") and _has_gradient(node):
            places = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
            where = " at {}:{}".format(*places[-1]) if places else ""
            return f"'{getattr(node.target, '__name__', node.target)}'{where}"
    return None


def _take_grad_mode(graph: GraphModule) -> bool | None:
    """Remove the graph's changes of torch's grad mode, and give the mode that they would leave."""
    changes = graph.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
    last: bool | None = changes[-1].args[0] if changes else None
    for node in changes:
        graph.graph.erase_node(node)
    graph.recompile()
    return last


class _WithoutBackward(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, run: Callable[..., Any], learner: str, needs: list[bool], *arguments: Any
    ) -> tuple[Any, ...]:
        context.learner, results = learner, tuple(run(*arguments))
        others = (x for x, has_gradient in zip(results, needs, strict=True) if not has_gradient)
        context.mark_non_differentiable(*filter(torch.is_tensor, others))
        return results

    @staticmethod
    def backward(context: Any, *gradients: Any) -> None:
        raise RunError(
            f"this needs the gradient of {context.learner}, but the backend 'mlirun' does only"
            " inference; train the model without it, or detach its results"
        )


# The functional graph of aten ops


def _compile_functional(device: str, graph: GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
    from torch._functorch.aot_autograd import make_boxed_func

    outputs = _outputs(graph)
    computed = list(dict.fromkeys(each for each in outputs if isinstance(each, Node)))
    graph.graph.output_node().args = (tuple(computed),)
    main = api.compile(_to_linalg(graph), device).main
    finishers = [_finisher(node.meta["val"]) for node in computed]
    places = [computed.index(each) if isinstance(each, Node) else None for each in outputs]
    constants = [None if isinstance(each, Node) else each for each in outputs]

    def call(*arguments: Any) -> list[Any]:
        returned = main(*arguments)
        values = returned if len(finishers) > 1 else [returned]
        results = [finish(value) for finish, value in zip(finishers, values, strict=False)]
        return [x if at is None else results[at] for at, x in zip(places, constants, strict=True)]

    boxed: Callable[..., Any] = make_boxed_func(call)
    return boxed


def _to_linalg(graph: GraphModule) -> object:
    from torch_mlir import fx, ir
    from torch_mlir.passmanager import PassManager

    try:
        module = fx.stateless_fx_import(graph)
        with module.context:
            PassManager.parse(TORCH_TO_LINALG).run(module.operation)
    except ir.MLIRError as error:
        raise _refusal(error.error_diagnostics) from None
    except (NotImplementedError, TypeError) as error:
        raise CompileError(f"torch-mlir cannot import this: {error}; {_LEAVE_TO_TORCH}") from None
    return module


def _refusal(diagnostics: Sequence[Any]) -> CompileError:
    first = diagnostics[0]
    said = " ".join([first.message, *(note.message for note in first.notes)])
    names = re.findall(r"\b(?:aten|prims?|torch\.\w+)\.[\w.]+", said)
    what = f"'{names[0].removeprefix('torch.')}'" if names else "an op"
    places = re.findall(r'"([^"]*)":(\d+)', str(first.location))
    where = " at {}:{}".format(*places[0]) if places else ""
    error = CompileError(f"torch-mlir cannot lower {what}{where}; {_LEAVE_TO_TORCH}")
    error.note(f"torch-mlir says: {first.message[:300]}")
    return error


def _finisher(traced: Any) -> Callable[[Any], Any]:
    """Gives a result the dtype, device and order of dimensions that torch has traced."""
    if not isinstance(traced, torch.Tensor):
        return lambda number: number
    dtype, device = traced.dtype, traced.device
    strides = [x if isinstance(x, int) else x.node.hint or 0 for x in traced.stride()]
    order = sorted(range(len(strides)), key=lambda dim: -strides[dim])
    inverse = [order.index(dim) for dim in range(len(order))]
    is_permuted = order != sorted(order) and 0 not in strides

    def finish(result: Any) -> Any:
        if not isinstance(result, torch.Tensor):  # NumPy's, since no argument was a tensor.
            raw = torch.from_numpy(result.reshape(-1).view("uint8"))
            result = raw.view(dtype).reshape(result.shape)
        result = result.view(dtype).to(device)  # MLIR's integers have no sign.
        return result.permute(order).contiguous().permute(inverse) if is_permuted else result

    return finish
