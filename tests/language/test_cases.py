"""The cases in `cases/`: on the host against upstream, and in kernels against the host."""

from functools import cache

import pytest

from helpers import oracle, snippets, support

each_file = pytest.mark.parametrize("file", snippets.FILES)
TO_LLVM = (
    "--convert-linalg-to-loops --lower-affine --convert-vector-to-scf --convert-complex-to-standard"
    " --convert-scf-to-cf --convert-arith-to-llvm --convert-func-to-llvm --convert-vector-to-llvm"
    " --convert-complex-to-llvm --convert-to-llvm --reconcile-unrealized-casts"
)


@cache
def on_host(file):
    return snippets.by_case(support.run(snippets.program(file)))


def assert_same(given, wanted):
    assert {name: text for name, text in given.items() if text != wanted.get(name)} == {
        name: text for name, text in wanted.items() if text != given.get(name)
    }


@each_file
def test_syntax(file):
    oracle.check_round_trip(snippets.source(file))


@each_file
def test_host_agrees_with_upstream(file):
    names = [name for name, body in snippets.cases(file)[1].items() if "PRINTS" not in body]
    wanted = snippets.by_case(oracle.upstream_output(snippets.program(file, names)))
    assert list(wanted) == names
    assert_same({name: on_host(file)[name] for name in names}, wanted)


def test_host_prints_what_upstream_cannot():
    for file in snippets.FILES:
        for name, body in snippets.cases(file)[1].items():
            if wanted := snippets.stated_numbers(body):
                assert support.numbers(on_host(file)[name]) == wanted, name


@each_file
def test_kernels_agree_with_the_host(file, device):
    names = [name for name in snippets.cases(file)[1] if not name.startswith("host_")]
    output = support.run(snippets.program(file, names, in_kernel=True), device)
    assert_same(snippets.by_case(output), {name: on_host(file)[name] for name in names})


@each_file
@pytest.mark.slow
def test_passes_under_upstreams_names_give_valid_ir(file):
    lowered = support.opt(snippets.program(file), *TO_LLVM.split())
    support.call(support.upstream("mlir-translate"), "--mlir-to-llvmir", stdin=lowered)
    output = support.call("mlirun-runner", "--entry-point-result=void", stdin=lowered).stdout
    assert_same(snippets.by_case(output), on_host(file))
