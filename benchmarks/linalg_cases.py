"""The cases of the `linalg` benchmark: a function `@f` on memrefs, and the same work in torch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

LOWEST = "0xFF800000"  # Minus infinity.
RESNET_F32, RESNET_F16 = "resnet_f32", "resnet_f16"
# The key, channels, filters, window, stride, and the side of the output.
RESNET = (
    ("conv7x7_stem", 3, 64, 7, 2, 112),
    ("conv3x3_56", 64, 64, 3, 1, 56),
    ("conv3x3_28", 128, 128, 3, 1, 28),
    ("conv3x3_14", 256, 256, 3, 1, 14),
    ("conv3x3_7", 512, 512, 3, 1, 7),
    ("conv3x3_stride2", 128, 128, 3, 2, 28),
    ("conv1x1_56", 64, 256, 1, 1, 56),
    ("conv1x1_14", 1024, 256, 1, 1, 14),
)
# The cases in the chart.
MAIN = (
    "matmul matmul_odd matmul_f16 matmul_bf16 matmul_i8 batch_matmul matmul_tall matmul_deep"
    " conv3x3_56 conv3x3_56_f16_nhwc depthwise max_pool matvec row_sums column_sums total"
    " argmax softmax layer_norm transpose"
).split()


class Buffer(NamedTuple):
    shape: tuple[int, ...]
    dtype: str = "f32"
    fixed: tuple[int, ...] = ()  # The axes whose size stays in the type when the others are `?`.

    def sizes(self, dynamic: bool) -> list[str]:
        axes = enumerate(self.shape)
        return ["?" if dynamic and at not in self.fixed else str(size) for at, size in axes]

    def type(self, dynamic: bool = False) -> str:
        return f"memref<{'x'.join([*self.sizes(dynamic), self.dtype])}>"


class Writer:
    """The body of a function. The buffer `x` is `%X`, and its element in a region is `%x`."""

    def __init__(self, buffers: dict[str, Buffer], dynamic: bool) -> None:
        self.buffers, self.dynamic = dict(buffers), dynamic
        self.lines: list[str] = []
        self.frees: list[str] = []

    def type(self, name: str) -> str:
        return self.buffers[name].type(self.dynamic)

    def typed(self, names: str) -> str:
        values = ", ".join(f"%{name.upper()}" for name in names.split())
        return f"{values} : {', '.join(map(self.type, names.split()))}"

    def constant(self, value: object, dtype: str) -> str:
        name = f"%c{len(self.lines)}"
        self.lines.append(f"{name} = arith.constant {value} : {dtype}")
        return name

    def dim(self, of: str, axis: int) -> str:
        name, at = f"%n{len(self.lines)}", self.constant(axis, "index")
        self.lines.append(f"{name} = memref.dim %{of.upper()}, {at} : {self.type(of)}")
        return name

    def temporary(self, name: str, like: str, rank: int | None = None) -> None:
        """An f32 buffer with the first sizes of another."""
        model = self.buffers[like]
        made = self.buffers[name] = Buffer(model.shape[:rank], "f32", model.fixed)
        sizes = [self.dim(like, at) for at, x in enumerate(made.sizes(self.dynamic)) if x == "?"]
        self.lines.append(f"%{name.upper()} = memref.alloc({', '.join(sizes)}) : {self.type(name)}")
        self.frees.append(f"memref.dealloc {self.typed(name)}")

    def fill(self, name: str, value: str = "") -> None:
        dtype = self.buffers[name].dtype
        scalar = self.constant(value or ("0" if dtype[0] == "i" else "0.0"), dtype)
        self.lines.append(f"linalg.fill ins({scalar} : {dtype}) outs({self.typed(name)})")

    def op(self, head: str, ins: str, outs: str, tail: str = "") -> None:
        operands = f"ins({self.typed(ins)}) outs({self.typed(outs)})"
        self.lines.append(f"linalg.{head} {operands} {tail}".rstrip())

    def generic(self, spec: str, ins: str, outs: str, *body: str) -> None:
        """`spec` is as for einsum, and the last line of `body` is what to yield."""
        kinds = [f'"{"parallel" if x in spec.split(">")[1] else "reduction"}"' for x in _axes(spec)]
        head = f"generic {{{_maps(spec)}, iterator_types = [{', '.join(kinds)}]}}"
        elements = ", ".join(f"%{x}: {self.buffers[x].dtype}" for x in f"{ins} {outs}".split())
        lines = "\n    ".join([f"^bb0({elements}):", *body[:-1], f"linalg.yield {body[-1]}"])
        self.op(head, ins, outs, f"{{\n  {lines}\n  }}")

    def contraction(self, head: str, ins: str = "x w") -> None:
        """Into `out`. As in torch, a narrow float is summed in f32 and rounded once."""
        out = self.buffers["out"]
        sums = "sums" if out.dtype in ("f16", "bf16") else "out"
        if sums != "out":
            self.temporary(sums, "out")
        self.fill(sums)
        self.op(head, ins, sums)
        if sums != "out":
            axes = "ijklm"[: len(out.shape)]
            rounded = f"%r = arith.truncf %sums : f32 to {out.dtype}", f"%r : {out.dtype}"
            self.generic(f"{axes}->{axes}", sums, "out", *rounded)


def _axes(spec: str) -> list[str]:
    return sorted(set(filter(str.isalpha, spec)))


def _maps(spec: str) -> str:
    axes, operands = ", ".join(_axes(spec)), spec.replace("->", ",").split(",")
    maps = ", ".join(f"affine_map<({axes}) -> ({', '.join(each)})>" for each in operands)
    return f"indexing_maps = [{maps}]"


class Case(NamedTuple):
    key: str
    label: str
    group: str
    inputs: dict[str, Buffer]
    outputs: dict[str, Buffer]
    write: Callable[[Writer], None]
    # `peer(torch, *arguments)` makes any views, and gives a call that returns torch's results.
    peer: Callable[..., Callable[[], Any]]

    @property
    def arguments(self) -> list[Buffer]:
        return [*self.inputs.values(), *self.outputs.values()]

    def text(self, dynamic: bool = False) -> str:
        writer = Writer(self.inputs | self.outputs, dynamic)
        parameters = ", ".join(f"%{name.upper()}: {writer.type(name)}" for name in writer.buffers)
        self.write(writer)
        body = "\n  ".join([*writer.lines, *writer.frees, "return"])
        return f"func.func @f({parameters}) {{\n  {body}\n}}\n"


def _by(*sizes: int) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, sizes))


def _out(*shape: int, dtype: str = "f32") -> dict[str, Buffer]:
    return {"out": Buffer(shape, dtype)}


def product(key: str, m: int, n: int, k: int, dtype="f32", batch=0, transposed=False) -> Case:
    first = (batch,) if batch else ()
    head = f"matmul {_maps('ik,jk->ij')}" if transposed else "batch_" * bool(batch) + "matmul"
    label = f"{f'{batch} of ' * bool(batch)}{_by(m, n, k)}, {dtype}{', B transposed' * transposed}"
    right = (n, k) if transposed else (k, n)
    inputs = {"x": Buffer((*first, m, k), dtype), "w": Buffer((*first, *right), dtype)}

    def peer(torch, x, w, out):
        multiply = torch._int_mm if dtype == "i8" else torch.bmm if batch else torch.mm
        return partial(multiply, x, w.T if transposed else w, out=out)

    outputs = _out(*first, m, n, dtype="i32" if dtype == "i8" else dtype)
    return Case(key, label, "products", inputs, outputs, lambda f: f.contraction(head), peer)


def dense_layer(key: str, side: int) -> Case:
    def write(f: Writer) -> None:
        f.contraction("matmul")
        relu = f"%r = arith.maximumf %s, {f.constant('0.0', 'f32')} : f32"
        f.generic("j->ij", "bias", "out", "%s = arith.addf %out, %bias : f32", relu, "%r : f32")

    def peer(torch, x, w, bias, out):
        return lambda: torch.addmm(bias, x, w, out=out).relu_()

    plain = product(key, side, side, side)
    return plain._replace(inputs=plain.inputs | {"bias": Buffer((side,))}, write=write, peer=peer)


def with_vector(op: str, side: int) -> Case:
    operands = Buffer((side, side)), Buffer((side,))
    inputs = dict(zip("xw", operands if op == "matvec" else operands[::-1], strict=True))

    def peer(torch, x, w, out):
        return partial(torch.mv, *((x, w) if op == "matvec" else (w.T, x)), out=out)

    write = partial(Writer.contraction, head=op)
    return Case(op, _by(side, side), "reductions", inputs, _out(side), write, peer)


def _image(layout: str, batch: int, channels: int, side: int, dtype="f32", groups=1) -> Buffer:
    sizes = {"n": batch, "g": groups, "c": channels // groups, "h": side, "w": side}
    fixed = tuple(at for at, axis in enumerate(layout) if axis in "gc")
    return Buffer(tuple(sizes[axis] for axis in layout), dtype, fixed)


def _filter(*shape: int, dtype: str = "f32") -> Buffer:
    return Buffer(shape, dtype, tuple(range(len(shape))))


def _steps(stride: int, dilation: int = 1) -> str:
    pair = "dense<{}> : tensor<2xi64>".format
    return f"{{strides = {pair(stride)}, dilations = {pair(dilation)}}}"


def convolution(
    key: str,
    batch: int,
    channels: int,
    filters: int,
    window: int,
    stride: int,
    side: int,
    dtype: str = "f32",
    layouts: str = "nchw_fchw",
    groups: int = 1,
    dilation: int = 1,
    group: str = "convolutions",
) -> Case:
    """`layouts` is as in the op's name. The input is padded already."""
    layout, filter_layout = layouts.split("_")
    sizes = {"g": groups, "f": filters // groups, "c": channels // groups, "h": window, "w": window}
    is_depthwise = "f" not in filter_layout
    if is_depthwise:
        sizes["c"] = channels
    padded = side * stride + (window - 1) * dilation
    inputs = {
        "x": _image(layout, batch, channels, padded, dtype, groups if "g" in layout else 1),
        "w": _filter(*(sizes[axis] for axis in filter_layout), dtype=dtype),
    }
    outputs = {"out": _image(layout, batch, filters, side, dtype, groups if "g" in layout else 1)}
    head = f"{'depthwise_' * is_depthwise}conv_2d_{layouts} {_steps(stride, dilation)}"

    def peer(torch, x, w, out):
        if is_depthwise:
            w = (w.permute(2, 0, 1) if layout == "nhwc" else w).unsqueeze(1).contiguous()
        elif layout == "nhwc":
            w = w.permute(0, 3, 1, 2)
        x = x.permute(0, 3, 1, 2) if layout == "nhwc" else x.flatten(1, -3)
        call = partial(torch.conv2d, x, w.flatten(0, -4), None, stride, 0, dilation, groups)
        return (lambda: call().permute(0, 2, 3, 1)) if layout == "nhwc" else call

    label = f"{_by(batch, channels, padded, padded)} to {_by(filters, side, side)}, {dtype}"
    return Case(key, label, group, inputs, outputs, lambda f: f.contraction(head), peer)


def max_pool(key: str, batch: int, channels: int, side: int) -> Case:
    def write(f: Writer) -> None:
        f.fill("out", LOWEST)
        f.op(f"pooling_nchw_max {_steps(2)}", "x window", "out")

    def peer(torch, x, window, out):
        return partial(torch.max_pool2d, x, 3, 2)

    x, out = (_image("nchw", batch, channels, each) for each in (2 * side + 2, side))
    label, inputs = f"{_by(*x.shape)}, window 3, stride 2", {"x": x, "window": _filter(3, 3)}
    return Case(key, label, "convolutions", inputs, {"out": out}, write, peer)


def _on_rows(key: str, shape: tuple[int, int], outputs, write, peer, **others: Buffer) -> Case:
    inputs = {"x": Buffer(shape), **others}
    return Case(key, _by(*shape), "reductions", inputs, outputs, write, peer)


def sums(key: str, shape: tuple[int, int], *axes: int) -> Case:
    def write(f: Writer) -> None:
        f.fill("out")
        f.op("reduce { arith.addf }", "x", "out", f"dimensions = {list(axes)}")

    outputs = _out(*(size for at, size in enumerate(shape) if at not in axes))
    return _on_rows(key, shape, outputs, write, lambda t, x, out: partial(t.sum, x, axes, out=out))


def argmax(key: str, shape: tuple[int, int]) -> Case:
    """As torch-mlir writes it."""

    def write(f: Writer) -> None:
        f.fill("best", LOWEST)
        f.fill("place")
        body = (
            "%at = linalg.index 1 : index",
            "%here = arith.index_cast %at : index to i64",
            "%larger = arith.maximumf %x, %best : f32",
            "%wins = arith.cmpf ogt, %x, %best : f32",
            "%winner = arith.select %wins, %here, %place : i64",
        )
        f.generic("ij->i,i", "x", "best place", *body, "%larger, %winner : f32, i64")

    outputs = {"best": Buffer(shape[:1]), "place": Buffer(shape[:1], "i64")}
    return _on_rows(key, shape, outputs, write, lambda t, x, *out: partial(t.max, x, 1, out=out))


def softmax(key: str, shape: tuple[int, int]) -> Case:
    def peer(torch, x, out):
        return partial(torch.softmax, x, 1, out=out)

    write = partial(Writer.op, head="softmax dimension(1)", ins="x", outs="out")
    return _on_rows(key, shape, _out(*shape), write, peer)


def layer_norm(key: str, shape: tuple[int, int]) -> Case:
    def write(f: Writer) -> None:
        f.lines.append(f"%length = arith.index_cast {f.dim('x', 1)} : index to i32")
        f.lines.append("%count = arith.sitofp %length : i32 to f32")
        for name in ("total", "mean", "squares", "scale"):
            f.temporary(name, "x", 1)

        def step(spec: str, ins: str, out: str, *body: str) -> None:
            f.generic(spec, ins, out, *(f"{line} : f32" for line in (*body, "%r")))

        centred = "%d = arith.subf %x, %mean"
        f.fill("total")
        step("ij->i", "x", "total", "%r = arith.addf %x, %total")
        step("i->i", "total", "mean", "%r = arith.divf %total, %count")
        f.fill("squares")
        squared = "%s = arith.mulf %d, %d", "%r = arith.addf %s, %squares"
        step("ij,i->i", "x mean", "squares", centred, *squared)
        shifted = f"%s = arith.addf %v, {f.constant('1.0e-5', 'f32')}", "%r = math.rsqrt %s"
        step("i->i", "squares", "scale", "%v = arith.divf %squares, %count", *shifted)
        scaled = "%s = arith.mulf %d, %scale", "%t = arith.mulf %s, %w", "%r = arith.addf %t, %bias"
        step("ij,i,i,j,j->ij", "x mean scale w bias", "out", centred, *scaled)

    def peer(torch, x, w, bias, out):
        return partial(torch.layer_norm, x, shape[1:], w, bias)

    row = Buffer(shape[1:])
    return _on_rows(key, shape, _out(*shape), write, peer, w=row, bias=row)


def add(key: str, side: int, broadcasts: bool = False) -> Case:
    def write(f: Writer) -> None:
        if broadcasts:
            f.generic("ij,j->ij", "x y", "out", "%r = arith.addf %x, %y : f32", "%r : f32")
        else:
            f.op("add", "x y", "out")

    def peer(torch, x, y, out):
        return partial(torch.add, x, y, out=out)

    inputs = {"x": Buffer((side, side)), "y": Buffer((side,) if broadcasts else (side, side))}
    return Case(key, _by(side, side), "copies", inputs, _out(side, side), write, peer)


def strided_copy(key: str, side: int) -> Case:
    def write(f: Writer) -> None:
        sizes = ", ".join(f.dim("out", at) if f.dynamic else str(side // 2) for at in (0, 1))
        view = f"{f.type('out')[:-1]}, strided<[{'?' if f.dynamic else 2 * side}, 2]>>"
        f.lines.append(f"%V = memref.subview %X[0, 0] [{sizes}] [2, 2] : {f.type('x')} to {view}")
        f.lines.append(f"memref.copy %V, %OUT : {view} to {f.type('out')}")

    def peer(torch, x, out):
        return partial(out.copy_, x[::2, ::2])

    label, inputs = f"every other row and column of {_by(side, side)}", {"x": Buffer((side, side))}
    return Case(key, label, "copies", inputs, _out(side // 2, side // 2), write, peer)


def transpose(key: str, shape: tuple[int, ...], order: tuple[int, ...], dtype="f32") -> Case:
    def write(f: Writer) -> None:
        f.op("transpose", "x", "out", f"permutation = {list(order)}")

    def peer(torch, x, out):
        return partial(out.copy_, x.permute(order))

    inputs, outputs = {"x": Buffer(shape, dtype)}, _out(*(shape[at] for at in order), dtype=dtype)
    return Case(key, f"{_by(*shape)}, {dtype}", "copies", inputs, outputs, write, peer)


def _products(on_gpu: bool) -> Iterator[Case]:
    """Sizes are rows, columns and depth."""
    cut = 1 if on_gpu else 4
    side, odd, short, long = 4096 // cut, 4007 // cut, 512 // cut, 32768 // cut
    for dtype in ("f32", "f16") if on_gpu else ("f32",):
        end = "" if dtype == "f32" else f"_{dtype}"
        yield product(f"matmul{end}", side, side, side, dtype)
        yield product(f"matmul_odd{end}", odd, odd, odd, dtype)
        yield product(f"matmul_bt{end}", side, side, side, dtype, transposed=True)
        yield product(f"batch_matmul{end}", short, short, 64, dtype, batch=32)
        yield product(f"matmul_small{end}", *[256 // cut] * 3, dtype)
        yield product(f"matmul_deep{end}", 128, 128, 2 * long, dtype)
        yield product(f"matmul_16_rows{end}", 16, side, side, dtype)
    if not on_gpu:
        yield product("matmul_f16", side, side, side, "f16")
    yield product("matmul_bf16", side, side, side, "bf16")
    yield product("matmul_i8", side, side, side, "i8")
    yield product("matmul_bt_i8", side, side, side, "i8", transposed=True)
    yield product("matmul_tall", long, 64, short)
    yield product("matmul_wide", 64, long, short)
    yield dense_layer("matmul_bias_relu", side)


def _convolutions(on_gpu: bool) -> Iterator[Case]:
    batch = 32 if on_gpu else 4
    for key, *sizes in RESNET:
        yield convolution(key, batch, *sizes, group=RESNET_F32)
    for end, layouts in (("f16", "nchw_fchw"), ("f16_nhwc", "nhwc_fhwc")) if on_gpu else ():
        for key, *sizes in RESNET:
            yield convolution(f"{key}_{end}", batch, *sizes, "f16", layouts, group=RESNET_F16)
    sizes = batch, 128, 128, 3, 1
    yield convolution("conv_grouped", *sizes, 56, layouts="ngchw_gfchw", groups=32)
    yield convolution("conv_dilated", *sizes, 28, dilation=2)
    yield convolution("depthwise", *sizes, 56, layouts="nchw_chw", groups=128)
    yield convolution("depthwise_nhwc", *sizes, 56, layouts="nhwc_hwc", groups=128)
    yield max_pool("max_pool", batch, 64, 56)


def _memory_bound(on_gpu: bool) -> Iterator[Case]:
    side = 8192 if on_gpu else 2048
    square = side, side

    def rows_of(length: int) -> tuple[int, int]:
        return side * side // length, length

    yield with_vector("matvec", side)
    yield with_vector("vecmat", side)
    yield sums("row_sums", square, 1)
    yield sums("row_sums_short", rows_of(64), 1)
    yield sums("column_sums", square, 0)
    yield sums("total", square, 0, 1)
    yield argmax("argmax", square)
    yield softmax("softmax", square)
    yield softmax("softmax_short", rows_of(128))
    yield softmax("softmax_odd", rows_of(1001))
    yield layer_norm("layer_norm", rows_of(1024))
    yield layer_norm("layer_norm_long", rows_of(8192))
    yield add("add", side)
    yield add("add_broadcast", side, broadcasts=True)
    yield strided_copy("strided_copy", side)
    yield transpose("transpose", square, (1, 0))
    if on_gpu:
        yield transpose("transpose_f16", square, (1, 0), "f16")
    yield transpose("nchw_to_nhwc", (32 if on_gpu else 4, 256, 56, 56), (0, 2, 3, 1))


def cases(on_gpu: bool) -> dict[str, Case]:
    """By key. On the CPU, the long sides are a quarter of the GPU's."""
    every = (*_products(on_gpu), *_convolutions(on_gpu), *_memory_bound(on_gpu))
    return {case.key: case for case in every}
