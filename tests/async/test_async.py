"""The async dialect, its passes in any mix with upstream's, and its runtime."""

import re
from pathlib import Path

import numpy as np
import pytest

import mlirun

from helpers.support import call, numbers, opt, run, run_error, upstream

# Each print depends on the one before, so the order holds on upstream's threads too. Its runtime
# hangs if a task awaits what has just woken it, so `main` awaits those values first.
TASKS = """
async.func @twice(%a: !async.value<i32>) -> !async.value<i32> {
  %x = async.await %a : !async.value<i32>
  %y = arith.addi %x, %x : i32
  return %y : i32
}
func.func @start(%x: i32) -> !async.value<i32> {
  %t, %v = async.execute -> !async.value<i32> { async.yield %x : i32 }
  return %v : !async.value<i32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %three = arith.constant 3 : i32
  %a = call @start(%three) : (i32) -> !async.value<i32>
  %early = async.await %a : !async.value<i32>
  %b = async.call @twice(%a) : (!async.value<i32>) -> !async.value<i32>
  %t, %m, %nested = async.execute (%b as %x: !async.value<i32>)
      -> (!async.value<memref<?xi32>>, !async.value<i32>) {
    %m = memref.alloc(%c5) : memref<?xi32>
    scf.for %i = %c0 to %c5 step %c1 {
      %y = async.await %a : !async.value<i32>
      %z = arith.muli %x, %y : i32
      memref.store %z, %m[%i] : memref<?xi32>
    }
    %inner = func.call @start(%x) : (i32) -> !async.value<i32>
    %same = async.await %inner : !async.value<i32>
    async.yield %m, %same : memref<?xi32>, i32
  }
  async.await %t : !async.token
  %six = async.await %nested : !async.value<i32>
  vector.print %six : i32
  %group = async.create_group %c5 : !async.group
  scf.for %i = %c0 to %c5 step %c1 {
    %member = async.execute [%t] (%m as %buffer: !async.value<memref<?xi32>>) {
      %old = memref.load %buffer[%i] : memref<?xi32>
      %k = arith.index_cast %i : index to i32
      %new = arith.addi %old, %k : i32
      memref.store %new, %buffer[%i] : memref<?xi32>
      async.yield
    }
    %rank = async.add_to_group %member, %group : !async.token
    vector.print %rank : index
  }
  %last = async.execute {
    async.await_all %group
    %buffer = async.await %m : !async.value<memref<?xi32>>
    scf.for %i = %c0 to %c5 step %c1 {
      %x = memref.load %buffer[%i] : memref<?xi32>
      vector.print %x : i32
    }
    async.yield
  }
  async.await %last : !async.token
  return
}
"""
TASKS_PRINT = [6, *range(5), *range(18, 23)]
STAGES = [
    "--async-func-to-async-runtime --async-to-async-runtime",
    "--async-runtime-ref-counting",
    "--async-runtime-ref-counting-opt",
    "--convert-async-to-llvm",
    "--convert-scf-to-cf --convert-to-llvm --convert-vector-to-llvm --reconcile-unrealized-casts",
]
VOID = "--entry-point-result=void"


def lowered(text):
    return opt(text, *" ".join(STAGES).split())


def ours(text, *flags):
    libraries = "--shared-libs=libmlir_async_runtime.so"
    return numbers(call("mlirun-runner", VOID, libraries, *flags, stdin=text).stdout)


def theirs(text):
    runner = upstream("mlir-runner")
    folder = Path(runner).resolve().parents[1] / "lib"
    libraries = (
        f"--shared-libs={folder}/libmlir_async_runtime.so,{folder}/libmlir_c_runner_utils.so"
    )
    # Without a level, it runs no pass that splits coroutines.
    return numbers(call(runner, VOID, "-O0", libraries, stdin=text).stdout)


def test_tasks_run_on_every_device(device):
    assert numbers(run(TASKS, device)) == TASKS_PRINT


def test_our_lowering_runs_in_both_runners():
    text = lowered(TASKS)
    assert ours(text, "-O0") == ours(text, "-O3") == TASKS_PRINT
    assert theirs(text) == TASKS_PRINT


# Upstream 22 cannot lower an async.func that never suspends.
SIMPLE = """
func.func @main() {
  %c = arith.constant 1.5 : f32
  %two = arith.constant 2 : index
  %t0, %v0 = async.execute -> !async.value<f32> { async.yield %c : f32 }
  %t1, %v1 = async.execute [%t0] (%v0 as %x: !async.value<f32>) -> !async.value<f32> {
    %t2, %v2 = async.execute -> !async.value<f32> {
      %y = arith.mulf %x, %x : f32
      async.yield %y : f32
    }
    %z = async.await %v2 : !async.value<f32>
    async.yield %z : f32
  }
  %group = async.create_group %two : !async.group
  %r0 = async.add_to_group %t0, %group : !async.token
  %r1 = async.add_to_group %t1, %group : !async.token
  async.await_all %group
  %r = async.await %v1 : !async.value<f32>
  vector.print %r : f32
  vector.print %r1 : index
  return
}
"""


@pytest.mark.parametrize("cut", range(1, len(STAGES) + 1))
@pytest.mark.parametrize("upstream_is_first", [False, True])
@pytest.mark.slow
def test_stages_mix_with_upstream(cut, upstream_is_first):
    tools = ["mlirun-opt", upstream("mlir-opt")][:: -1 if upstream_is_first else 1]
    middle = call(tools[0], *" ".join(STAGES[:cut]).split(), stdin=SIMPLE).stdout
    text = call(tools[1], *" ".join(STAGES[cut:]).split(), stdin=middle).stdout
    assert ours(text) == theirs(text) == [2.25, 1]
    if upstream_is_first:
        assert numbers(run(middle)) == [2.25, 1]


@pytest.mark.parametrize("stages", [0, 2, 4])
@pytest.mark.slow
def test_both_forms_mean_the_same_to_upstream(stages):
    tool = upstream("mlir-opt")
    text = call(tool, *" ".join(STAGES[:stages]).split(), stdin=SIMPLE if stages else TASKS).stdout
    for flags in ([], ["--mlir-print-op-generic"]):
        assert call(tool, stdin=opt(text, *flags)).stdout == call(tool, stdin=text).stdout
        assert opt(call(tool, *flags, stdin=text).stdout) == opt(text)


# Tokens go round a loop, through a select and down both arms of a branch. With the gate shut,
# nothing can run until the whole chain exists.
CHAIN = """
func.func @chain(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %count = memref.alloca() : memref<index>
  memref.store %c0, %count[] : memref<index>
  %gate = async.create_group %c1 : !async.group
  %first = async.execute { async.await_all %gate }
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%before = %first) -> !async.token {
    %next, %unused = async.execute [%before] -> !async.value<index> {
      %old = memref.load %count[] : memref<index>
      %new = arith.addi %old, %c1 : index
      memref.store %new, %count[] : memref<index>
      async.yield %new : index
    }
    %odd = arith.index_cast %i : index to i1
    %same = scf.if %odd -> !async.token { scf.yield %next : !async.token }
            else { scf.yield %before : !async.token }
    %chosen = arith.select %odd, %same, %next : !async.token
    scf.yield %chosen : !async.token
  }
  %key, %value = async.execute -> !async.value<index> { async.yield %n : index }
  %rank = async.add_to_group %value, %gate : !async.value<index>
  %patient = async.execute {
    scf.for %i = %c0 to %n step %c1 { async.await %last : !async.token }
  }
  async.await %patient : !async.token
  %total = memref.load %count[] : memref<index>
  vector.print %total : index
  return
}
func.func @main() {
  %n = arith.constant 300000 : index
  call @chain(%n) : (index) -> ()
  return
}
"""


@pytest.mark.slow
def test_long_chains_need_no_stack():
    assert numbers(run(CHAIN)) == ours(lowered(CHAIN), "-O0") == [300000]


@pytest.mark.slow
def test_every_reference_is_dropped():
    # The eighth field of glibc's mallinfo2 is the number of bytes in use.
    measured = CHAIN.replace(
        "  call @chain(%n) : (index) -> ()",
        """call @chain(%n) : (index) -> ()
        call @show_heap() : () -> ()
        call @chain(%n) : (index) -> ()
        call @show_heap() : () -> ()""",
    )
    measured += """
    llvm.func @mallinfo2(!llvm.ptr {llvm.sret = !llvm.array<10 x i64>})
    func.func @show_heap() {
      %one = arith.constant 1 : i64
      %info = llvm.alloca %one x !llvm.array<10 x i64> : (i64) -> !llvm.ptr
      llvm.call @mallinfo2(%info) : (!llvm.ptr {llvm.sret = !llvm.array<10 x i64>}) -> ()
      %at = llvm.getelementptr %info[7] : (!llvm.ptr) -> !llvm.ptr, i64
      %bytes = llvm.load %at : !llvm.ptr -> i64
      vector.print %bytes : i64
      return
    }"""
    for output in (numbers(run(measured)), ours(lowered(measured))):
        assert abs(output[3] - output[1]) < output[0]  # Less than a byte a task.


def test_the_last_use_takes_the_reference():
    counted = opt(SIMPLE, *" ".join(STAGES[:2]).split())
    assert 0 < opt(counted, STAGES[2]).count("add_ref") < counted.count("add_ref")


KERNELS = """
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 4 : index
  %seven = arith.constant 7 : i32
  %host = memref.alloc() : memref<4xi32>
  %t0, %f0 = async.execute -> !async.value<memref<4xi32>> {
    %b = gpu.alloc() : memref<4xi32>
    gpu.memset %b, %seven : memref<4xi32>, i32
    async.yield %b : memref<4xi32>
  }
  %t1, %f1, %queued = async.execute [%t0] (%f0 as %b: !async.value<memref<4xi32>>)
      -> (!async.value<memref<4xi32>>, !async.value<!gpu.async.token>) {
    %s = gpu.wait async
    %done = gpu.launch async [%s] blocks(%x, %y, %z) in (%gx = %c1, %gy = %c1, %gz = %c1)
        threads(%i, %j, %k) in (%bx = %n, %by = %c1, %bz = %c1) {
      %v = memref.load %b[%i] : memref<4xi32>
      %w = arith.index_cast %i : index to i32
      %sum = arith.addi %v, %w : i32
      memref.store %sum, %host[%i] : memref<4xi32>
      gpu.terminator
    }
    async.yield %host, %done : memref<4xi32>, !gpu.async.token
  }
  %t2 = async.execute (%f1 as %h: !async.value<memref<4xi32>>,
                       %queued as %token: !async.value<!gpu.async.token>) {
    gpu.wait [%token]
    %v = vector.load %h[%c0] : memref<4xi32>, vector<4xi32>
    vector.print %v : vector<4xi32>
    %scratch = memref.alloca(%n) : memref<?xi32>
    memref.store %seven, %scratch[%c1] : memref<?xi32>
    gpu.launch blocks(%x, %y, %z) in (%gx = %c1, %gy = %c1, %gz = %c1)
        threads(%i, %j, %k) in (%bx = %n, %by = %c1, %bz = %c1) {
      %old = memref.load %h[%i] : memref<4xi32>
      %factor = memref.load %scratch[%c1] : memref<?xi32>
      %new = arith.muli %old, %factor : i32
      memref.store %new, %h[%i] : memref<4xi32>
      gpu.terminator
    }
  }
  async.await %t2 : !async.token
  %v = vector.load %host[%c0] : memref<4xi32>, vector<4xi32>
  vector.print %v : vector<4xi32>
  return
}
"""


def test_buffers_and_gpu_tokens_cross_tasks(device):
    assert numbers(run(KERNELS, device)) == [7, 8, 9, 10, 49, 56, 63, 70]


SCRATCH = """
func.func @f(%n: index, %ok: i1, %out: memref<?xindex>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = async.execute { async.yield }
  %t = async.execute {
    cf.assert %ok, "not ok"
    %scratch = memref.alloca(%n) : memref<?xindex>
    scf.for %i = %c0 to %n step %c1 { memref.store %i, %scratch[%i] : memref<?xindex> }
    async.await %first : !async.token
    gpu.launch blocks(%x, %y, %z) in (%gx = %c1, %gy = %c1, %gz = %c1)
        threads(%i, %j, %k) in (%bx = %n, %by = %c1, %bz = %c1) {
      %v = memref.load %scratch[%i] : memref<?xindex>
      memref.store %v, %out[%i] : memref<?xindex>
      gpu.terminator
    }
    async.yield
  }
  async.await %t : !async.token
  return
}"""


def test_a_call_works_after_a_failed_task_and_with_a_buffer_of_dynamic_size(device):
    program, out = mlirun.compile(SCRATCH, device=device), np.zeros(5, np.int64)
    with pytest.raises(mlirun.RunError, match=":7:5: error: assertion failed: not ok"):
        program.f(5, False, out)
    program.f(5, True, out)
    assert list(out) == list(range(5))


COPIES = """
func.func @main() {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %host = memref.alloc() : memref<4xi32>
  %t0, %f0 = async.execute -> !async.value<memref<4xi32>> {
    %b = gpu.alloc() : memref<4xi32>
    gpu.memset %b, %seven : memref<4xi32>, i32
    async.yield %b : memref<4xi32>
  }
  %t1 = async.execute [%t0] (%f0 as %b: !async.value<memref<4xi32>>) {
    gpu.memcpy %host, %b : memref<4xi32>, memref<4xi32>
    gpu.dealloc %b : memref<4xi32>
    async.yield
  }
  async.await %t1 : !async.token
  %v = memref.load %host[%c0] : memref<4xi32>
  vector.print %v : i32
  return
}
"""


@pytest.mark.parametrize("tools", ["ooo", "uoo", "uou", "ouu", "uuo", "uuu"])
@pytest.mark.slow
def test_gpu_work_in_tasks_by_either_tool(tools):
    """Upstream sends gpu tokens from task to task, and lowers them to events."""
    stages = ["--gpu-async-region", "--gpu-to-llvm --reconcile-unrealized-casts", " ".join(STAGES)]
    text = COPIES
    for tool, flags in zip(tools, stages, strict=True):
        command = "mlirun-opt" if tool == "o" else upstream("mlir-opt")
        text = call(command, *flags.split(), stdin=text).stdout
    assert ours(text) == [7]


def test_async_region_waits_only_before_host_effects():
    text = opt(COPIES, "--gpu-async-region")
    assert re.findall(r"gpu\.\w+(?: async)?|async\.yield", text) == [
        *("gpu.wait async", "gpu.alloc async", "gpu.memset async", "gpu.wait", "async.yield"),
        *("gpu.wait async", "gpu.memcpy async", "gpu.dealloc async", "gpu.wait", "async.yield"),
    ]


FAILS = """func.func @main() {
  %no = arith.constant false
  %t = async.execute {
    cf.assert %no, "in a task"
  }
  %u = async.execute [%t] { vector.print %no : i1 }
  %failed = async.runtime.is_error %u : !async.token
  vector.print %failed : i1
  return
}"""


def test_a_failure_in_a_task_ends_the_program_with_its_location():
    unchecked = FAILS.replace("async.runtime.is_error %u : !async.token", "arith.constant true")
    assert "<stdin>:4:5: error: assertion failed: in a task" in run_error(unchecked)


def test_a_program_that_asks_for_errors_gets_them():
    assert numbers(run(FAILS)) == ours(lowered(FAILS)) == [1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%g = async.create_group %n : !async.group\nasync.await_all %g", "4:1: error: this waits"),
        ("%t, %v = async.execute -> !async.value<f32> {\nasync.yield %n : index }", "4:1: error:"),
        ("%t = async.execute (%n as %x: index) {}", "expected an !async.value"),
        (
            "gpu.launch blocks(%x, %y, %z) in (%a = %n, %b = %n, %c = %n) threads(%i, %j, %k)"
            " in (%d = %n, %e = %n, %f = %n) {\n%t = async.execute {}\ngpu.terminator }",
            "4:6: error: 'async.execute' cannot stand inside a kernel",
        ),
    ],
)
def test_mistakes_are_located(body, message):
    text = f"func.func @main() {{\n%n = arith.constant 1 : index\n{body}\nreturn }}"
    assert message in run_error(text)


def test_a_task_suspends_inside_an_alloca_scope():
    text = """func.func @main() {
      %seven = arith.constant 7 : i32
      %gate = async.runtime.create : !async.token
      %done = async.execute {
        memref.alloca_scope {
          %cell = memref.alloca() : memref<i32>
          memref.store %seven, %cell[] : memref<i32>
          async.await %gate : !async.token
          %kept = memref.load %cell[] : memref<i32>
          vector.print %kept : i32
        }
        async.yield
      }
      async.runtime.set_available %gate : !async.token
      async.await %done : !async.token
      return
    }"""
    assert numbers(run(text)) == [7]
