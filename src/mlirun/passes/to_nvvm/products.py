"""The nvgpu dialect's matrix products."""

from __future__ import annotations

from itertools import count

from mlirun.builders import emit
from mlirun.builders.emit import arith
from mlirun.dialects.llvm.types import StructType
from mlirun.dialects.nvgpu.matrices import (
    FACTORS,
    SUMS,
    WARPGROUP_ROWS,
    WRAPS,
    check_rounding,
    sums_of,
    tiles_of,
)
from mlirun.dialects.nvvm.matrices import BITS, HALVES, packed, register_of
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.rewrite import Patterns
from mlirun.passes.expand.gpu import thread_number
from mlirun.passes.to_nvvm import registers
from mlirun.passes.to_nvvm.converter import WARPGROUP, NvgpuConverter
from mlirun.support.text import joined

PATTERNS = Patterns()

# A tile in shared memory is a row of panels, each as wide as the swizzle.
_PANEL_BYTES = 128
_SWIZZLED_ROWS = 8
_STEP_BYTES = 32  # Of k, in one instruction.
_UNIT = 16  # In which a descriptor counts bytes.
_FIELD = 0x3FFF


@PATTERNS("nvgpu.ldmatrix")
def _load_tiles(rw: NvgpuConverter, op: Operation) -> Value:
    loaded = rw(
        "nvvm.ldmatrix",
        rw.address(op.operands[0], op.group("indices")),
        to=packed([t.i32] * op["numTiles"]),
        num=op["numTiles"],
        layout="col" if op["transpose"] else "row",
        shape=(8, 8),
        eltType="b16",
    )
    return registers.join(rw, registers.members(rw, loaded), op.result.type)


def _fragments(rw: NvgpuConverter, op: Operation) -> tuple[str, str, list[list[Value]]]:
    """PTX's names for the factors and the sum, and the registers of each operand."""
    factor, sum = FACTORS[t.scalar_of(op.operands[0].type)], SUMS[t.scalar_of(op.result.type)]
    check_rounding(op)
    pairs = zip(op.operands, (factor, factor, sum), strict=False)
    return factor, sum, [registers.split(rw, value, register_of(name)) for value, name in pairs]


@PATTERNS("nvgpu.mma.sync")
def _product(rw: NvgpuConverter, op: Operation) -> Value:
    factor, sum, (a, b, c) = _fragments(rw, op)
    sums = rw(
        "nvvm.mma.sync",
        *(a, b, c),
        to=StructType(types_of(c)),
        shape=op["mmaShape"],
        layoutA="row",
        layoutB="col",
        multiplicandAPtxType=factor,
        multiplicandBPtxType=factor,
        intOverflowBehavior=("wrapped" if WRAPS in op.attrs else "satfinite")
        if sum == "s32"
        else None,
    )
    return registers.join(rw, registers.members(rw, sums), op.result.type)


@PATTERNS("nvgpu.mma.sp.sync")
def _sparse_product(rw: NvgpuConverter, op: Operation) -> Value:
    factor, sum, (a, b, c) = _fragments(rw, op)
    numbers = count()
    lists = ["{" + joined(f"${next(numbers)}" for _ in group) + "}" for group in (c, a, b, c)]
    shape = "m{}n{}k{}".format(*op["mmaShape"])
    types = f"{'.satfinite' * (sum == 's32')}.{sum}.{factor}.{factor}.{sum}"
    sums = rw.op(
        "nvvm.inline_ptx",
        [*a, *b, *c, *registers.split(rw, op.operand("metadata"), t.i32)],
        to=types_of(c),
        ptxCode=f"mma.sp.sync.aligned.{shape}.row.col{types} {joined(lists)},"
        f" ${next(numbers)}, {op['sparsitySelector']};",
    )
    return registers.join(rw, sums.results, op.result.type)


@PATTERNS("nvgpu.rcp")
def _reciprocal(rw: NvgpuConverter, op: Operation) -> Value:
    def one(value: Value) -> Value:
        if op["rounding"] == "approx" and op["ftz"]:
            return rw("nvvm.rcp.approx.ftz.f", value)
        code = f"rcp.{op['rounding']}{'.ftz' * op['ftz']}.f32 $0, $1;"
        return rw("nvvm.inline_ptx", [value], to=t.f32, ptxCode=code)

    values = registers.split(rw, op.operands[0], t.f32)
    return registers.join(rw, list(map(one, values)), op.result.type)


@PATTERNS("nvgpu.warpgroup.generate.descriptor")
def _describe(rw: NvgpuConverter, op: Operation) -> Value:
    address = rw("llvm.ptrtoint", rw.address(op.operands[0]), to=t.i32)
    start = arith(rw, "andi", arith(rw, "divui", address, _UNIT), _FIELD)
    next_panel = (t.product(rw.tensor_map(op).tensor.shape[:-1]) or 0) * _PANEL_BYTES // _UNIT
    next_rows = _SWIZZLED_ROWS * _PANEL_BYTES // _UNIT
    low = emit.resize(rw, arith(rw, "ori", start, (next_panel & _FIELD) << 16), t.i64)
    return arith(rw, "ori", low, 1 << 62 | next_rows << 32)


@PATTERNS("nvgpu.warpgroup.mma.init.accumulator")
def _zeros(rw: NvgpuConverter, op: Operation) -> Value:
    return rw("llvm.mlir.zero", to=op.result.type)


def _moved(rw: NvgpuConverter, descriptor: Value, row: int, byte: int, rows: int) -> Value:
    """The descriptor of the part of a stored tile that starts at a byte of a row."""
    panel, within = divmod(byte, _PANEL_BYTES)
    distance = (panel * rows + row) * _PANEL_BYTES + within
    # Nothing carries into the upper word, which so stays a constant.
    low = arith(rw, "addi", emit.resize(rw, descriptor, t.i32), distance // _UNIT)
    return arith(rw, "ori", arith(rw, "andi", descriptor, -1 << 32), emit.resize(rw, low, t.i64))


@PATTERNS("nvgpu.warpgroup.mma")
def _warpgroup_product(rw: NvgpuConverter, op: Operation) -> Value:
    """Rows in memory run along k, unless the operand is transposed."""
    tile, sums = tiles_of(rw.former[op])[0], sums_of(rw.former[op][-1])
    (rows, columns), depth, factor = sums.shape, tile.shape[1] or 0, FACTORS[tile.element]
    size = BITS[factor] // 8

    def part(name: str, first: int, extent: int, k: int) -> Value:
        if op[f"transpose{name.upper()}"]:
            return _moved(rw, op.operand(name), k, first * size, depth)
        return _moved(rw, op.operand(name), first, k * size, extent)

    bands = registers.members(rw, op.operand("c"))
    rw.op("nvvm.wgmma.fence.aligned")
    for at in range(len(bands)):
        for k in range(0, depth, _STEP_BYTES // size):
            bands[at] = rw(
                "nvvm.wgmma.mma_async",
                bands[at],
                part("a", at * WARPGROUP_ROWS, rows, k),
                part("b", 0, columns, k),
                shape=(WARPGROUP_ROWS, columns, _STEP_BYTES // size),
                typeA=factor,
                typeB=factor,
                typeD=SUMS[sums.element],
                scaleA="one",
                scaleB="one",
                scaleD="one",
                layoutA="col" if op["transposeA"] else "row",
                layoutB="row" if op["transposeB"] else "col",
                satfinite="wrapped",
            )
    rw.op("nvvm.wgmma.commit.group.sync.aligned")
    rw.op("nvvm.wgmma.wait.group.sync.aligned", group=op.props.get("waitGroup", 1))
    return rw.pack(bands)


@PATTERNS("mlirun.own_sums")
def _own_sums(rw: NvgpuConverter, op: Operation) -> Value:
    places = range(op["first"], op["first"] + t.as_vector(op.result.type).count)
    sums = [rw("llvm.extractvalue", op.operands[0], position=(0, at)) for at in places]
    return rw("vector.from_elements", sums, to=op.result.type)


@PATTERNS("nvgpu.warpgroup.mma.store")
def _store_sums(rw: NvgpuConverter, op: Operation) -> None:
    """A warp has 16 rows of a band; four lanes share a row, with two neighbours each in every 8."""
    thread = arith(rw, "remui", thread_number(rw, op), WARPGROUP)
    warp, lane = arith(rw, "divui", thread, 32), arith(rw, "remui", thread, 32)
    top = arith(rw, "addi", arith(rw, "muli", warp, 16), arith(rw, "divui", lane, 4))
    left = arith(rw, "muli", arith(rw, "remui", lane, 4), 2)
    for band, packed_band in enumerate(registers.members(rw, op.operands[0])):
        values = registers.members(rw, packed_band)
        if values[0].type is HALVES:
            values = [half for pair in values for half in emit.lanes(rw, pair)]
        rows = [arith(rw, "addi", top, band * WARPGROUP_ROWS + below) for below in (0, 8)]
        for at, value in enumerate(values):
            column = arith(rw, "addi", left, at // 4 * 8 + at % 2)
            rw.op("memref.store", value, op.operands[1], [rows[at // 2 % 2], column])
