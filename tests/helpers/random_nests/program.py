"""A function as it is being written, with the arrays that model what it has computed so far."""

from dataclasses import dataclass, field
from math import prod

import ml_dtypes
import numpy as np

from helpers.random_nests import memory, sizes
from helpers.random_nests.scalars import DTYPES, EXACT, constant

WORK = {"small": 12_000, "normal": 2_000_000, "large": 2_000_000}


@dataclass(eq=False)
class Array:
    """A tensor is updated like a memref: it takes the name of the op's result."""

    name: str
    element: str
    shape: list
    type: str
    model: np.ndarray
    known: list = field(default_factory=list)  # The sizes in the type; None is dynamic.
    storage: memory.Storage | None = None
    tolerance: tuple | None = None


def _spelt(numbers):
    return ["?" if x is None else str(int(x)) for x in numbers]


def _product(*factors):
    return 0 if 0 in factors else None if None in factors else prod(factors)


class Program:
    def __init__(self, rng, scale, on_tensors):
        self.rng, self.numbers = rng, np.random.default_rng(rng.getrandbits(32))
        self.work, self.is_large, self.on_tensors = WORK[scale], scale == "large", on_tensors
        self.dialect = "tensor" if on_tensors else "memref"
        self.dynamic_share = rng.choice([0, 0, 0.5, 0.5, 1])
        # An axis may be static in one operand and dynamic in another. Some named ops forbid that.
        self.mixes_sizes = True
        self.view_share = rng.choice([0, 0, 0.3, 0.8])
        self.parameters, self.arguments, self.lines = [], [], []
        self.temporaries, self.results = [], []
        self.tolerance = None  # Relative and absolute, for all that is written from now on.

    def chance(self, share):
        return self.rng.random() < share

    def shuffled(self, items):
        return self.rng.sample(list(items), len(items))

    def size(self, extent):
        size = sizes.Size(extent)
        size.is_dynamic = self.chance(self.dynamic_share)
        return size

    def sizes(self, count, work=None):
        return [self.size(x) for x in sizes.extents(self.rng, count, min(work or 1e9, self.work))]

    def data(self, element, shape, most=4, density=1):
        values = self.numbers.integers(-most, most + 1, shape)
        if element == "complex<f32>":
            values = values + 1j * self.numbers.integers(-most, most + 1, shape)
        if density < 1:
            values = values * (self.numbers.random(shape) < density)
        return np.asarray(values > 0 if element == "i1" else values).astype(DTYPES[element])

    def define(self, text):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def parameter(self, type, argument):
        self.parameters.append(f"%a{len(self.arguments)}: {type}")
        self.arguments.append(argument)
        return f"%a{len(self.arguments) - 1}"

    def scalar(self, value, element):
        """A constant or a parameter, as an operand."""
        if self.chance(0.25) and element != "i1":
            name = self.parameter(element, float(value) if element in EXACT else int(value))
        else:
            name = self.define(constant(value, element).text.removeprefix("{r} = "))
        return Array(name, element, [], element, np.array(value, DTYPES[element]))

    def _type(self, element, known, strides=None, offset=0):
        layout = ""
        if strides is not None and not self.on_tensors:
            layout = f", strided<[{', '.join(_spelt(strides))}], offset: {_spelt([offset])[0]}>"
        return f"{self.dialect}<{'x'.join([*_spelt(known), element])}{layout}>"

    def _known(self, shape):
        slip = 0.15 * (self.mixes_sizes and 0 < self.dynamic_share < 1)
        return [
            None if isinstance(x, sizes.Size) and x.is_dynamic != self.chance(slip) else int(x)
            for x in shape
        ]

    def _index(self, size):
        if getattr(size, "source", None) is None:
            return self.parameter("index", int(size))
        array, dim = size.source
        at = self.define(f"arith.constant {dim} : index")
        return self.define(f"{self.dialect}.dim {array.name}, {at} : {array.type}")

    def _mixed(self, numbers, known):
        pairs = zip(numbers, known, strict=True)
        return ", ".join(self._index(x) if fixed is None else str(fixed) for x, fixed in pairs)

    def storage(self, element, place, data=None):
        """What lies around the view would spoil any result that it got into."""
        flat = self.data(element, place.length, most=100)
        if element in EXACT and self.chance(0.5):
            flat[:] = np.nan
        place.view(flat)[...] = self.data(element, place.shape) if data is None else data
        return memory.Storage(flat, flat.copy())

    def passed(self, element, storage, place, is_dense):
        known, strides, offset = self._known(place.shape), None, 0
        if not is_dense:
            share = self.rng.choice([0, 0.5, 1])
            strides = [None if self.chance(share) else x for x in place.strides]
            if place.strides[-1:] == (1,) and self.chance(0.7):
                strides[-1] = 1
            offset = self.rng.choice([None, None, 0, self.rng.randint(1, 8)])
        type = self._type(element, known, strides, offset)
        model = place.view(storage.after)
        name = self.parameter(type, (storage, place))
        model = model.copy() if self.on_tensors else model
        array = Array(name, element, list(place.shape), type, model, known, storage)
        for dim, size in enumerate(place.shape):
            if isinstance(size, sizes.Size) and size.source is None:
                size.source = array, dim
        return array

    def argument(self, element, shape, data=None, is_dense=False):
        is_dense = is_dense or not self.chance(self.view_share)
        if not is_dense and 0 < len(shape) < 4 and not self.on_tensors and self.chance(0.3):
            return self._part_of_argument(element, shape, data)
        shift = self.rng.choice([0] * 6 + [1, 2, 3, 5]) * bool(self.view_share or self.chance(0.3))
        place = memory.dense(shape, shift) if is_dense else memory.scattered(self.rng, shape)
        return self.passed(element, self.storage(element, place, data), place, is_dense)

    def _part_of_argument(self, element, shape, data):
        starts = [self.rng.choice([0, 0, 1, 3, 8]) for _ in shape]
        steps = [self.rng.choice([1, 1, 1, 1, 2]) for _ in shape]
        rooms = [
            self.size(start + max(size, 1) * step + self.rng.choice([0, 1, 8]))
            for start, size, step in zip(starts, shape, steps, strict=True)
        ]
        place = memory.dense(rooms)
        inner = place.sliced(starts, shape, steps)
        whole = self.passed(element, self.storage(element, inner, data), place, True)
        return self.subview(whole, starts, shape, steps)

    def subview(self, whole, starts, shape, steps):
        """Of a memref without a layout."""
        known = self._known(shape)
        offsets = [None if self.chance(self.dynamic_share / 2) else x for x in starts]
        outer = [_product(*whole.known[at + 1 :]) for at in range(len(shape))]
        terms = list(map(_product, offsets, outer))
        strides = list(map(_product, outer, steps))
        type = self._type(whole.element, known, strides, None if None in terms else sum(terms))
        name = self.define(
            f"memref.subview {whole.name}[{self._mixed(starts, offsets)}]"
            f" [{self._mixed(shape, known)}] {list(steps)} : {whole.type} to {type}"
        )
        cuts = (slice(a, a + n * s, s) for a, n, s in zip(starts, shape, steps, strict=True))
        model = whole.model[tuple(cuts)]
        return Array(name, whole.element, list(shape), type, model, known, whole.storage)

    def temporary(self, element, shape):
        known = self._known(shape)
        type = self._type(element, known)
        dynamic = (self._index(x) for x, fixed in zip(shape, known, strict=True) if fixed is None)
        op = "tensor.empty" if self.on_tensors else "memref.alloc"
        name = self.define(f"{op}({', '.join(dynamic)}) : {type}")
        array = Array(name, element, list(shape), type, np.zeros(shape, DTYPES[element]), known)
        self.temporaries.append(array)
        return array

    def with_unit_axis(self, array, at):
        """Of an array without a layout."""
        rank = len(array.shape)
        shape, known = ([*x[:at], 1, *x[at:]] for x in (array.shape, array.known))
        groups = [[dim + (dim >= at)] for dim in range(rank)]
        if groups:
            groups[max(at - 1, 0)] = sorted([*groups[max(at - 1, 0)], at])
        type = self._type(array.element, known)
        name = self.define(
            f"{self.dialect}.expand_shape {array.name} {groups}"
            f" output_shape [{self._mixed(shape, known)}] : {array.type} into {type}"
        )
        return Array(name, array.element, shape, type, np.expand_dims(array.model, at), known)

    def padded(self, array, pads, value):
        shape = [self.size(x + 2 * n) if n else x for x, n in zip(array.shape, pads, strict=True)]
        if not self.on_tensors:
            whole = self.fill(self.temporary(array.element, shape), value)
            self.copy(array, self.subview(whole, pads, array.shape, [1] * len(pads)))
            return whole
        known = [x if x is None else x + 2 * n for x, n in zip(array.known, pads, strict=True)]
        type, filler = self._type(array.element, known), self.scalar(value, array.element)
        indices = ", ".join(f"%i{at}: index" for at in range(len(pads)))
        name = self.define(
            f"tensor.pad {array.name} low{pads} high{pads} {{\n^bb0({indices}):\n"
            f"tensor.yield {filler.name} : {filler.type}\n}} : {array.type} to {type}"
        )
        model = np.pad(array.model, [(n, n) for n in pads], constant_values=filler.model)
        return Array(name, array.element, shape, type, model, known)

    def write(self, head, ins, outs, tail="", has_arrow=True):
        """Add a linalg op. The caller updates the models."""
        groups = (
            f"{word}({', '.join(x.name for x in xs)} : {', '.join(x.type for x in xs)})"
            for word, xs in (("ins", ins), ("outs", outs))
            if xs
        )
        text = f"linalg.{head} {' '.join(groups)} {tail}".rstrip()
        if self.on_tensors:
            for at, out in enumerate(outs):
                out.name = f"%v{len(self.lines)}_{at}"
                if out.storage and out not in self.results:
                    self.results.append(out)
            arrow = f" -> ({', '.join(x.type for x in outs)})" if has_arrow else ""
            if len(outs) == 1:
                arrow = arrow.replace("(", "").replace(")", "")
            text = f"{', '.join(x.name for x in outs)} = {text}{arrow}"
        self.lines.append(text)
        for out in outs:
            if self.tolerance and out.storage and out.element in EXACT:
                facts, (relative, absolute) = ml_dtypes.finfo(out.model.dtype), self.tolerance
                holder = out if self.on_tensors else out.storage
                least = float(facts.smallest_normal)
                holder.tolerance = relative + 2 * float(facts.eps), absolute + least

    def fill(self, out, value):
        filler = self.scalar(value, out.element)
        self.write("fill", [filler], [out])
        out.model[...] = filler.model
        return out

    def copy(self, source, out):
        if self.on_tensors or self.chance(0.5):
            self.write("copy", [source], [out])
        else:
            self.lines.append(
                f"memref.copy {source.name}, {out.name} : {source.type} to {out.type}"
            )
        out.model[...] = source.model

    def text(self):
        types, names = (
            ", ".join(getattr(x, key) for x in self.results) for key in ("type", "name")
        )
        frees = [f"memref.dealloc {x.name} : {x.type}" for x in self.temporaries]
        body = [
            *self.lines,
            *frees * (not self.on_tensors),
            f"return {names}{types and ' : '}{types}",
        ]
        lines = "\n".join(body).replace("\n", "\n  ")
        return f"func.func @f({', '.join(self.parameters)}) -> ({types}) {{\n  {lines}\n}}\n"

    def fault(self, function):
        """Call the compiled function on fresh memory, and say what it got wrong, if anything."""
        places = [x for x in self.arguments if isinstance(x, tuple)]
        flats = {storage: memory.copy_of(storage.before) for storage, _ in places}
        given = [x[1].view(flats[x[0]]) if isinstance(x, tuple) else x for x in self.arguments]
        results = function(*given)
        results = [results] if len(self.results) == 1 else results or []
        for at, (result, wanted) in enumerate(zip(results, self.results, strict=True)):
            if found := memory.difference(np.asarray(result), wanted.model, wanted.tolerance):
                return f"result {at} {found}"
        for at, argument in enumerate(self.arguments):
            if isinstance(argument, tuple):
                storage, place = argument
                wanted, tolerance = place.view(storage.after), storage.tolerance
                if found := memory.difference(given[at], wanted, tolerance):
                    return f"%a{at} {found}"
                if found := memory.difference(flats[storage], storage.after, tolerance):
                    return f"the memory around %a{at} {found}"
        return ""
