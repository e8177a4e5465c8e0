"""Where bufferisation copies, what it frees, and how it mixes with upstream's passes."""

import re

import pytest

from mlirun.runtime.devices import KINDS

from helpers import oracle, random_tensors, snippets, support, tensor_cases
from helpers.random_tensors import BUFFERIZE, DEALLOCATE, ROUTES, differences, upstream

T, ROW = "tensor<8x8xf32>", "tensor<8xf32>"
OWN = f"%own = arith.negf %x : {T}"
ROW_AT = "[%i, 0] [1, 8] [1, 1]"
BUMP = f"""func.func private @bump(%t: {T}, %v: f32, %i: index) -> {T} {{
  %r = tensor.insert %v into %t[%i, %i] : {T}
  return %r : {T}
}}"""
UPDATE_ROW = f"""%row = tensor.extract_slice %t{ROW_AT} : {T} to {ROW}
  %new = linalg.exp ins(%row : {ROW}) outs(%row : {ROW}) -> {ROW}"""
LOOP = f"%r = scf.for %i = %c0 to %n step %c1 iter_args(%t = %own) -> {T}"


@pytest.mark.parametrize(
    ("body", "allocations", "copies"),
    [
        (f"%r = tensor.insert %v into %x[%c0, %c0] : {T}", 1, 1),
        (f"%r = linalg.fill ins(%v : f32) outs(%x : {T}) -> {T}", 1, 0),
        (f"{OWN}\n%r = linalg.exp ins(%own : {T}) outs(%own : {T}) -> {T}", 1, 0),
        (
            f"""{OWN} {LOOP} {{ {UPDATE_ROW}
              %u = tensor.insert_slice %new into %t{ROW_AT} : {ROW} into {T}
              scf.yield %u : {T} }}""",
            1,
            0,
        ),
        (
            f"""{OWN} {LOOP} {{
              %blank = tensor.empty() : {ROW}
              %new = linalg.fill ins(%v : f32) outs(%blank : {ROW}) -> {ROW}
              %u = tensor.insert_slice %new into %t{ROW_AT} : {ROW} into {T}
              scf.yield %u : {T} }}""",
            1,
            0,
        ),
        (
            f"""{OWN} {LOOP} {{
              %u = func.call @bump(%t, %v, %i) : ({T}, f32, index) -> {T}
              scf.yield %u : {T} }}""",
            1,
            0,
        ),
        (
            f"""{OWN}
            %r = scf.forall (%i) in (8) shared_outs(%t = %own) -> {T} {{ {UPDATE_ROW}
              scf.forall.in_parallel {{
                tensor.parallel_insert_slice %new into %t{ROW_AT} : {ROW} into {T}
              }} }}""",
            1,
            0,
        ),
        (
            f"""{OWN}
            %r = scf.if %b -> {T} {{
              %u = tensor.insert %v into %own[%n, %n] : {T}
              scf.yield %u : {T}
            }} else {{ scf.yield %own : {T} }}""",
            1,
            0,
        ),
        (
            f"""{OWN}
            %u = tensor.insert %v into %own[%n, %n] : {T}
            %r = linalg.add ins(%u, %own : {T}, {T}) outs(%u : {T}) -> {T}""",
            2,
            1,
        ),
    ],
    ids="argument overwritten chain tiles empty_tile call forall branch used_again".split(),
)
def test_only_the_copies_that_are_needed(body, allocations, copies):
    text = support.function(f"%x: {T}, %v: f32, %n: index, %b: i1", body, results=T, returned="%r")
    lowered = support.opt(BUMP + text, "--mlirun-lower-tensors")
    assert (lowered.count("memref.alloc("), lowered.count("linalg.copy")) == (allocations, copies)


def test_a_temporary_is_freed_at_its_last_use():
    steps = "\n".join(f"%x{at + 1} = math.exp %x{at} : {T}" for at in range(5))
    text = support.function(f"%x0: {T}", steps, results=T, returned="%x5")
    events = re.findall(
        r"memref\.(\w*alloc)", support.opt(text, "--mlirun-lower-tensors=fuse=false")
    )
    assert events == ["alloc", *["alloc", "dealloc"] * 4]


@pytest.mark.parametrize("route", ["cpu", "own_passes", "upstream"])
def test_a_few_random_programs_agree_with_numpy(route):
    assert differences(ROUTES[route](range(4)), random_tensors.expected(range(4))) == []


@pytest.mark.slow
@pytest.mark.parametrize("route", ROUTES)
def test_more_random_programs_agree_with_numpy(route):
    if route in KINDS:
        support.need_device(route)
    first = 4 + 6 * list(ROUTES).index(route)
    seeds = range(first, first + 6)
    assert differences(ROUTES[route](seeds), random_tensors.expected(seeds)) == []


PIPELINE = [
    "--convert-elementwise-to-linalg",
    "--convert-tensor-to-linalg",
    "--eliminate-empty-tensors",
    "--empty-tensor-to-alloc-tensor",
    f"{BUFFERIZE} function-boundary-type-conversion=identity-layout-map",
    "--buffer-results-to-out-params=add-result-attr hoist-static-allocs",
    *DEALLOCATE,
]
MIXED = """func.func private @grow(%x: tensor<2xi32>, %v: i32) -> (i32, tensor<4xi32>) {
  %twice = arith.addi %x, %x : tensor<2xi32>
  %padded = tensor.pad %twice low[1] high[1] { ^bb0(%i: index):
    tensor.yield %v : i32
  } : tensor<2xi32> to tensor<4xi32>
  return %v, %padded : i32, tensor<4xi32>
}
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %seven = arith.constant 7 : i32
  %start = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %end = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %start) -> tensor<4xi32> {
    %part = tensor.extract_slice %t[%i] [2] [1] : tensor<4xi32> to tensor<2xi32>
    %v, %grown = func.call @grow(%part, %seven) : (tensor<2xi32>, i32) -> (i32, tensor<4xi32>)
    %blank = tensor.empty() : tensor<1xi32>
    %one = linalg.fill ins(%v : i32) outs(%blank : tensor<1xi32>) -> tensor<1xi32>
    %next = tensor.insert_slice %one into %grown[%i] [1] [1] : tensor<1xi32> into tensor<4xi32>
    scf.yield %next : tensor<4xi32>
  }
  vector.print str "== end\\n"
  %all = vector.transfer_read %end[%c0], %seven : tensor<4xi32>, vector<4xi32>
  vector.print %all : vector<4xi32>
  return
}"""
MIXED_PRINTS = "( 7, 16, 7, 7 )\n"
# What each pass must have removed or added.
SIGNS = [
    lambda text: "arith.addi %arg0, %arg0 : tensor" not in text,
    lambda text: "tensor.pad" not in text,
    lambda text: text.count("tensor.extract_slice") > 1,
    lambda text: "tensor.empty" not in text,
    lambda text: "tensor<" not in text,
    lambda text: "{bufferize.result}) -> i32" in text,
    lambda text: "memref.dealloc" in text,
    lambda text: "bufferization." not in text,
]


@pytest.mark.parametrize("split", range(len(PIPELINE) + 1))
@pytest.mark.parametrize(
    ("first", "second"),
    [(support.opt, upstream), (upstream, support.opt)],
    ids=["ours_first", "upstream_first"],
)
@pytest.mark.slow
def test_either_tool_can_take_over_after_each_pass(first, second, split):
    halfway = first(MIXED, *PIPELINE[:split])
    assert split == 0 or SIGNS[split - 1](halfway)
    counted = random_tensors.with_count_of_buffers(second(halfway, *PIPELINE[split:]))
    assert snippets.by_case(oracle.upstream_output(counted)) == {"end": MIXED_PRINTS, "left": "0\n"}


@pytest.mark.parametrize("name", ["convert-vector-to-scf", "convert-vector-to-llvm"])
def test_passes_for_memrefs_leave_ops_on_tensors(name):
    converted = support.opt(tensor_cases.program(["transfers"]), f"--{name}")
    assert re.search(r"vector.transfer_read .* : tensor<", upstream(converted))


def test_upstream_accepts_reshapes_of_a_leading_slice():
    text = support.function(
        "%x: tensor<8xf32>",
        """%own = arith.negf %x : tensor<8xf32>
        %four = tensor.extract_slice %own[0] [4] [1] : tensor<8xf32> to tensor<4xf32>
        %square = tensor.expand_shape %four [[0, 1]] output_shape [2, 2]
            : tensor<4xf32> into tensor<2x2xf32>
        %one = tensor.extract_slice %own[0] [1] [1] : tensor<8xf32> to tensor<1xf32>
        %none = tensor.collapse_shape %one [] : tensor<1xf32> into tensor<f32>""",
        results="tensor<2x2xf32>, tensor<f32>",
        returned="%square, %none",
    )
    assert re.search("memref.expand(?s:.*)memref.collapse", upstream(support.opt(text, BUFFERIZE)))


def test_functions_keep_their_tensors_unless_asked():
    partly = support.opt(MIXED, "--one-shot-bufferize")
    assert "@grow(%arg0: tensor<2xi32>" in upstream(partly) and "tensor.pad" not in partly
    assert support.run(partly) == f"== end\n{MIXED_PRINTS}"
    theirs = upstream(MIXED, PIPELINE[0], "--one-shot-bufferize=allow-return-allocs-from-loops")
    assert support.run(theirs) == f"== end\n{MIXED_PRINTS}"


def test_an_unknown_op_keeps_its_tensors_only_if_allowed():
    body = f'%y = arith.negf %x : {T}\n%z = "other.op"(%y) : ({T}) -> {T}'
    text = support.function(f"%x: {T}", body, results=T, returned="%z")
    allow = "--allow-unregistered-dialect"
    error = support.call("mlirun-opt", allow, BUFFERIZE, stdin=text, status=1).stderr
    assert "'other.op' cannot take or give a tensor here" in error
    kept = upstream(support.opt(text, allow, f"{BUFFERIZE} allow-unknown-ops"), allow)
    assert re.search(r'to_tensor(?s:.*)"other.op"(?s:.*)to_buffer', kept)


def test_buffers_that_pass_through_branches_are_freed():
    """Each round keeps the old buffer or takes a new one, and two arguments may share one."""
    M = "memref<2xindex>"
    text = support.function(
        "",
        f"""%first = memref.alloc() : {M}
        memref.store %c1, %first[%c0] : {M}
        cf.br ^head(%c0, %first, %first : index, {M}, {M})
        ^head(%i: index, %a: {M}, %b: {M}):
        %goes_on = arith.cmpi ult, %i, %c4 : index
        cf.cond_br %goes_on, ^body, ^end
        ^body:
        %new = bufferization.clone %b : {M} to {M}
        %old = memref.load %a[%c0] : {M}
        %more = arith.addi %old, %i : index
        memref.store %more, %new[%c0] : {M}
        %is_third = arith.cmpi eq, %i, %c2 : index
        %chosen = arith.select %is_third, %a, %new : {M}
        %next = arith.addi %i, %c1 : index
        cf.br ^head(%next, %chosen, %a : index, {M}, {M})
        ^end:
        %last = memref.load %a[%c0] : {M}
        vector.print str "== last\\n"
        vector.print %last : index""",
        name="main",
    )
    counted = random_tensors.with_count_of_buffers(support.opt(text, *DEALLOCATE))
    assert random_tensors.output(counted, check=True) == {"last": "5\n", "left": "0\n"}


def test_older_spellings():
    text = support.function(
        "%x: tensor<?xi32>",
        """%m = bufferization.to_memref %x : memref<?xi32>
        %t = bufferization.to_tensor %m restrict : memref<?xi32>
        %pairs = tensor.expand_shape %t [[0, 1]] : tensor<?xi32> into tensor<?x2xi32>
        %sums = linalg.elemwise_binary ins(%pairs, %pairs : tensor<?x2xi32>, tensor<?x2xi32>)
            outs(%pairs : tensor<?x2xi32>) -> tensor<?x2xi32>
        %r = tensor.unpack %sums inner_dims_pos = [0] inner_tiles = [2] into %x
            : tensor<?x2xi32> -> tensor<?xi32>""",
        results="tensor<?xi32>",
        returned="%r",
    )
    assert support.run(text, "cpu", "--input", "4xi32=1,2,3,4") == "4xi32=2,4,6,8\n"
