"""Stopping at the op that makes a NaN or an infinity from finite operands."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import chain

from mlirun.analysis.calls import defined_callee, may_leave_program
from mlirun.builders import emit
from mlirun.dialects.gpu import matrices
from mlirun.dialects.linalg.model import NESTS, nest_of
from mlirun.dialects.mlirun import CHECKS_NAN
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Region, Value
from mlirun.ir.symbols import Symbols
from mlirun.passes.expand.stages import expand_rare_ops
from mlirun.passes.manager.base import Context, Pass
from mlirun.support.text import joined
from mlirun.targets.target import Target

# Each lane of their results comes from the same lane of their operands.
_BY_LANES = (
    *("arith.", "math.", "complex.", "vector.fma", "nvgpu.rcp", "nvvm.rcp", matrices.ELEMENTWISE),
    *(f"llvm.{x}" for x in "fadd fsub fmul fdiv frem fptrunc sitofp uitofp intr.".split()),
)
_ACROSS_LANES = (
    *(f"vector.{x}" for x in "contract outerproduct reduction multi_reduction scan".split()),
    *("llvm.intr.vector.reduce.f", "llvm.intr.matrix.multiply"),
)
_ACROSS_THREADS = (
    *("gpu.all_reduce", "gpu.subgroup_reduce", matrices.COMPUTE),
    *("nvgpu.mma.sync", "nvgpu.mma.sp.sync"),
)
# These only move or spell values, so an infinity that they give is meant.
_HARMLESS = (".bitcast", ".select", ".extf", ".create", ".re", ".im", ".negf", ".absf")
_MOVING_INTRINSICS = ("llvm.intr.vector.", "llvm.intr.matrix.", "llvm.intr.masked.")
_WARPGROUP_PRODUCT = "nvgpu.warpgroup.mma"
_OPAQUE = ("nvvm.wgmma.mma_async", "nvvm.mma.sync", "nvvm.wmma.mma")
_FOREIGN = ("llvm.inline_asm", "nvvm.inline_ptx", "spirv.")
_ATOMIC_STEPS = {"addf": "addf", "mulf": "mulf", "fadd": "addf", "fsub": "subf"}
_WARP = 32


class CheckNaN(Pass):
    """Test the result of each op that computes floats.

    It runs before any is folded, expanded or scheduled, since those make values of their own.
    """

    name = "mlirun-check-nan"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        expand_rare_ops(op, ["affine"])  # Its reductions have no ops of their own.
        symbols = Symbols()
        for each in op.walk():
            if each.name == _WARPGROUP_PRODUCT:
                _leave_to_emulation(each, context.target)
            _refuse_if_opaque(each, symbols)
            if any(_has_floats(x.type) for x in each.results):
                _test(each, symbols, context.target)


def _has_floats(type: Type) -> bool:
    if isinstance(type, t.ComplexType):
        return t.is_float_like(type.part)
    return t.is_float_like(type.element if isinstance(type, matrices.MatrixType) else type)


def _leave_to_emulation(op: Operation, target: Target) -> None:
    """On a card, its sums cannot be read before the program waits for them."""
    if target.kind != "cpu":
        raise op.error("can be checked for NaN only on the cpu device")
    op.attrs[CHECKS_NAN] = UNIT


def _refuse_if_opaque(op: Operation, symbols: Symbols) -> None:
    if op.name == "gpu.launch_func" and defined_callee(op, symbols) is None:
        raise op.error("starts a kernel that is lowered already, which cannot be checked for NaN")
    gives_floats = any(_has_floats(each.type) for each in op.results)
    if op.name in _OPAQUE or (op.name.startswith(_FOREIGN) and gives_floats):
        raise op.error("cannot be checked for NaN; run the program without that check")


def _test(op: Operation, symbols: Symbols, target: Target) -> None:
    if not op.operands or op.enclosing("gpu.all_reduce") or _is_exponent_of_softmax(op):
        return
    place = op.parent if op.parent and op.parent.name == "vector.mask" else op
    test = _Test(op, place, target)
    step = _ATOMIC_STEPS.get(op.props.get("kind") or op.props.get("bin_op") or "")
    if op.name in ("memref.atomic_rmw", "llvm.atomicrmw") and step:
        old, value = op.result, next(x for x in op.operands if x.type is op.result.type)
        test.by_lanes([old, value], [emit.arith(test.b, step, old, value)])
    elif op.name.startswith(_ACROSS_LANES) or op.name in _ACROSS_THREADS:
        test.as_whole(op.operands, place.results)
    elif op.name.startswith(_BY_LANES):
        if not op.name.endswith(_HARMLESS) and not op.name.startswith(_MOVING_INTRINSICS):
            test.by_lanes(op.operands, place.results)
    elif may_leave_program(op, symbols) and all(
        t.is_number(x.type) for x in op.operands + op.results
    ):
        test.by_lanes(op.operands, op.results)
    for flags in ("fastmath", "fastmathFlags"):  # They may promise that there is nothing to find.
        op.props.pop(flags, None)


def _is_exponent_of_softmax(op: Operation) -> bool:
    """The expansion subtracts the row's maximum. If that overflows, the weight is rightly 0."""
    users = op.result.users
    return op.name == "arith.subf" and [(x.name, x.loc) for x in users] == [("math.exp", op.loc)]


class _Test:
    """Builds behind `place`, which is the op or the mask around it."""

    def __init__(self, op: Operation, place: Operation, target: Target) -> None:
        self.op, self.b = op, Builder.after(place)
        self.b.loc = op.loc
        self._lanes = target.subgroup_size if target.kind in ("cpu", "rocm") else _WARP

    def by_lanes(self, operands: Sequence[Value], results: Sequence[Value]) -> None:
        b, given = self.b, [self._parts(x) for x in operands]
        for made in (self._parts(x) for x in results if _has_floats(x.type)):
            is_bad = self._is_bad(given, made)
            if not isinstance(is_bad.type, t.VectorType):
                emit.if_(b, is_bad, partial(self._report, made, given))
                continue
            is_any = b("vector.reduction", is_bad, to=t.i1, kind="or")
            emit.if_(b, is_any, partial(self._report_lane, is_bad, made, given))

    def as_whole(self, operands: Sequence[Value], results: Sequence[Value]) -> None:
        """Each operand is shown by its largest magnitude, which is NaN if any element is."""
        floats = (self._largest(x) for x in operands if _has_floats(x.type))
        given = [[self._among_threads(each)] for each in floats]
        made = [self._largest(results[0])]
        report = partial(self._report, made, given, "operands of magnitudes up to ")
        emit.if_(self.b, self._is_bad(given, made), report)

    def _parts(self, value: Value) -> list[Value]:
        """A value as scalars, or as vectors of rank 1."""
        b, type = self.b, value.type
        if isinstance(type, t.ComplexType):
            return [b(f"complex.{part}", value, to=type.part) for part in ("re", "im")]
        if isinstance(type, matrices.MatrixType):
            places = range(type.rows * type.columns // self._lanes)
            extract = partial(b, "gpu.subgroup_mma_extract_thread_local", value, to=type.element)
            own = [extract([emit.constant(b, at)]) for at in places]
            return [b("vector.from_elements", own, to=t.VectorType((len(own),), type.element))]
        if isinstance(type, t.VectorType) and len(type.shape) != 1:
            return [b("vector.shape_cast", value, to=t.VectorType((type.count,), type.element))]
        return [value]

    def _is_bad(self, given: list[list[Value]], made: list[Value]) -> Value:
        b = self.b
        is_bad = emit.arith(b, "xori", emit.all_of(b, (b("math.isfinite", x) for x in made)), 1)
        floats = (x for parts in given for x in parts if t.is_float_like(x.type))
        return emit.all_of(b, chain([is_bad], (b("math.isfinite", x) for x in floats)))

    def _largest(self, value: Value) -> Value:
        b, [flat] = self.b, self._parts(value)
        sizes = b("math.absf", self._widened(flat))
        if not isinstance(sizes.type, t.VectorType):
            return sizes
        return b("vector.reduction", sizes, to=sizes.type.element, kind="maximumf")

    def _among_threads(self, value: Value) -> Value:
        b, op = self.b, self.op
        if op.name not in _ACROSS_THREADS:
            return value
        if not op.name.endswith("_reduce"):
            return b("gpu.subgroup_reduce", value, op="maximumf")
        regions = [Region()] * len(op.regions)
        return b(op.name, value, regions=regions, **op.props | {"op": "maximumf"})

    def _widened(self, value: Value) -> Value:
        """In a type that a report can hold."""
        scalar = t.scalar_of(value.type)
        if t.is_float_like(scalar):
            wide = t.f64 if scalar is t.f64 else t.f32
            return emit.resize_float(self.b, value, t.shaped_like(value.type, wide))
        return emit.resize(self.b, value, t.i64, signed=not self.op.name.endswith("uitofp"))

    def _report_lane(self, is_bad: Value, made: list[Value], given: list[list[Value]]) -> None:
        b, type = self.b, t.as_vector(is_bad.type)
        numbers = b("vector.step", to=t.shaped_like(type, t.index))
        lane = b(
            "vector.reduction",
            emit.select(b, is_bad, numbers, type.count),
            to=t.index,
            kind="minui",
        )

        def of_lane(value: Value) -> Value:
            return emit.lane(b, value, lane) if isinstance(value.type, t.VectorType) else value

        made, *given = ([*map(of_lane, parts)] for parts in (made, *given))
        # The lanes of a matrix are the device's own affair.
        self._report(made, given, lane=None if self.op.name == matrices.ELEMENTWISE else lane)

    def _report(
        self, made: list[Value], given: list[list[Value]], what: str = "", lane: Value | None = None
    ) -> None:
        result, *operands = ("({}, {})" if len(x) > 1 else "{}" for x in (made, *given))
        message = f"'{self.op.name}' makes {result} from {what}{' and '.join(operands)}"
        values = [x for parts in (made, *given) for x in parts]
        if lane:
            message, values = message + " in lane {}", [*values, lane]
        if counters := _counters_around(self.op):
            message += f", at iteration [{joined('{}' for _ in counters)}]"
        self.b.op("mlirun.not_finite", [*map(self._widened, values + counters)], message=message)


def _counters_around(op: Operation) -> list[Value]:
    """Those of the nearest linalg op or parallel loop, whose threads mean nothing to the user."""
    loop = op.enclosing(*NESTS, "scf.parallel", "scf.forall", "scf.reduce", "gpu.launch")
    if loop is None or loop.name in ("scf.reduce", "gpu.launch"):
        return []
    if loop.name not in NESTS:
        return loop.body.args
    b = Builder.at_start(loop.body, op.loc)
    return [b("linalg.index", dim=at) for at in range(len(nest_of(loop).is_parallel))]
