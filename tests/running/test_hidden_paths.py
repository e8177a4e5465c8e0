"""Ways in which a buffer or a launch could slip out of an analysis's sight."""

import json

import numpy as np
import pytest

import mlirun

from helpers import support
from helpers.support import function, launch

INTS = "memref<?xi32>"
EIGHT = "memref<8xi32>"
PAIR = "memref<2xi32, strided<[1], offset: 3>>"
ANY = "memref<?xi32, strided<[?], offset: ?>>"


def called(device, text, *arrays, **options):
    """What `@f` leaves in the last array, which must be the same without optimisation."""
    found = []
    for optimize in (True, False):
        given = [np.array(each, np.int32) for each in arrays]
        mlirun.compile(text, device, optimize=optimize, **options).f(*given)
        found.append(given[-1].tolist())
    assert found[0] == found[1]
    return found[0]


def double(memref, type, at="%tx"):
    return f"""%old = memref.load {memref}[{at}] : {type}
      %new = arith.addi %old, %old : i32
      memref.store %new, {memref}[{at}] : {type}"""


def fill(memref, number, type=EIGHT):
    return f"""%k{number} = arith.constant {number} : i32
      linalg.fill ins(%k{number} : i32) outs({memref} : {type})"""


def copy(source, target):
    return f"memref.copy {source}, {target} : {EIGHT} to {EIGHT}"


def widened(source, type):
    text = f"memref.reinterpret_cast {source} to offset: [0], sizes: [8], strides: [1]"
    return f"%all = {text} : {type} to {EIGHT}\n{double('%all', EIGHT)}"


@pytest.mark.parametrize("storage", ["memref.alloc()", "memref.alloca()", "memref.get_global @g"])
def test_a_kernel_reaches_its_whole_allocation(device, storage):
    text = f"memref.global @g : {EIGHT} = uninitialized\n" + function(
        f"%m: {EIGHT}",
        f"%own = {storage} : {EIGHT}",
        copy("%m", "%own"),
        f"%pair = memref.subview %own[3] [2] [1] : {EIGHT} to {PAIR}",
        f"func.call @through(%pair) : ({PAIR}) -> ()",
        copy("%own", "%m"),
    )
    in_loop = f"scf.forall (%tx) in (8) {{ {widened('%pair', PAIR)} }}"
    through = function(
        f"%pair: {PAIR}", launch(widened("%pair", PAIR), 1, 8), in_loop, name="through"
    )
    text += through.replace("func.func", "func.func private")
    assert called(device, text, range(8)) == list(range(0, 32, 4))


def test_a_launch_that_upstream_has_decomposed(device):
    text = function(f"%m: {ANY}", launch(double("%m", ANY), block=4))
    tool = support.upstream("mlir-opt")
    text = support.call(tool, "--gpu-decompose-memrefs", stdin=text).stdout
    values = np.arange(10, dtype=np.int32)
    assert "reinterpret_cast" in text
    mlirun.compile(text, device).f(values[7::-2])
    assert values.tolist() == [0, 2, 2, 6, 4, 10, 6, 14, 8, 9]


def library(folder, code):
    path = folder / "outside.so"
    support.call(support.need_tool("cc"), "-shared", "-fPIC", "-xc", "-", "-o", path, stdin=code)
    return [path]


def test_an_allocation_of_unknown_extent_is_refused(device, tmp_path):
    libraries = library(
        tmp_path,
        """static int cells[8] = {1, 2, 3, 4, 5, 6, 7, 8};
        void _mlir_ciface_lend(long *d) {
          d[0] = d[1] = (long)cells, d[2] = 3, d[3] = 2, d[4] = 1;
        }""",
    )
    text = f"func.func private @lend() -> {PAIR} attributes {{llvm.emit_c_interface}}\n" + function(
        f"%m: {EIGHT}",
        f"%pair = func.call @lend() : () -> {PAIR}",
        launch(widened("%pair", PAIR) + f"\nmemref.store %new, %m[%tx] : {EIGHT}", block=8),
    )
    program, values = mlirun.compile(text, device, shared_libs=libraries), np.zeros(8, np.int32)
    if device == "cpu":
        program.f(values)
        assert values.tolist() == list(range(2, 18, 2))
    else:
        with pytest.raises(
            mlirun.RunError, match=rf":{support.line_of(text, 'gpu.launch')}:.*alloc"
        ):
            program.f(values)


def through_scope(source, type):
    """What it puts on the stack keeps it from being simplified away."""
    return f"""%seen = memref.alloca_scope -> {type} {{
      %spare = memref.alloca() : memref<i32>
      %zero = arith.constant 0 : i32
      memref.store %zero, %spare[] : memref<i32>
      %unused = memref.atomic_rmw addi %zero, %spare[] : (i32, memref<i32>) -> i32
      memref.alloca_scope.return {source} : {type}
    }}"""


def through_task(source, type):
    return f"""%token, %later = async.execute -> !async.value<{type}> {{
        async.yield {source} : {type}
      }}
      %seen = async.await %later : !async.value<{type}>"""


ROUTES = {
    "scope in the kernel": launch(through_scope("%m", INTS) + double("%seen", INTS), block=2),
    "scope": through_scope("%m", INTS) + launch(double("%seen", INTS), block=2),
    "task": through_task("%m", INTS) + "\n" + launch(double("%seen", INTS), block=2),
    "task to the host": through_task("%m", INTS)
    + f"\nscf.for %tx = %c0 to %c2 step %c1 {{ {double('%seen', INTS)} }}",
}


@pytest.mark.parametrize("body", ROUTES.values(), ids=ROUTES)
def test_a_store_through_a_yielded_memref(device, body):
    text = function(f"%m: {INTS}", body)
    assert called(device, text, [3, 4]) == [6, 8]
    frozen = np.frombuffer(bytes(8), np.int32)
    with pytest.raises(mlirun.Error, match="read-only"):
        mlirun.compile(text, device).f(frozen)


def test_a_variant_loads_after_a_store_through_a_yielded_memref(device):
    body = f"""%i = gpu.global_id x
      %seen = memref.alloca_scope -> {INTS} {{ memref.alloca_scope.return %m : {INTS} }}
      scf.for %k = %c0 to %rounds step %c1 {{ {double("%seen", INTS, "%i")}
        %now = memref.load %m[%i] : {INTS}
        %sum = memref.load %out[%i] : {INTS}
        %more = arith.addi %sum, %now : i32
        memref.store %more, %out[%i] : {INTS}
      }}"""
    text = function(f"%m: {INTS}, %out: {INTS}, %rounds: index", launch(body, 128, 64))
    values, out = np.arange(8192, dtype=np.int32), np.zeros(8192, np.int32)
    mlirun.compile(text, device).f(values, out, 8)
    np.testing.assert_array_equal(out, np.arange(8192) * (2**9 - 2))


GLOBAL = f'memref.global "private" @g : {EIGHT} = dense<1>\n'
GET = f"%g = memref.get_global @g : {EIGHT}"


def test_a_launch_behind_llvm_call(device):
    callee = f"llvm.func @twice() {{ {GET}\n{launch(double('%g', EIGHT), block=8)}\nllvm.return }}"
    steps = copy("%m", "%g"), "llvm.call @twice() : () -> ()", copy("%g", "%m")
    text = GLOBAL + callee + function(f"%m: {EIGHT}", GET, *steps * 2)
    assert called(device, text, range(8)) == list(range(0, 32, 4))


def test_a_kernel_reads_a_global_through_indirect_calls(device):
    type = "(index) -> i32"

    def call(name, result):
        return f"""%{name} = func.constant @{name} : {type}
          {result} = func.call_indirect %{name}(%tx) : {type}"""

    helpers = f"""func.func private @inner(%tx: index) -> i32 {{
      {GET}
      %v = memref.load %g[%tx] : {EIGHT}
      return %v : i32
    }}
    func.func private @outer(%tx: index) -> i32 {{ {call("inner", "%v")} return %v : i32 }}
    """
    body = f"{call('outer', '%v')}\nmemref.store %v, %m[%tx] : {EIGHT}"
    text = function(f"%in: {EIGHT}, %m: {EIGHT}", GET, copy("%in", "%g"), launch(body, block=8))
    assert called(device, GLOBAL + helpers + text, range(8), [0] * 8) == list(range(8))


def test_an_outside_function_may_write_whatever_its_name(device, tmp_path):
    libraries = library(tmp_path, "void printOver(int *base, int *data) { data[1] = 50; }")
    text = f"func.func private @printOver({EIGHT})\n" + function(
        f"%m: {EIGHT}",
        fill("%m", 2),
        f"call @printOver(%m) : ({EIGHT}) -> ()",
        launch(double("%m", EIGHT), block=8),
    )
    assert called(device, text, [0] * 8, shared_libs=libraries) == [4, 100, *[4] * 6]


@pytest.mark.parametrize("holder", ["scf.if %go", "scf.for %i = %c0 to %c2 step %c1"])
def test_a_nested_alloca_takes_no_other_buffer_with_it(device, holder):
    inner = f"%own = memref.alloca() : {EIGHT}\n{fill('%own', 1)}\n{copy('%own', '%m')}"
    scratch = function(f"%m: {EIGHT}, %go: i1", f"{holder} {{ {inner} }}", name="scratch")
    text = scratch + function(
        f"%m: {EIGHT}",
        f"%kept = memref.alloc() : {EIGHT}\n%go = arith.constant true",
        fill("%kept", 20),
        f"call @scratch(%m, %go) : ({EIGHT}, i1) -> ()",
        f"linalg.add ins(%m, %kept : {EIGHT}, {EIGHT}) outs(%m : {EIGHT})",
    )
    assert called(device, text, [0] * 8) == [21] * 8


def test_the_host_waits_for_queued_copies_from_and_to_shared_memory(device):
    text = function(
        f"%m: {EIGHT}",
        f"%there = gpu.alloc() : {EIGHT}",
        *(f"%{name} = gpu.alloc host_shared () : {EIGHT}" for name in ("from", "to")),
        copy("%m", "%from"),
        "%t0 = gpu.wait async",
        f"%t1 = gpu.memcpy async [%t0] %there, %from : {EIGHT}, {EIGHT}",
        f"%k = arith.constant -1 : i32\nmemref.store %k, %from[%c0] : {EIGHT}",
        f"%t2 = gpu.memcpy async [%t1] %to, %there : {EIGHT}, {EIGHT}",
        f"%last = memref.load %to[%c4] : {EIGHT}\nmemref.store %last, %to[%c1] : {EIGHT}",
        copy("%to", "%m"),
        "gpu.wait [%t2]",
    )
    assert called(device, text, range(10, 18)) == [10, 14, *range(12, 18)]


def test_a_reduction_that_also_stores_keeps_its_order(device):
    text = function(
        f"%in: {INTS}, %sum: memref<i32>, %last: {INTS}",
        f"""linalg.reduce ins(%in : {INTS}) outs(%sum : memref<i32>) dimensions = [0]
        (%item: i32, %total: i32) {{
          %before = memref.load %last[%c0] : {INTS}
          %mixed = arith.subi %item, %before : i32
          memref.store %mixed, %last[%c0] : {INTS}
          %more = arith.addi %item, %total : i32
          linalg.yield %more : i32
        }}""",
    )
    assert called(device, text, range(5000), 0, [0]) == [2500]


def test_atomics_on_two_small_buffers(device):
    one = "memref<1xi32>"
    body = f"""%v = arith.index_cast %tx : index to i32
      %a = memref.atomic_rmw addi %v, %sum[%c0] : (i32, {one}) -> i32
      %b = memref.atomic_rmw maxs %v, %most[%c0] : (i32, {one}) -> i32"""
    program = mlirun.compile(function(f"%sum: {one}, %most: {one}", launch(body, 50, 40)), device)
    total, most = np.zeros((2, 1), np.int32)
    program.f(total, most)
    assert (total.item(), most.item()) == (50 * sum(range(40)), 39)


def test_without_optimisation_each_launch_has_its_own_copies(device):
    step = launch(double("%m", INTS), block=2)
    text = function(f"%m: {INTS}", f"scf.for %i = %c0 to %c3 step %c1 {{ {step} }}")
    flags = "--no-optimize", "--input", "2xi32=5", "--expect", "40", "--profile", "--json"
    report = json.loads(
        support.call("mlirun", "run", "-", "--device", device, *flags, stdin=text).stderr
    )
    assert [each["calls"] for each in report["copies"]] == ([] if device == "cpu" else [3, 3])


def test_the_host_waits_for_a_queued_copy_of_what_a_kernel_wrote(device):
    text = function(
        f"%m: {EIGHT}",
        launch(double("%m", EIGHT), block=8),
        f"%to = gpu.alloc host_shared () : {EIGHT}",
        "%t0 = gpu.wait async",
        f"%t1 = gpu.memcpy async [%t0] %to, %m : {EIGHT}, {EIGHT}",
        f"%last = memref.load %to[%c4] : {EIGHT}",
        "gpu.wait [%t1]",
        f"memref.store %last, %m[%c0] : {EIGHT}",
    )
    assert called(device, text, range(8)) == [8, *range(2, 16, 2)]
