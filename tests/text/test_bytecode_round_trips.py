"""Bytecode gives the IR that its producer's generic text gives, and the tables are current."""

from functools import partial
from pathlib import Path

import pytest

from helpers import bytecode, bytecode_probes, oracle, support, tensor_cases

STALE = "run tools/generate_bytecode_layouts.py"
ATTRIBUTES = (bytecode.FOLDER / "attributes.mlir").read_text()
EVERY_FORM = Path(__file__).with_name("every_form.mlir").read_text()
PACKAGES = pytest.mark.parametrize("package", ["torch", "iree", "jax"])


def check(data, generic):
    assert bytecode.printed(data) == bytecode.printed(generic)


@pytest.mark.parametrize(
    "version", [0, *(pytest.param(x, marks=pytest.mark.slow) for x in range(1, 6)), bytecode.NEWEST]
)
def test_each_version_gives_the_same_ir(version):
    for text in (ATTRIBUTES, EVERY_FORM):
        check(*bytecode.through_tool(support.upstream("mlir-opt"), text, version))


def test_the_order_of_uses_is_skipped():
    """A pass leaves uses in another order than reading does, and then the file records it."""
    text = """func.func @f(%x: i32, %y: i32) -> (i32, i32, i32, i32) {
      %a:2 = arith.mului_extended %x, %y : i32
      %b:2 = arith.mului_extended %x, %y : i32
      %c = arith.subi %b#0, %a#1 : i32
      %d = arith.subi %b#0, %a#1 : i32
      %e = arith.addi %x, %d overflow<nsw> : i32
      %same = arith.bitcast %y : i32 to i32
      %f = arith.xori %same, %e : i32
      %g = arith.muli %y, %c : i32
      return %a#0, %b#1, %f, %g : i32, i32, i32, i32
    }"""
    passes = "--cse", "--canonicalize"
    data, generic = bytecode.written(text, *passes), oracle.normal(text, *passes)
    located = oracle.normal(text, *passes, "--mlir-print-debuginfo")
    assert len(data) > len(bytecode.written(located))
    assert oracle.normal(bytecode.printed(data)) == generic


def test_debug_information_is_upstreams():
    text = (bytecode.FOLDER / "debug_info.mlir").read_text()
    assert oracle.normal(bytecode.printed(bytecode.written(text))) == oracle.normal(text)


def test_ops_of_unknown_dialects_keep_their_properties():
    text = '%x = "own.make"() <{size = 3}> ({"own.end"() : () -> ()}) {a} : () -> !own.type<3>'
    data, generic = bytecode.through_tool(support.upstream("mlir-opt"), text)
    assert bytecode.printed(data, True) == bytecode.printed(generic, True)


@pytest.mark.slow
def test_every_program_of_the_tests():
    tool = support.upstream("mlir-opt")
    outcomes, differing = bytecode.compare(bytecode.producer(tool), bytecode.programs())
    assert not differing
    assert outcomes.keys() <= {"same", "refused by the producer"}
    assert outcomes["same"] > 0.9 * outcomes.total()


@pytest.mark.slow
@PACKAGES
def test_a_package_gives_the_same_ir(package):
    check(*bytecode.through_package(package, ATTRIBUTES))
    outcomes, differing = bytecode.compare(bytecode.producer(package), bytecode.programs()[::3])
    assert not differing
    assert outcomes["same"] > 20


@pytest.mark.slow
def test_the_ops_that_torch_mlir_has_no_bindings_for():
    support.need_module("torch_mlir")
    texts = [tensor_cases.program([name]) for name in tensor_cases.CASES]
    texts = [text for text in texts if "tm_tensor." in text]
    produce = partial(bytecode.through_tool, "torch-mlir-opt")
    assert bytecode.compare(produce, texts) == ({"same": len(texts)}, [])


@pytest.mark.slow
@PACKAGES
def test_a_package_stores_each_attribute_where_the_table_says(package):
    generator = bytecode.generator()
    support.need_module(f"{generator.PACKAGES[package]}.ir")
    producer, layouts = generator.read_package(package)
    if generator.stored().get(producer) != layouts:  # It might crash on ops made from the table.
        module = generator.PACKAGES[package].replace("jaxlib.mlir", "jax")
        support.absent(module, f"another release than the table's is installed; {STALE} {package}")
    outcomes = bytecode_probes.probe(package, bytecode.programs())
    assert outcomes["same"] > 0.85 * outcomes.total()


@pytest.mark.slow
def test_the_tables_are_those_of_llvm_22():
    include = Path(support.upstream("mlir-opt")).resolve().parents[1] / "include"
    if not all((include / folder).is_dir() for folder in ("mlir", "llvm")):
        support.absent("upstream", f"{include} lacks the headers of MLIR or LLVM")
    generator = bytecode.generator()
    assert generator.read_release(include) == ("22", generator.stored()["22"]), STALE
    attributes = generator.render_llvm_attributes(generator.read_llvm_attributes(include))
    assert attributes == generator.LLVM_ATTRIBUTES.read_text(), STALE
