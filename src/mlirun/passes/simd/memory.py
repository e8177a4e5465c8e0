"""The loads and stores of a gang: contiguous where the addresses are a ramp, else gathered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from mlirun.analysis.effects import Use, own_use
from mlirun.builders import emit
from mlirun.builders.emit import product
from mlirun.builders.memrefs import metadata, sizes_of
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.dialects.gpu.kernels import is_kernel, known_size
from mlirun.dialects.mlirun import STREAM_ALIGNMENT
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.symbols import Symbols
from mlirun.passes.simd import ramps
from mlirun.passes.simd.gang import Gang, Lanes, Ramp

_WIDEST_INTERLEAVING = 4
_LINE = 64  # In bytes.
_MOST_CACHED = 32 << 20  # In bytes. A larger cache is shared among many cores.
_LONG_ROW = 128

_Code = Callable[[], list[Value]]


class Place:
    """One element of a memref for each lane."""

    def __init__(self, g: Gang, op: Operation, memref: Value, indices: Sequence[Lanes]) -> None:
        self.g, self.memref, self.indices = g, memref, indices
        self.element = g.wide(t.as_memref(memref.type).element).element
        # Later gangs and blocks mostly read on from here, unless this one does so itself.
        is_local = is_workgroup(memref.type) or memref.made_by("memref.alloca")
        self.streams = not is_local and not any(each.has("loop") for each in op.ancestors())
        self.offset = Lanes.exact(emit.constant(g, 0))
        strides = metadata(g, op, memref).strides
        for dim, (index, stride) in enumerate(zip(indices, strides, strict=True)):
            term = self._scaled(index, stride, is_innermost=dim == len(indices) - 1)
            self.offset = ramps.apply(g, "arith.addi", [self.offset, term], t.index)

    def _scaled(self, index: Lanes, stride: Value | int, is_innermost: bool) -> Lanes:
        g = self.g
        if stride == 1:
            return index
        factor = Lanes.exact(emit.constant(g, stride))
        if isinstance(stride, Value) and is_innermost and index.ramp and index.ramp.stride:
            likely = Ramp(emit.constant(g, 1), 0, emit.compare(g, "eq", stride, 1))
            factor = g.derived(likely, lambda: g.splat(stride), ())
        return ramps.apply(g, "arith.muli", [index, factor], t.index)

    @property
    def ramp(self) -> Ramp | None:
        """The ramp of offsets, if it is one that a single instruction can follow."""
        ramp = self.offset.ramp
        return ramp if ramp and -1 <= ramp.stride <= _WIDEST_INTERLEAVING else None

    def _indices_of(self, lane: int) -> list[Value]:
        ramps = (index.ramp for index in self.indices if index.ramp)
        return [emit.constant(self.g, emit.add(self.g, x.base, lane * x.stride)) for x in ramps]

    def load(self) -> Lanes:
        g, ramp = self.g, self.ramp

        def gather() -> list[Value]:
            offsets, type = g.vector(self.offset), g.wide(self.element)
            return g.op("mlirun.load_lanes", self.memref, offsets, g.mask, to=type).results

        if ramp is None:
            return Lanes.of(gather()[0])
        if ramp.stride:
            [run] = self._either(ramp.holds, lambda: [self._load_run(ramp)], gather)
            return Lanes.of(run)
        if ramp.holds is None:
            return Lanes.exact(g("memref.load", self.memref, self._indices_of(0)))

        def once() -> list[Value]:
            scalar = g("memref.load", self.memref, self._indices_of(0))
            return [g.splat(scalar), scalar]

        zero = emit.constant(g, 0, self.element)
        vector, base = self._either(ramp.holds, once, lambda: [*gather(), zero])
        return Lanes.of(vector, None if t.is_float_like(self.element) else ramp._replace(base=base))

    def store(self, value: Lanes) -> None:
        g, ramp = self.g, self.ramp

        def scatter() -> list[Value]:
            offsets = g.vector(self.offset)
            return g.op("mlirun.store_lanes", g.vector(value), self.memref, offsets, g.mask).results

        def once() -> list[Value]:
            last = value.uniform or emit.lane(g, g.vector(value), g.last_lane())
            return g.op("memref.store", last, self.memref, self._indices_of(0)).results

        def down_a_column() -> list[Value]:
            vector = g.vector(value)
            for lane in range(g.width):
                element = emit.lane(g, vector, lane)
                g.op("memref.store", element, self.memref, self._indices_of(lane))
            return []

        known = [index.ramp for index in self.indices if index.ramp]
        if ramp:
            along = partial(self._store_run, ramp, value) if ramp.stride else once
            self._either(ramp.holds, along, scatter)
        elif g.mask is None and len(known) == len(self.indices):  # Faster than a scatter.
            self._either(g.all_of(*(each.holds for each in known)), down_a_column, scatter)
        else:
            scatter()

    def _either(self, holds: Value | None, along_ramp: _Code, apart: _Code) -> list[Value]:
        return emit.if_(self.g, holds, along_ramp, apart) if holds else along_ramp()

    def _run(self, ramp: Ramp) -> tuple[Value, Value | None, list[int]]:
        """The run of memory under a ramp: its start, its mask, and the lane of each element."""
        g = self.g
        lanes = list(range(g.width))
        if ramp.stride == 1:
            return ramp.base, g.mask, lanes
        if ramp.stride == -1:
            start = emit.arith(g, "subi", ramp.base, g.width - 1)
            return start, g.mask and g.permuted(g.mask, lanes[::-1]), lanes[::-1]
        owners = [each for lane in lanes for each in [lane, *[g.width] * (ramp.stride - 1)]]
        active = g.mask or emit.constant(g, 1, g.wide(t.i1))
        return ramp.base, g.permuted(active, owners, g.zeros(t.i1)), owners

    def _load_run(self, ramp: Ramp) -> Value:
        g, (start, mask, owners) = self.g, self._run(ramp)
        type = t.VectorType((len(owners),), self.element)
        run = g("mlirun.load_lanes", self.memref, start, mask, to=type, streams=self.streams)
        return run if ramp.stride == 1 else g.permuted(run, map(owners.index, range(g.width)))

    def _store_run(self, ramp: Ramp, value: Lanes) -> list[Value]:
        g, (start, mask, owners) = self.g, self._run(ramp)
        run = g.vector(value) if ramp.stride == 1 else g.permuted(g.vector(value), owners)

        def store(streams: bool = False) -> list[Value]:
            return g.op(
                "mlirun.store_lanes", run, self.memref, start, mask, streams=streams
            ).results

        bypasses = None if mask or not self.streams else self._may_bypass_cache(start)
        return emit.if_(g, bypasses, partial(store, streams=True), store) if bypasses else store()

    def _may_bypass_cache(self, start: Value) -> Value | None:
        """Whether a run fills whole lines of a huge output, which then need not be read first."""
        g, type, size = self.g, t.as_memref(self.memref.type), t.byte_size(self.element)
        kernel = self.memref.block and self.memref.block.parent
        is_read = any(Use.READ in own_use(x, self.memref, Symbols()) for x in self.memref.users)
        if not kernel or not is_kernel(kernel) or is_read or type.layout or size * g.width < _LINE:
            return None
        # In a long row of threads, the next gang fills the rest of a line.
        is_row = (known_size(kernel, "block") or (0,))[0] >= _LONG_ROW
        base = g("memref.extract_aligned_pointer_as_index", self.memref)
        address = emit.arith(g, "addi", base, emit.arith(g, "muli", start, size))
        rest = emit.arith(g, "remui", address, STREAM_ALIGNMENT if is_row else _LINE)
        count = product(g, sizes_of(g, self.memref))
        cached = min(max(g.target.cache_bytes, default=_MOST_CACHED), _MOST_CACHED)
        is_huge = emit.compare(g, "uge", count, cached // size)
        return g.all_of(is_huge, emit.compare(g, "eq", rest, 0))
