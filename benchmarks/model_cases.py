"""The whole models that are measured. Each is built from a seed, so any machine gets the same.

Run as a module, this exports those for a GPU.
"""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import torch_models

TOKENS, GPU_BATCH = 128, 8
EXPORTS = Path(__file__).parents[1] / "build/models"


class Case(NamedTuple):
    name: str
    batch: int
    dtype: str = "float32"

    @property
    def key(self) -> str:
        return f"{self.name}-{self.batch}-{self.dtype}"


def _library(kind: str, **settings: Any) -> Any:
    import transformers

    made = getattr(transformers, kind)
    return torch_models.exportable(made(made.config_class(**settings)))


def _mlp() -> Any:
    from torch import nn

    layers = nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.GELU(), nn.Linear(512, 10)
    return nn.Sequential(*layers).eval().requires_grad_(False)


_LLAMA = {"hidden_size": 768, "intermediate_size": 2048, "num_hidden_layers": 8}
_LLAMA |= {"num_attention_heads": 12, "num_key_value_heads": 4, "vocab_size": 32000}
# Each model, and the shape of one input. Text has none. torch cannot export the usual attention of
# GPT-2 for a batch.
MODELS: dict[str, tuple[Callable[[], Any], tuple[int, ...] | None]] = {
    "ResNet-50": (lambda: _library("ResNetForImageClassification", num_labels=1000), (3, 224, 224)),
    "MobileNetV2": (
        lambda: _library("MobileNetV2ForImageClassification", num_labels=1000),
        (3, 224, 224),
    ),
    "BERT-base": (lambda: _library("BertModel"), None),
    "GPT-2": (lambda: _library("GPT2LMHeadModel", attn_implementation="eager"), None),
    "Llama": (lambda: _library("LlamaForCausalLM", **_LLAMA), None),
    "MLP": (_mlp, (784,)),
}


def build(case: Case, device: str = "cpu") -> tuple[Any, Any]:
    """The model and an input."""
    import torch

    torch.manual_seed(0)
    make, shape = MODELS[case.name]
    model, dtype = make(), getattr(torch, case.dtype)
    x = torch.randn(case.batch, *shape) if shape else torch.randint(30000, (case.batch, TOKENS))
    model, x = model.to(device), x.to(device)
    _calibrate(model, shape, device)
    return model.to(dtype), x.to(dtype) if shape else x


def _calibrate(model: Any, shape: tuple[int, ...] | None, device: str) -> None:
    """Give each batch norm the statistics of its input. Without them, values vanish or overflow."""
    import torch

    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms and shape:
        model(torch.randn(2, *shape).to(device))
    model.eval()


def weights_of(model: Any) -> dict[str, Any]:
    named = dict(model.named_parameters()) | dict(model.named_buffers())
    return {name: named[name] for name in sorted(named) if named[name].is_floating_point()}


def with_weights_as_arguments(model: Any) -> Any:
    """A module of an input and then `weights_of` the model."""
    import torch

    names = list(weights_of(model))

    class Stateless(torch.nn.Module):
        def forward(self, x: Any, *weights: Any) -> Any:
            return torch.func.functional_call(model, dict(zip(names, weights, strict=True)), (x,))

    return Stateless()


def with_constants(text: str, weights: Iterable[Any]) -> str:
    """The export of such a module, with the weights written into it. It needs no torch-mlir."""
    import torch

    head = re.search(r"func\.func @main\((%arg0: [^,]*)((?:, %arg\d+: [^,)]*)*)\)(.*\n)", text)
    types = dict(re.findall(r"%(arg\d+): ([^,)]*)", head[2]))
    lines = (f"%{x} = arith.constant dense_resource<{x}> : {type}\n" for x, type in types.items())
    data = (each.cpu().contiguous().view(-1).view(torch.uint8).numpy().data for each in weights)
    blobs = ", ".join(f'{x}: "0x40000000{y.hex()}"' for x, y in zip(types, data, strict=True))
    body, _, own = text[head.end() :].partition("{-#")
    own_blobs = "".join(f", {each}" for each in re.findall(r'\S+: "0x\w+"', own))
    start = f"{text[: head.start()]}func.func @main({head[1]}){head[3]}{''.join(lines)}{body}"
    return f"{start}{{-# dialect_resources: {{builtin: {{{blobs}{own_blobs}}}}} #-}}\n"


def cases_for(device: str) -> list[Case]:
    if device == "cpu":
        return [Case(name, 1) for name in MODELS]
    types = "float32", "float16"
    return [Case(x, 1 if x == "MLP" else GPU_BATCH, dtype) for dtype in types for x in MODELS]


def exported(case: Case) -> str:
    """With the weights as arguments. It is kept in `EXPORTS`, for machines without torch-mlir."""
    path = EXPORTS / f"{case.key}.mlir"
    if not path.exists():
        model, x = build(case)
        module = torch_models.export(
            with_weights_as_arguments(model), x, *weights_of(model).values()
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(module))
    return path.read_text()


if __name__ == "__main__":
    for each in cases_for("cuda"):
        exported(each)
