"""Barriers of blocks and clusters, mbarriers, and fences."""

from __future__ import annotations

from mlirun.dialects.nvvm.kinds import CLUSTER, GENERIC, PREDICATE, SCOPE, SHARED, keyword
from mlirun.ir.core import Operation
from mlirun.ir.verifier import expect_types
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.declare import define, family
from mlirun.syntax.properties import BOOL, UNIT, Enum

_PROXY = keyword("proxy_kind", "alias async async.global async.shared tensormap generic")
_SCOPED = {"scope": SCOPE.optional("cta"), "relaxed": BOOL.optional(False)}
_TO_TENSOR_MAP = {
    "scope": SCOPE,
    "fromProxy": keyword("proxy_kind", "generic").optional("generic"),
    "toProxy": keyword("proxy_kind", "tensormap").optional("tensormap"),
}
_PROXIES = "[[ from_proxy = $fromProxy ]] [[ to_proxy = $toProxy ]] attrs"
_STATE = "[[ -> type($state) ]]"


class _Qualified(Enum):
    """A keyword that custom syntax writes with its attribute's name."""

    def is_next(self, parser: AttributeParser) -> bool:
        return parser.token == f"#{self.stored}"

    def text(self, value: str) -> str:
        return str(self.encode(value))


def _verify_barrier(op: Operation) -> None:
    if op.group("threads") and not op.group("id"):
        raise op.error("needs an id if it has a number of threads")
    if not bool(op["reductionOp"]) == bool(op.group("predicate")) == bool(op.results):
        raise op.error("needs a reduction, a predicate and a result together, or none of them")


def _verify_arrival(op: Operation) -> None:
    if op.results and op.operands[0].type is CLUSTER:
        raise op.error("gives no state for a barrier in the cluster's memory")


def _verify_proxy_fence(op: Operation) -> None:
    if op["kind"] in ("tensormap", "generic"):
        raise op.error(f"cannot be of the kind '{op['kind']}'")
    if (op["kind"] == "async.shared") != bool(op["space"]):
        raise op.error("needs a 'space' for the kind 'async.shared', and for no other")


def _verify_map(op: Operation) -> None:
    wanted = CLUSTER if op.operands[0].type is SHARED else GENERIC
    expect_types(op, "a result of type", [op.result.type], [wanted])


define(
    "nvvm.barrier",
    "id?: i32, threads?: i32, predicate?: i32 -> result?: i32",
    "[[ id = $id ]] [[ number_of_threads = $threads ]] [[ $reductionOp $predicate ]]"
    " [[ -> type($result) ]] attrs",
    props={"reductionOp": _Qualified("popc and or", "nvvm.reduction").optional()},
    verify=_verify_barrier,
)
define(
    "nvvm.barrier.arrive",
    "id?: i32, threads: i32",
    "[[ id = $id ]] number_of_threads = $threads attrs",
)
define(family("nvvm.cluster", "arrive arrive.relaxed wait"), "", "attrs", props={"aligned": UNIT})
define(
    "nvvm.mapa",
    "address: block_ptr, block: i32 -> result: pointer",
    "operands attrs : type($address) -> type($result)",
    traits="pure",
    verify=_verify_map,
)
define(
    "nvvm.griddepcontrol",
    "",
    "$kind attrs",
    props={"kind": Enum("wait launch_dependents", "nvvm grid_dep_action")},
)

define(
    "nvvm.mbarrier.init",
    "address: block_ptr, count: i32, predicate?: i1",
    f"$address , $count {PREDICATE} attrs : type(operands)",
)
define("nvvm.mbarrier.inval", "address: block_ptr", "$address attrs : type(operands)")
define(
    family("nvvm.mbarrier", "arrive arrive_drop"),
    "address: barrier_ptr, count?: i32 -> state?: i64",
    f"$address [[ , $count ]] attrs : type($address) {_STATE}",
    props=_SCOPED,
    verify=_verify_arrival,
)
define(
    "nvvm.mbarrier.arrive.expect_tx",
    "address: barrier_ptr, count: i32, predicate?: i1 -> state?: i64",
    f"$address , $count {PREDICATE} attrs : type(operands) {_STATE}",
    props=_SCOPED,
    verify=_verify_arrival,
)
define(
    "nvvm.mbarrier.arrive_drop.expect_tx",
    "address: barrier_ptr, count: i32 -> state?: i64",
    f"operands attrs : type(operands) {_STATE}",
    props=_SCOPED,
    verify=_verify_arrival,
)
define(
    family("nvvm.mbarrier", "arrive.nocomplete arrive_drop.nocomplete"),
    "address: block_ptr, count: i32 -> state: i64",
    "operands attrs : type(operands) -> type($state)",
)
define(
    family("nvvm.mbarrier", "expect_tx complete_tx"),
    "address: any_shared_ptr, count: i32",
    "operands attrs : type(operands)",
    props={"scope": SCOPE.optional("cta")},
)
for _name, _ticks in (("test.wait", ""), ("try_wait", ", ticks?: i32")):
    define(
        f"nvvm.mbarrier.{_name}",
        f"address: block_ptr, phase: phase{_ticks} -> result: i1",
        "operands attrs : type(operands) -> type($result)",
        props=_SCOPED,
    )
define(
    "nvvm.mbarrier.try_wait.parity",
    "address: block_ptr, phase: i32, ticks: i32",
    "operands attrs : type(operands)",
)

define(family("nvvm.fence", "mbarrier.init sc.cluster"), "", "attrs")
define("nvvm.memory.barrier", "", "$scope attrs", props={"scope": SCOPE})
define(
    "nvvm.fence.proxy",
    "",
    "attrs",
    props={"kind": _PROXY, "space": keyword("shared_space", "cta cluster").optional()},
    verify=_verify_proxy_fence,
)
define(
    "nvvm.fence.proxy.acquire",
    "address: generic_ptr, size: i32",
    f"$scope $address , $size {_PROXIES}",
    props=_TO_TENSOR_MAP,
)
define("nvvm.fence.proxy.release", "", f"$scope {_PROXIES}", props=_TO_TENSOR_MAP)
