"""The dynamic sizes of tensors, without a use of the tensors that may be fused away."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.emit import Size
from mlirun.dialects.tensor.patterns import of_equal_shape, size_given
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import known_integer


class Extents:
    """Each is computed once, as early as it can be. So equal ones are often the same value."""

    def __init__(self) -> None:
        self._known: dict[tuple[Value, int], Size] = {}

    def of(self, tensor: Value, dim: int) -> Size:
        passed = []
        while (found := self._known.get((tensor, dim))) is None:
            passed.append(tensor)
            size, maker = t.as_tensor(tensor.type).shape[dim], tensor.op
            source = of_equal_shape(tensor, maker) if maker and size is None else None
            if source is None or not isinstance(source.type, t.TensorType):
                found = self._new(tensor, dim) if size is None else size
                break
            tensor = source
        self._known.update(((each, dim), found) for each in passed)
        return found

    def _new(self, tensor: Value, dim: int) -> Size:
        maker = tensor.op
        if maker and len(maker.results) == 1 and (given := size_given(maker, dim)) is not None:
            return given
        if maker and maker.name == "tensor.collapse_shape":
            factors = tuple(self.of(maker.operands[0], x) for x in maker["reassociation"][dim])
            return emit.product(Builder.before(maker), factors)
        assert tensor.home and tensor.home.parent
        b = Builder.after(maker) if maker else Builder.at_start(tensor.home, tensor.home.parent.loc)
        return b("tensor.dim", tensor, emit.constant(b, dim))

    def replace_dims(self, ops: list[Operation]) -> None:
        for op in (each for each in ops if each.name == "tensor.dim"):
            tensor, dim = op.operands[0], known_integer(op.operands[1])
            if isinstance(tensor.type, t.TensorType) and dim in range(tensor.type.rank):
                assert dim is not None
                op.replace_with([emit.constant(Builder.before(op), self.of(tensor, dim))])
