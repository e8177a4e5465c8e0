"""A factor as an array that the copy engine can read: where it lies, or else as a packed copy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from mlirun.builders import emit
from mlirun.builders.buffers import strided_type
from mlirun.ir import types as t
from mlirun.ir.core import Value
from mlirun.passes.schedule.emitter.code import Code, Values
from mlirun.passes.schedule.emitter.formulas import Condition
from mlirun.passes.schedule.emitter.memory import starts_aligned
from mlirun.passes.schedule.nests.fusion import in_memory_order
from mlirun.passes.schedule.nests.model import Access, Guard, Nest, Run, indexed, joined_runs
from mlirun.passes.schedule.nests.operands import ALIGNMENT
from mlirun.passes.schedule.nests.products import Factor
from mlirun.passes.schedule.nests.sizes import Size, most, rounded_up, symbol
from mlirun.passes.schedule.plans.boxes import LONGEST


class Packer:
    def __init__(self, code: Code, schedule: Callable[[Nest], None]) -> None:
        self.code, self.schedule = code, schedule
        self._scratches: list[Value] = []

    def array(self, factor: Factor, runs: Sequence[Run], joined: int) -> Values:
        """A memref with a dimension for each run. The last is dense, and rows start on 16 bytes.

        The first `joined` runs share one dimension, and the step of each in that follows.
        """
        code, load = self.code, factor.load
        is_fit = self.is_fit(load, runs) if load and not load.guards else False
        if load and is_fit is False and load.is_window:
            load = self._rearranged(factor, load, runs)
            is_fit = load is not None
        if is_fit is True:
            assert load is not None
            return self.view(load, runs, joined)
        strides, count = _dense([run.size for run in runs], factor.narrow)
        if is_fit is not False:
            count = symbol(emit.select(code, is_fit, 0, code.value(count)))
        moving = {
            axis: stride * factor.nest.count(run.axes[at + 1 :])
            for run, stride in zip(runs, strides, strict=True)
            for at, axis in enumerate(run.axes)
        }
        packed = Access(self._scratch(count, factor.narrow), 0, moving, is_aligned=True)

        def pack() -> Values:
            self._copy(factor.nest, factor.nest.sizes, packed, factor.narrow)
            return self.view(packed, runs, joined)

        return code.when(is_fit, lambda: self.view(load or packed, runs, joined), pack)

    def free(self) -> None:
        for scratch in self._scratches:
            self.code.free(scratch)

    def _scratch(self, count: Size, like: Value) -> Value:
        self._scratches.append(self.code.scratch(count, like.type))
        return self._scratches[-1]

    def _copy(self, nest: Nest, sizes: Sequence[Size], target: Access, value: Value) -> None:
        copy = Nest(nest.body, sizes, list(target.strides), [], [(target, value)], role="pack")
        self.schedule(in_memory_order(copy))

    def is_fit(self, access: Access, runs: Sequence[Run]) -> Condition:
        assert access.memref is not None
        code, size = self.code, t.byte_size(access.element)
        *outer, last = (access.strides[run.axis] for run in runs)
        tests = [t.as_memref(access.memref.type).space is None, code.equal(last, 1)]
        for stride in outer:
            tests += [code.less(0, stride), code.equal(stride * size % ALIGNMENT, 0)]
        tests += [code.less(0, run.size) for run in runs]
        return code.all([*tests, starts_aligned(code, access)])

    def _rearranged(self, factor: Factor, load: Access, runs: Sequence[Run]) -> Access | None:
        """A copy of the whole memref with other dimensions last, such as NHWC for NCHW.

        Packing each window apart would repeat every element many times.
        """
        assert load.memref is not None
        dimensions, wanted, guards = list(load.dimensions), runs[-1].axis, []
        start = load.offset - sum(each.start * each.stride for each in dimensions)
        for guard in load.guards:  # The copy has the padding.
            at = _dimension_of(load, guard)
            if at is None:
                return None
            own = dimensions[at]
            size = 1 + sum(most(factor.nest.sizes[x] - 1, 0) * by for x, by in own.factors)
            dimensions[at], start = own._replace(size=size, start=0), start + own.start * own.stride
            guards.append(Guard(Access(None, own.start, {at: 1}), guard.limit))
        lasts = [
            at for at, x in enumerate(dimensions) if (x.start, x.factors) == (0, ((wanted, 1),))
        ]
        if not lasts:
            return None
        order = [at for at in range(len(dimensions)) if at != lasts[0]] + lasts[:1]
        steps, count = _dense([dimensions[at].size for at in order], factor.narrow)
        strides = dict(zip(order, steps, strict=True))
        moved = [each._replace(stride=strides[at]) for at, each in enumerate(dimensions)]
        access = indexed(load.memref, 0, moved, is_aligned=True)
        for run in runs:
            parts = [Run((axis,), factor.nest.sizes[axis]) for axis in run.axes]
            is_forward = all(by > 0 for x in dimensions for _, by in x.factors)
            if len(joined_runs(parts, [access])) > 1 or not is_forward:
                return None
        if sum(wanted in dict(each.factors) for each in dimensions) > 1:
            return None
        scratch, sizes = self._scratch(count, factor.narrow), [each.size for each in dimensions]
        long = [at for at in order if sizes[at] != 1]
        steps_in_source = {at: dimensions[at].stride for at in long}
        source = Access(load.memref, start, steps_in_source, (), load.is_aligned, guards)
        target = Access(scratch, 0, {at: strides[at] for at in long}, is_aligned=True)
        self._copy(factor.nest, sizes, target, factor.nest.body.read(source))
        return replace(access, memref=scratch)

    def view(self, access: Access, runs: Sequence[Run], joined: int) -> Values:
        """Of one type, whatever it shows. No size is 0, which the copy engine would refuse."""
        assert access.memref is not None
        shape = [most(run.size, 1) for run in runs]
        strides, steps = [access.strides[run.axis] for run in runs], []
        if joined:
            unit = ALIGNMENT // t.byte_size(access.element)
            steps = [most(stride, 0) // unit for stride in strides[:joined]]
            last = sum((size - 1) * step for size, step in zip(shape, steps, strict=False))
            shape[:joined], strides[:joined] = [last + 1], [unit]
        for size in shape:
            if isinstance(is_short := self.code.less(size, LONGEST), Value):
                self.code.op(
                    "cf.assert", is_short, msg="this product is too large for a tensor map"
                )
        view = self.code.view(access.memref, access.offset, shape, strides)
        type = strided_type(len(shape), access.element)
        return [self.code("memref.cast", view, to=type), *map(self.code.value, steps)]


def _dimension_of(load: Access, guard: Guard) -> int | None:
    """The one whose index is the guard's number, if it has no other guard."""
    line = guard.number.offset, guard.number.strides
    found = (at for at, x in enumerate(load.dimensions) if (x.start, dict(x.factors)) == line)
    is_only = sum(each.number.strides == guard.number.strides for each in load.guards) == 1
    return next(found, None) if is_only else None


def _dense(sizes: Sequence[Size], like: Value) -> tuple[list[Size], Size]:
    """The strides and the size of a buffer whose rows are padded to 16 bytes."""
    strides: list[Size] = [1, rounded_up(most(sizes[-1], 1), ALIGNMENT // t.byte_size(like.type))]
    for size in sizes[-2::-1]:
        strides.append(strides[-1] * most(size, 1))
    return strides[-2::-1], strides[-1]
