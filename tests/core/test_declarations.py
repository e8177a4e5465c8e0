"""Ops say what they do, and what says nothing is refused or taken to be unsafe."""

import pytest

import mlirun
import mlirun.dialects
from mlirun.analysis.aliases import Aliases
from mlirun.analysis.effects import Use, own_use
from mlirun.ir.definition import REGISTRY
from mlirun.ir.effects import effects_of, memrefs
from mlirun.ir.interfaces import Effects
from mlirun.ir.symbols import Symbols
from mlirun.ir.verifier import verify
from mlirun.program.compile.source import parse
from mlirun.support.location import Source
from mlirun.syntax.declare import define

from helpers import gpu_cases, named_ops, oracle, snippets, support

MEMREF = "memref<4xi32>"
# They take operands of any type, but no memref can be lowered with them.
LEFT_UNKNOWN = {"llvm.intr.assume", "llvm.call_intrinsic", "nvvm.inline_ptx", "nvvm.shfl.sync"}
LEFT_UNKNOWN |= {"mlirun.origin_of", "mlirun.with_origin", "mlirun.check_defined"}


def definitions():
    for dialect in list(REGISTRY.loaders):
        REGISTRY.load(dialect)
    return [each for each in REGISTRY.ops.values() if "unknown" not in each.traits]


def test_each_op_with_regions_declares_how_values_flow_through_them():
    holders = [each for each in definitions() if each.regions]
    assert len(holders) > 100
    assert [x.name for x in holders if not (x.flow or "function" in x.traits)] == []


def test_each_op_that_may_take_a_memref_declares_what_it_does():
    samples = [
        oracle.read(f"func.func private @f({type})").body.first["function_type"].inputs[0]
        for type in (MEMREF, "memref<*xf32>", "memref<?xi8, #gpu.address_space<workgroup>>")
    ]
    takers = [x for x in definitions() if any(may_take(s, t) for s in x.operands for t in samples)]
    assert len(takers) > 150
    assert {x.name for x in takers if x.effects is None and not x.call} == LEFT_UNKNOWN


def may_take(slot, type):
    return slot.type_class is not None and slot.type_class.contains(type)


def test_no_declaration_leaves_out_a_memref_of_the_language_cases():
    texts = [*map(snippets.program, snippets.FILES), named_ops.program(), gpu_cases.ON_THE_HOST]
    symbols, forgotten = Symbols(), set()
    for op in (op for text in texts for op in oracle.read(text).walk()):
        effects = effects_of(op)
        if effects and not (effects.keeps or effects.exposes):
            uses = [own_use(op, value, symbols) for value in memrefs(op.operands)]
            forgotten.update(op.name for use in uses if Use.KEPT in use)
    assert forgotten == set()


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"traits": "puer"}, "unknown trait 'puer'"),
        ({"effects": Effects(reads="sorce")}, "unknown operand 'sorce'"),
        ({"traits": "pure", "effects": Effects(writes="source")}, "a pure op cannot"),
    ],
)
def test_a_wrong_declaration_is_refused(declaration, message):
    with pytest.raises(ValueError, match=message):
        define("test.wrong", "source: any ->", **declaration)
    assert "test.wrong" not in REGISTRY.ops


def test_an_unknown_property_is_refused_in_text_and_from_a_pass():
    text = '%m = "memref.alloc"() <{alignmnet = 8, operandSegmentSizes = array<i32: 0, 0>}>'
    text = support.function("", f"{text} : () -> {MEMREF}")
    error = support.call("mlirun-opt", stdin=text, status=1).stderr
    assert f":{support.line_of(text, '%m')}:6: error: 'memref.alloc' has no property" in error
    assert "did you mean 'alignment'" in error

    module = oracle.read(text.replace("alignmnet", "alignment"))
    module.find("memref.alloc")[0].props["aligned"] = 8
    with pytest.raises(mlirun.CompileError, match="has no property 'aligned'"):
        verify(module)


@pytest.mark.parametrize(
    ("body", "usage"),
    [
        (f"%n = memref.dim %m, %c0 : {MEMREF}", Use.NONE),
        (f"%v = memref.load %m[%c0] : {MEMREF}", Use.READ | Use.TOUCHED),
        (f"%same = call @same(%m) : ({MEMREF}) -> {MEMREF}", Use.NONE),
        (f'"other.op"(%m) : ({MEMREF}) -> ()', Use.ANY | Use.TOUCHED),
        (f"call @printAnything(%m) : ({MEMREF}) -> ()", Use.ANY | Use.TOUCHED),
        (
            f'"other.holder"() ({{ "other.yield"(%m) : ({MEMREF}) -> () }}) : () -> ()',
            Use.ANY | Use.TOUCHED,
        ),
    ],
)
def test_the_unknown_may_do_anything(body, usage):
    others = f"""func.func private @printAnything({MEMREF})
    func.func private @same(%m: {MEMREF}) -> {MEMREF} {{ return %m : {MEMREF} }}"""
    text = support.function(f"%m: {MEMREF}", body) + others
    module = parse(Source("case.mlir", text), allows_unknown=True)
    assert Aliases(module).usage(module.body.first.body.args[0]) == usage
