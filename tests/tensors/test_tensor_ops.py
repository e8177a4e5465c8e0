"""Each op on tensors: its syntax against upstream's, and its values against NumPy's."""

import numpy as np
import pytest

import mlirun
from mlirun.ir.definition import REGISTRY
from mlirun.syntax.printer import print_module

from helpers import oracle, support, tensor_cases
from helpers.tensor_cases import CASES, UPSTREAM_READS


def wrong_cases(program, names=CASES):
    wrong = []
    for case in map(CASES.get, names):
        arguments = case.arguments()
        results, wanted = program[case.name](*arguments), case.expected(*case.arguments())
        if not isinstance(results, tuple):
            results, wanted = [results], [wanted]
        for result, expected in zip(results, map(np.asarray, wanted), strict=True):
            tolerance = 2e-3 if result.dtype == np.float16 else 1e-5
            if result.shape != expected.shape or not np.allclose(result, expected, 0, tolerance):
                wrong.append(case.name)
        assert all(map(np.array_equal, arguments, case.arguments())), case.name
    return wrong


def test_each_op_has_a_case():
    used = {op.name for op in oracle.read(tensor_cases.program()).walk()}
    for dialect in ("tensor", "bufferization", "ml_program", "tm_tensor"):
        assert {name for name in REGISTRY.ops if name.startswith(f"{dialect}.")} <= used


def test_syntax_is_upstreams():
    # A sparse constant is printed as a dense one.
    oracle.check_round_trip(tensor_cases.program(set(UPSTREAM_READS) - {"constants"}))


def test_printed_forms_read_back_the_same():
    module = oracle.read(tensor_cases.program())
    for generic in (False, True):
        again = oracle.read(print_module(module, generic=generic))
        assert print_module(again, generic=True) == print_module(module, generic=True)


def test_a_sample_of_the_values():
    names = list(CASES)[::4]
    assert wrong_cases(mlirun.compile(tensor_cases.program(names), "cpu"), names) == []


@pytest.mark.slow
def test_values(device):
    assert wrong_cases(mlirun.compile(tensor_cases.program(), device)) == []


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"optimize": False}, {"check": True}], ids=str)
def test_values_as_written_and_under_the_checker(options):
    assert wrong_cases(mlirun.compile(tensor_cases.program(), "cpu", **options)) == []


@pytest.mark.slow
@pytest.mark.parametrize("layouts", ["infer", "identity", "fully-dynamic"])
def test_upstream_accepts_what_the_named_passes_give(layouts):
    options = f"function-boundary-type-conversion={layouts}-layout-map"
    flag = f"--one-shot-bufferize=bufferize-function-boundaries {options}"
    text = support.opt(tensor_cases.program(), flag, "--buffer-deallocation-pipeline")
    assert "tensor<" not in text
    again = support.call(support.upstream("mlir-opt"), stdin=text).stdout
    program = mlirun.compile(again, "cpu")
    # These passes let a function update its argument, as upstream's do.
    keeping = [name for name in CASES if name in ("pad", "concat", "unranked", "growing_loop")]
    assert wrong_cases(program, keeping) == []
