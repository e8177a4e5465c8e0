"""The builtin dialect."""

from mlirun.syntax.declare import define
from mlirun.syntax.properties import SYMBOL_NAME, VISIBILITY

define(
    "builtin.module",
    "",
    "[[ $sym_name ]] attributes $body",
    props={"sym_name": SYMBOL_NAME.optional(), "sym_visibility": VISIBILITY},
    traits="isolated single_block no_terminator symbol_table",
    regions="body",
)
define(
    "builtin.unrealized_conversion_cast",
    "inputs*: any -> outputs*: any",
    "[[ $inputs : type($inputs) ]] to type($outputs) attrs",
    traits="pure",
)
