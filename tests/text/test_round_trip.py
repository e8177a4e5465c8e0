from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlirun.ir import types as t
from mlirun.ir.numbers import float_literal, float_to_bits
from mlirun.program.compile.source import parse
from mlirun.support.errors import CompileError
from mlirun.support.location import Source
from mlirun.syntax.printer import print_module

from helpers import support

SAMPLE = Path(__file__).with_name("every_form.mlir")
FILES = [SAMPLE, *(support.ROOT / "examples" / f"{x}.mlir" for x in ("matmul", "reduction"))]
seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def normal(text, *flags):
    return support.call(
        support.upstream("mlir-opt"), "--mlir-print-op-generic", *flags, stdin=text
    ).stdout


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_upstream_sees_the_same_ir(path):
    text = path.read_text()
    expected = normal(text)
    for source in (text, expected):
        for generic in (False, True):
            assert normal(print_module(parse(Source("f", source)), generic=generic)) == expected


def test_printing_is_stable():
    once = support.opt(SAMPLE.read_text())
    assert "0x7FC00001 : f32" in once
    assert support.opt(support.opt(once, "--mlir-print-op-generic")) == once


def test_locations_survive():
    assert '"model.py":3:7' in support.opt(SAMPLE.read_text(), "--mlir-print-debuginfo")


@seeded
@given(st.floats(allow_nan=False))
def test_floats_round_as_numpy_does(value):
    with np.errstate(over="ignore"):
        assert float_to_bits(value, t.f32) == np.float32(value).view(np.uint32)
        assert float_to_bits(value, t.f16) == np.float16(value).view(np.uint16)


@seeded
@given(st.integers(0, 2**32 - 1))
def test_every_f32_reads_back(bits):
    text = f"func.func @f() {{ %0 = arith.constant {float_literal(bits, t.f32)} : f32 return }}"
    assert parse(Source("f", text)).find("arith.constant")[0]["value"].bits == bits


@pytest.mark.slow
@seeded
@given(st.data())
def test_damaged_text_is_refused_at_a_place_or_accepted(data):
    text = SAMPLE.read_text()
    start = data.draw(st.integers(0, len(text)))
    filler = data.draw(st.sampled_from(["", "0", "-", "<", ")", "%x", "i0", '"', "?", ", ", "^"]))
    damaged = text[:start] + filler + text[start + data.draw(st.integers(0, 12)) :]
    try:
        module = parse(Source("f.mlir", damaged))
    except CompileError as error:
        assert str(error).startswith("f.mlir:")
    else:
        printed = print_module(module)
        assert print_module(parse(Source("again", printed))) == printed
