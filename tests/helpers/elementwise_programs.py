"""Programs that apply every elementwise op to pairs of values."""

import re
from itertools import product

from helpers import elementwise, support
from helpers.elementwise import FLOATS, INTEGERS

TYPES = [*INTEGERS, *FLOATS]


SEQUENTIAL = "scf.for %i = %c0 to %n step {step}"


PARALLEL = "scf.parallel (%i) = (%c0) to (%n) step ({step})"


def pairs(type):
    return list(product(elementwise.edge_values(type), repeat=2))


def cases(type, lanes):
    return [x for x in elementwise.cases(type) if lanes == 1 or "= index." not in x.text]


def source(type, lanes, loop):
    """A function that writes each case's results to its row of the buffer for their type."""

    def shaped(element):
        return element if lanes == 1 else f"vector<{lanes}x{element}>"

    def access(verb, place, rank, element):
        memref = f"memref<{'?x' * rank}{element}>"
        vector = f"vector.{verb} {place} : {memref}, {shaped(element)}"
        return f"memref.{verb} {place} : {memref}" if lanes == 1 else vector

    def filled(match):
        kind, _, number = match[1].partition(":")
        return (number if lanes == 1 else f"dense<{number}>") if number else shaped(kind or type)

    lines = [f"%{x} = {access('load', f'%{x}s[%i]', 1, type)}" for x in "ab"]
    for row, case in enumerate(cases(type, lanes)):
        text = re.sub(r"\{(.*?)\}", filled, case.text)
        store = access("store", f"%r, %out_{case.result}[%row, %i]", 2, case.result)
        text = f"%row = arith.constant {row} : index\n{text}\n{store}"
        lines.append(re.sub(r"%(r|_|row)\b", rf"%\1_{row}", text))
    outputs = ", ".join(f"%out_{name}: memref<?x?x{name}>" for name in TYPES)
    return support.function(
        f"%as: memref<?x{type}>, %bs: memref<?x{type}>, %n: index, {outputs}",
        loop.format(step=f"%c{lanes}") + " {",
        *lines,
        "}",
    )


def complex_source(part):
    type = f"complex<{part}>"
    lines = [f"%{x} = memref.load %{x}s[%i] : memref<?x{type}>" for x in "ab"]
    lines += ["%five = arith.constant 5 : i32", "%minus_two = arith.constant -2 : i32"]
    lines += [f"%zero = arith.constant 0.0 : {part}"]
    for row, (text, result, _) in enumerate(elementwise.COMPLEX):
        value = f"%r{row}"
        lines += [f"%row{row} = arith.constant {row} : index", f"{value} = {text.format(type)}"]
        if result == "i1":
            lines.append(f"{value}_ = arith.uitofp {value} : i1 to {part}")
            value += "_"
        if result != "{}":
            lines.append(f"{value}_ = complex.create {value}, %zero : {type}")
            value += "_"
        lines.append(f"memref.store {value}, %out[%row{row}, %i] : memref<?x?x{type}>")
    parameters = (
        f"%as: memref<?x{type}>, %bs: memref<?x{type}>, %n: index, %out: memref<?x?x{type}>"
    )
    return support.function(parameters, PARALLEL.format(step="%c1") + " {", *lines, "}")
