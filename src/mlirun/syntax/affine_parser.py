"""Parsing affine maps."""

from __future__ import annotations

from mlirun.ir.affine import AffineMap, Dim, Expr, IntegerSet, Symbol, combine, uses_dims
from mlirun.support.limits import DEEPEST_NESTING
from mlirun.syntax.lexer import Lexer


def parse_affine_map(lexer: Lexer) -> AffineMap:
    """`(i, j)[n] -> (i + n, j)`"""
    dims, symbols, names = _inputs(lexer)
    lexer.expect("->")
    results = lexer.bracketed("()", lambda: Expression(lexer, names).sum())
    return AffineMap(dims, symbols, tuple(results))


def parse_integer_set(lexer: Lexer) -> IntegerSet:
    """`(i)[n] : (i >= 0, i - n == 0)`"""
    dims, symbols, names = _inputs(lexer)

    def constraint() -> tuple[Expr, bool]:
        side = Expression(lexer, names)
        lhs = side.sum()
        if lexer.token not in ("<", ">", "="):
            raise lexer.unexpected("'>=', '<=' or '=='")
        relation = lexer.advance()
        lexer.expect("=")
        high, low = (side.sum(), lhs) if relation == "<" else (lhs, side.sum())
        return high if low == 0 else combine("+", high, combine("*", low, -1)), relation == "="

    lexer.expect(":")
    return IntegerSet(dims, symbols, tuple(lexer.bracketed("()", constraint)) or ((0, True),))


def _inputs(lexer: Lexer) -> tuple[int, int, dict[str, Expr]]:
    start = lexer.start
    dims = lexer.bracketed("()", lexer.keyword)
    symbols = lexer.bracketed("[]", lexer.keyword) if lexer.token == "[" else []
    names: dict[str, Expr] = {name: Dim(at) for at, name in enumerate(dims)}
    names |= {name: Symbol(at) for at, name in enumerate(symbols)}
    if len(names) != len(dims) + len(symbols):
        raise lexer.error("this affine map declares a name twice", start)
    return len(dims), len(symbols), names


class Expression:
    def __init__(self, lexer: Lexer, names: dict[str, Expr]) -> None:
        self.lexer = lexer
        self.names = names
        self.terms = 0

    def sum(self) -> Expr:
        expr = self._product()
        while self.lexer.token in ("+", "-"):
            subtract = self.lexer.advance() == "-"
            term = self._product()
            expr = combine("+", expr, combine("*", term, -1) if subtract else term)
        return expr

    def _product(self) -> Expr:
        lexer = self.lexer
        expr = self._atom()
        while lexer.token in ("*", "mod", "floordiv", "ceildiv"):
            start = lexer.start
            operator = lexer.advance()
            rhs = self._atom()
            if uses_dims(rhs) and (operator != "*" or uses_dims(expr)):
                raise lexer.error(f"'{operator}' by a dimension is not affine", start)
            if operator != "*" and isinstance(rhs, int) and rhs <= 0:
                raise lexer.error(f"'{operator}' needs a positive divisor", start)
            expr = combine(operator, expr, rhs)
        return expr

    def _atom(self) -> Expr:
        lexer = self.lexer
        self.terms += 1  # Expressions are walked by recursion, so their size bounds its depth.
        if self.terms > DEEPEST_NESTING:
            raise lexer.error(f"this affine expression has more than {DEEPEST_NESTING} terms")
        if lexer.accept("-"):
            return combine("*", self._atom(), -1)
        if lexer.accept("("):
            expr = self.sum()
            lexer.expect(")")
            return expr
        if lexer.at_number:
            return lexer.int64()
        return self.variable()

    def variable(self) -> Expr:
        lexer = self.lexer
        if lexer.token not in self.names:
            raise lexer.unexpected("a declared dimension or symbol, or a number")
        return self.names[lexer.advance()]
