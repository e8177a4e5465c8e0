"""Affine expressions and maps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mlirun.ir.base import Attribute
from mlirun.support.text import joined


@dataclass(frozen=True)
class Dim:
    position: int

    def __str__(self) -> str:
        return f"d{self.position}"


@dataclass(frozen=True)
class Symbol:
    position: int

    def __str__(self) -> str:
        return f"s{self.position}"


@dataclass(frozen=True)
class Binary:
    operator: str  # One of + * mod floordiv ceildiv.
    lhs: Expr
    rhs: Expr

    def __str__(self) -> str:
        lhs, rhs = self.lhs, self.rhs
        if self.operator != "+":
            if (negated := _negation_of(self)) is not None:
                return f"-{_tight(negated)}"
            return f"{_tight(lhs)} {self.operator} {_tight(rhs)}"
        if isinstance(rhs, int) and rhs < 0:
            return f"{lhs} - {-rhs}"
        if (negated := _negation_of(rhs)) is not None:
            return f"{lhs} - {_term(negated)}"
        return f"{lhs} + {_term(rhs)}"


Expr: TypeAlias = int | Dim | Symbol | Binary


def _negation_of(expr: Expr) -> Expr | None:
    if isinstance(expr, Binary) and expr.operator == "*" and expr.rhs == -1:
        return expr.lhs
    return None


def _tight(expr: Expr) -> str:
    return f"({expr})" if isinstance(expr, Binary) else str(expr)


def _term(expr: Expr) -> str:
    return f"({expr})" if isinstance(expr, Binary) and expr.operator == "+" else str(expr)


def combine(operator: str, lhs: Expr, rhs: Expr) -> Expr:
    """`lhs operator rhs`, worked out if both sides are numbers."""
    if isinstance(lhs, int) and isinstance(rhs, int):
        if operator == "+":
            return lhs + rhs
        if operator == "*":
            return lhs * rhs
        if rhs > 0:
            quotient = -(-lhs // rhs) if operator == "ceildiv" else lhs // rhs
            return lhs % rhs if operator == "mod" else quotient
    elif isinstance(lhs, int) and operator in "+*":
        lhs, rhs = rhs, lhs
    if rhs == int(operator != "+") and operator != "mod":
        return lhs
    return Binary(operator, lhs, rhs)


def value_of(expr: Expr, dims: Sequence[int]) -> int:
    """An expression without symbols, at a point."""
    value = substituted(expr, dims)
    assert isinstance(value, int)
    return value


def substituted(expr: Expr, dims: Sequence[Expr], symbols: Sequence[Expr] = ()) -> Expr:
    if isinstance(expr, Binary):
        return combine(
            expr.operator, *(substituted(x, dims, symbols) for x in (expr.lhs, expr.rhs))
        )
    if isinstance(expr, int):
        return expr
    return (dims if isinstance(expr, Dim) else symbols)[expr.position]


def dims_in(expr: Expr) -> set[int]:
    if isinstance(expr, Binary):
        return dims_in(expr.lhs) | dims_in(expr.rhs)
    return {expr.position} if isinstance(expr, Dim) else set()


def may_divide_by_zero(expr: Expr) -> bool:
    if not isinstance(expr, Binary):
        return False
    is_safe = expr.operator in "+*" or (isinstance(expr.rhs, int) and expr.rhs > 0)
    return not is_safe or may_divide_by_zero(expr.lhs) or may_divide_by_zero(expr.rhs)


def uses_dims(expr: Expr) -> bool:
    if isinstance(expr, Binary):
        return uses_dims(expr.lhs) or uses_dims(expr.rhs)
    return isinstance(expr, Dim)


@dataclass(frozen=True, repr=False)
class AffineMap(Attribute):
    dims: int
    symbols: int
    results: tuple[Expr, ...]

    @staticmethod
    def minor_identity(dims: int, results: int) -> AffineMap:
        """The map that keeps the last `results` of `dims` dimensions."""
        return AffineMap(dims, 0, tuple(Dim(i) for i in range(dims - results, dims)))

    @property
    def is_identity(self) -> bool:
        return self == AffineMap.minor_identity(self.dims, self.dims)

    @property
    def is_linear(self) -> bool:
        """Whether each result is a number plus known multiples of the dimensions."""
        forms = (AffineMap(self.dims, 0, (expr,)).as_strides() for expr in self.results)
        return all(each and None not in (*each[0], each[1]) for each in forms)

    @property
    def body(self) -> str:
        symbols = f"[{joined(map(Symbol, range(self.symbols)))}]" if self.symbols else ""
        return f"({joined(map(Dim, range(self.dims)))}){symbols} -> ({joined(self.results)})"

    def __str__(self) -> str:
        return f"affine_map<{self.body}>"

    def as_strides(self) -> tuple[list[int | None], int | None] | None:
        """The strides and offset of a map that is linear in its dimensions; None is dynamic."""
        if len(self.results) != 1:
            return None
        strides: list[int | None] = [0] * (self.dims + 1)  # The last entry is the offset.
        pending: list[tuple[Expr, int | None]] = [(self.results[0], 1)]
        while pending:
            expr, factor = pending.pop()
            if isinstance(expr, Binary) and expr.operator == "+":
                pending += [(expr.lhs, factor), (expr.rhs, factor)]
            elif isinstance(expr, Binary) and expr.operator == "*":
                scaled, by = (expr.rhs, expr.lhs) if uses_dims(expr.rhs) else (expr.lhs, expr.rhs)
                pending.append((scaled, factor * by if factor and isinstance(by, int) else None))
            elif isinstance(expr, Binary) and uses_dims(expr):
                return None
            else:
                slot = expr.position if isinstance(expr, Dim) else -1
                amount = 1 if isinstance(expr, Dim) else expr if isinstance(expr, int) else None
                total = strides[slot]
                known = total is not None and factor is not None and amount is not None
                strides[slot] = total + factor * amount if known else None  # type: ignore[operator]
        return strides[:-1], strides[-1]


@dataclass(frozen=True, repr=False)
class IntegerSet(Attribute):
    """The points at which each expression is zero, if it is an equality, or else not negative."""

    dims: int
    symbols: int
    constraints: tuple[tuple[Expr, bool], ...]

    def __str__(self) -> str:
        inputs = AffineMap(self.dims, self.symbols, ()).body.removesuffix(" -> ()")
        parts = (f"{expr} {'==' if is_equal else '>='} 0" for expr, is_equal in self.constraints)
        return f"affine_set<{inputs} : ({joined(parts)})>"
