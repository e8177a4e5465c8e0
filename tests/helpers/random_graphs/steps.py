"""The steps of a graph. Each takes a tensor and gives another, or None if that does not suit."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from helpers.random_graphs.graph import LARGEST, literal

_BINARY = {
    "add": ("addf", "addi", np.add),
    "sub": ("subf", "subi", np.subtract),
    "mul": ("mulf", "muli", np.multiply),
    "max": ("maximumf", "maxsi", np.maximum),
}


def _sizes(x):
    return {dim: (x, dim) for dim in x.unknown}


def _all(x):
    return list(range(x.array.ndim))


def _op(x, kind):
    return f"arith.{_BINARY[kind][x.element == 'i32']}"


def _like(g, x, array):
    is_same = array.dtype == x.array.dtype and g.chance(0.15)
    return x if is_same else g.empty(array, _sizes(x)), _all(x)


def _with_constant(g, x, kind, number):
    array = _BINARY[kind][2](x.array, x.array.dtype.type(number))
    body = f"%r = {_op(x, kind)} %x0, {g.scalar(number, x.element)} : {x.element}"
    return g.generic([(x, _all(x))], _like(g, x, array), body, array)


def clamped(g, x, most=4):
    if np.abs(x.array).max() <= most:
        return x
    x = _with_constant(g, _with_constant(g, x, "max", -most), "mul", -1)
    return _with_constant(g, x, "max", -most)


def constant_op(g, x):
    number = g.pick([-2, 1, 2, 3]) if g.is_exact or x.element == "i32" else g.pick([0.3, -1.7])
    return _with_constant(g, clamped(g, x, 40), g.pick(list(_BINARY)), number)


def _partner(g, x):
    """A tensor that can be broadcast to this one, and its map."""
    alike = [y for y in g.tensors if (y.shape, y.element) == (x.shape, x.element)]
    if g.chance(0.6):
        return g.pick([*alike, x]), _all(x)
    kept = [dim for dim in g.random.permutation(x.array.ndim).tolist() if g.chance(0.6)]
    unknown = [at for at, dim in enumerate(kept) if dim in x.unknown]
    return g.source([x.shape[dim] for dim in kept], x.array.dtype.type, unknown), kept


def _spread(y, walk, rank):
    array = y.array.transpose(np.argsort(walk)) if walk else y.array
    return np.expand_dims(array, [dim for dim in range(rank) if dim not in walk])


def binary(g, x):
    x = clamped(g, x, 40)
    (y, walk), kind = _partner(g, x), g.pick(list(_BINARY))
    y = clamped(g, y, 40)
    array = _BINARY[kind][2](x.array, _spread(y, walk, x.array.ndim))
    body = f"%r = {_op(x, kind)} %x0, %x1 : {x.element}"
    return g.generic([(x, _all(x)), (y, walk)], _like(g, x, array), body, array)


def cast(g, x):
    x = clamped(g, x, LARGEST)
    dtype, op = {
        "f16": (np.float32, "extf"),
        "i32": (np.float32, "sitofp"),
        "f32": g.pick([(np.float16, "truncf"), (np.int32, "fptosi")]),
    }[x.element]
    out = g.empty(array := x.array.astype(dtype), _sizes(x))
    body = f"%r = arith.{op} %x0 : {x.element} to {out.element}"
    return g.generic([(x, _all(x))], (out, _all(x)), body, array)


def add_index(g, x):
    if not x.shape or x.element == "f16":
        return None
    x, dim = clamped(g, x, 40), g.pick(_all(x))
    counts = np.indices(x.shape)[dim].astype(x.array.dtype)
    body = f"%i = linalg.index {dim} : index\n%n = arith.index_cast %i : index to i32\n"
    body += "%m = arith.sitofp %n : i32 to f32\n" * (x.element == "f32")
    body += f"%r = {_op(x, 'add')} %x0, %{'m' if x.element == 'f32' else 'n'} : {x.element}"
    return g.generic([(x, _all(x))], _like(g, x, x.array), body, x.array + counts)


def transpose(g, x):
    order = g.random.permutation(x.array.ndim).tolist()
    array = x.array.transpose(order)
    out = g.empty(array, {at: (x, dim) for at, dim in enumerate(order) if dim in x.unknown})
    text = f"linalg.transpose ins({x.typed}) outs({out.typed}) permutation = {order}"
    return g.add(text, array, out.unknown) if order else None


def broadcast(g, x):
    dim = g.random.integers(x.array.ndim + 1)
    array = np.repeat(np.expand_dims(x.array, dim), g.pick([1, 2, 3]), dim)
    out = g.empty(array, {at + (at >= dim): (x, at) for at in x.unknown})
    text = f"linalg.broadcast ins({x.typed}) outs({out.typed}) dimensions = [{dim}]"
    return g.add(text, array, out.unknown)


def _groups(rank, dim):
    return [[at + (at > dim)] + [at + 1] * (at == dim) for at in range(rank)]


def expand(g, x):
    if not 0 < x.array.ndim < 5:
        return None
    dim = g.pick(_all(x))
    inner = g.pick([n for n in range(1, x.shape[dim] + 1) if not x.shape[dim] % n])
    shape = [*x.shape[:dim], x.shape[dim] // inner, inner, *x.shape[dim + 1 :]]
    sizes = {at + (at > dim): g.size(x, at) for at in x.unknown}
    if dim in sizes:
        step = g.line(f"arith.constant {inner} : index")
        sizes[dim] = g.line(f"arith.divui {sizes[dim]}, {step} : index")
    given = ", ".join(sizes.get(at, str(n)) for at, n in enumerate(shape))
    text = f"tensor.expand_shape {x.name} {_groups(x.array.ndim, dim)} output_shape [{given}]"
    return g.add(f"{text} : {x.type} into RESULT", x.array.reshape(shape), sizes)


def collapse(g, x):
    if x.array.ndim < 2:
        return None
    dim = g.pick(_all(x)[:-1])
    array = x.array.reshape(*x.shape[:dim], -1, *x.shape[dim + 2 :])
    text = f"tensor.collapse_shape {x.name} {_groups(array.ndim, dim)} : {x.type} into RESULT"
    return g.add(text, array, {at - (at > dim) for at in x.unknown})


def take_slice(g, x):
    parts, sizes = [], []
    for dim, length in enumerate(x.shape):
        is_whole = dim in x.unknown or g.chance(0.5)
        start, step = (
            (0, 1) if is_whole else (g.pick([0, g.pick(range(length))]), g.pick([1, 1, 2]))
        )
        parts.append(range(start, length if is_whole else g.pick(range(start, length)) + 1, step))
        sizes.append(g.size(x, dim) if dim in x.unknown else str(len(parts[-1])))
    array = x.array[tuple(slice(each.start, each.stop, each.step) for each in parts)]
    lists = f"{[x.start for x in parts]} [{', '.join(sizes)}] {[x.step for x in parts]}"
    return g.add(f"tensor.extract_slice {x.name}{lists} : {x.type} to RESULT", array, x.unknown)


def pad(g, x, dims=None, number=None):
    dims = [dim for dim in _all(x) if g.chance(0.5)] if dims is None else dims
    is_padded = [dim in dims and dim not in x.unknown for dim in _all(x)]
    lows, highs = ([g.pick([0, 1, 1, 3]) * each for each in is_padded] for _ in range(2))
    number = g.pick([0, 0, -2]) if number is None else number
    indices = ", ".join(f"%i{dim}: index" for dim in _all(x))
    body = f"^bb0({indices}):\ntensor.yield {g.scalar(number, x.element)} : {x.element}"
    text = f"tensor.pad {x.name} low{lows} high{highs} {{\n{body}\n}} : {x.type} to RESULT"
    widths = list(zip(lows, highs, strict=True))
    return widths and g.add(text, np.pad(x.array, widths, constant_values=number), x.unknown)


def concat(g, x):
    dims = [dim for dim in _all(x) if dim not in x.unknown]
    if not dims:
        return None
    alike = [y for y in g.tensors if y.type == x.type and y.shape == x.shape]
    dim, parts = g.pick(dims), [x, *(g.pick([*alike, x]) for _ in range(g.pick([1, 1, 2])))]
    parts[0] = constant_op(g, x) if g.chance(0.5) else x
    names, types = (", ".join(getattr(each, key) for each in parts) for key in ("name", "type"))
    array = np.concatenate([each.array for each in parts], dim)
    return g.add(f"tensor.concat dim({dim}) {names} : ({types}) -> RESULT", array, x.unknown)


def reduce(g, x):
    if not x.shape:
        return None
    x, kind, dim = clamped(g, x), g.pick(["add", "max"]), g.pick([*_all(x), x.array.ndim - 1])
    keeps = g.chance(0.5)
    totals = _BINARY[kind][2].reduce(x.array, dim, x.array.dtype, keepdims=keeps, initial=-1)
    walk = ["0" if at == dim else at for at in _all(x) if keeps or at != dim]
    sizes = {at: (x, loop) for at, loop in enumerate(walk) if loop in x.unknown}
    body = f"%r = {_op(x, kind)} %x0, %x1 : {x.element}"
    start = g.filled(-1, np.asarray(totals), sizes)
    y = g.generic([(x, _all(x))], (start, walk), body, totals, [dim])
    if g.chance(0.4):
        return y
    array = x.array - (y.array if keeps else np.expand_dims(y.array, dim))
    body = f"%r = {_op(x, 'sub')} %x0, %x1 : {x.element}"
    return g.generic([(x, _all(x)), (y, walk)], _like(g, x, array), body, array)


def _sum_of_products(g, ins, walk, array, sizes, reduced):
    """It starts from zero, or from a bias."""
    x = ins[0][0]
    if g.chance(0.7) or len(walk) - 1 in sizes:
        start = g.filled(0, array, sizes)
    else:
        bias, blank = g.source(array.shape[-1:], array.dtype.type), g.empty(array, sizes)
        body = f"%r = {_op(x, 'max')} %x0, %x0 : {x.element}"
        spread = np.broadcast_to(bias.array, array.shape)
        start = g.generic([(bias, [array.ndim - 1])], (blank, _all(blank)), body, spread)
    body = (
        f"%p = {_op(x, 'mul')} %x0, %x1 : {x.element}\n%r = {_op(x, 'add')} %p, %x2 : {x.element}"
    )
    return g.generic(ins, (start, walk), body, array + start.array, reduced)


def product(g, x):
    if not x.shape or x.shape[-1] > 150:
        return None
    x, rank, dtype = clamped(g, x), x.array.ndim, x.array.dtype.type
    unknown = [0] * (rank - 1 in x.unknown)
    y = g.source((x.shape[-1], g.pick([1, 6, 16, 24, 40])), dtype, unknown)
    y = transpose(g, y) if y.shape[0] == y.shape[1] and not unknown else y
    y = constant_op(g, y) if g.chance(0.3) and x.shape[-1] < 50 else y
    array = (x.array.astype(np.int64) @ y.array.astype(np.int64)).astype(dtype)
    sizes = {dim: (x, dim) for dim in x.unknown if dim < rank - 1}
    ins = (x, [*range(rank - 1), rank]), (y, [rank, rank - 1])
    return _sum_of_products(g, ins, _all(x), array, sizes, [rank])


def window(g, x):
    """A convolution, a depthwise one or a pooling, of an image with its channels first."""
    if x.array.ndim != 4 or set(x.unknown) - {0} or x.shape[1] > 16:
        return None
    kind, step, side = (
        g.pick(["full", "full", "each", "pool"]),
        g.pick([1, 1, 2]),
        g.pick([1, 2, 3]),
    )
    x, dtype = pad(g, clamped(g, x), [2, 3], -5 * (kind == "pool")), x.array.dtype.type
    if min(x.shape[2:]) < side:
        return x
    windows = sliding_window_view(x.array, (side, side), (2, 3))[:, :, ::step, ::step]
    places, sizes = [f"d2 * {step} + d4", f"d3 * {step} + d5"], _sizes(x)
    if kind == "pool":
        array = windows.max((4, 5))
        ins = (x, [0, 1, *places]), (g.empty(np.zeros((side, side), dtype)), [4, 5])
        body = f"%r = {_op(x, 'max')} %x0, %x2 : {x.element}"
        return g.generic(ins, (g.filled(-9, array, sizes), _all(x)), body, array, [4, 5])
    is_full = kind == "full"
    w = g.source((*[g.pick([3, 8, 16])] * is_full, x.shape[1], side, side), dtype)
    formula = "nchwij,fcij->nfhw" if is_full else "nchwij,cij->nchw"
    array = np.einsum(formula, windows.astype(np.int64), w.array.astype(np.int64)).astype(dtype)
    ins = (x, [0, 6 if is_full else 1, *places]), (w, [1, *[6] * is_full, 4, 5])
    return _sum_of_products(g, ins, _all(x), array, sizes, [4, 5, 6])


def gather(g, x):
    """Rows by their numbers, with an assertion, as an embedding has."""
    if x.array.ndim != 2 or x.unknown:
        return None
    rows = g.source((g.pick([1, 5]),), np.int32)
    array = x.array[rows.array.astype(np.uint32) % x.shape[0]]
    body = f"""%count = arith.constant {literal(x.shape[0], "i32")} : i32
    %row = arith.remui %x0, %count : i32
    %fits = arith.cmpi ult, %row, %count : i32
    cf.assert %fits, "no such row"
    %i = arith.index_cast %row : i32 to index
    %j = linalg.index 1 : index
    %r = tensor.extract {x.name}[%i, %j] : {x.type}"""
    return g.generic([(rows, [0])], (g.empty(array), [0, 1]), body, array)


MOVING = transpose, broadcast, expand, expand, collapse, collapse, take_slice, pad, concat, gather
ELEMENTWISE = constant_op, binary, binary, binary, cast, add_index
SUMMING = reduce, reduce, product, product, window, window, window, window
