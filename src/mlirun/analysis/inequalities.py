"""Whether linear constraints can hold together in the integers.

Variables are eliminated one by one, after Fourier and Motzkin. That finds every solution, and may
believe in one that is only rational. So "no" is a proof, and "yes" is not.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from math import gcd
from typing import TypeAlias

# A factor for each variable, and a number under the key None.
Row: TypeAlias = dict[Hashable, int]

_MOST_ROWS = 2000


def added(first: Row, times: int, second: Row, second_times: int) -> Row:
    total = {
        key: first.get(key, 0) * times + second.get(key, 0) * second_times for key in first | second
    }
    return {key: factor for key, factor in total.items() if factor}


def _step(row: Row) -> int:
    """All that the row's variables can add up to are multiples of this. 0 if it has none."""
    return gcd(*(factor for key, factor in row.items() if key is not None))


def may_hold(zeros: Iterable[Row], non_negatives: Iterable[Row]) -> bool:
    equations, rows = list(zeros), list(non_negatives)
    while equations:
        equation = equations.pop()
        step, number = _step(equation), equation.get(None, 0)
        if number % step if step else number:
            return False
        unit = next((x for x in equation if x is not None and abs(equation[x]) == step), None)
        if unit is None:
            rows += [equation, added(equation, -1, {}, 0)]
            continue
        solved = {key: factor // equation[unit] for key, factor in equation.items()}
        equations, rows = (
            [added(row, 1, solved, -row[unit]) if unit in row else row for row in each]
            for each in (equations, rows)
        )
    return _may_be_non_negative(rows)


def _may_be_non_negative(rows: list[Row]) -> bool:
    while len(rows) <= _MOST_ROWS:
        tightest: dict[frozenset[tuple[Hashable, int]], Row] = {}
        for row in rows:
            if step := _step(row):
                reduced = {key: factor // step for key, factor in ({None: 0} | row).items()}
                terms = frozenset(pair for pair in reduced.items() if pair[0] is not None)
                tightest[terms] = min(tightest.get(terms, reduced), reduced, key=lambda x: x[None])
            elif row.get(None, 0) < 0:
                return False
        if not tightest:
            break
        rows = list(tightest.values())
        signs = Counter((x, row[x] > 0) for row in rows for x in row if x is not None)
        gone = min((x for x, _ in signs), key=lambda x: signs[x, True] * signs[x, False])
        lower = [row for row in rows if row.get(gone, 0) > 0]
        upper = [row for row in rows if row.get(gone, 0) < 0]
        rows = [row for row in rows if gone not in row]
        rows += [added(x, -y[gone], y, x[gone]) for x in lower for y in upper]
    return True
