"""PyTorch models: exported by torch-mlir, through `torch.compile`, and from higher dialects."""

import re
import sys
from unittest import mock

import numpy as np
import pytest

import mlirun
from benchmarks import torch_models
from mlirun.targets.llvm import backend

from helpers import models, support, torch_operators

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    support.need_module("torch_mlir")
    module = support.need_module("torch")
    module.compiler.reset()
    module.manual_seed(0)
    return module


def network(torch):
    nn = torch.nn
    layers = nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, 5), nn.Softmax(1)).eval()


@pytest.mark.parametrize("name", torch_models.FAMILIES)
def test_a_small_model_agrees_with_torch(name, device):
    torch_operators.check(*models.exported(name), device)


def test_the_example_with_real_weights():
    for name in ("torch_mlir", "transformers"):
        support.need_module(name)
    done = support.call(sys.executable, support.ROOT / "examples/sentences.py")
    assert "agrees with torch" in done.stdout


@pytest.mark.parametrize(
    "name", "byte cumsum gather index_put sort nn.functional.avg_pool2d softmax".split()
)
def test_some_of_torchs_operators(torch, name):
    support.need_module("expecttest")
    for _, export in torch_operators.cases_of(torch_operators.operators()[name], count=1):
        torch_operators.check(*export(), "cpu")


def test_torch_mlir_can_be_imported_after_opencl_has_run(torch):
    support.need_device("opencl")
    support.call(sys.executable, "-c", "import mlirun; mlirun.devices(); import torch_mlir.ir")


def test_a_module_is_read_without_its_text(torch):
    model, x = network(torch), torch.randn(2, 3, 8, 8)
    torch.testing.assert_close(
        mlirun.compile(torch_models.export(model, x), "cpu").main(x), model(x)
    )


def test_two_compiles_serve_every_batch_size(torch, device):
    model, before = network(torch), torch._dynamo.utils.counters["stats"]["unique_graphs"]
    compiled = torch.compile(model, backend="mlirun", options={"device": device})
    for batch in (2, 3, 5, 8):
        x = torch.randn(batch, 3, 8, 8)
        torch.testing.assert_close(compiled(x), model(x))
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] - before == 2


def test_a_compiled_function_behaves_as_the_plain_one(torch):
    weight = torch.randn(3, requires_grad=True)

    def function(x, counts, factor):
        x.add_(1)
        with torch.no_grad():
            frozen = weight * factor
        return x.t() * 2, x[0], counts + 200, frozen, weight + x, x.shape[0], None

    compiled = torch.compile(function, backend="mlirun")
    for rows, factor in ((2, 2.0), (4, 3.0), (5, 0.5)):
        ours, theirs = ([torch.ones(rows, 3), torch.ones(2, dtype=torch.uint8)] for _ in range(2))
        results, wanted = compiled(*ours, factor), function(*theirs, factor)
        torch.testing.assert_close((results, ours), (wanted, theirs), check_stride=True)
        assert [x.requires_grad for x in results[:5]] == [x.requires_grad for x in wanted[:5]]
        assert torch.is_grad_enabled()


def test_ops_that_torch_mlir_gets_wrong_are_right_or_refused(torch):
    library, x = torch.nn.functional, torch.randn(1, 2, 6, 8)
    pool = torch.compile(lambda x: library.avg_pool2d(x, 2), backend="mlirun", dynamic=True)
    torch.testing.assert_close(pool(x), library.avg_pool2d(x, 2))
    bags = torch.tensor([1, 2, 4, 2]), x[0, 0], torch.tensor([0, 3])
    options = {"mode": "sum", "per_sample_weights": torch.randn(4), "padding_idx": 4}
    summed = torch.compile(lambda *bags: library.embedding_bag(*bags, **options), backend="mlirun")
    torch.testing.assert_close(summed(*bags), library.embedding_bag(*bags, **options))
    with pytest.raises(Exception, match=r"wrong values for this 'aten.logcumsumexp'"):
        torch.compile(lambda x: x.logcumsumexp(1), backend="mlirun")(x)


@pytest.mark.slow
@pytest.mark.parametrize("dynamic", [False, True])
def test_nans_and_infinities_go_where_torch_puts_them(torch, dynamic):
    library, nan, inf = torch.nn.functional, float("nan"), float("inf")
    x = torch.tensor([[nan, 1, -2, inf], [-inf, 0, 3e9, 7], [0.5, nan, inf, -0.5]])

    def function(x, y):
        return [
            *(x.clamp(-1, 1), x.clamp(max=0), x.clamp_min(0), x.clamp(y, y + 1), x.clamp_max(y)),
            *(x.maximum(y), x.minimum(y), x.maximum(torch.arange(4)), x.fmod(y), x.fmod(7)),
            *(library.relu6(x), library.hardtanh(x), library.hardsigmoid(x)),
            *(x.argmax(), x.argmin(1), *x.max(0), *x.min(1, keepdim=True), *x.topk(2)),
            *(*x.sort(), *x.sort(dim=0, descending=True, stable=True)),
        ]

    compiled = torch.compile(function, backend="mlirun", dynamic=dynamic)
    torch.testing.assert_close(compiled(x, x.flip(0, 1)), function(x, x.flip(0, 1)), equal_nan=True)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "is_affine"), [("float32", True), ("bfloat16", False)])
def test_a_layer_norm_needs_no_f64(torch, dtype, is_affine):
    dtype = getattr(torch, dtype)
    norm = torch.nn.LayerNorm([3, 40], elementwise_affine=is_affine, dtype=dtype)
    for each in norm.parameters():
        torch.nn.init.normal_(each)
    x = 5 + torch.randn(4, 3, 40, dtype=dtype)
    with mock.patch.object(backend, "compile_ir", wraps=backend.compile_ir) as compile_ir:
        torch.testing.assert_close(torch.compile(norm, backend="mlirun")(x), norm(x))
    kernels = [x.args[0] for x in compile_ir.call_args_list if "mlirun.start." in x.args[0]]
    assert kernels and not any("double" in each for each in kernels)


@pytest.mark.parametrize("norm_first", [False, True])
def test_torchs_own_encoder_runs_without_gradients(torch, norm_first):
    """Only then does torch make one op of the layer."""
    activation = "gelu" if norm_first else "relu"
    layer = torch.nn.TransformerEncoderLayer(
        16, 2, 24, activation=activation, batch_first=True, norm_first=norm_first
    ).eval()
    for each in layer.parameters():
        torch.nn.init.normal_(each, std=0.5)
    padding = torch.arange(5) >= torch.tensor([[5], [3], [4]])
    future = torch.ones(5, 5, dtype=torch.bool).triu(1)

    def function(x):
        masked = layer(x, future if norm_first else None, padding)
        return layer(x), masked

    x = torch.randn(3, 5, 16)
    with torch.inference_mode():
        torch.testing.assert_close(torch.compile(function, backend="mlirun")(x), function(x))


def test_random_ops_follow_torchs_seed(torch, device):
    def function(x):
        return torch.rand_like(x), torch.nn.functional.dropout(x)

    compiled = torch.compile(function, backend="mlirun", options={"device": device})
    x, draws = torch.ones(10000), []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        draws += [torch.stack(compiled(x)), torch.stack(compiled(x))]
    assert torch.equal(draws[0], draws[4]) and torch.equal(draws[1], draws[5])
    assert len({tuple(each[0, :4].tolist()) for each in draws}) == 4
    for each in draws:
        torch.testing.assert_close(each.mean(1), torch.tensor([0.5, 1]), atol=0.05, rtol=0)


def test_a_model_or_its_torch_dialect_is_refused_with_the_way_to_export_it(torch):
    from torch_mlir import fx

    model = network(torch)
    for source in (model, fx.export_and_import(model, torch.randn(2, 3, 8, 8))):
        with pytest.raises(mlirun.CompileError, match='output_type="linalg-on-tensors"'):
            mlirun.compile(source)


def test_a_gradient_is_refused_with_its_op(torch):
    result = torch.compile(network(torch), backend="mlirun")(torch.randn(2, 3, 8, 8))
    with pytest.raises(mlirun.RunError, match=r"gradient of 'conv2d'.* only inference"):
        result.sum().backward()


def test_an_op_that_torch_mlir_lacks_is_named_and_the_remedy_works(torch):
    x = torch.rand(3)
    with pytest.raises(Exception, match=r"'aten.lgamma' at .*test_models.py:\d+.*compiler.disable"):
        torch.compile(lambda x: torch.lgamma(x) + 1, backend="mlirun")(x)
    by_torch = torch.compiler.disable(lambda x: torch.lgamma(x))
    result = torch.compile(lambda x: by_torch(x * 2) + 1, backend="mlirun")(x)
    torch.testing.assert_close(result, torch.lgamma(x * 2) + 1)
    with pytest.raises(Exception, match="no option or mode 'devce'"):
        torch.compile(lambda x: x + 1, backend="mlirun", options={"devce": "cpu"})(x)


def check_remedy(folder, text, x, wanted):
    """Run the command that the refusal gives."""
    support.need_module("iree.compiler")
    (folder / "f.mlir").write_text(text)
    np.savez(folder / "x.npz", x)
    np.savez(folder / "y.npz", *wanted)
    refusal = support.call("mlirun", "run", "f.mlir", status=1, cwd=folder).stderr
    command = re.search(r"f.mlir:\d+:\d+: error: .*lowered(?s:.*)pip install.*': (.*)", refusal)[1]
    flags = "--device cpu --input x.npz --expect y.npz"
    support.call("sh", "-c", f'PATH="{sys.prefix}/bin:$PATH"; {command} {flags}', cwd=folder)


@pytest.mark.parametrize("dialect", ["raw", "torch", "tosa", "stablehlo"])
def test_the_command_in_a_refusal_lowers_a_model(torch, dialect, tmp_path):
    from torch_mlir import fx

    model, x = network(torch), torch.randn(2, 3, 8, 8)
    text = str(fx.export_and_import(model, x, output_type=dialect))
    check_remedy(tmp_path, text, x.numpy(), [model(x).detach().numpy()])


def test_the_command_in_a_refusal_lowers_what_jax_prints(tmp_path):
    jax = support.need_module("jax")

    def function(x):
        doubled = jax.lax.fori_loop(0, 3, lambda i, y: 2 * y + i, x)
        return x.cumsum(1), x.argsort(), x.at[np.array([1, 0, 1])].add(1.0), doubled

    x = jax.numpy.asarray(np.random.default_rng(0).normal(size=(2, 5)), "float32")
    check_remedy(tmp_path, jax.jit(function).lower(x).as_text(), x, function(x))
