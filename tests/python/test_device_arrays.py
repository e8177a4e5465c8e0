"""Arrays of torch, CuPy and JAX on a CUDA card."""

import ctypes
import gc
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import mlirun

from helpers import support
from helpers.support import function

EXAMPLES = support.ROOT / "examples"


def on_cuda(name):
    support.need_device("cuda")
    return support.need_module(name)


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


def test_jax_arrays_are_read_but_never_written():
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


M, COLUMN = "memref<4xf32>", "memref<?x?xf32, strided<[?, ?]>>"
A_WHILE = 400_000_000  # Cycles.


def copy(source, target):
    return f"linalg.copy ins({source} : {M}) outs({target} : {M})"


def queued_copy(target, source):
    return f"%t = gpu.wait async\n%u = gpu.memcpy async [%t] {target}, {source} : {M}, {M}"


STREAMS = "".join(
    function(f"%a: {M}, %b: {M}", *body, name=name)
    for name, *body in [
        ("copy", copy("%a", "%b")),
        ("queued", queued_copy("%b", "%a")),
        (
            "scratch",
            f"%s = gpu.alloc() : {M}",
            copy("%a", "%s"),
            copy("%s", "%b"),
            f"gpu.dealloc %s : {M}",
        ),
    ]
)


@pytest.fixture
def warm():
    """Loading a kernel for the first time makes the driver wait."""
    torch, program = on_cuda("torch"), mlirun.compile(STREAMS, "cuda")
    x, y = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
    program.copy(x, y), program.scratch(x, y), y.fill_(7), y.add_(x), torch.cuda._sleep(1)
    torch.cuda.synchronize()
    return [torch, program, x, y]


def test_a_call_outlasts_its_copies_of_host_arrays(warm):
    torch, program, x, y = warm
    host = torch.zeros(4).pin_memory()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(A_WHILE)
        program.queued(x, host)
        assert host.tolist() == [1] * 4
        torch.cuda._sleep(A_WHILE)
        program.queued(host, y)
        host.fill_(9)
        assert y.tolist() == [1] * 4


def test_a_bound_call_orders_two_libraries_streams_each_time(warm):
    (torch, program, _, y), cupy = warm, on_cuda("cupy")
    x = cupy.ones(4, "f")
    with torch.cuda.stream(torch.cuda.Stream()):
        call = program.copy.bind(x, y)
        torch.cuda._sleep(A_WHILE)
        y.fill_(7)
        call()
    torch.cuda.synchronize()
    assert y.tolist() == [1] * 4


def test_scratch_memory_waits_for_no_stream(warm):
    torch, program, x, y = warm
    with torch.cuda.stream(other := torch.cuda.Stream()):
        torch.cuda._sleep(A_WHILE)
    program.scratch(x, y)
    program.scratch(*np.ones((2, 4), np.float32))
    assert y.tolist() == [1] * 4 and not other.query()


def test_a_graph_has_scratch_memory_and_outlives_its_program(warm):
    torch, program, x, y = warm
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        program.scratch(x, y)
    warm.clear()
    del program
    gc.collect()
    for value in (5, 6):
        x.fill_(value)
        graph.replay()
        assert y.tolist() == [value] * 4


@pytest.mark.parametrize("mode", ["global", "thread_local"])
def test_dropping_a_program_spoils_no_capture(warm, mode):
    torch, _, x, y = warm
    del _
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode=mode):
        y.add_(x)
        thread = threading.Thread(target=lambda: (warm.clear(), gc.collect()))
        thread.start()
        thread.join()
    graph.replay()
    assert y.tolist() == [9] * 4


def test_dropping_a_program_leaves_the_caller_s_stream_alone():
    cupy = on_cuda("cupy")
    x, y = cupy.ones(4, "f"), cupy.zeros(4, "f")
    cupy.cuda.Device().synchronize()
    program = mlirun.compile(STREAMS, "cuda")
    with cupy.cuda.Stream(non_blocking=True):
        program.copy(x, y)
    gc.collect()
    litter = [b"\xff" * size for size in range(520, 4000, 8)]  # Over what the stream was.
    del program, litter
    gc.collect()
    assert y.tolist() == [1] * 4


def test_host_code_writes_back_only_a_device_view_s_own_elements():
    torch = on_cuda("torch")
    text = function(
        f"%m: {COLUMN}, %meanwhile: !llvm.ptr",
        f"""%x = memref.load %m[%c1, %c1] : {COLUMN}
        %y = arith.addf %x, %x : f32
        llvm.call %meanwhile() : !llvm.ptr, () -> ()
        memref.store %y, %m[%c1, %c1] : {COLUMN}""",
    )
    table = torch.ones(4, 6, device="cuda")
    meanwhile = ctypes.CFUNCTYPE(None)(lambda: table[:, 1::2].fill_(9).cpu() is None or None)
    mlirun.compile(text, "cuda").f(table[:3, ::2], ctypes.cast(meanwhile, ctypes.c_void_p).value)
    wanted = np.tile([1, 9], (4, 3))
    wanted[1, 2] = 2
    assert table.tolist() == wanted.tolist()


def test_a_cupy_array_is_not_taken_for_the_numpy_one_before_it(monkeypatch):
    host = np.zeros(2, np.float32)
    facts = {"dtype": host.dtype, "shape": host.shape, "strides": host.strides}
    array = type("ndarray", (), {**facts, "data": SimpleNamespace(ptr=256, device_id=0)})
    cuda = SimpleNamespace(get_current_stream=None, runtime=SimpleNamespace(is_hip=False))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=array, cuda=cuda))
    function = mlirun.compile(support.function("%m: memref<2xf32>"), "cpu").f
    function(host)
    with pytest.raises(mlirun.Error, match="needs an array on the host, but got one on cuda:0"):
        function(array())
