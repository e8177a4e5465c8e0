"""Upstream's Vulkan convention, through `mlirun-opt | mlirun-runner`."""

import re

import pytest

from mlirun.runtime import devices

from helpers import support


@pytest.fixture(autouse=True)
def _vulkan():
    support.need_device("vulkan")


def lowered(setup, type="memref<5xi32>", arguments=("%a", "%b"), block=1, shown="%b", size=5):
    """A program whose kernel adds its first buffer to its second, twice."""
    element = type.removesuffix(">").rpartition("x")[2]
    text = f"""
    module attributes {{gpu.container_module, spirv.target_env = #spirv.target_env<
        #spirv.vce<v1.0, [Shader], [SPV_KHR_storage_buffer_storage_class]>,
        #spirv.resource_limits<>>}} {{
      memref.global "private" constant @fixed : memref<5xi32> = dense<[1, 2, 3, 4, 5]>
      gpu.module @m {{
        gpu.func @k(%x: {type}, %y: {type}) kernel attributes {{
            spirv.entry_point_abi = #spirv.entry_point_abi<workgroup_size = [{block}, 1, 1]>}} {{
          %i = gpu.block_id x
          %first = memref.load %x[%i] : {type}
          %second = memref.load %y[%i] : {type}
          %sum = arith.addi %first, %second : {element}
          memref.store %sum, %y[%i] : {type}
          %again = memref.load %x[%i] : {type}
          %total = arith.addi %sum, %again : {element}
          memref.store %total, %y[%i] : {type}
          gpu.return
        }}
      }}
      func.func private @printMemrefI32(memref<*xi32>)
      func.func @main() {{
        %c1 = arith.constant 1 : index
        %n = arith.constant {size} : index
        {setup}
        gpu.launch_func @m::@k blocks in (%n, %c1, %c1) threads in (%c1, %c1, %c1)
          args({", ".join(f"{name} : {type}" for name in arguments)})
        %shown = memref.cast {shown} : memref<5xi32> to memref<*xi32>
        call @printMemrefI32(%shown) : (memref<*xi32>) -> ()
        return
      }}
    }}"""
    return support.opt(text, "--test-vulkan-runner-pipeline")


def runner(text, *flags, status=0):
    flags = "--entry-point-result=void", *flags
    return support.call("mlirun-runner", *flags, stdin=text, status=status)


def result(text):
    lines = runner(text, "--no-vulkan-timing").stdout.splitlines()
    assert len(lines) == 2
    return support.numbers(lines[1].strip("[]"))


SETUP = """
%a = memref.get_global @fixed : memref<5xi32>
%b = memref.alloc() : memref<5xi32>
memref.copy %a, %b : memref<5xi32> to memref<5xi32>"""


def test_a_constant_is_not_written_back():
    assert result(lowered(SETUP)) == [3, 6, 9, 12, 15]


def test_a_buffer_passed_twice_stays_one():
    assert result(lowered(SETUP, arguments=("%b", "%b"))) == [4, 8, 12, 16, 20]


def test_an_odd_size_is_padded_and_its_neighbours_are_kept():
    setup = f"""{SETUP}
    %bytes = memref.alloc() : memref<20xi8>
    %c0 = arith.constant 0 : index
    %words = memref.view %bytes[%c0][] : memref<20xi8> to memref<5xi32>
    %five = memref.view %bytes[%c0][] : memref<20xi8> to memref<5xi8>
    memref.copy %a, %words : memref<5xi32> to memref<5xi32>
    %high = arith.constant 0x0102 : i32
    memref.store %high, %words[%c1] : memref<5xi32>"""
    text = lowered(setup, "memref<5xi8>", ("%five", "%five"), shown="%words")
    assert result(text) == [4, 0x0108, 3, 4, 5]


def test_timing_lines():
    pattern = (
        r"Compute shader execution time: ([\d.e+]+)us\n"
        r"Command buffer submit time: (\d+)us\nWait idle time: (\d+)us\nUnranked"
    )
    running, submitting, waiting = map(
        float, re.match(pattern, runner(lowered(SETUP)).stdout).groups()
    )
    assert 0 < running < 2 * (submitting + waiting) + 100


def test_an_odd_parameter_count():
    text = re.sub(r"(args\(.*), %\w+ : i64\)", r"\1)", lowered(SETUP))
    message = runner(text, status=1).stderr
    assert "a pointer and a size for each buffer, but got 3 parameters" in message


def test_a_size_is_not_cut_to_32_bits():
    type = f"memref<{2**30 + 5}xi32>"
    setup = f"""{SETUP}
    %large = memref.reinterpret_cast %b to offset: [0], sizes: [{2**30 + 5}], strides: [1]
      : memref<5xi32> to {type}"""
    message = runner(lowered(setup, type, ("%large", "%large")), status=1).stderr
    assert f"buffer 0 has {2**32 + 20} bytes, but at most" in message


def test_limits_are_checked():
    assert "its workgroup is [4096, 1, 1]" in runner(lowered(SETUP, block=4096), status=1).stderr


def counting(body, grid, version, names=("%m",)):
    """A program whose kernel, with blocks of two threads, works on five numbers that start as 0."""
    parameters = ", ".join(f"{name}: memref<5xi32>" for name in names)
    arguments = ", ".join(["%m : memref<5xi32>"] * len(names))
    sizes = "".join(f"%g{at} = arith.constant {x} : index\n" for at, x in enumerate(grid))
    text = f"""
    module attributes {{gpu.container_module, spirv.target_env = #spirv.target_env<
        #spirv.vce<v{version}, [Shader], [SPV_KHR_storage_buffer_storage_class]>,
        #spirv.resource_limits<>>}} {{
      memref.global "private" @zeros : memref<5xi32> = dense<0>
      gpu.module @m {{
        gpu.func @k({parameters}) kernel attributes {{
            spirv.entry_point_abi = #spirv.entry_point_abi<workgroup_size = [2, 1, 1]>}} {{
          {body}
          gpu.return
        }}
      }}
      func.func private @printMemrefI32(memref<*xi32>)
      func.func @main() {{
        %c1 = arith.constant 1 : index
        {sizes}%m = memref.get_global @zeros : memref<5xi32>
        gpu.launch_func @m::@k blocks in (%g0, %g1, %g2) threads in (%c1, %c1, %c1)
          args({arguments})
        %shown = memref.cast %m : memref<5xi32> to memref<*xi32>
        call @printMemrefI32(%shown) : (memref<*xi32>) -> ()
        return
      }}
    }}"""
    return support.opt(text, "--test-vulkan-runner-pipeline")


@pytest.mark.parametrize(("grid", "version"), [((140000, 2, 1), "1.0"), ((1, 3, 70000), "1.5")])
def test_a_grid_beyond_the_limit_runs_in_parts(grid, version):
    queries = ("block_id x", "block_id z", "global_id x", "grid_dim x", "grid_dim z")
    body = "".join(
        f"""%at{at} = arith.constant {at} : index
        %wide{at} = gpu.{query}
        %v{at} = arith.index_cast %wide{at} : index to i32
        memref.atomic_rmw addi %v{at}, %m[%at{at}] : (i32, memref<5xi32>) -> i32
        """
        for at, query in enumerate(queries)
    )
    x, y, z = grid
    threads = 2 * x * y * z
    means_twice = [x - 1, z - 1, 2 * x - 1, 2 * x, 2 * z]
    sums = [total % 2**32 for total in result(counting(body, grid, version))]
    assert sums == [threads * each // 2 % 2**32 for each in means_twice]


@pytest.mark.parametrize("passes", [1000, 100_000])
def test_a_loop_runs_to_its_end_or_is_reported(passes):
    body = f"""
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.constant {passes} : index
      %one = arith.constant 1 : i32
      scf.for %i = %c0 to %n step %c1 {{
        memref.atomic_rmw addi %one, %m[%c0] : (i32, memref<5xi32>) -> i32
      }}"""
    text = counting(body, (1, 1, 1), "1.0")
    if passes > (devices.open_device("vulkan").physical.loop_limit or passes):
        assert "the driver cut a loop of 'k' short" in runner(text, status=1).stderr
    else:
        assert result(text) == [2 * passes, 0, 0, 0, 0]


def test_a_loop_that_cannot_be_watched_is_refused():
    physical = devices.open_device("vulkan").physical
    number = min(physical.limits.maxPerStageDescriptorStorageBuffers, 64)
    adding = "\n".join(
        f"memref.atomic_rmw addi %one, %m{at}[%c0] : (i32, memref<5xi32>) -> i32"
        for at in range(number)
    )
    body = f"""
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.constant 1000 : index
      %one = arith.constant 1 : i32
      scf.for %i = %c0 to %n step %c1 {{ {adding} }}"""
    text = counting(body, (1, 1, 1), "1.0", [f"%m{at}" for at in range(number)])
    if physical.loop_limit and number == physical.limits.maxPerStageDescriptorStorageBuffers:
        assert "takes a spare storage buffer" in runner(text, status=1).stderr
    else:
        assert result(text) == [2000 * number, 0, 0, 0, 0]
