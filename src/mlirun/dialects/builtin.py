"""The builtin dialect."""

from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.interfaces import NO_EFFECTS, NO_FLOW, Effects
from mlirun.ir.worklist import Simplifier
from mlirun.syntax.declare import define
from mlirun.syntax.properties import SYMBOL_NAME, VISIBILITY


def cast_sources(cast: Operation) -> list[Value] | None:
    """The values from which a chain of conversion casts leads back to their own types."""
    wanted, link = types_of(cast.results), cast
    while link.operands:
        if types_of(link.operands) == wanted:
            return link.operands
        earlier = link.operands[0].made_by(cast.name)
        if earlier is None or earlier.results != link.operands:
            break
        link = earlier
    return None


def _shorten_cast(s: Simplifier, op: Operation) -> bool:
    sources = cast_sources(op)
    return sources is not None and s.replace(op, sources)


define(
    "builtin.module",
    "",
    "[[ $sym_name ]] attributes $body",
    props={"sym_name": SYMBOL_NAME.optional(), "sym_visibility": VISIBILITY},
    traits="isolated single_block no_terminator symbol_table",
    regions="body",
    effects=NO_EFFECTS,
    flow=NO_FLOW,
)
define(
    "builtin.unrealized_conversion_cast",
    "inputs*: any -> outputs*: any",
    "[[ $inputs : type($inputs) ]] to type($outputs) attrs",
    traits="pure",
    effects=Effects(exposes="inputs"),
    patterns=[_shorten_cast],
)
