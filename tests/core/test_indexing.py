"""The normal form of index expressions, against Python's own integers."""

import operator
import random
from itertools import product

import pytest

from mlirun.ir.indexing import Division, Index, Variable

I, J = Index.of(Variable("i", -50, 50)), Index.of(Variable("j", 0, 3))  # noqa: E741
EVEN = Index.of(Variable("even", 0, 100, divisor=2))


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        ((I * 4 + J) // 4, I),
        ((I * 4 + J) % 4, J),
        ((I * 4 + J) // 8, I // 2),
        (I // 3 // 5, I // 15),
        (I % 12 % 4, I % 4),
        (I // 7 * 7 + I % 7, I),
        (I + J + 1 - I + 4, J + 5),
        ((EVEN * 3 + 1) % 2, Index(1)),
        (J.ceil_divided(1), J),
    ],
)
def test_equal_expressions_have_one_form(written, normal):
    assert written == normal


def value_of(index, given):
    def of_atom(atom):
        if isinstance(atom, Division):
            return divmod(value_of(atom.of, given), atom.by)[atom.is_remainder]
        return given[atom.name]

    return index.constant + sum(of_atom(atom) * factor for atom, factor in index.terms.items())


def expression(rng, leaves, depth):
    """An index, and its value at each point."""
    if not depth:
        return rng.choice(leaves)
    index, values = expression(rng, leaves, depth - 1)
    apply = rng.choice([operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod])
    if apply in (operator.add, operator.sub) and rng.random() < 0.7:
        other, others = expression(rng, leaves, rng.randrange(depth))
        return apply(index, other), list(map(apply, values, others))
    number = rng.choice([1, 2, 3, 4, 4, 6, 8, 12, *([0, -1, -4] if apply is operator.mul else [])])
    return apply(index, number), [apply(value, number) for value in values]


def test_random_expressions_keep_their_values_ranges_and_divisors():
    rng = random.Random(0)
    for _ in range(1500):
        ranges = {}
        for name in "abc":
            step = rng.choice([1, 1, 2, 4])
            low = step * rng.choice([0, 0, -3, 5])
            ranges[name] = range(low, low + step * rng.randint(1, 5), step)
        points = [dict(zip(ranges, point, strict=True)) for point in product(*ranges.values())]
        leaves = [
            (Index.of(Variable(name, x[0], x[-1], x.step)), [point[name] for point in points])
            for name, x in ranges.items()
        ]
        index, values = expression(rng, leaves, 5)
        assert [value_of(index, point) for point in points] == values
        assert index.low <= min(values) <= max(values) <= index.high
        assert all(value % index.divisor == 0 if index.divisor else not value for value in values)
