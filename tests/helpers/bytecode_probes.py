"""Has a package write ops one by one, with each of their attributes, and reads those back.

Bindings show which attributes an op has, but code that is written by hand may store them in any
order. Nothing verifies these ops, so any value of the right class will do.
"""

import io
from collections import Counter
from contextlib import suppress

import mlirun
import mlirun.dialects
from mlirun.ir.definition import REGISTRY
from mlirun.support.location import Source
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.bytecode.container import Container, Section
from mlirun.syntax.bytecode.entries import Entries
from mlirun.syntax.bytecode.layouts import read_properties
from mlirun.syntax.op_syntax import RETIRED_SPELLINGS

from helpers import bytecode, support

_PLAIN = """{0};{0} : i32;{0}.0 : f32;"s{0}";[{0}];@s{0};i{0};array<i32: {0}>;array<i64: {0}>
    dense<{0}> : vector<1xi32>;affine_map<() -> ({0})>;affine_set<(i) : (i - {0} == 0)>;true;unit"""


def _samples(ir, texts):
    """A few values of each builtin class, and one of each other class that the texts have."""
    plain = (
        x
        for number in range(1, 7)
        for line in _PLAIN.splitlines()
        for x in line.strip().format(number).split(";")
    )
    others = {}

    def collect(op):
        for name in op.attributes:
            with suppress(TypeError):  # The bindings have no class for some constants.
                others.setdefault(op.attributes[name].typeid, op.attributes[name])
        return ir.WalkResult.ADVANCE

    for text in texts:
        with suppress(ir.MLIRError):
            ir.Module.parse(text).operation.walk(collect)
    return [*map(ir.Attribute.parse, plain), *others.values()]


def _give(op, name, samples):
    """An op drops a value of the wrong class."""
    taken = [op.attributes[each] for each in op.attributes]
    for value in sorted(samples, key=taken.__contains__):
        op.attributes[name] = value
        if name in op.attributes and op.attributes[name] == value:
            return True
    return False


def _read_back(op):
    op.write_bytecode(file := io.BytesIO())
    container = Container("probe", memoryview(file.getvalue()))
    content = container.section(Section.PROPERTIES)
    content.number()
    entries = Entries(container, [], AttributeParser(Source("probe", "")))
    return read_properties(op.name, entries.fields(content.part(content.number())))


def _outcome(ir, name, fields, samples):
    op = ir.Operation.create(name)
    if not all(_give(op, field, samples) for field in fields):
        return "no value at hand"
    try:
        read = _read_back(op)
    except mlirun.Error:
        return "refused"
    for field in fields:
        expected = AttributeParser(Source("probe", str(op.attributes[field]))).attribute()
        assert read.get(field) == expected, (name, field, read)
    return "same"


def probe(package, texts):
    """Raises if a layout misreads, and counts the other outcomes."""
    generator, outcomes = bytecode.generator(), Counter()
    ir = support.need_module(f"{generator.PACKAGES[package]}.ir")
    tables = generator.stored()
    release = next(x for x in tables if x.endswith(package)).partition("/")[0]
    layouts = {}
    for producer in sorted(tables, key=lambda x: x.endswith(package)):  # Its own come last.
        layouts |= tables[producer] if producer.startswith(release) else {}
    with generator.context_of(package, ir) as context, ir.Location.unknown():
        context.load_all_available_dialects()
        samples = _samples(ir, texts)
        for name, layout in layouts.items():
            is_ours = REGISTRY.find(name) or name in RETIRED_SPELLINGS
            if is_ours and context.is_registered_operation(name):
                required = [x for x in layout.split() if x.isidentifier()]
                for optional in [[], *([x[:-1]] for x in layout.split() if x.endswith("?"))]:
                    outcomes[_outcome(ir, name, required + optional, samples)] += 1
    return outcomes
