"""Arrays of torch, CuPy and JAX on a CUDA card."""

import importlib
import sys

import numpy as np
import pytest

import mlirun

from helpers import support

EXAMPLES = support.ROOT / "examples"


def on_cuda(name):
    support.need_device("cuda")
    try:
        return importlib.import_module(name)
    except ImportError:
        return support.absent(name, "it is not installed")


def test_the_torch_example():
    on_cuda("torch")
    assert "agrees with torch" in support.call(sys.executable, EXAMPLES / "with_torch.py").stdout


def test_work_is_queued_behind_the_current_stream_s():
    torch = on_cuda("torch")
    saxpy = mlirun.compile(EXAMPLES / "saxpy.mlir", "cuda").saxpy
    x, y = torch.zeros(1000, device="cuda"), torch.zeros(1000, device="cuda")
    call = saxpy.bind(2, x, y)
    call()
    x += 1  # Loading a kernel for the first time makes the driver wait.
    torch.cuda._sleep(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        x += 1
        call()
        assert not stream.query()
        assert y.tolist() == [4] * 1000


def test_repeated_calls_still_check_their_tensors():
    torch = on_cuda("torch")
    saxpy = mlirun.compile(EXAMPLES / "saxpy.mlir", "cuda").saxpy
    x, y = torch.ones(8, device="cuda"), torch.zeros(8, device="cuda")
    for a in (1, 2, 3):
        saxpy(a, x, y)
        saxpy(10, x[:2], y[6:])
    saxpy(100, x.cpu(), y)
    for wrong in ((1, x.int(), y), (1, x[::2], y), ("1", x, y), (1, x), (1, x.to_sparse(), y)):
        with pytest.raises(mlirun.Error):
            saxpy(*wrong)
    assert y.tolist() == [106] * 6 + [136] * 2


def test_host_and_device_arrays_mix():
    torch, cupy = on_cuda("torch"), on_cuda("cupy")
    saxpy = mlirun.compile(EXAMPLES / "saxpy.mlir", "cuda").saxpy
    makers = [
        lambda: np.ones(5, np.float32),
        lambda: torch.ones(5),
        lambda: torch.ones(5, device="cuda"),
        lambda: cupy.ones(5, np.float32),
    ]
    for make_x in makers:
        for make_y in makers:
            y = make_y()
            saxpy(2, make_x(), y)
            assert y.tolist() == [3] * 5


def test_host_code_may_touch_a_device_array():
    torch = on_cuda("torch")
    type = "memref<?xi32>"
    text = support.function(
        f"%a: {type}, %b: {type}",
        "%k = arith.constant 5 : i32",
        f"memref.store %k, %a[%c1] : {type}",
        support.launch(f"%old = memref.atomic_rmw addi %k, %b[%c0] : (i32, {type}) -> i32"),
        f"%seen = memref.load %a[%c1] : {type}",
        f"memref.store %seen, %a[%c3] : {type}",
        results=f"i32, {type}",
        returned="%seen, %b",
    )
    values = torch.ones(4, dtype=torch.int32, device="cuda")
    seen, part = mlirun.compile(text, "cuda").f(values, values[1:3])
    assert (seen, part.tolist(), values.tolist()) == (10, [10, 1], [1, 10, 1, 10])


def test_a_device_array_is_refused_elsewhere():
    x = on_cuda("torch").ones(4, device="cuda")
    with pytest.raises(mlirun.Error, match="needs an array on the host, but got one on cuda:0"):
        mlirun.compile(EXAMPLES / "saxpy.mlir", "cpu").saxpy(1, x, x)


def test_jax_arrays_are_read_but_never_written(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    x = on_cuda("jax.numpy").arange(4, dtype="float32")
    saxpy, y = mlirun.compile(EXAMPLES / "saxpy.mlir", "cuda").saxpy, np.ones(4, np.float32)
    saxpy(2, x, y)
    assert y.tolist() == [1, 3, 5, 7]
    with pytest.raises(mlirun.Error, match="writable"):
        saxpy(2, y, x)


def test_a_lost_context_is_reported_as_such():
    support.need_device("cuda")
    body = "memref.store %far, %m[%far] : memref<1xindex>"
    text = support.function("%m: memref<1xindex>, %far: index", support.launch(body))
    error = support.run_error(text, "cuda", "--input", "0", "--input", 1 << 40)
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in error
    assert "context is lost" in error
