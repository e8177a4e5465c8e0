"""Ops that stand inside kernels."""

from __future__ import annotations

from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.dialects.gpu.ids import AXES, query_range
from mlirun.dialects.vector import COMBINING_KINDS, verify_combining_kind
from mlirun.ir import types as t
from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import NO_EFFECTS, NO_FLOW, Effects
from mlirun.ir.verifier import expect_types
from mlirun.support.text import joined
from mlirun.syntax.declare import define, family
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import I32, INDEX, STRING, UNIT, Enum

MOST_THREADS = 1024  # In a block, on every device.
AXIS_QUERIES = family(
    "gpu",
    "thread_id block_id block_dim grid_dim global_id"
    " cluster_id cluster_dim cluster_block_id cluster_dim_blocks",
)
SUBGROUP_QUERIES = family("gpu", "subgroup_id num_subgroups subgroup_size")
SUBGROUP_OPS = family("gpu", "shuffle rotate subgroup_reduce subgroup_broadcast")

_PER_THREAD = family("gpu", "thread_id global_id lane_id subgroup_id")
_IN_SUBGROUP = Effects(meets="subgroup")
_DIMENSION = Enum(" ".join(AXES), "gpu dim")
_BOUND = {"upper_bound": INDEX.optional()}
_BOUNDED = "[[ upper_bound $upper_bound ]] attrs"
_COMBINER = Enum(COMBINING_KINDS, "gpu all_reduce_op")


@directive
def _printf_arguments() -> Piece:
    def read(parser: Parser, draft: Draft) -> None:
        # Before LLVM 20, no comma stood between the format and its arguments.
        if parser.accept(",") or (parser.at("%") and not parser.at_results):
            draft.operands["args"] = parser.separated(parser.name)
            parser.expect(":")
            draft.types["args"] = parser.types()

    def write(printer: Printer, op: Operation) -> None:
        if op.operands:
            printer.write(f", {printer.names(op.operands)} : {joined(types_of(op.operands))}")

    return Piece(read, write)


def _verify_printf(op: Operation) -> None:
    for value in op.operands:
        if not t.is_number(value.type):
            raise op.error(f"prints integers, indices and floats, not {value.type}")


def _verify_all_reduce(op: Operation) -> None:
    type = op.result.type
    if bool(op["op"]) == bool(op.regions[0].blocks):
        raise op.error("needs either a kind, such as 'add', or a region")
    if op["op"]:
        verify_combining_kind(op, op["op"], type)
    else:
        expect_types(op, "region arguments", types_of(op.body.args), [type, type])


def _verify_yield(op: Operation) -> None:
    assert op.parent is not None
    if op.parent.name == "gpu.all_reduce":
        expect_types(op, "operands", types_of(op.operands), types_of(op.parent.results))


def _verify_subgroup_reduce(op: Operation) -> None:
    verify_combining_kind(op, op["op"], op.result.type)
    size, stride = op["cluster_size"], op["cluster_stride"]
    if size is None and stride != 1:
        raise op.error("needs a cluster size to go with its stride")
    if any(value < 1 or value.bit_count() != 1 for value in (1 if size is None else size, stride)):
        raise op.error("needs powers of two for its cluster size and stride")


def _verify_rotate(op: Operation) -> None:
    if op["width"].bit_count() != 1 or not 0 <= op["offset"] < op["width"]:
        raise op.error("needs a width that is a power of two, and an offset below it")


def _verify_broadcast(op: Operation) -> None:
    if bool(op.group("lane")) != (op["broadcast_type"] == "specific_lane"):
        raise op.error("takes a lane exactly if it is 'specific_lane'")


def _verify_dynamic_memory(op: Operation) -> None:
    type = t.as_memref(op.result.type)
    if type.shape != (None,) or type.element is not t.i8 or not is_workgroup(type):
        raise op.error("gives a memref<?xi8, #gpu.address_space<workgroup>>")


for _name in (*AXIS_QUERIES, *SUBGROUP_QUERIES, "gpu.lane_id"):
    _has_axis = _name in AXIS_QUERIES
    _end = " : type($result)" if _name in SUBGROUP_QUERIES else ""
    define(
        _name,
        "-> result: index",
        f"$dimension {_BOUNDED}" if _has_axis else _BOUNDED + _end,
        props={"dimension": _DIMENSION, **_BOUND} if _has_axis else _BOUND,
        traits="pure per_thread" if _name in _PER_THREAD else "pure",
        indexing=query_range,
    )
define("gpu.barrier", "", "attrs", effects=Effects(meets="block"))
define(
    "gpu.dynamic_shared_memory",
    "-> result: memref",
    "attrs : type($result)",
    traits="pure",
    verify=_verify_dynamic_memory,
    effects=Effects(allocates="static"),
)
define(
    "gpu.printf",
    "args*: any",
    "$format attrs printf_arguments()",
    props={"format": STRING},
    verify=_verify_printf,
    effects=Effects(prints=True),
)
define(
    "gpu.shuffle",
    "value: Numeric, offset: i32, width: i32 -> result: Numeric, valid: i1",
    "$mode operands attrs : type($value)",
    props={"mode": Enum("xor up down idx", "gpu shuffle_mode")},
    effects=_IN_SUBGROUP,
)
define(
    "gpu.rotate",
    "value: Numeric -> result: Numeric, valid: i1",
    "$value , $offset , $width attrs : type($value)",
    props={"offset": I32, "width": I32},
    verify=_verify_rotate,
    effects=_IN_SUBGROUP,
)
define(
    "gpu.subgroup_broadcast",
    "value: Numeric, lane?: i32 -> result: Numeric",
    "$value , $broadcast_type [[ $lane ]] attrs : type($result)",
    props={"broadcast_type": Enum("first_active_lane specific_lane", "gpu broadcast")},
    verify=_verify_broadcast,
    effects=_IN_SUBGROUP,
)
define(
    "gpu.subgroup_reduce",
    "value: Numeric -> result: Numeric",
    "$op $value ?uniform"
    " [[ cluster ~ ( size = $cluster_size [[ , stride = $cluster_stride ]] ) ]] attrs : signature",
    props={
        "op": _COMBINER,
        "uniform": UNIT,
        "cluster_size": I32.optional(),
        "cluster_stride": I32.optional(1),
    },
    verify=_verify_subgroup_reduce,
    effects=_IN_SUBGROUP,
)
define(
    "gpu.all_reduce",
    "value: Numeric -> result: Numeric",
    "[[ $op ]] $value ?uniform $body attrs : signature",
    props={"op": _COMBINER.optional(), "uniform": UNIT},
    traits="isolated",
    regions="body?",
    ends_with="gpu.yield",
    verify=_verify_all_reduce,
    effects=Effects(meets="block", regions=True),
    flow=NO_FLOW,
)
define(
    "gpu.yield",
    "values*: any",
    "attrs [[ $values : type($values) ]]",
    traits="terminator",
    parents="gpu.all_reduce gpu.warp_execute_on_lane_0",
    verify=_verify_yield,
    effects=NO_EFFECTS,
)
