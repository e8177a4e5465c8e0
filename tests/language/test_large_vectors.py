"""Vector ops as loops, against upstream and against their written-out form."""

import random

import numpy as np
import pytest

import mlirun
from mlirun.passes.expand import large_vectors

from helpers import oracle, snippets, support

slow = pytest.mark.slow


@pytest.fixture
def loop_from(monkeypatch, tmp_path):
    def set_limit(lanes):
        monkeypatch.setenv("MLIRUN_CACHE_DIR", str(tmp_path / str(lanes)))
        for name in ("FOR_LLVM", "FOR_SPIRV"):
            monkeypatch.setattr(large_vectors, name, large_vectors.Limits(lanes - 1, lanes**2))

    return set_limit


@pytest.mark.parametrize("file", [name for name in snippets.FILES if "vector" in name])
@pytest.mark.parametrize(
    ("place", "lanes"),
    [("host", 2), pytest.param("host", 5, marks=slow), pytest.param("vulkan", 2, marks=slow)],
)
def test_each_op_agrees_with_upstream(file, place, lanes, loop_from, capsys):
    bodies, device = snippets.cases(file)[1], place.replace("host", "cpu")
    names = [x for x, body in bodies.items() if "PRINTS" not in body and not x.startswith("host_")]
    wanted = snippets.by_case(oracle.upstream_output(snippets.program(file, names)))
    support.need_device(device)
    loop_from(lanes)
    mlirun.compile(snippets.program(file, names, in_kernel=place != "host"), device).main()
    assert snippets.by_case(capsys.readouterr().out) == wanted


V, M = "vector<3x3xi32>", "memref<3x3xi32>"
_PRODUCT = """{indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
    affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]}"""


def random_statements(rng, known, depth):
    """Values that are used again and again, are changed in part, and change places in loops."""
    lines = []
    for _ in range(rng.randint(2, 5)):
        new, (a, b, c) = f"%v{rng.getrandbits(40)}", rng.choices(known[-4:], k=3)
        kind = rng.randrange(7 if depth else 5)
        if kind < 5:
            lines += [
                [f"{new} = arith.addi {a}, {b} : {V}"],
                [f"{new} = vector.transpose {a}, [1, 0] : {V} to {V}"],
                [f"{new} = vector.contract {_PRODUCT} {a}, {b}, {c} : {V}, {V} into {V}"],
                [
                    f"{new}_row = vector.extract {a}[%c1] : vector<3xi32> from {V}",
                    f"{new} = vector.insert {new}_row, {b}[{depth}] : vector<3xi32> into {V}",
                ],
                [
                    f"{new}_is = arith.cmpi slt, {a}, {b} : {V}",
                    f"{new} = arith.select {new}_is, {c}, {a} : vector<3x3xi1>, {V}",
                ],
            ][kind]
            known = [*known, new]
            continue
        own = [f"{new}_x", f"{new}_y"] if kind == 5 else []
        sides = []
        for _ in range(2):
            inner, values = random_statements(rng, known + own, depth - 1)
            yielded = rng.choice([rng.choices(values[-3:], k=2), own[::-1] or [b, a]])
            sides.append("\n".join([*inner, f"scf.yield {', '.join(yielded)} : {V}, {V}"]))
        if own:
            head = (
                f"scf.for {new}_i = %c0 to %c3 step %c1 iter_args({own[0]} = {a}, {own[1]} = {b})"
            )
            lines.append(f"{new}:2 = {head} -> ({V}, {V}) {{ {sides[0]} }}")
        else:
            lines.append(
                f"{new}:2 = scf.if %flag -> ({V}, {V}) {{ {sides[0]} }} else {{ {sides[1]} }}"
            )
        known = [*known, f"{new}#0", f"{new}#1"]
    return lines, known


def random_function(seed, in_kernel):
    lines, known = random_statements(random.Random(seed), ["%a", "%b"], depth=2)
    loads = [f"%{x} = vector.load %m{x}[%c0, %c0] : {M}, {V}" for x in "ab"]
    stores = [
        f"vector.store {v}, %m{x}[%c0, %c0] : {M}, {V}"
        for v, x in zip(known[::-1], "ab", strict=False)
    ]
    body = "\n".join([*loads, *lines, *stores])
    parameters = f"%ma: {M}, %mb: {M}, %flag: i1"
    return support.function(
        parameters, support.launch(body) if in_kernel else body, name=f"f{seed}"
    )


def random_results(seeds, device):
    text = "".join(random_function(seed, in_kernel=device != "cpu" or seed % 2) for seed in seeds)
    program, results = mlirun.compile(text, device), []
    for name in program:
        for flag in (True, False):
            arrays = np.random.default_rng(0).integers(-9, 9, (2, 3, 3), np.int32)
            program[name](*arrays, flag)
            results.append(arrays.tolist())
    return results


@slow
def test_random_programs_agree_with_their_written_out_form(device, loop_from):
    seeds = range(6 if device == "cpu" else 2)
    wanted = random_results(seeds, "cpu")
    loop_from(4)
    assert random_results(seeds, device) == wanted


def test_large_vectors_pass_through_branches_and_calls(device):
    vector, memref = "vector<17x17xf32>", "memref<17x17xf32>"
    text = f"""func.func private @twice(%x: {vector}, %n: index) -> {vector} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      cf.br ^again(%x, %c0 : {vector}, index)
    ^again(%y: {vector}, %i: index):
      %sum = arith.addf %y, %y : {vector}
      %next = arith.addi %i, %c1 : index
      %more = arith.cmpi ult, %next, %n : index
      cf.cond_br %more, ^again(%sum, %next : {vector}, index), ^done
    ^done:
      %root = math.sqrt %y : {vector}
      return %root : {vector}
    }}""" + support.function(
        f"%m: {memref}",
        support.launch(f"""%x = vector.load %m[%c0, %c0] : {memref}, {vector}
        %y = func.call @twice(%x, %c3) : ({vector}, index) -> {vector}
        vector.store %y, %m[%c0, %c0] : {memref}, {vector}"""),
    )
    values = np.arange(289, dtype=np.float32).reshape(17, 17)
    wanted = np.sqrt(4 * values)
    mlirun.compile(text, device).f(values)
    assert np.array_equal(values, wanted)
