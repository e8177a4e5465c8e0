"""Short functions on tensors, each with what NumPy says that it gives.

In a case, `<2x?xf32>` is a tensor's type, and %c0 to %c4 are indices. It returns %r, and %s if it
has two results. Arguments are random, with 3 for each `?` and 2x3x2 for `*`; integers are 0 to 2.
"""

import re
import zlib
from typing import NamedTuple

import numpy as np

from mlirun.program.compile.elements import numpy_dtype

HEAD = """
#id = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
ml_program.global private @table(dense<[1, 2, 3]> : tensor<3xi32>) : tensor<?xi32>
ml_program.global private mutable @state(dense<0> : tensor<3xi32>) : tensor<3xi32>
ml_program.global private mutable @number(4 : i32) : i32
func.func private @twice(%t: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %is_done = arith.cmpi eq, %n, %c0 : index
  cf.cond_br %is_done, ^done, ^again
^done:
  return %t : tensor<?xf32>
^again:
  %less = arith.subi %n, %c1 : index
  %sum = arith.addf %t, %t : tensor<?xf32>
  %r = call @twice(%sum, %less) : (tensor<?xf32>, index) -> tensor<?xf32>
  return %r : tensor<?xf32>
}
"""


class Case(NamedTuple):
    name: str
    parameters: list
    text: str
    expected: object

    def arguments(self):
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return [_random(rng, type) for type in self.parameters]


CASES = {}


def _spelt(text):
    return re.sub(r"(?<![\w>])<(?=[\d?*]|[uif]+\d+>|index>)", "tensor<", text)


def _random(rng, type):
    inside = type.removeprefix("tensor<").removesuffix(">") if "tensor" in type else type
    sizes, element = re.fullmatch(r"((?:[\d?*]+x)*)(.*)", inside).groups()
    shape = [int(x) for x in sizes.replace("?", "3").replace("*", "2x3x2").split("x") if x]
    if "f" not in element:
        values = rng.integers(0, 2 if element == "i1" else 3, shape)
    else:
        values = rng.normal(size=shape) + (1j * rng.normal(size=shape) if "com" in element else 0)
    array = np.asarray(values).astype(numpy_dtype(element))
    return array if "tensor" in type else array.item()


def case(name, signature, body, expected):
    inputs, results = (x.split() for x in _spelt(signature).split("->"))
    parameters = ", ".join(f"%{x}: {type}" for x, type in zip("abcde", inputs, strict=False))
    indices = "".join(f"%c{x} = arith.constant {x} : index\n" for x in range(5))
    returned, types = ", ".join(["%r", "%s"][: len(results)]), ", ".join(results)
    text = f"func.func @{name}({parameters}) -> ({types}) {{\n{indices}{_spelt(body)}\n"
    CASES[name] = Case(name, inputs, f"{text}return {returned} : {types}\n}}\n", expected)


def program(names=None):
    return HEAD + "".join(CASES[name].text for name in names or CASES)


def changed(array, place, value):
    copy = array.copy()
    copy[place] = value
    return copy


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


# The tensor dialect

case(
    "elements",
    "<2x?xf32> f32 -> <2x?xf32> <2x2xf32>",
    """%x = tensor.extract %a[%c1, %c2] : <2x?xf32>
    %r = tensor.insert %b into %a[%c0, %c1] : <2x?xf32>
    %s = tensor.from_elements %x, %b, %b, %x : <2x2xf32>""",
    lambda a, b: (changed(a, (0, 1), b), [[a[1, 2], b], [b, a[1, 2]]]),
)
case(
    "splat_and_generate",
    "f32 -> <?x2xf32> <2x?xindex>",
    """%r = tensor.splat %a[%c3] : <?x2xf32>
    %s = tensor.generate %c4 { ^bb0(%i: index, %j: index):
      %n = arith.muli %i, %j : index
      tensor.yield %n : index
    } : <2x?xindex>""",
    lambda a: (np.full((3, 2), a), np.outer(range(2), range(4))),
)
case(
    "slices",
    "<4x?x5xi32> <2xi32> -> <?x2xi32> <4x?x5xi32>",
    """%r = tensor.extract_slice %a[%c1, 2, 1] [%c2, 1, 2] [2, 1, %c3] : <4x?x5xi32> to <?x2xi32>
    %s = tensor.insert_slice %b into %a[3, %c0, 1] [1, 2, 1] [1, 2, 1]
        : <2xi32> into <4x?x5xi32>""",
    lambda a, b: (a[1::2, 2, 1::3], changed(a, (3, slice(0, 3, 2), 1), b)),
)
case(
    "overlapping_slices",
    "<8xf32> -> <8xf32>",
    """%own = arith.negf %a : <8xf32>
    %part = tensor.extract_slice %own[0] [6] [1] : <8xf32> to <6xf32>
    %r = tensor.insert_slice %part into %own[2] [6] [1] : <6xf32> into <8xf32>""",
    lambda a: -changed(a, slice(2, 8), a[:6]),
)
case(
    "regroup",
    "<4x?x2xf32> -> <?xf32> <2x2x?x1x2xf32>",
    """%part = tensor.extract_slice %a[0, 1, 0] [4, 2, 2] [1, 1, 1] : <4x?x2xf32> to <4x2x2xf32>
    %flat = tensor.collapse_shape %part [[0, 1, 2]] : <4x2x2xf32> into <16xf32>
    %r = tensor.cast %flat : <16xf32> to <?xf32>
    %n = tensor.dim %a, %c1 : <4x?x2xf32>
    %s = tensor.expand_shape %a [[0, 1], [2, 3], [4]] output_shape [2, 2, %n, 1, 2]
        : <4x?x2xf32> into <2x2x?x1x2xf32>""",
    lambda a: (a[:, 1:].reshape(-1), a.reshape(2, 2, 3, 1, 2)),
)
case(
    "regroup_one_element",
    "<2x3xf32> -> <1x1xf32>",
    """%one = tensor.extract_slice %a[1, 2] [1, 1] [1, 1] : <2x3xf32> to <1x1xf32>
    %none = tensor.collapse_shape %one [] : <1x1xf32> into <f32>
    %r = tensor.expand_shape %none [] output_shape [1, 1] : <f32> into <1x1xf32>""",
    lambda a: a[1:, 2:],
)
case(
    "reshape",
    "<?x4xi32> -> <?x?xi32> <*xi32>",
    """%shape = tensor.from_elements %c2, %c3 : <2xindex>
    %part = tensor.extract_slice %a[0, 1] [3, 2] [1, 1] : <?x4xi32> to <3x2xi32>
    %r = tensor.reshape %part(%shape) : (<3x2xi32>, <2xindex>) -> <?x?xi32>
    %listed = arith.constant dense<[2, 1, 2, 3]> : <4xi32>
    %any = tensor.cast %listed : <4xi32> to <?xi32>
    %s = tensor.reshape %a(%any) : (<?x4xi32>, <?xi32>) -> <*xi32>""",
    lambda a: (a[:, 1:3].reshape(2, 3), a.reshape(2, 1, 2, 3)),
)
case(
    "unranked",
    "<*xf32> -> <*xf32> <?x?xf32>",
    """%rank = tensor.rank %a : <*xf32>
    %last = tensor.dim %a, %c2 : <*xf32>
    %long = arith.muli %rank, %last : index
    %shape = tensor.from_elements %long, %c2 : <2xindex>
    %r = tensor.cast %a : <*xf32> to <*xf32>
    %s = tensor.reshape %a(%shape) : (<*xf32>, <2xindex>) -> <?x?xf32>""",
    lambda a: (a, a.reshape(6, 2)),
)
case(
    "bitcast",
    "<?xf32> -> <3xui32> <?xf32>",
    """%r = tensor.bitcast %a : <?xf32> to <3xui32>
    %signed = tensor.bitcast %r : <3xui32> to <3xsi32>
    %s = tensor.bitcast %signed : <3xsi32> to <?xf32>""",
    lambda a: (a.view(np.uint32), a),
)
case(
    "pad",
    "<2x?xi32> i32 -> <5x?xi32> <?x?xi32>",
    """%r = tensor.pad %a nofold low[1, 0] high[2, 1] { ^bb0(%i: index, %j: index):
      tensor.yield %b : i32
    } : <2x?xi32> to <5x?xi32>
    %less = arith.constant -1 : index
    %s = tensor.pad %a low[%c1, %less] high[0, %c1] { ^bb0(%i: index, %j: index):
      %n = arith.index_cast %j : index to i32
      tensor.yield %n : i32
    } : <2x?xi32> to <?x?xi32>""",
    lambda a, b: (
        np.pad(a, [(1, 2), (0, 1)], constant_values=b),
        changed(np.tile(np.arange(3), (3, 1)), (slice(1, 3), slice(0, 2)), a[:, 1:]),
    ),
)
case(
    "concat",
    "<2x?xf32> <?x1xf32> -> <2x?xf32>",
    """%two = tensor.extract_slice %b[0, 0] [%c2, 1] [1, 1] : <?x1xf32> to <?x1xf32>
    %r = tensor.concat dim(1) %a, %two, %a : (<2x?xf32>, <?x1xf32>, <2x?xf32>) -> <2x?xf32>""",
    lambda a, b: np.concatenate([a, b[:2], a], 1),
)
case(
    "gather",
    "<3x4x?xf32> <5x2xi32> -> <5x4xf32> <5x1x4x1xf32>",
    """%r = tensor.gather %a[%b] gather_dims([0, 2]) : (<3x4x?xf32>, <5x2xi32>) -> <5x4xf32>
    %s = tensor.gather %a[%b] gather_dims([0, 2]) : (<3x4x?xf32>, <5x2xi32>) -> <5x1x4x1xf32>""",
    lambda a, b: (a[b[:, 0], :, b[:, 1]], a[b[:, 0], :, b[:, 1]].reshape(5, 1, 4, 1)),
)
case(
    "scatter",
    "<2x3xf32> <3x4xf32> -> <3x4xf32>",
    """%at = arith.constant dense<[[3], [1]]> : <2x1xindex>
    %r = tensor.scatter %a into %b[%at] scatter_dims([1]) unique
        : (<2x3xf32>, <3x4xf32>, <2x1xindex>) -> <3x4xf32>""",
    lambda a, b: changed(b, (slice(None), [3, 1]), a.T),
)
case(
    "constants",
    "-> <2x3xf32> <2xcomplex<f32>>",
    """%r = arith.constant sparse<[[0, 1], [1, 2]], [1.5, -2.0]> : <2x3xf32>
    %s = arith.constant dense<[(1.0, 2.0), (3.0, -4.0)]> : <2xcomplex<f32>>""",
    lambda: ([[0, 1.5, 0], [0, 0, -2]], [1 + 2j, 3 - 4j]),
)
case(
    "no_elements",
    "<0x?xf32> -> <0x?xf32> <f32>",
    """%r = arith.addf %a, %a : <0x?xf32>
    %one = arith.constant dense<1.0> : <f32>
    %s = linalg.reduce { arith.addf } ins(%r : <0x?xf32>) outs(%one : <f32>) dimensions = [0, 1]""",
    lambda a: (a, 1),
)

# Elementwise ops and linalg

case(
    "elementwise",
    "<?x2xf32> <?x2xf32> -> <?x2xf32> <?x2xi32>",
    """%less = arith.cmpf olt, %a, %b : <?x2xf32>
    %power = math.exp %a : <?x2xf32>
    %r = arith.select %less, %power, %b : <?x2xi1>, <?x2xf32>
    %s = arith.extui %less : <?x2xi1> to <?x2xi32>""",
    lambda a, b: (np.where(a < b, np.exp(a), b), a < b),
)
case(
    "own_elementwise_of_any_rank",
    "<*xf32> <3xcomplex<f32>> -> <*xf32> <3xf32>",
    """%r = arith.mulf %a, %a : <*xf32>
    %square = complex.mul %b, %b : <3xcomplex<f32>>
    %s = complex.im %square : <3xcomplex<f32>>""",
    lambda a, b: (a * a, (b * b).imag),
)
case(
    "generic",
    "<2x?xf32> <2xf32> -> <2xf32> <2xf32>",
    """%r, %s = linalg.generic
        {indexing_maps = [#id, #row, #row], iterator_types = ["parallel", "reduction"]}
        ins(%a : <2x?xf32>) outs(%b, %b : <2xf32>, <2xf32>) {
    ^bb0(%x: f32, %sum: f32, %most: f32):
      %more = arith.addf %x, %sum : f32
      %larger = arith.maximumf %x, %most : f32
      linalg.yield %more, %larger : f32, f32
    } -> (<2xf32>, <2xf32>)""",
    lambda a, b: (b + a.sum(1), np.maximum(b, a.max(1))),
)
case(
    "product_into_its_operand",
    "<3x3xf32> -> <3x3xf32> <3x3xf32>",
    """%own = linalg.map { math.absf } ins(%a : <3x3xf32>) outs(%a : <3x3xf32>)
    %r = linalg.matmul ins(%own, %own : <3x3xf32>, <3x3xf32>) outs(%own : <3x3xf32>) -> <3x3xf32>
    %other = linalg.negf ins(%a : <3x3xf32>) outs(%a : <3x3xf32>) -> <3x3xf32>
    %s = linalg.transpose ins(%other : <3x3xf32>) outs(%other : <3x3xf32>) permutation = [1, 0]""",
    lambda a: (abs(a) @ abs(a) + abs(a), -a.T),
)
case(
    "broadcast",
    "<?xf32> -> <2x?xf32>",
    """%blank = tensor.empty(%c3) : <2x?xf32>
    %r = linalg.broadcast ins(%a : <?xf32>) outs(%blank : <2x?xf32>) dimensions = [0]""",
    lambda a: [a, a],
)
case(
    "softmax",
    "<2x?x4xf32> <2x40xf16> -> <2x?x4xf32> <2x40xf16>",
    """%r = linalg.softmax dimension(1) ins(%a : <2x?x4xf32>) outs(%a : <2x?x4xf32>) -> <2x?x4xf32>
    %s = linalg.softmax dimension(1) ins(%b : <2x40xf16>) outs(%b : <2x40xf16>) -> <2x40xf16>""",
    lambda a, b: (softmax(a, 1), softmax(b.astype(np.float32))),
)
case(
    "pack",
    "<5x?xi32> i32 -> <?x3x?x2xi32> <5x?xi32>",
    """%blank = tensor.empty(%c2, %c2) : <?x3x?x2xi32>
    %r = linalg.pack %a padding_value(%b : i32) outer_dims_perm = [1, 0] inner_dims_pos = [1, 0]
        inner_tiles = [%c2, 2] into %blank : <5x?xi32> -> <?x3x?x2xi32>
    %s = linalg.unpack %r outer_dims_perm = [1, 0] inner_dims_pos = [1, 0]
        inner_tiles = [%c2, 2] into %a : <?x3x?x2xi32> -> <5x?xi32>""",
    lambda a, b: (
        np.pad(a, (0, 1), constant_values=b).reshape(3, 2, 2, 2).transpose(2, 0, 3, 1),
        a,
    ),
)
case(
    "own_pack_on_memrefs",
    "<4x2xf32> -> <2x2x2xf32>",
    """%plain = bufferization.to_buffer %a read_only : <4x2xf32> to memref<4x2xf32>
    %packed = memref.alloca() : memref<2x2x2xf32>
    linalg.pack %plain inner_dims_pos = [0] inner_tiles = [2] into %packed
        : memref<4x2xf32> -> memref<2x2x2xf32>
    %r = bufferization.to_tensor %packed : memref<2x2x2xf32> to <2x2x2xf32>""",
    lambda a: a.reshape(2, 2, 2).transpose(0, 2, 1),
)


def _drawn(seed):
    rows, columns = np.indices((2, 3), np.int32)
    first = (rows + seed) * np.int32(1103515245) + 12345
    second = (columns + first) * np.int32(1103515245) + 12345
    return (2147483647.0 + second) * (4 * 2.3283064e-10) - 1


case(
    "random",
    "i32 -> <2x3xf32>",
    """%low = arith.constant -1.0 : f64
    %high = arith.constant 3.0 : f64
    %blank = tensor.empty() : <2x3xf32>
    %r = linalg.fill_rng_2d ins(%low, %high, %a : f64, f64, i32) outs(%blank : <2x3xf32>)
        -> <2x3xf32>""",
    _drawn,
)

# Control flow and vectors

case(
    "growing_loop",
    "<?xi32> -> <?xi32>",
    """%r = scf.for %i = %c0 to %c3 step %c1 iter_args(%t = %a) -> <?xi32> {
      %longer = tensor.concat dim(0) %t, %a : (<?xi32>, <?xi32>) -> <?xi32>
      scf.yield %longer : <?xi32>
    }""",
    lambda a: np.tile(a, 4),
)
case(
    "affine_loop_and_switch",
    "<4xi32> index -> <4xi32> <4xi32>",
    """%r, %other = affine.for %i = 0 to 3 iter_args(%x = %a, %y = %a) -> (<4xi32>, <4xi32>) {
      %sum = arith.addi %x, %y : <4xi32>
      affine.yield %y, %sum : <4xi32>, <4xi32>
    }
    %s = scf.index_switch %b -> <4xi32>
    case 7 { scf.yield %a : <4xi32> }
    default { scf.yield %other : <4xi32> }""",
    lambda a, b: (3 * a, 5 * a),
)
case(
    "tiled_forall",
    "<4x?xf32> <?x6xf32> -> <4x6xf32>",
    """%zero = arith.constant 0.0 : f32
    %blank = tensor.empty() : <4x6xf32>
    %r = scf.forall (%i, %j) = (0, 0) to (4, 6) step (2, 3)
        shared_outs(%out = %blank) -> <4x6xf32> {
      %x = tensor.extract_slice %a[%i, 0] [2, %c3] [1, 1] : <4x?xf32> to <2x?xf32>
      %y = tensor.extract_slice %b[0, %j] [%c3, 3] [1, 1] : <?x6xf32> to <?x3xf32>
      %tile = tensor.empty() : <2x3xf32>
      %zeros = linalg.fill ins(%zero : f32) outs(%tile : <2x3xf32>) -> <2x3xf32>
      %sums = linalg.matmul ins(%x, %y : <2x?xf32>, <?x3xf32>) outs(%zeros : <2x3xf32>) -> <2x3xf32>
      %squares = arith.mulf %sums, %sums : <2x3xf32>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %squares into %out[%i, %j] [2, 3] [1, 1]
            : <2x3xf32> into <4x6xf32>
      }
    }""",
    lambda a, b: (a @ b) ** 2,
)
case(
    "recursion",
    "<?xf32> -> <?xf32> <?xf32>",
    """%r = call @twice(%a, %c3) : (<?xf32>, index) -> <?xf32>
    %f = func.constant @twice : (<?xf32>, index) -> <?xf32>
    %s = func.call_indirect %f(%r, %c0) : (<?xf32>, index) -> <?xf32>""",
    lambda a: (8 * a, 8 * a),
)
case(
    "transfers",
    "<2x?xf32> f32 -> <2x?xf32> <2x?xf32>",
    """%v = vector.transfer_read %a[%c0, %c1], %b : <2x?xf32>, vector<3xf32>
    %r = vector.transfer_write %v, %a[%c1, %c0] : vector<3xf32>, <2x?xf32>
    %mask = vector.create_mask %c2 : vector<3xi1>
    %s = vector.mask %mask {
      vector.transfer_write %v, %r[%c0, %c0] : vector<3xf32>, <2x?xf32>
    } : vector<3xi1> -> <2x?xf32>""",
    lambda a, b: (changed(a, 1, [*a[0, 1:], b]), [[*a[0, 1:], a[0, 2]], [*a[0, 1:], b]]),
)

# bufferization and ml_program

case(
    "buffers",
    "<?xi32> i32 -> <?xi32> <?xi32>",
    """%copy = bufferization.alloc_tensor() copy(%a) : <?xi32>
    %buffer = bufferization.to_buffer %copy : <?xi32> to memref<?xi32>
    memref.store %b, %buffer[%c0] : memref<?xi32>
    %clone = bufferization.clone %buffer : memref<?xi32> to memref<?xi32>
    %r = bufferization.to_tensor %clone : memref<?xi32> to <?xi32>
    %sum = arith.addi %r, %a : <?xi32>
    bufferization.materialize_in_destination %sum in writable %clone
        : (<?xi32>, memref<?xi32>) -> ()
    %shown = bufferization.to_tensor %clone restrict : memref<?xi32> to <?xi32>
    %blank = bufferization.alloc_tensor(%c3) : <?xi32>
    %s = bufferization.materialize_in_destination %shown in %blank : (<?xi32>, <?xi32>) -> <?xi32>
    bufferization.dealloc_tensor %sum : <?xi32>
    %true = arith.constant true
    %owns = bufferization.dealloc (%clone, %clone : memref<?xi32>, memref<?xi32>) if (%true, %true)
        retain (%buffer : memref<?xi32>)""",
    lambda a, b: (changed(a, 0, b), changed(a, 0, b) + a),
)
case(
    "globals",
    "<3xi32> i32 -> <3xi32> <3xi32>",
    """%table = ml_program.global_load_const @table : <?xi32>
    %fixed = tensor.cast %table : <?xi32> to <3xi32>
    ml_program.global_store @state = %a : <3xi32>
    ml_program.global_store @number = %b : i32
    %r = ml_program.global_load @state : <3xi32>
    %number = ml_program.global_load @number : i32
    %changed = tensor.insert %number into %fixed[%c1] : <3xi32>
    ml_program.global_store @state = %changed : <3xi32>
    %s = ml_program.global_load @state : <3xi32>""",
    lambda a, b: (a, [1, b, 3]),
)

# tm_tensor

_SUM = """{ ^bb0(%x: f32, %y: f32):
  %sum = arith.addf %x, %y : f32
  tm_tensor.yield %sum : f32
}"""
case(
    "own_scan",
    "<2x?xf32> <2xf32> -> <2x?xf32> <2x?xf32>",
    f"""%r, %last = tm_tensor.scan dimension(1) inclusive(true)
        ins(%a : <2x?xf32>) outs(%a, %b : <2x?xf32>, <2xf32>) {_SUM} -> <2x?xf32>, <2xf32>
    %s, %other = tm_tensor.scan dimension(1) inclusive(false)
        ins(%a : <2x?xf32>) outs(%a, %last : <2x?xf32>, <2xf32>) {_SUM} -> <2x?xf32>, <2xf32>""",
    lambda a, b: (a.cumsum(1), a.sum(1, keepdims=True) + a.cumsum(1) - a),
)


def _scattered(updates, indices, whole):
    total = whole.copy()
    np.add.at(total, indices[:, 0], updates)
    return total


case(
    "own_scatter",
    "<9x2xf32> <9x1xi32> <?x2xf32> -> <?x2xf32>",
    f"""%r = tm_tensor.scatter {{dimension_map = array<i64: 0>}} unique_indices(false)
        ins(%a, %b : <9x2xf32>, <9x1xi32>) outs(%c : <?x2xf32>) {_SUM} -> <?x2xf32>""",
    _scattered,
)
case(
    "own_sort",
    "<37x?xi32> <37x?xf32> -> <37x?xi32> <37x?xf32>",
    """%r, %s = tm_tensor.sort dimension(0) outs(%a, %b : <37x?xi32>, <37x?xf32>) {
    ^bb0(%x: i32, %y: i32, %p: f32, %q: f32):
      %is_first = arith.cmpi slt, %x, %y : i32
      tm_tensor.yield %is_first : i1
    } -> <37x?xi32>, <37x?xf32>""",
    lambda a, b: (np.sort(a, 0), np.take_along_axis(b, np.argsort(a, 0, kind="stable"), 0)),
)
case(
    "own_topk",
    "<2x9xi32> -> <2x4xi32> <2x4xi32>",
    """%lowest = arith.constant dense<-1> : <2x4xi32>
    %r, %s = tm_tensor.topk dimension(1) ins(%a : <2x9xi32>)
        outs(%lowest, %lowest : <2x4xi32>, <2x4xi32>) {
    ^bb0(%x: i32, %y: i32):
      %wins = arith.cmpi sgt, %x, %y : i32
      tm_tensor.yield %wins : i1
    } -> <2x4xi32>, <2x4xi32>""",
    lambda a: (-np.sort(-a)[:, :4], np.argsort(-a, kind="stable")[:, :4]),
)


def _attention(query, key, value, mask):
    scores = query @ key.transpose(0, 2, 1)
    weights = np.exp(scores / 2) * mask
    masked = weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30)
    return masked @ value, softmax(scores * 0.25) @ value


case(
    "own_attention",
    "<2x9x4xf32> <2x?x4xf32> <2x?x4xf32> <2x9x?xi1> -> <2x9x4xf32> <2x9x4xf32>",
    """%r = tm_tensor.attention
        ins(%a, %b, %c, %d : <2x9x4xf32>, <2x?x4xf32>, <2x?x4xf32>, <2x9x?xi1>)
        outs(%a : <2x9x4xf32>) -> <2x9x4xf32>
    %s = tm_tensor.attention {scale = 0.25 : f64}
        ins(%a, %b, %c : <2x9x4xf32>, <2x?x4xf32>, <2x?x4xf32>)
        outs(%a : <2x9x4xf32>) -> <2x9x4xf32>""",
    _attention,
)

# Upstream's tools cannot read those that start with "own_".
UPSTREAM_READS = [name for name in CASES if not name.startswith("own_")]
