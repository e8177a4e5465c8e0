"""A function on tensors as it is written, beside the values that NumPy gives them."""

from typing import NamedTuple

import numpy as np

NAMES = {np.float16: "f16", np.float32: "f32", np.int32: "i32"}
LARGEST = 2000  # Every type holds each whole number up to this.


class Tensor(NamedTuple):
    name: str
    array: np.ndarray
    unknown: tuple[int, ...] = ()  # The dimensions whose sizes its type leaves out.

    @property
    def element(self):
        return NAMES[self.array.dtype.type]

    @property
    def shape(self):
        return self.array.shape

    @property
    def type(self):
        sizes = ("?x" if at in self.unknown else f"{n}x" for at, n in enumerate(self.shape))
        return f"tensor<{''.join(sizes)}{self.element}>"

    @property
    def typed(self):
        return f"{self.name} : {self.type}"


def literal(number, element):
    return f"{int(number)}" if element == "i32" else f"{float(number):.9e}"


def affine(loops, results):
    dims = ", ".join(f"d{at}" for at in range(loops))
    shown = (each if isinstance(each, str) else f"d{each}" for each in results)
    return f"affine_map<({dims}) -> ({', '.join(shown)})>"


class Graph:
    def __init__(self, seed, is_exact):
        """If it `is_exact` its numbers are small and whole, and so no sum depends on its order."""
        self.random, self.is_exact = np.random.default_rng(seed), is_exact
        self.lines, self.arguments, self.tensors = [], [], []

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, share):
        return self.random.random() < share

    def line(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def add(self, text, array, unknown=()):
        """`text` has RESULT where the result's type goes."""
        made = Tensor("", np.asarray(array), tuple(unknown))
        return made._replace(name=self.line(text.replace("RESULT", made.type)))

    def scalar(self, number, element):
        return self.line(f"arith.constant {literal(number, element)} : {element}")

    def size(self, tensor, dim):
        at = self.line(f"arith.constant {dim} : index")
        return self.line(f"tensor.dim {tensor.name}, {at} : {tensor.type}")

    def source(self, shape, dtype, unknown=()):
        """An argument or a constant."""
        is_whole = self.is_exact or dtype is np.int32
        numbers = self.random.integers(-3, 4, shape) if is_whole else self.random.normal(size=shape)
        array = np.asarray(numbers).astype(dtype)
        if not unknown and self.chance(0.3):
            data = array.tobytes().hex()
            return self.add(f'arith.constant dense<"0x{data}"> : RESULT', array)
        self.arguments.append(Tensor(f"%a{len(self.arguments)}", array, tuple(unknown)))
        return self.arguments[-1]

    def empty(self, array, sizes=None):
        """`sizes` has a tensor and one of its dimensions for each dynamic one."""
        sizes = dict(sorted((sizes or {}).items()))
        given = ", ".join(self.size(*each) for each in sizes.values())
        return self.add(f"tensor.empty({given}) : RESULT", array, sizes)

    def filled(self, number, array, sizes=None):
        blank = self.empty(array, sizes)
        value = f"{self.scalar(number, blank.element)} : {blank.element}"
        text = f"linalg.fill ins({value}) outs({blank.typed}) -> RESULT"
        return self.add(text, np.full_like(array, number), blank.unknown)

    def generic(self, ins, out, body, array, reduced=()):
        """Each operand is a tensor and the results of its map. The body yields %r."""
        operands = [*ins, out]
        loops = 1 + max([-1, *(x for _, walk in operands for x in walk if isinstance(x, int))])
        maps = ", ".join(affine(loops, walk) for _, walk in operands)
        kinds = ", ".join('"reduction"' if at in reduced else '"parallel"' for at in range(loops))
        names, types = (", ".join(getattr(x, key) for x, _ in ins) for key in ("name", "type"))
        arguments = ", ".join(f"%x{at}: {x.element}" for at, (x, _) in enumerate(operands))
        text = (
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"
            f" {f'ins({names} : {types})' * bool(ins)} outs({out[0].typed})"
            f" {{\n^bb0({arguments}):\n{body}\nlinalg.yield %r : {out[0].element}\n}} -> RESULT"
        )
        return self.add(text, array, out[0].unknown)

    def function(self, name, results):
        parameters = ", ".join(f"{each.name}: {each.type}" for each in self.arguments)
        names, types = (", ".join(getattr(x, key) for x in results) for key in ("name", "type"))
        body = "\n".join([*self.lines, f"return {names} : {types}"])
        return f"func.func @{name}({parameters}) -> ({types}) {{\n{body}\n}}\n"
