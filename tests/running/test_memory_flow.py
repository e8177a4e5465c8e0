"""Any memref may reach a kernel, and data moves only when it must."""

import json

import numpy as np
import pytest

import mlirun

from helpers import support
from helpers.support import function, launch

INTS = "memref<?xi32>"
ANY = "memref<?xi32, strided<[?], offset: ?>>"
HELPERS = function(
    f"%m: {ANY}, %k: i32",
    f"%n = memref.dim %m, %c0 : {ANY}",
    launch(
        f"""%v = memref.load %m[%bx] : {ANY}
        %w = arith.addi %v, %k : i32
        memref.store %w, %m[%bx] : {ANY}""",
        "%n",
    ),
    name="raise",
).replace("func.func", "func.func private")


def raise_by(value, type, amount):
    return f"""scf.execute_region {{
      %amount = arith.constant {amount} : i32
      %cast = memref.cast {value} : {type} to {ANY}
      func.call @raise(%cast, %amount) : ({ANY}, i32) -> ()
      scf.yield
    }}"""


def show(value, type, count):
    return f"""scf.execute_region {{
      %all = vector.load {value}[%c0] : {type}, vector<{count}xi32>
      vector.print %all : vector<{count}xi32>
      scf.yield
    }}"""


def printed(device, *body, before=""):
    return support.numbers(support.run(before + HELPERS + function("", *body, name="main"), device))


def test_globals_and_the_stack(device):
    type = "memref<2xi32>"
    inside = f"""%inner = memref.get_global @g : {type}
      %seven = arith.constant 7 : i32
      memref.store %seven, %inner[%c0] : {type}"""
    on_stack = function(
        "%k: i32",
        f"%s = memref.alloca() : {type}",
        *(f"memref.store %k, %s[%c{at}] : {type}" for at in (0, 1)),
        raise_by("%s", type, 1),
        show("%s", type, 2),
        raise_by("%s", type, 100),  # Must not reach the next call's frame.
        name="on_stack",
    )
    found = printed(
        device,
        f"%g = memref.get_global @g : {type}",
        launch(inside),
        raise_by("%g", type, 10),
        show("%g", type, 2),
        *(f"%k{k} = arith.constant {k} : i32\ncall @on_stack(%k{k}) : (i32) -> ()" for k in (3, 5)),
        before=f'memref.global "private" @g : {type} = dense<[1, 2]>\n{on_stack}',
    )
    assert found == [17, 12, 4, 4, 6, 6]


def test_overlapping_and_reversed_views_stay_one_memory(device):
    type, low = "memref<6xi32>", "memref<4xi32, strided<[1]>>"
    high = "memref<2xi32, strided<[-2], offset: 5>>"
    found = printed(
        device,
        f"%m = memref.alloc() : {type}",
        "%zeros = arith.constant dense<0> : vector<6xi32>",
        f"vector.store %zeros, %m[%c0] : {type}, vector<6xi32>",
        f"%low = memref.subview %m[0] [4] [1] : {type} to {low}",
        f"%high = memref.subview %m[5] [2] [-2] : {type} to {high}",
        raise_by("%low", low, 1),
        raise_by("%high", high, 10),
        raise_by("%low", low, 100),
        show("%m", type, 6),
    )
    assert found == [101, 101, 101, 111, 0, 10]


def test_freed_memory_leaves_no_mirror_behind(device):
    type = "memref<1xi32>"
    found = printed(
        device,
        f"""scf.for %i = %c0 to %c4 step %c1 {{
          %m = memref.alloc() : {type}
          %v = arith.index_cast %i : index to i32
          memref.store %v, %m[%c0] : {type}
          {raise_by("%m", type, 10)}
          {show("%m", type, 1)}
          {raise_by("%m", type, 1000)}
          memref.dealloc %m : {type}
        }}""",
    )
    assert found == [10, 11, 12, 13]


def test_copies_and_fills_of_any_layout_and_width(device):
    grid, part = "memref<3x4xi8>", "memref<3x2xi8, strided<[4, 2], offset: 1>>"
    text = function(
        f"%host: {grid}, %shorts: memref<?xf16>",
        f"%d = gpu.alloc() : {grid}",
        "%e = gpu.alloc(%c3) : memref<?xf16>",
        "%nine = arith.constant 9 : i8",
        "%half = arith.constant 0.5 : f16",
        f"gpu.memset %d, %nine : {grid}, i8",
        "gpu.memset %e, %half : memref<?xf16>, f16",
        f"%to = memref.subview %d[0, 1] [3, 2] [1, 2] : {grid} to {part}",
        f"%from = memref.subview %host[0, 1] [3, 2] [1, 2] : {grid} to {part}",
        f"gpu.memcpy %to, %from : {part}, {part}",
        f"gpu.memcpy %host, %d : {grid}, {grid}",
        "gpu.memcpy %shorts, %e : memref<?xf16>, memref<?xf16>",
        f"gpu.dealloc %d : {grid}",
        "gpu.dealloc %e : memref<?xf16>",
    )
    values, shorts = np.arange(12, dtype=np.int8).reshape(3, 4), np.zeros(3, np.float16)
    mlirun.compile(text, device).f(values, shorts)
    assert values.tolist() == [[9, 1, 9, 3], [9, 5, 9, 7], [9, 9, 9, 11]]
    assert shorts.tolist() == [0.5] * 3


def test_tokens_fork_join_and_go_round_loops(device):
    kernel = f"""gpu.module @m {{ gpu.func @k(%m: {INTS}, %at: index, %from: index) kernel {{
      %a = memref.load %m[%at] : {INTS}
      %b = memref.load %m[%from] : {INTS}
      %c = arith.addi %a, %b : i32
      memref.store %c, %m[%at] : {INTS}
      gpu.return
    }} }}"""

    def add(after, at, source):
        return (
            f"gpu.launch_func async [{after}] @m::@k blocks in (%c1, %c1, %c1)"
            f" threads in (%c1, %c1, %c1) args(%d : {INTS}, %c{at} : index, %c{source} : index)"
        )

    body = f"""
      %t0 = gpu.wait async
      %d, %t1 = gpu.alloc async [%t0] (%c3) : {INTS}
      %t2 = gpu.memcpy async [%t1] %d, %host : {INTS}, {INTS}
      %t3 = scf.for %i = %c0 to %n step %c1 iter_args(%t = %t2) -> !gpu.async.token {{
        %fork = gpu.wait async [%t]
        %left = {add("%t", 1, 0)}
        %right = {add("%fork", 2, 0)}
        %joined = {add("%left, %right", 2, 1)}
        scf.yield %joined : !gpu.async.token
      }}
      %t4 = gpu.memcpy async [%t3] %host, %d : {INTS}, {INTS}
      %t5 = gpu.dealloc async [%t4] %d : {INTS}
      gpu.wait [%t5]"""
    members = kernel + function(f"%host: {INTS}, %n: index", body)
    values = np.array([1, 0, 0], np.int32)
    program = mlirun.compile(f"module attributes {{gpu.container_module}} {{ {members} }}", device)
    program.f(values, 100)
    assert list(values) == [1, 100, 100 + 5050]


@pytest.mark.parametrize("host_reads", [False, True])
def test_data_moves_only_when_it_must(device, host_reads):
    body = f"""%x = memref.load %in[%tx] : {INTS}
      %y = memref.load %sum[%tx] : {INTS}
      %z = arith.addi %x, %y : i32
      memref.store %z, %sum[%tx] : {INTS}
      memref.store %z, %scratch[%tx] : {INTS}"""
    read = f"%now = memref.load %sum[%c0] : {INTS}\nvector.print %now : i32" * host_reads
    text = function(
        f"%in: {INTS}, %sum: {INTS}, %n: index",
        f"%scratch = memref.alloc(%c4) : {INTS}",
        f"scf.for %i = %c0 to %n step %c1 {{ {launch(body, block=4)}\n{read} }}",
        f"memref.dealloc %scratch : {INTS}",
    )
    flags = "--input", "4xi32=2", "--input", "4xi32=1", "--input", "100", "--expect", "201"
    done = support.call(
        "mlirun", "run", "-", "--device", device, "--profile", "--json", *flags, stdin=text
    )
    report = json.loads(done.stderr)
    copies = {each["direction"]: each["calls"] for each in report["copies"]}
    expected = {"host to device": 2, "device to host": 100 if host_reads else 1}
    assert copies == ({} if device == "cpu" else expected)
    assert [each["calls"] for each in report["kernels"]] == [100]
    assert support.numbers(done.stdout) == list(range(3, 202, 2)) * host_reads


@pytest.mark.parametrize("passes", [1, 3])
@pytest.mark.parametrize("launches", [False, True])
def test_the_host_sees_a_launch_on_any_path_before_it(device, launches, passes):
    def change(name, op):
        return f"""%{name} = memref.load %m[%c0] : {INTS}
        %new_{name} = arith.{op} %{name}, %two : i32
        memref.store %new_{name}, %m[%c0] : {INTS}"""

    body = f"""%two = arith.constant 2 : i32
    {change("first", "addi")}
    cf.br ^loop(%c0 : index)
    ^loop(%i: index):
    {change("head", "addi")}
    cf.cond_br %launches, ^device, ^join
    ^device:
    {launch(change("kernel", "muli"))}
    cf.br ^join
    ^join:
    scf.if %launches {{ {change("inner", "addi")} }}
    {change("last", "addi")}
    scf.if %launches {{ {launch(change("again", "muli"))} }}
    %next = arith.addi %i, %c1 : index
    %goes_on = arith.cmpi ult, %next, %passes : index
    cf.cond_br %goes_on, ^loop(%next : index), ^end
    ^end:"""
    values, wanted = np.zeros(1, np.int32), 2
    text = function(f"%m: {INTS}, %launches: i1, %passes: index", body)
    mlirun.compile(text, device).f(values, launches, passes)
    for _ in range(passes):
        wanted = ((wanted + 2) * 2 + 4) * 2 if launches else wanted + 4
    assert values[0] == wanted


def test_a_chain_of_branches_asks_for_a_buffer_once():
    store = f"memref.store %x, %m[%c0] : {INTS}"
    chain = f"scf.if %p {{ {store} }}\ncf.cond_br %p, ^one, ^both\n^one: {store}\ncf.br ^both"
    text = function(f"%m: {INTS}, %x: i32, %p: i1", store, chain, "^both:", store)
    lowered = support.call("mlirun", "compile", "-", "--target", "sm_90", stdin=text).stdout
    assert lowered.count("llvm.call @mlirunToHostOf") == 1


def test_a_million_launches_fit_on_the_stack(device):
    count = 1_000_000 if device in ("cpu", "cuda") else 20_000
    text = HELPERS + function(
        f"%m: {INTS}, %n: index", f"scf.for %i = %c0 to %n step %c1 {{ {raise_by('%m', INTS, 1)} }}"
    )
    values = np.zeros(1, np.int32)
    mlirun.compile(text, device).f(values, count)
    assert values[0] == count


def test_a_view_inside_another_keeps_its_alignment(device):
    bytes_, wide = "memref<?xi8>", "memref<1xf64>"
    text = function(
        f"%outer: {bytes_}, %inner: {wide}",
        launch(f"%one = arith.constant 1 : i8\nmemref.store %one, %outer[%c0] : {bytes_}"),
        launch(
            f"""%x = arith.constant 2.5 : f64
            %old = memref.atomic_rmw addf %x, %inner[%c0] : (f64, {wide}) -> f64"""
        ),
    )
    whole = np.zeros(3)
    mlirun.compile(text, device).f(whole.view(np.int8)[3:], whole[1:2])
    assert (whole.view(np.int8)[3], whole[1]) == (1, 2.5)
