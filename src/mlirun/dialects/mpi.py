"""The mpi dialect: messages between the processes of one job."""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation
from mlirun.ir.interfaces import Effects
from mlirun.ir.signature import CONCRETE_TYPES
from mlirun.support.mpi import ERROR_CLASSES, REDUCTIONS, error_name
from mlirun.syntax.attribute_parser import TYPE_PARSERS
from mlirun.syntax.declare import define, family
from mlirun.syntax.properties import Enum


class _Request(t.DialectType):
    holds_memory = True  # It shows its message's buffer, which is in use until the wait.


def _declared(type: t.DialectType) -> Type:
    CONCRETE_TYPES[type.name] = type
    TYPE_PARSERS[type.name] = lambda _: type
    return type


RETVAL, COMM, STATUS = (_declared(t.DialectType(x)) for x in family("mpi", "retval comm status"))
REQUEST = _declared(_Request("mpi.request"))

# Each of these ops may fail, or wait for another process for ever.
_CALL = Effects(waits=True, stops=True, finds_contents=True)
_RETVAL = "retval?: mpi.retval"
_ARROW = "[[ -> type(results) ]]"


def _wait_effects(op: Operation) -> Effects:
    is_sending = op.operands[0].made_by("mpi.isend") is not None
    return _CALL._replace(reads="req", writes="" if is_sending else "req")


define(
    family("mpi", "init finalize"), f"-> {_RETVAL}", "attrs [[ : type(results) ]]", effects=_CALL
)
define("mpi.comm_world", "-> comm: mpi.comm", "attrs : type(results)", traits="pure")
define(
    family("mpi", "comm_rank comm_size"),
    f"comm: mpi.comm -> {_RETVAL}, number: i32",
    "~ ( $comm ) attrs : type(results)",
    effects=_CALL,
)
define(
    "mpi.comm_split",
    f"comm: mpi.comm, color: i32, key: i32 -> {_RETVAL}, newcomm: mpi.comm",
    "~ ( operands ) attrs : type(results)",
    effects=_CALL,
)
# A message may be shorter than the buffer that receives it. So what that holds counts as read.
for _name, _peer, _written in (("send", "dest", ""), ("recv", "source", "ref")):
    _operands = f"ref: memref, tag: i32, {_peer}: i32, comm: mpi.comm"
    _format = f"~ ( operands ) attrs : type($ref) , type($tag) , type(${_peer})"
    _effects = _CALL._replace(reads="ref", writes=_written)
    define(f"mpi.{_name}", f"{_operands} -> {_RETVAL}", f"{_format} {_ARROW}", effects=_effects)
    define(
        f"mpi.i{_name}",
        f"{_operands} -> {_RETVAL}, req: mpi.request",
        f"{_format} -> type(results)",
        effects=_effects._replace(views="ref"),
    )
define(
    "mpi.wait",
    f"req: mpi.request -> {_RETVAL}",
    f"~ ( $req ) attrs : type($req) {_ARROW}",
    effects=_wait_effects,
)
define(
    "mpi.allreduce",
    f"sendbuf: memref, recvbuf: memref, comm: mpi.comm -> {_RETVAL}",
    f"~ ( $sendbuf , $recvbuf , $op , $comm ) attrs : type($sendbuf) , type($recvbuf) {_ARROW}",
    props={"op": Enum(" ".join(f"MPI_{name}" for name in REDUCTIONS), t.i32)},
    effects=_CALL._replace(reads="sendbuf", writes="recvbuf"),
)
define("mpi.barrier", f"comm: mpi.comm -> {_RETVAL}", f"~ ( $comm ) attrs {_ARROW}", effects=_CALL)
define(
    "mpi.retval_check",
    "val: mpi.retval -> res: i1",
    "$val = $errclass attrs : type($res)",
    props={"errclass": Enum(" ".join(map(error_name, ERROR_CLASSES)), "mpi.errclass", "<>")},
    effects=Effects(),
)
define(
    "mpi.error_class",
    "val: mpi.retval -> errclass: mpi.retval",
    "$val attrs : type($val)",
    effects=Effects(),
)
