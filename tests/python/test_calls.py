import contextlib
import gc
import io
import pickle
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import mlirun

from helpers import support
from helpers.support import function, launch

SAXPY = support.ROOT / "examples/saxpy.mlir"
STRIDED = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
DTYPES = {
    "i1": np.bool_, "i8": np.int8, "i16": np.uint16, "i32": np.int32, "i64": np.int64,
    "index": np.int64, "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32,
    "f64": np.float64,
}  # fmt: skip


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    __dlpack__ = None


def test_scalars_and_arrays_of_every_type(device):
    text = "".join(
        function(
            f"%m: memref<?x{type}>, %x: {type}",
            launch(f"memref.store %x, %m[%c1] : memref<?x{type}>"),
            f"%y = memref.load %m[%c0] : memref<?x{type}>",
            name=type,
            results=type,
            returned="%y",
        )
        for type in DTYPES
    )
    program = mlirun.compile(text, device)
    for type, dtype in DTYPES.items():
        given = True if type == "i1" else -2.5 if "f" in type else 100
        values = np.array([1, 0, 1], dtype)
        result = program[type](values, given)
        assert (result, type_of(result)) == (1, type_of(given))
        assert values.tolist() == [1, given, 1]


def type_of(value):
    return value.__class__


def test_strided_arrays_are_updated_in_place(device):
    body = f"""%v = memref.load %m[%bx, %tx] : {STRIDED}
      %w = arith.negf %v : f32
      memref.store %w, %m[%bx, %tx] : {STRIDED}"""
    negate = mlirun.compile(function(f"%m: {STRIDED}", launch(body, 2, 3)), device).f
    for wrap in (lambda array: array, OnlyDLPack):
        whole = np.arange(1, 37, dtype=np.float32).reshape(6, 6)
        expected = whole.copy()
        expected[4::-2, 1::3] *= -1
        negate(wrap(whole[4::-2, 1::3].T))
        assert (whole == expected).all()


def test_results_own_their_memory(device):
    type = "memref<?xi32>"
    text = 'memref.global "private" constant @g : memref<2xi32> = dense<[8, 9]>\n' + function(
        f"%given: {type}, %any: memref<*xf32>",
        f"%host = memref.alloc(%c3) : {type}",
        f"%remote = gpu.alloc(%c3) : {type}",
        launch(
            f"""%v = arith.index_cast %tx : index to i32
            memref.store %v, %host[%tx] : {type}
            memref.store %v, %remote[%tx] : {type}""",
            block=3,
        ),
        "%g = memref.get_global @g : memref<2xi32>",
        "%rank = memref.rank %any : memref<*xf32>",
        results=f"{type}, {type}, {type}, {type}, memref<2xi32>, memref<*xf32>, index",
        returned="%host, %host, %remote, %given, %g, %any, %rank",
    )
    given, cube = np.array([5], np.int32), np.ones((2, 1, 3), np.float32)
    *arrays, rank = mlirun.compile(text, device).f(given, cube)
    gc.collect()
    assert [each.tolist() for each in arrays] == [[0, 1, 2]] * 3 + [[5], [8, 9], cube.tolist()]
    assert all(each.flags.owndata for each in arrays)
    assert rank == 3


def read_only(array):
    array.flags.writeable = False
    return array


X = np.ones(4, np.float32)


NUMPY_EXPORTS_IT = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((2.0, X), "'saxpy' takes 3 arguments, but got 2"),
        (("2", X, X), "argument 1 of 'saxpy' (%a: f32) needs a real number, but got '2'"),
        ((1e60, X, X), "within the range of f32"),
        ((2, [1.0], X), "(%x: memref<?xf32>) needs an array, but got a value of type list"),
        ((2, np.ones(4), X), "(%x: memref<?xf32>) needs the dtype float32, but got float64"),
        ((2, X.astype(">f4"), X), "other byte order"),
        ((2, X, X.reshape(2, 2)), "(%y: memref<?xf32>) needs rank 1, but got rank 2"),
        ((2, X[::2], X), "needs the strides [1] (contiguous, in row-major order), but got [2]"),
        ((2, np.zeros(17, np.uint8)[1:].view(np.float32), X), "aligned to 4 bytes"),
        ((2, X, read_only(X.copy())), "(%y: memref<?xf32>) needs a writable array"),
        ((2, X, OnlyDLPack(read_only(X.copy()))), "read-only" if NUMPY_EXPORTS_IT else "readonly"),
    ],
)
def test_a_wrong_argument_is_named(arguments, words):
    with pytest.raises(mlirun.Error) as caught:
        mlirun.compile(SAXPY, "cpu").saxpy(*arguments)
    assert words in str(caught.value)
    assert isinstance(caught.value, TypeError)


def test_static_shapes_ranges_and_ownership_are_checked():
    text = function("%m: memref<2x?xi8>, %n: i8") + function(
        "%m: memref<i8>", "memref.dealloc %m : memref<i8>", name="frees"
    )
    program = mlirun.compile(text, "cpu")
    with pytest.raises(ValueError, match=r"shape \[2, \?\], but got \[3, 1\]"):
        program.f(np.zeros((3, 1), np.int8), 0)
    with pytest.raises(ValueError, match="from -128 to 255, but got 256"):
        program.f(np.zeros((2, 1), np.int8), 256)
    with pytest.raises(ValueError, match="deallocate"):
        program.frees(np.zeros((), np.int8))


def test_a_bound_call_sees_the_arrays_as_they_are_then(device):
    x, y = read_only(np.ones(3, np.float32)), np.zeros(3, np.float32)
    call = mlirun.compile(SAXPY, device).saxpy.bind(2, x, y)
    call()
    y[1] = 10
    call()
    assert y.tolist() == [4, 12, 4]


def test_a_bare_kernel_is_launched_with_any_sizes(device):
    text = """gpu.module @m { gpu.func @ids(%out: memref<?x?xindex>, %k: index) kernel {
      %x = gpu.global_id x
      %y = gpu.global_id y
      %v = arith.muli %x, %k : index
      memref.store %v, %out[%y, %x] : memref<?x?xindex>
      gpu.return
    } }"""
    program = mlirun.compile(text, device)
    for name, grid, block in (("m::ids", (2, 2), 3), ("ids", 1, (6, 2, 1))):
        out = np.zeros((2, 6), np.int64)
        program.kernel(name).launch(grid, block, out, 10)
        assert out.tolist() == [[0, 10, 20, 30, 40, 50]] * 2
    with pytest.raises(mlirun.Error, match="did you mean 'm::ids'"):
        program.kernel("m::idz")


def test_sources_and_names():
    class Module:
        def __str__(self):
            return function("", results="index", returned="%c3", name='"a b"')

    assert mlirun.compile(Module(), "cpu")["a b"]() == 3
    assert "cpu" in mlirun.devices()
    with pytest.raises(AttributeError, match="did you mean 'saxpy'"):
        mlirun.compile(SAXPY, "cpu").saxpi()
    with pytest.raises(mlirun.CompileError, match=r"pass Path\("):
        mlirun.compile(str(SAXPY))


def test_all_output_reaches_sys_stdout(device, capsys):
    text = """llvm.mlir.global private constant @format("C %ld\\0A\\00")
      llvm.func @printf(!llvm.ptr, ...) -> i32
    """ + function(
        "%n: i64",
        "vector.print %n : i64",
        launch('gpu.printf "é %d\\n", %n : i64'),
        "%format = llvm.mlir.addressof @format : !llvm.ptr",
        "%r = llvm.call @printf(%format, %n) vararg(!llvm.func<i32 (ptr, ...)>)"
        " : (!llvm.ptr, i64) -> i32",
    )
    mlirun.compile(text, device).f(7)
    assert capsys.readouterr().out == "7\né 7\nC 7\n"


def test_calls_from_several_threads(device):
    saxpy = mlirun.compile(SAXPY, device).saxpy

    def work(number):
        x, y = np.full(3000, number, np.float32), np.zeros(3000, np.float32)
        for _ in range(20):
            saxpy(1, x, y)
        return set(y.tolist())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [{20 * number} for number in range(8)]


def test_a_call_lets_other_threads_run():
    text = function(
        "%flags: memref<2xi32>",
        "%one = arith.constant 1 : i32",
        """scf.while : () -> () {
          %a = memref.atomic_rmw maxs %one, %flags[%c0] : (i32, memref<2xi32>) -> i32
          %b = memref.atomic_rmw andi %one, %flags[%c1] : (i32, memref<2xi32>) -> i32
          %waits = arith.cmpi ne, %b, %one : i32
          scf.condition(%waits)
        } do { scf.yield }""",
    )
    flags = np.zeros(2, np.int32)
    spinner = threading.Thread(target=mlirun.compile(text, "cpu").f, args=[flags], daemon=True)
    spinner.start()
    while spinner.is_alive():
        flags[1] = flags[0]
    assert flags.tolist() == [1, 1]


def test_a_dropped_program_is_freed_once_its_functions_are(device):
    program = mlirun.compile(SAXPY, device)
    saxpy, executable = program.saxpy, weakref.ref(program._loaded.executable)
    del program
    y = np.zeros(4, np.float32)
    saxpy(3, X, y)
    assert y.tolist() == [3] * 4
    del saxpy
    assert executable() is None


def test_what_a_newcomer_tries_first():
    program = mlirun.compile(SAXPY, "cpu")
    assert list(program) == ["saxpy", "main"] and "saxpy" in program and "axpy" not in program
    assert {"compile", "devices"} <= set(dir(mlirun))
    for each in (program, program.saxpy):
        with pytest.raises(TypeError, match="compile its source again"):
            pickle.dumps(each)
    with pytest.raises(mlirun.CompileError, match="an open file"):
        mlirun.compile(io.StringIO())


def test_a_program_that_is_dropped_during_a_call_is_freed_after_it(device):
    others = [mlirun.compile(SAXPY, device)]
    executable = weakref.ref(others[0]._loaded.executable)

    class Dropping(io.StringIO):
        def write(self, text):
            others.clear()

    text = support.function("", 'vector.print str "' + "more than a buffer holds" * 400 + '"')
    with contextlib.redirect_stdout(Dropping()):
        mlirun.compile(text, device).f()
    deadline = time.monotonic() + 60
    while executable() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not others and executable() is None
