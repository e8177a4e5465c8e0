"""The ub dialect."""

from mlirun.ir.attributes import DialectAttr
from mlirun.ir.interfaces import Effects
from mlirun.syntax.declare import define
from mlirun.syntax.properties import ANY

define(
    "ub.poison",
    "-> result: any",
    "attrs [[ < $value > ]] : type($result)",
    props={"value": ANY.optional(DialectAttr("ub.poison"))},
    traits="pure",
)
define("ub.unreachable", "", "attrs", traits="terminator", effects=Effects(stops=True))
