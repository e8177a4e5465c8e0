"""Finding nests of `affine.for`, and building such loops from expressions of values."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Binary, Dim, Expr, Symbol, substituted
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value


class Inputs:
    """The values that some expressions are of."""

    def __init__(self) -> None:
        self._dims: dict[Value, int] = {}
        self._symbols: dict[Value, int] = {}

    def dim(self, value: Value) -> Expr:
        return Dim(self._dims.setdefault(value, len(self._dims)))

    def symbol(self, value: Value) -> Expr:
        return Symbol(self._symbols.setdefault(value, len(self._symbols)))

    def results(self, map: AffineMap, values: Sequence[Value]) -> list[Expr]:
        dims = [self.dim(value) for value in values[: map.dims]]
        symbols = [self.symbol(value) for value in values[map.dims :]]
        return [substituted(expr, dims, symbols) for expr in map.results]

    def bounds(self, loop: Operation, end: str) -> list[Expr]:
        """The "lower" or "upper" ones of an `affine.for`."""
        return self.results(loop[f"{end}BoundMap"], loop.group(end))

    def map(self, results: Sequence[Expr]) -> tuple[AffineMap, list[Value]]:
        """With only the values that these results use, as its operands."""
        used = Inputs()

        def renumbered(expr: Expr) -> Expr:
            if isinstance(expr, Binary):
                return Binary(expr.operator, renumbered(expr.lhs), renumbered(expr.rhs))
            if isinstance(expr, Dim):
                return used.dim(list(self._dims)[expr.position])
            return (
                used.symbol(list(self._symbols)[expr.position])
                if isinstance(expr, Symbol)
                else expr
            )

        exprs = tuple(map(renumbered, results))
        return AffineMap(len(used._dims), len(used._symbols), exprs), [*used._dims, *used._symbols]

    def value(self, b: Builder, results: Sequence[Expr], extreme: str = "min") -> Value:
        map, values = self.map(results)
        return b(f"affine.{extreme if results[1:] else 'apply'}", values, map=map)

    def set_range(
        self, loop: Operation, lower: Sequence[Expr], upper: Sequence[Expr], step: int
    ) -> None:
        for end, results in (("lower", lower), ("upper", upper)):
            loop.props[f"{end}BoundMap"], values = self.map(results)
            loop.set_group(end, values)
        loop.props["step"] = step

    def loop(
        self, b: Builder, lower: Sequence[Expr], upper: Sequence[Expr], step: int
    ) -> Operation:
        """A new one, with an empty body."""
        loop = b.op("affine.for", to=(), regions=[yielding(b, [t.index])])
        self.set_range(loop, lower, upper, step)
        return loop


def yielding(b: Builder, types: Sequence[Type] = ()) -> Region:
    body = Block(types)
    Builder(b.loc, body).op("affine.yield")
    return Region([body])


def inside(op: Operation) -> Builder:
    return Builder.before(op.body.terminator)


def rectangular_band(outermost: Operation) -> list[Operation]:
    """The perfect nest that starts here, as far as it carries no value and has fixed bounds."""
    band: list[Operation] = []
    loop = outermost
    while (
        loop.name == "affine.for"
        and not loop.results
        and not any(map(outermost.defines, loop.operands))
    ):
        band.append(loop)
        loop, *rest = loop.body.ops()
        if len(rest) != 1:
            break
    return band
