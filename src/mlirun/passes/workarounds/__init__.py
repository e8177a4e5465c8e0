"""Valid code that another compiler gets wrong, written another way."""

from collections.abc import Callable
from typing import TypeAlias

from mlirun.builders.formula import Term

Disguise: TypeAlias = Callable[[Term], Term]  # The same integer, in a way that no driver can see.
