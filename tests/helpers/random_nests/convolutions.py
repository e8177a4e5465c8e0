"""Convolutions and pooling."""

from math import prod

from helpers.random_nests import scalars as s
from helpers.random_nests.contractions import accumulate, factor, multiply, types
from helpers.random_nests.nest import Nest
from helpers.random_nests.sizes import extents, large_side

# Image, filter and output. A window of y by x slides over H and W; g is in all groups' operands.
_DENSE = {
    "conv_2d_nchw_fchw": "ncHW fcyx nfhw",
    "conv_2d_nhwc_hwcf": "nHWc yxcf nhwf",
    "conv_2d_nhwc_fhwc": "nHWc fyxc nhwf",
}
_OTHERS = {
    "conv_1d_nwc_wcf": "nWc xcf nwf",
    "conv_1d_ncw_fcw": "ncW fcx nfw",
    "conv_2d_ngchw_gfchw": "ngcHW gfcyx ngfhw",
    "conv_2d_ngchw_fgchw": "ngcHW fgcyx ngfhw",
    "conv_2d_nhwgc_gfhwc": "nHWgc gfyxc nhwgf",
    "depthwise_conv_1d_nwc_wc": "nWg xg nwg",
    "depthwise_conv_2d_nhwc_hwc": "nHWg yxg nhwg",
    "depthwise_conv_2d_nchw_chw": "ngHW gyx nghw",
    "depthwise_conv_2d_nhwc_hwcm": "nHWg yxgf nhwgf",
}
_POOLING = {
    **{f"pooling_nhwc_{op}": "nHWg yx nhwg" for op in ("sum", "max", "min")},
    **{f"pooling_nchw_{op}": "ngHW yx nghw" for op in ("sum", "max")},
    "pooling_nwc_max": "nWg x nwg",
    "pooling_ncw_sum": "ngW x ngw",
}
_WINDOWS = {"H": "hy", "W": "wx"}


def _extents(p, letters):
    rng = p.rng
    side = rng.choice([1, 1, 2, 3, 3, 3, 5, 7])
    found = {x: side if p.chance(0.8) else rng.randint(1, 4) for x in letters if x in "yx"}
    found["n"] = rng.choice([1, 1, 2, 3])
    if "g" in letters and "f" in letters:
        found["g"] = rng.randint(1, 4)
    rest = [x for x in letters if x not in found]
    while p.is_large:
        found |= {x: rng.randint(1, 40) if x in "hw" else large_side(rng, 256) for x in rest}
        if prod(found.values()) <= 4e8 and prod(n for x, n in found.items() if x != "f") <= 4e6:
            return found
    return found | dict(
        zip(rest, extents(rng, len(rest), p.work // prod(found.values())), strict=True)
    )


def _image(p, element, shape, spec, data, padding):
    """An argument, or a smaller one with a border around it. `data` takes a shape."""
    pads = [int(x in _WINDOWS and size > 2) for x, size in zip(spec, shape, strict=True)]
    if not any(pads) or p.chance(0.7):
        return p.argument(element, shape, data(shape))
    shape = [p.size(size - 2) if pad else size for size, pad in zip(shape, pads, strict=True)]
    return p.padded(p.argument(element, shape, data(shape)), pads, padding)


def convolution(p):
    table = p.rng.choices([_DENSE, _OTHERS, _POOLING], [12 if p.is_large else 4, 4, 2])[0]
    name = p.rng.choice(list(table))
    spec = table[name].split()
    letters = list(dict.fromkeys(spec[2] + spec[1]))
    found = _extents(p, letters)
    reduced = [at for at, x in enumerate(letters) if x not in spec[2]]
    nest = Nest(p, [p.size(found[x]) for x in letters], reduced)
    index = {x: f"d{at}" for at, x in enumerate(letters)}
    strides, dilations = [], []
    for x in filter(_WINDOWS.get, spec[0]):
        strides.append(p.rng.choice([1, 1, 1, 2, 2, 3]))
        dilations.append(p.rng.choice([1, 1, 1, 1, 2, 3]))
        outer, inner = (index[letter] for letter in _WINDOWS[x])
        index[x] = f"{outer} * {strides[-1]} + {inner} * {dilations[-1]}"
    maps = [[index[x] for x in operand] for operand in spec]
    steps = ", ".join(
        f"{key} = dense<{value}> : tensor<{len(value)}xi64>"
        for key, value in (("strides", strides), ("dilations", dilations))
    )
    named = f"{name} {{{steps}}}" if p.chance(0.7) else None
    element, total = types(p)
    shape, window = nest.shape(maps[0]), nest.shape(maps[1])
    shape = [
        p.size(size + 1) if x in _WINDOWS and p.chance(0.2) else size
        for x, size in zip(spec[0], shape, strict=True)
    ]
    if table is not _POOLING:
        image = _image(
            p, element, shape, spec[0], lambda x: factor(p, nest, element, total, x, 0), 0
        )
        filters = p.argument(element, window, factor(p, nest, element, total, window, True))
        multiply(p, nest, [image, filters], maps, total, named)
        return
    stem = name[-3:].replace("sum", "add")
    op, start = s.by_kind(total, stem), {"add": 0, "max": -125, "min": 125}[stem]

    def data(shape):
        return p.data(element, shape, 2 if stem == "add" else 120)

    x = nest.read(_image(p, element, shape, spec[0], data, start), maps[0])
    nest.read(p.argument(element, window), maps[1])
    accumulate(
        p, nest, total, maps[2], lambda: nest.fold((op, s.cast(x, total)), named=named), start
    )
