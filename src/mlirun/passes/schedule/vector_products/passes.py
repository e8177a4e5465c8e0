"""The pass, which converts each product together with all that its sums pass through."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.ir import types as t
from mlirun.ir.attributes import from_pattern
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.schedule.vector_products import tiles
from mlirun.passes.schedule.vector_products.forms import Fragments, Matrices
from mlirun.passes.schedule.vector_products.tiles import Factor
from mlirun.passes.simplify.cleanup import remove_dead_ops


@dataclass(frozen=True)
class VectorToGpu(Pass):
    """Write matrix products of vectors, which all lanes of a subgroup share, as tensor-core ops."""

    name = "convert-vector-to-gpu"

    use_nvgpu: bool = False

    def run(self, op: Operation, context: Context) -> None:
        form = Fragments() if self.use_nvgpu else Matrices()
        for contract in op.find("vector.contract"):
            if (
                contract.block
                and tiles.factors_of(contract)
                and (sums := tiles.sums_around(contract))
            ):
                _convert(form, sums)
        remove_dead_ops(op)


def _convert(form: Matrices, sums: list[Value]) -> None:
    products = {
        x.op: tiles.factors_of(x.op) for x in sums if x.op and x.op.name == "vector.contract"
    }
    elements = {t.scalar_of(value.type) for value in sums}
    if not elements <= {t.f16, t.f32, t.f64, t.i32} or not all(
        factors and form.can_multiply(*factors, t.scalar_of(op.result.type))
        for op, factors in products.items()
    ):
        return
    read = [x.source for factors in products.values() for x in factors or ()] + sums
    makers = (
        x.op for x in read if x.op and x.op.name not in ("arith.constant", "vector.broadcast")
    )
    if len({op.enclosing("gpu.launch") for op in makers}) > 1:  # The host has no matrices.
        return
    sources = list(filter(tiles.is_source, sums))
    computed = [value for value in sums if value not in sources]
    users = (user for value in computed for user in value.users)
    windows = {x: tiles.window_of(x) for x in users if x.name == "vector.transfer_write"}
    for value in computed:
        _take_matrices(form, value, sources)
    for value in computed:
        vector = t.as_vector(value.type)
        value.type = form.type_of("C", vector.shape, vector.element)
    for write, window in windows.items():
        assert window is not None
        form.store(Builder.before(write), write.operands[0], window)
        write.erase()
    for op in (value.op for value in computed if value.op):
        if factors := products.get(op):
            left, right = factors
            operands = [
                _matrix(form, "A", left, op),
                _matrix(form, "B", right, op),
                op.operand("acc"),
            ]
            sizes = left.shape[0], right.shape[1], left.shape[1]
            op.replace_with([form.multiply(Builder.before(op), operands, sizes)])
        elif op.name in tiles.ELEMENTWISE:
            op.replace_with([form.elementwise(Builder.before(op), op)])


def _take_matrices(form: Matrices, made: Value, sources: list[Value]) -> None:
    """In the operands that a sum is made from. A loop may carry the same vector elsewhere too."""
    op = made.op
    if op is None:
        return
    uses = [(op, at) for at in range(len(op.operands))]
    if op.regions:
        at = op.results.index(made)
        uses = [(op, op.places("inits")[at]), (op.body.terminator, at)]
    elif op.name == "vector.contract":
        uses = uses[2:]
    for user, at in uses:
        if user.operands[at] in sources:
            operands = user.operands.copy()
            operands[at] = _matrix(form, "C", Factor(operands[at], False, False), user)
            user.set_operands(operands)


def _matrix(form: Matrices, role: str, factor: Factor, user: Operation) -> Value:
    op = factor.source.op
    assert op is not None
    type = form.type_of(role, factor.shape, factor.element, factor.is_unsigned)
    if op.name == "vector.transfer_read":  # It stays in its place, since the memory may change.
        window = tiles.window_of(op, factor.is_transposed)
        assert window is not None
        return form.load(Builder.before(op), role, window, type)
    b = Builder.before(user)
    if op.operands:
        return form.splat(b, op.operands[0], type)
    scalar = from_pattern(op["value"].stored()[0], factor.element)
    return form.splat(b, b("arith.constant", value=scalar), type)
