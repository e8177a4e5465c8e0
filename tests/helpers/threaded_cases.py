"""The cases of `snippets` as kernels of many threads that print nothing, as fast paths need.

Each thread has numbers of its own for the case's `%a...`, and stores what the case would print.
The expected values come from the same body in a loop on the host.
"""

import re

import ml_dtypes
import numpy as np

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.syntax.printer import print_module

from helpers import oracle, snippets, support

BLOCKS, THREADS, LONE_THREAD = 5, 19, 41
_ALL = BLOCKS * THREADS
_ROOM = 1024  # Bytes for one thread's buffer, and rows for its results.
_DTYPES = {"i1": bool, "index": np.int64} | {f"i{x}": f"int{x}" for x in (8, 16, 32, 64)}
_DTYPES |= {f"f{x}": f"float{x}" for x in (16, 32, 64)} | {"bf16": ml_dtypes.bfloat16}


def _values(body):
    for name, sizes, element in sorted(set(re.findall(r"(%\w+\.((?:\d+x)*)(\w+))", body))):
        yield name, [int(size) for size in sizes.split("x") if size], element


def _own_number(name, shape, element):
    """The type of the parameter that holds the value for all threads, and the text to load it."""
    type, sizes = f"memref<?x?x{element}>", [size for size in shape if size]
    if not shape:
        return type, f"{name} = memref.load {name}_all[%thread, %nought] : {type}"
    flat = f"vector<{int(np.prod(sizes))}x{element}>"
    wanted = f"vector<{'x'.join([*map(str, sizes), element])}>"
    return type, (
        f"{name}_flat = vector.load {name}_all[%thread, %nought] : {type}, {flat}\n"
        f"{name} = vector.shape_cast {name}_flat : {flat} to {wanted}"
    )


def _own_buffer(name, shape, element, is_lone):
    type = f"memref<{'x'.join([*map(str, shape), element])}>"
    if is_lone:
        return type, f"{name} = memref.cast {name}_all : {type} to {type}"
    return "memref<?xi8>", f"{name} = memref.view {name}_all[%place][] : memref<?xi8> to {type}"


def _record_unused(function):
    """Row by row of the first argument, in the column of the thread."""
    rows = iter(range(_ROOM))
    thread = next(op for op in function.walk() if "thread" in op.attrs).result
    for op in function.walk()[1:]:
        for value in (x for x in op.results if not x.users and not op.has("constant")):
            b, parts = Builder.after(op), [value] * t.is_number(value.type)
            if isinstance(value.type, t.ComplexType):
                parts = [b("complex.re", value), b("complex.im", value)]
            elif isinstance(value.type, t.VectorType):
                parts = b.op("vector.to_elements", value).results
            for part in parts:
                if not t.is_float_like(part.type):
                    part = b("arith.sitofp", emit.resize(b, part, t.i32, signed=True), to=t.f32)
                elif part.type is not t.f32:
                    part = b(f"arith.{'truncf' if part.type is t.f64 else 'extf'}", part, to=t.f32)
                place = [emit.constant(b, next(rows)), thread]
                b.op("memref.store", part, function.body.args[0], place)


def program(head, body, is_lone):
    """`@kernel` and `@loop`. If `is_lone`, one thread works, on buffers that are arguments."""
    parameters = ["%results: memref<?x?xf32>", "%zeros: memref<?xindex>", "%blocks: index"]
    lines = ["%varying = memref.load %zeros[%thread] : memref<?xindex>"]
    for size in sorted(set(re.findall(r"%c(\d+)\b", body))):
        lines += [f"%n{size}_ = arith.constant {size} : index"]
        lines += [
            f"%c{size} = arith.addi %n{size}_, {'%nought' if is_lone else '%varying'} : index"
        ]
    for name, *kind in _values(body):
        is_buffer = name.startswith("%m")
        type, text = _own_buffer(name, *kind, is_lone) if is_buffer else _own_number(name, *kind)
        parameters.append(f"{name}_all: {type}")
        lines.append(text)
    work = "\n".join([*lines, body])
    thread = f"""%nought = arith.constant 0 : index
      %thread = affine.apply affine_map<(b, x) -> (b * {THREADS} + x)>(%bx, %tx) {{thread}}
      %place = affine.apply affine_map<(t) -> (t * {_ROOM})>(%thread)
      %lone = arith.constant {LONE_THREAD} : index
      %works = arith.cmpi eq, %thread, {"%lone" if is_lone else "%thread"} : index
      scf.if %works {{\n{work}\n}}"""
    loops = f"affine.for %bx = 0 to %blocks {{ affine.for %tx = 0 to {THREADS} {{\n{thread}\n}} }}"
    bodies = {"kernel": support.launch(thread, "%blocks", THREADS), "loop": loops}
    signature = ", ".join(parameters)
    texts = (f"func.func @{name}({signature}) {{\n{x}\nreturn\n}}\n" for name, x in bodies.items())
    module = oracle.read(head + "".join(texts))
    for function in module.body.ops()[-2:]:
        _record_unused(function)
    return print_module(module)


def arguments(body, is_lone):
    rng = np.random.default_rng(0)
    given = [np.zeros((_ROOM, _ALL), np.float32), np.zeros(_ALL, np.int64), BLOCKS]
    for name, shape, element in _values(body):
        dtype = np.dtype(_DTYPES[element])
        if name.startswith("%m"):
            shape = shape if is_lone else _ALL * _ROOM // dtype.itemsize
        else:
            shape = _ALL, int(np.prod([size for size in shape if size]))
        numbers = rng.integers(*((0, 2) if element == "i1" else (-9, 10)), shape)
        array = np.array(numbers / (2 if "f" in element else 1)).astype(dtype)
        given.append(array.view(np.int8) if name.startswith("%m") and not is_lone else array)
    return given


def _stands_alone(line):
    names = re.findall(r"%[\w.]+", line.partition(" = ")[2] if line[0] == "%" else line)
    is_whole = line.count("{") == line.count("}") and re.match(r"(%\w+ = )?(vector|memref)\.", line)
    return is_whole and "%m" in line and all(re.fullmatch(r"%c\d+|%\w+\.\w+", x) for x in names)


def cases(file):
    """The text before the cases, and each case that prints nothing by its name.

    Some fast paths take only small kernels, so each line that uses a buffer is a case too.
    """
    head, bodies = snippets.cases(file)
    found = {}
    for name, body in bodies.items():
        if not name.startswith("host_") and ".print" not in body:
            found[name] = body
            lines = enumerate(filter(None, body.splitlines()), 1)
            found |= {f"{name}, line {at}": line for at, line in lines if _stands_alone(line)}
    return head, found
