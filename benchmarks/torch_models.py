"""Models of three families from the transformers library, and their export by torch-mlir."""

from collections.abc import Callable
from typing import Any

# For each family, its class.
FAMILIES = {
    "resnet": "ResNetForImageClassification",
    "bert": "BertModel",
    "gpt2": "GPT2LMHeadModel",
}


def exportable(model: Any) -> Any:
    """The model as a module from one tensor to one."""
    import torch

    class FirstOutput(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, x: Any) -> Any:
            return self.model(x)[0]

    model.config.use_cache = False
    for part in model.modules():
        part._non_persistent_buffers_set.clear()  # torch-mlir looks for them in the state.
    return FirstOutput().eval().requires_grad_(False)


def distilgpt2() -> tuple[Any, Any]:
    """The model with its real weights, and 32 tokens."""
    import torch
    import transformers

    model = exportable(transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2"))
    torch.manual_seed(0)
    return model, torch.randint(999, (1, 32))


def small(family: str, layers: int = 1) -> tuple[Any, Callable[[int], Any]]:
    """A model with random weights, and a function that makes an input with a batch of some size."""
    import torch
    import transformers

    kind = getattr(transformers, FAMILIES[family])
    torch.manual_seed(0)
    if family == "resnet":
        config = kind.config_class(
            num_labels=5, embedding_size=8, hidden_sizes=[16, 32], depths=[layers, layers]
        )
        return exportable(kind(config)), lambda batch: torch.randn(batch, 3, 32, 32)
    sizes = {"vocab_size": 50, "hidden_size": 16, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 32, "bos_token_id": 0, "eos_token_id": 0}
    if family == "gpt2":  # torch cannot export its usual attention for a batch of two.
        sizes["attn_implementation"] = "eager"
    config = kind.config_class(num_hidden_layers=layers, initializer_range=0.3, **sizes)
    return exportable(kind(config)), lambda batch: torch.randint(50, (batch, 6))


def export(model: Any, *inputs: Any) -> Any:
    from torch_mlir import fx

    return fx.export_and_import(model, *inputs, output_type="linalg-on-tensors")
