"""Cases that each rank of a job runs: `mpiexec -n 3 python -m helpers.rank_cases cpu calls`."""

import os
import sys
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import mlirun

from helpers import jobs, observing, support

RANK, SIZE = (
    int(os.environ.get(f"PMI_{x}") or os.environ[f"OMPI_COMM_WORLD_{x}"]) for x in ("RANK", "SIZE")
)
PRIOR = (RANK - 1) % SIZE

GRID, ROW = "memref<6x8xi32>", "memref<8xi32>"


def program(parameters, *body, results="", returned=""):
    return support.function(parameters, jobs.PREAMBLE, *body, results=results, returned=returned)


def grid(rank):
    return np.arange(48, dtype=np.int32).reshape(6, 8) + 100 * rank


def shift(sent, received, type, between="", other_type=None):
    """Each rank sends to the next, and does something `between` the start and the waits."""
    return f"""scf.execute_region {{
      %in = mpi.irecv({received}, %zero, %prior, %world)
          : {other_type or type}, i32, i32 -> !mpi.request
      %out = mpi.isend({sent}, %zero, %next, %world) : {type}, i32, i32 -> !mpi.request
      {between}
      mpi.wait(%out) : !mpi.request
      mpi.wait(%in) : !mpi.request
      scf.yield
    }}"""


def add(number, buffer, rows=(0, 6)):
    """A kernel that is given the whole grid, and changes some rows."""
    body = f"""%top = arith.constant {rows[0]} : index
    %row = arith.addi %bx, %top : index
    %had = memref.load {buffer}[%row, %tx] : {GRID}
    %number = arith.constant {number} : i32
    %has = arith.addi %had, %number : i32
    memref.store %has, {buffer}[%row, %tx] : {GRID}"""
    return support.launch(body, rows[1] - rows[0], 8)


def view(name, buffer, row, column, rows, columns):
    type = f"memref<{rows}x{columns}xi32, strided<[8, 1], offset: ?>>"
    where = f"[%c{row}, %c{column}] [{rows}, {columns}] [1, 1]"
    return f"{name} = memref.subview {buffer}{where} : {GRID} to {type}", type


def halos(compile, memory, rows, columns, array=np.array):
    """Kernels write the grid before, during and after an exchange of parts of it."""
    (sent, type), (halo, _) = (
        view(name, "%g", row, column, rows, columns)
        for name, row, column in (("%sent", 2, int(columns < 8)), ("%halo", 0, 0))
    )
    work = [
        add(1000, "%g"),
        sent,
        halo,
        shift("%sent", "%halo", type, between=add(5, "%g", (4, 6))),
        add(7, "%g"),
    ]
    if memory:
        copy = f"gpu.memcpy {{}}, {{}} : {GRID}, {GRID}".format
        work = [f"%g = {memory}() : {GRID}", copy("%g", "%a"), *work, copy("%a", "%g")]
    actual = array(grid(RANK))
    compile(program(f"{'%a' if memory else '%g'}: {GRID}", *work)).f(actual)
    expected = grid(RANK) + 1000
    expected[4:] += 5
    expected[:rows, :columns] = grid(PRIOR)[2 : 2 + rows, int(columns < 8) :][:, :columns] + 1000
    assert actual.tolist() == (expected + 7).tolist()


def rows_and_columns_of_each_kind_of_memory(compile):
    for memory in ("", "memref.alloc", "gpu.alloc", "gpu.alloc host_shared"):
        halos(compile, memory, 1, 8)
        halos(compile, memory, 2, 3)


def a_kernel_sees_what_arrived_in_a_new_buffer(compile):
    body = f"%g = memref.alloc() : {GRID}", shift("%a", "%g", GRID), add(1, "%g")
    given = grid(RANK)
    given.flags.writeable = False
    function = compile(program(f"%a: {GRID}", *body, results=GRID, returned="%g")).f
    for _ in range(4):
        assert function(given).tolist() == (grid(PRIOR) + 1).tolist()


def blocking_calls_and_the_host_s_own_accesses_agree(compile):
    """The host reads between a kernel and the message, so both sides hold the old contents."""
    send = f"mpi.send(%a, %zero, %next, %world) : {GRID}, i32, i32"
    receive = f"mpi.recv(%b, %zero, %prior, %world) : {GRID}, i32, i32"
    body = (
        add(1, "%a"),
        add(1, "%b"),
        f"%old = memref.load %b[%c0, %c0] : {GRID}",
        f"scf.if %is_first {{ {send}\n{receive} }} else {{ {receive}\n{send} }}",
        f"%new = memref.load %b[%c0, %c0] : {GRID}",
        add(1, "%b"),
    )
    text = program(f"%a: {GRID}, %b: {GRID}", *body, results="i32, i32", returned="%old, %new")
    received = np.zeros((6, 8), np.int32)
    assert compile(text).f(grid(RANK), received) == (1, 100 * PRIOR + 1)
    assert received.tolist() == (grid(PRIOR) + 2).tolist()


def requests_pass_through_calls_and_loops(compile):
    helpers = """func.func private @finish(%request: !mpi.request) {
      mpi.wait(%request) : !mpi.request
      return
    }"""
    receive = f"mpi.irecv(%b, %zero, %prior, %world) : {GRID}, i32, i32 -> !mpi.request"
    body = f"""%first = {receive}
    %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%pending = %first) -> !mpi.request {{
      mpi.send(%a, %zero, %next, %world) : {GRID}, i32, i32
      func.call @finish(%pending) : (!mpi.request) -> ()
      linalg.add ins(%a, %b : {GRID}, {GRID}) outs(%a : {GRID})
      %again = {receive}
      scf.yield %again : !mpi.request
    }}
    mpi.send(%a, %zero, %next, %world) : {GRID}, i32, i32
    func.call @finish(%last) : (!mpi.request) -> ()"""
    received, expected = np.zeros((6, 8), np.int32), np.array(list(map(grid, range(SIZE))))
    compile(program(f"%a: {GRID}, %b: {GRID}", body) + helpers).f(grid(RANK), received)
    for _ in range(3):
        expected = expected + np.roll(expected, 1, axis=0)
    assert received.tolist() == expected[PRIOR].tolist()


def a_tensor_s_buffer_lasts_until_its_wait(compile):
    tensor = "tensor<6x8xi32>"
    start = f"""%twice = arith.addi %t, %t : {tensor}
    %sent = bufferization.to_buffer %twice read_only : {tensor} to {GRID}
    %request = mpi.isend(%sent, %zero, %next, %world) : {GRID}, i32, i32 -> !mpi.request"""
    in_region = f"""%request = scf.execute_region -> !mpi.request {{
      {start.replace("%request", "%inner")}
      scf.yield %inner : !mpi.request
    }}"""
    rest = f"""%b = memref.alloc() : {GRID}
    mpi.recv(%b, %zero, %prior, %world) : {GRID}, i32, i32
    mpi.wait(%request) : !mpi.request
    %got = bufferization.to_tensor %b restrict : {GRID} to {tensor}
    %sum = arith.addi %got, %t : {tensor}"""
    for first in (start, in_region):
        function = compile(program(f"%t: {tensor}", first, rest, results=tensor, returned="%sum")).f
        assert function(grid(RANK)).tolist() == (2 * grid(PRIOR) + grid(RANK)).tolist()


def a_short_message_leaves_the_rest(compile):
    declared, type = view("%part", "%b", 0, 1, 4, 3)
    body = add(1, "%b"), declared, shift("%a", "%part", ROW, other_type=type), add(1, "%b")
    actual, expected = grid(0), grid(0) + 1
    compile(program(f"%a: {ROW}, %b: {GRID}", *body)).f(grid(RANK)[5], actual)
    expected[:4, 1:4].flat[:8] = grid(PRIOR)[5]
    assert actual.tolist() == (expected + 1).tolist()


def any_layout_and_any_element(compile):
    for element, dtype in (
        ("i1", bool),
        ("bf16", ml_dtypes.bfloat16),
        ("complex<f64>", np.complex128),
    ):
        type = f"memref<?x?x{element}, strided<[?, ?], offset: ?>>"
        function = compile(program(f"%a: {type}, %b: {type}", shift("%a", "%b", type))).f
        for part in (np.s_[:], np.s_[::-1, 1::2], np.s_[:0], np.s_[2:3, ::-1], np.s_[:, 3:4]):
            given, theirs = ((grid(rank) % 7).astype(dtype) for rank in (RANK, PRIOR))
            actual, expected = np.zeros((8, 6), dtype).T, np.zeros((6, 8), dtype)
            function(given[part], actual[part])
            expected[part] = theirs[part]
            assert np.array_equal(actual, expected), (element, part)


REDUCTIONS = {
    "MAX": np.maximum, "MIN": np.minimum, "SUM": np.add, "PROD": np.multiply,
    "LAND": np.logical_and, "LOR": np.logical_or, "LXOR": np.logical_xor,
    "BAND": np.bitwise_and, "BOR": np.bitwise_or, "BXOR": np.bitwise_xor,
}  # fmt: skip


def each_reduction(compile):
    cases = [("i32", "i4", name) for name in REDUCTIONS]
    cases += [("i1", "?", "LXOR"), ("complex<f32>", "c8", "PROD"), ("index", "i8", "SUM")]
    cases += [("i8", "i1", "MIN"), ("i16", "i2", "MAX"), ("f32", "f4", "SUM"), ("f64", "f8", "MIN")]
    types = [f"memref<16x{element}>" for element, _, _ in cases]
    parameters = ", ".join(f"%a{at}: {type}, %b{at}: {type}" for at, type in enumerate(types))
    body = (
        f"mpi.allreduce(%a{at}, %b{at}, MPI_{name}, %world) : {types[at]}, {types[at]}"
        for at, (_, _, name) in enumerate(cases)
    )
    numbers = np.random.default_rng(0).integers(-3, 4, (SIZE, 16))
    arrays = [x for _, y, _ in cases for x in (numbers[RANK].astype(y), np.zeros(16, y))]
    compile(program(parameters, *body)).f(*arrays)
    for (_, dtype, name), actual in zip(cases, arrays[1::2], strict=True):
        expected = REDUCTIONS[name].reduce(numbers.astype(dtype)).astype(dtype)
        assert np.array_equal(actual, expected), (dtype, name)


def a_reduction_in_place_between_kernels(compile):
    declared, type = view("%part", "%g", 1, 2, 3, 4)
    reduce = f"mpi.allreduce(%part, %part, MPI_SUM, %world) : {type}, {type}"
    actual, expected = grid(RANK), grid(RANK) + 1
    compile(program(f"%g: {GRID}", add(1, "%g"), declared, reduce, add(1, "%g"))).f(actual)
    expected[1:4, 2:6] = sum(grid(rank) + 1 for rank in range(SIZE))[1:4, 2:6]
    assert actual.tolist() == (expected + 1).tolist()


def a_split_makes_groups(compile):
    body = """%color = arith.andi %rank, %one : i32
    %key = arith.subi %zero, %rank : i32
    %group = mpi.comm_split(%world, %color, %key) : !mpi.comm
    mpi.barrier(%group)
    %place = mpi.comm_rank(%group) : i32
    %members = mpi.comm_size(%group) : i32"""
    function = compile(program("", body, results="i32, i32", returned="%place, %members")).f
    group = list(range(RANK % 2, SIZE, 2))[::-1]
    assert function() == (group.index(RANK), len(group))


def special_ranks_mean_the_same_under_each_mpi(compile):
    body = f"""%out = mpi.isend(%a, %zero, %next, %world) : {ROW}, i32, i32 -> !mpi.request
    mpi.send(%a, %zero, %none, %world) : {ROW}, i32, i32
    mpi.recv(%b, %zero, %none, %world) : {ROW}, i32, i32
    %any_tag = arith.constant -1 : i32
    mpi.recv(%c, %any_tag, %any, %world) : {ROW}, i32, i32
    mpi.wait(%out) : !mpi.request
    mpi.barrier(%world)"""
    text = program(f"%a: {ROW}, %b: {ROW}, %c: {ROW}, %none: i32, %any: i32", body)
    named = 'module attributes {dlti.map = #dlti.map<"MPI:Implementation" = "OpenMPI">}'
    for source, numbers in ((text, (-1, -2)), (f"{named} {{ {text} }}", (-2, -1))):
        rows = grid(RANK)
        compile(source).f(*rows[:3], *numbers)
        assert rows[1:3].tolist() == [grid(RANK)[1].tolist(), grid(PRIOR)[0].tolist()]


def a_program_may_look_at_a_failure(compile):
    body = f"""%status = mpi.send(%a, %tag, %to, %world) : {ROW}, i32, i32 -> !mpi.retval
    %class = mpi.error_class %status : !mpi.retval
    %well = mpi.retval_check %status = <MPI_SUCCESS> : i1
    %bad_rank = mpi.retval_check %class = <MPI_ERR_RANK> : i1
    %bad_tag = mpi.retval_check %status = <MPI_ERR_TAG> : i1"""
    answers = {"results": "i1, i1, i1", "returned": "%well, %bad_rank, %bad_tag"}
    function = compile(program(f"%a: {ROW}, %to: i32, %tag: i32", body, **answers)).f
    outcomes = [function(grid(0)[0], *each) for each in ((-1, 0), (SIZE, 0), (0, -5))]
    assert outcomes == list(map(tuple, np.eye(3, dtype=bool).tolist()))


def mistakes_raise_with_their_line(compile):
    dynamic, huge = "memref<?xi32>", "memref<2147483648xi32, strided<[0]>>"
    twice = f"""%r = mpi.isend(%a, %zero, %none, %world) : {ROW}, i32, i32 -> !mpi.request
    mpi.wait(%r) : !mpi.request
    mpi.wait(%r) : !mpi.request // HERE"""
    longer = f"""%r = mpi.irecv(%b, %zero, %prior, %world) : {dynamic}, i32, i32 -> !mpi.request
    mpi.send(%a, %zero, %next, %world) : {ROW}, i32, i32
    mpi.wait(%r) : !mpi.request // HERE"""
    # MPICH does not survive this one.
    bytes_sent = f"""%bytes = memref.alloca() : memref<3xi8>
    %byte = arith.constant 0 : i8
    linalg.fill ins(%byte : i8) outs(%bytes : memref<3xi8>)
    {longer.replace("send(%a", "send(%bytes").replace(ROW, "memref<3xi8>")}"""
    too_many = f"""%all = memref.reinterpret_cast %a to offset: [0], sizes: [2147483648],
      strides: [0] : {ROW} to {huge}
    mpi.send(%all, %zero, %none, %world) : {huge}, i32, i32 // HERE"""
    for body, message in (
        (twice, "has been waited for already"),
        (longer, "reports MPI_ERR_TRUNCATE"),
        *[(bytes_sent, "elements of another type")] * ("PMI_RANK" not in os.environ),
        (too_many, "at most 2,147,483,647 items, but this has 2,147,483,648"),
        (f"mpi.send(%a, %zero, %size, %world) : {ROW}, i32, i32 // HERE", "reports MPI_ERR_RANK"),
        (
            f"mpi.allreduce(%a, %b, MPI_SUM, %world) : {ROW}, {dynamic} // HERE",
            "reduces 8 elements into a buffer of 3",
        ),
    ):
        text = program(f"%a: {ROW}, %b: {dynamic}, %none: i32", body)
        line = support.line_of(text, "// HERE")
        with pytest.raises(mlirun.RunError, match=rf"<string>:{line}:\d+: error: .*({message})"):
            compile(text).f(grid(0)[0], np.zeros(3, np.int32), -1)


def a_loop_of_launches_and_exchanges_runs_no_python(compile):
    simulate = compile(support.ROOT / "examples/stencil.mlir").simulate
    simulate(10)
    counts = []
    for rounds in (10, 60):
        with observing.calls_of_python() as names:
            simulate(rounds)
        counts.append(len(names))
    assert counts[0] == counts[1], names


def arrays_on_the_card(compile):
    import cupy

    halos(compile, "", 1, 8, cupy.array)
    halos(compile, "", 2, 3, cupy.array)
    body = f"%g = memref.alloc() : {GRID}", shift("%a", "%g", GRID), add(1, "%g")
    function = compile(program(f"%a: {GRID}", *body, results=GRID, returned="%g")).f
    for _ in range(4):
        assert function(cupy.array(grid(RANK))).tolist() == (grid(PRIOR) + 1).tolist()


GROUPS = {
    "memory": [
        rows_and_columns_of_each_kind_of_memory,
        a_kernel_sees_what_arrived_in_a_new_buffer,
        blocking_calls_and_the_host_s_own_accesses_agree,
        requests_pass_through_calls_and_loops,
        a_tensor_s_buffer_lasts_until_its_wait,
        a_short_message_leaves_the_rest,
        a_reduction_in_place_between_kernels,
    ],
    "calls": [
        any_layout_and_any_element,
        each_reduction,
        a_split_makes_groups,
        special_ranks_mean_the_same_under_each_mpi,
        a_program_may_look_at_a_failure,
        mistakes_raise_with_their_line,
    ],
    "loop": [a_loop_of_launches_and_exchanges_runs_no_python],
    "cupy": [arrays_on_the_card],
}

if __name__ == "__main__":
    device, *words = sys.argv[1:]
    options = {"check": "check" in words, "optimize": "plain" not in words}
    for case in (case for word in words for case in GROUPS.get(word, ())):
        case(partial(mlirun.compile, device=device, **options))
    print("passed")
