"""From a graph of aten ops without side effects to a function that mlirun has compiled."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from mlirun.program import api
from mlirun.program.compile.other_formats import TORCH_TO_LINALG
from mlirun.support.errors import CompileError
from mlirun.torch_backend import seeds
from mlirun.torch_backend.amendments import LEAVE_TO_TORCH, saturate_float8


def outputs_of(graph: GraphModule) -> list[Any]:
    return list(graph.graph.output_node().args[0])


def compile_functional(device: str, graph: GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
    from torch._functorch.aot_autograd import make_boxed_func

    outputs = outputs_of(graph)
    computed = list(dict.fromkeys(each for each in outputs if isinstance(each, Node)))
    graph.graph.output_node().args = (tuple(computed),)
    saturate_float8(graph.graph)
    module = _to_linalg(graph)
    if is_random := seeds.is_random(graph):
        seeds.add_setter(module)
    program = api.compile(module, device)
    main = program.main
    finishers = [_finisher(node.meta["val"]) for node in computed]
    places = [computed.index(each) if isinstance(each, Node) else None for each in outputs]
    constants = [None if isinstance(each, Node) else each for each in outputs]

    def call(*arguments: Any) -> list[Any]:
        if is_random:
            program.seed(seeds.next_seed())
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
        raise CompileError(f"torch-mlir cannot import this: {error}; {LEAVE_TO_TORCH}") from None
    return module


def _refusal(diagnostics: Sequence[Any]) -> CompileError:
    first = diagnostics[0]
    said = " ".join([first.message, *(note.message for note in first.notes)])
    names = re.findall(r"\b(?:aten|prims?|torch\.\w+)\.[\w.]+", said)
    what = f"'{names[0].removeprefix('torch.')}'" if names else "an op"
    places = re.findall(r'"([^"]*)":(\d+)', str(first.location))
    where = " at {}:{}".format(*places[0]) if places else ""
    error = CompileError(f"torch-mlir cannot lower {what}{where}; {LEAVE_TO_TORCH}")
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
