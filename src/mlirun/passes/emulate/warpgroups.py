"""The products of a warpgroup. Each thread computes its own sums from the tiles."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.formula import Term
from mlirun.builders.memrefs import metadata
from mlirun.dialects.gpu.attributes import WORKGROUP
from mlirun.dialects.mlirun import CHECKS_NAN
from mlirun.dialects.nvgpu.matrices import WARPGROUP_ROWS, sums_of, tiles_of
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.emulate import sums
from mlirun.passes.emulate.barriers import meet_warpgroup
from mlirun.passes.emulate.emulator import WARPGROUP, Emulator, element_bytes
from mlirun.passes.emulate.tensor_maps import Swizzled, map_of
from mlirun.targets.cpu.checking import Access, Agent

PATTERNS = Patterns()

_PANEL_BYTES = 128  # A tile is a row of panels, each as wide as the swizzle.
_STEP_BYTES = 32  # Of k, in one instruction.


@PATTERNS("nvgpu.warpgroup.generate.descriptor")
def _describe(rw: Emulator, op: Operation) -> Value:
    tile, wanted = op.operand("tile"), t.as_memref(op.result.type).element
    if t.as_memref(tile.type).element is not wanted:
        raise op.error(f"needs a tile of {wanted} on the CPU device, but got {tile.type}")
    rw.require_aligned(op, "the tile", 16, tile)
    panel_bytes = (t.product(map_of(rw, op).tensor.shape[:-1]) or 0) * _PANEL_BYTES
    return rw.in_space(rw.view(op, tile, [0], [panel_bytes // element_bytes(tile)]), WORKGROUP)


class _Factor:
    """A tile with `extent` rows of A or columns of B."""

    def __init__(self, rw: Emulator, op: Operation, name: str, tile: Value, extent: int) -> None:
        self.rw, self.tile = rw, Swizzled(rw, op, tile, _PANEL_BYTES)
        self.size, self.is_transposed = element_bytes(tile), op[f"transpose{name}"]
        depth = tiles_of(rw.former[op])[0].shape[1] or 0
        self.panel_bytes = rw.term((depth if self.is_transposed else extent) * _PANEL_BYTES)
        if self.is_transposed and name == "B":  # One instruction crosses these panels.
            self.panel_bytes = rw.term(metadata(rw, op, tile).strides[0]) * self.size

    def at(self, own: Term, k: Term) -> sums.Number:
        row, along = (k, own) if self.is_transposed else (own, k)
        byte = along * self.size
        panel, within = byte >> _PANEL_BYTES.bit_length() - 1, byte & _PANEL_BYTES - 1
        index = self.tile.index(panel * self.panel_bytes + row * _PANEL_BYTES + within)
        value = self.rw.load(self.tile.elements, [index], Access.PRODUCT_READ)
        return sums.factor(self.rw.term(value))


def _corner(thread: Term) -> tuple[Term, Term]:
    """A warp has 16 rows of a band; four lanes share a row, with two neighbours each in every 8."""
    return (thread & WARPGROUP - 1) >> 5 << 4 | (thread & 31) >> 2, (thread & 3) * 2


def _multiply(
    rw: Emulator, op: Operation, a: Value, b: Value, start: Value, thread: Value
) -> Value:
    (rows, columns), type = sums_of(rw.former[op][-1]).shape, t.as_vector(start.type)
    first, second = _Factor(rw, op, "A", a, rows), _Factor(rw, op, "B", b, columns)
    depth, step = tiles_of(rw.former[op])[0].shape[1] or 0, _STEP_BYTES // first.size
    own, zero = rw("memref.alloca", to=t.MemRefType(type.shape, type.element)), rw.values([0])
    rw.op("vector.store", start, own, zero)
    top, left = _corner(rw.term(thread))

    def instruction(band: Term, number: Term) -> None:
        ks, row = [number * step + at for at in range(step)], band * WARPGROUP_ROWS + top
        both_rows = [[first.at(row + below, k) for k in ks] for below in (0, 8)]

        def column(at: Term) -> None:
            others = [second.at((at >> 1) * 8 + left + (at & 1), k) for k in ks]
            for half, factors in enumerate(both_rows):
                slot = band * (columns // 2) + (at >> 1) * 4 + (at & 1) + 2 * half
                before = rw.term(rw.load(own, [slot], Access.HIDDEN))
                total = sums.add_products(before, factors, others)
                if CHECKS_NAN in op.attrs and t.is_float_like(total.type):
                    _report_overflow(rw, op, total, sums.unrounded(before, factors, others))
                rw.store(total.value, own, [slot], Access.HIDDEN)

        rw.each(columns // 4, column)

    rw.each(rows // WARPGROUP_ROWS, lambda x: rw.each(depth // step, lambda y: instruction(x, y)))
    return rw("vector.load", own, zero, to=type)


def _report_overflow(rw: Emulator, op: Operation, total: Term, exact: Term) -> None:
    """The exact sum is finite just if all operands are."""
    is_bad = exact.apply("math.isfinite") & ~total.apply("math.isfinite")
    values = [emit.resize_float(rw, total.value, t.f32), exact.value]
    message = f"'{op.name}' makes {{}} from finite operands, whose exact sum is {{}}"
    rw.when(is_bad, lambda: rw.op("mlirun.not_finite", values, message=message))


def _commit(rw: Emulator) -> Term:
    rw.meet_all()
    return rw.ask("commit", Agent.PRODUCTS)


@PATTERNS("nvgpu.warpgroup.mma.init.accumulator")
def _zeros(rw: Emulator, op: Operation) -> Value:
    return rw("llvm.mlir.zero", to=op.result.type)


@PATTERNS("nvgpu.warpgroup.mma")
def _product(rw: Emulator, op: Operation) -> Value:
    a, b, before = op.operands
    start = rw("llvm.extractvalue", before, position=(0,))
    rw.meet_all()
    rw.tell("act_as", Agent.PRODUCTS, 0)
    [total] = rw.helper(op, op, lambda *x: _multiply(rw, op, *x), a, b, start, rw.thread(op).value)
    meet_warpgroup(rw, op)  # So one thread that has awaited the product may free its tiles.
    time = _commit(rw).resized(t.i64).value
    rw.tell("await", Agent.PRODUCTS, op.props.get("waitGroup", 1))
    after = rw("llvm.insertvalue", before, total, position=(0,))
    return rw("llvm.insertvalue", after, time, position=(1,))


@PATTERNS("nvvm.wgmma.commit.group.sync.aligned")
def _commit_alone(rw: Emulator, op: Operation) -> None:
    _commit(rw)


@PATTERNS("nvvm.wgmma.wait.group.sync.aligned")
def _wait(rw: Emulator, op: Operation) -> None:
    rw.tell("await", Agent.PRODUCTS, op["group"])


def _awaited_sums(rw: Emulator, accumulator: Value) -> Value:
    if rw.checks:
        time = rw("llvm.extractvalue", accumulator, position=(1,))
        message = "this uses an accumulator before a 'wgmma.wait.group' has awaited its product"
        rw.require(rw.ask("has_awaited", Agent.PRODUCTS, time) > 0, "race", message)
    return rw("llvm.extractvalue", accumulator, position=(0,))


@PATTERNS("mlirun.own_sums")
def _own_sums(rw: Emulator, op: Operation) -> Value:
    own, count = _awaited_sums(rw, op.operands[0]), t.as_vector(op.result.type).count
    lanes = tuple(range(op["first"], op["first"] + count))
    return rw("vector.shuffle", own, own, mask=lanes, to=op.result.type)


@PATTERNS("nvgpu.warpgroup.mma.store")
def _store(rw: Emulator, op: Operation) -> None:
    own, (rows, columns) = _awaited_sums(rw, op.operands[0]), sums_of(rw.former[op][0]).shape
    top, left = _corner(rw.thread(op))

    def store(band: Term, at: Term) -> None:
        indices = band * WARPGROUP_ROWS + top + (at & 2) * 4, (at >> 2) * 8 + left + (at & 1)
        value = emit.lane(rw, own, (band * (columns // 2) + at).value)
        rw.op("memref.store", value, op.operands[1], rw.values(indices))

    rw.keep_in_step()
    rw.each(rows // WARPGROUP_ROWS, lambda band: rw.each(columns // 2, lambda x: store(band, x)))
    rw.keep_in_step()
