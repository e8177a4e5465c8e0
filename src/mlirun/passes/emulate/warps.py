"""The special registers, the ops within a warp, and the hints that mean nothing on a CPU."""

from __future__ import annotations

from collections.abc import Callable

from mlirun.builders import emit
from mlirun.builders.formula import Term, where
from mlirun.dialects.gpu.ids import AXES
from mlirun.dialects.nvvm.basic import REGISTER
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.emulate.emulator import Emulator
from mlirun.syntax.declare import family
from mlirun.targets.cpu import LANES

PATTERNS = Patterns()

_PER_AXIS = {
    "tid": "thread_id", "ntid": "block_dim", "ctaid": "block_id", "nctaid": "grid_dim",
    "clusterid": "cluster_id", "nclusterid": "cluster_dim", "cluster.ctaid": "cluster_block_id",
    "cluster.nctaid": "cluster_dim_blocks",
}  # fmt: skip
_PER_WARP = {"laneid": "lane_id", "warpid": "subgroup_id", "warpsize": "subgroup_size"}
_MASKS: dict[str, Callable[[Term], Term]] = {
    "eq": lambda bit: bit,
    "lt": lambda bit: bit - 1,
    "le": lambda bit: bit - 1 | bit,
    "ge": lambda bit: ~(bit - 1),
    "gt": lambda bit: ~(bit - 1 | bit),
}
# The arith op, and the value that it ignores.
_REDUCTIONS = {
    "add": ("addi", 0), "and": ("andi", -1), "or": ("ori", 0), "xor": ("xori", 0),
    "max": ("maxsi", -(2**31)), "min": ("minsi", 2**31 - 1), "umax": ("maxui", 0),
    "umin": ("minui", -1),
}  # fmt: skip
_SMALLEST_NORMAL = 2.0**-126


@PATTERNS(
    *family("nvgpu.tma", "prefetch.descriptor fence.descriptor"),
    *family("nvvm", "setmaxregister nanosleep griddepcontrol prefetch memory.barrier"),
    *family("nvvm", "fence.mbarrier.init fence.sc.cluster fence.proxy.release wgmma.fence.aligned"),
)
def _nothing(rw: Emulator, op: Operation) -> None:
    return None


@PATTERNS("nvvm.exit")
def _exit(rw: Emulator, op: Operation) -> None:
    rw.op("mlirun.exit_thread")


@PATTERNS(*(f"{REGISTER}.{name}.{axis}" for name in _PER_AXIS for axis in AXES))
def _along_axis(rw: Emulator, op: Operation) -> Value:
    name, _, axis = op.name.removeprefix(REGISTER + ".").rpartition(".")
    return emit.resize(rw, rw(f"gpu.{_PER_AXIS[name]}", dimension=axis), t.i32)


@PATTERNS(*(f"{REGISTER}.{name}" for name in _PER_WARP))
def _of_warp(rw: Emulator, op: Operation) -> Value:
    return emit.resize(rw, rw(f"gpu.{_PER_WARP[op.name.rpartition('.')[2]]}"), t.i32)


def _own_bit(rw: Emulator) -> Term:
    return rw.term(1, t.i32) << rw.term(rw.lane())


@PATTERNS(*(f"{REGISTER}.lanemask.{name}" for name in _MASKS))
def _lane_mask(rw: Emulator, op: Operation) -> Value:
    return _MASKS[op.name.rpartition(".")[2]](_own_bit(rw)).value


def _members(rw: Emulator, op: Operation, orders: str = "") -> Term:
    """The lanes of the op's mask that are there: those that have ended are not waited for."""
    mask = rw.term(op.optional("mask") or -1, t.i32)
    rule = "a lane must be in the mask that it gives"
    rw.require(~(mask & _own_bit(rw)).equals(0), "barrier", rule, "this is {}", mask)
    return rw.meet(orders) & mask


@PATTERNS("nvvm.bar.warp.sync")
def _synchronize(rw: Emulator, op: Operation) -> None:
    _members(rw, op, "all")


@PATTERNS("nvvm.elect.sync")
def _elect(rw: Emulator, op: Operation) -> Value:
    return (_members(rw, op) & _own_bit(rw) - 1).equals(0).value


@PATTERNS("nvvm.shfl.sync")
def _shuffle(rw: Emulator, op: Operation) -> Value:
    """`clamp` has the last lane that may be read, and from bit 8 on a mask that parts the warp."""
    lane, clamp = rw.term(rw.lane()), rw.term(op.operand("clamp"))
    offset, parts = rw.term(op.operand("offset")) & LANES - 1, clamp >> 8 & LANES - 1
    limit = lane & parts | clamp & LANES - 1 & ~parts
    source = {
        "up": lane - offset,
        "down": lane + offset,
        "bfly": lane ^ offset,
        "idx": lane & parts | offset & ~parts,
    }[op["kind"]]
    is_valid = source >= limit if op["kind"] == "up" else limit >= source
    value = rw.read_lane(op.operand("value"), where(is_valid, source, lane).value, op.operands[0])
    if not op["return_value_and_is_valid"]:
        return value
    pair = rw("llvm.insertvalue", rw("llvm.mlir.zero", to=op.result.type), value, position=(0,))
    return rw("llvm.insertvalue", pair, is_valid.value, position=(1,))


def _reduce(rw: Emulator, members: Term, kind: str, value: Term) -> Term:
    mnemonic, neutral = _REDUCTIONS[kind]

    def step(lane: Value, total: Value) -> list[Value]:
        is_member = (members >> rw.term(lane) & 1).equals(1)
        source = where(is_member, rw.term(lane), rw.term(rw.lane()))
        other = where(
            is_member, rw.term(rw.read_lane(value.value, source.value, members.value)), neutral
        )
        return [emit.arith(rw, mnemonic, total, other.value)]

    first, start = (emit.constant(rw, each, t.i32) for each in (0, neutral))
    return rw.term(emit.for_(rw, first, LANES, step, [start])[0])


@PATTERNS("nvvm.redux.sync")
def _reduction(rw: Emulator, op: Operation) -> Value:
    return _reduce(rw, _members(rw, op), op["kind"], rw.term(op.operand("value"))).value


@PATTERNS("nvvm.vote.sync")
def _vote(rw: Emulator, op: Operation) -> Value:
    members = _members(rw, op)
    ballot = _reduce(rw, members, "or", where(rw.term(op.operand("predicate")), _own_bit(rw), 0))
    none, every = ballot.equals(0), ballot.equals(members)
    return {"ballot": ballot, "any": ~none, "all": every, "uni": none | every}[op["kind"]].value


@PATTERNS("nvgpu.rcp", "nvvm.rcp.approx.ftz.f")
def _reciprocal(rw: Emulator, op: Operation) -> Value:
    if op.props.get("rounding") in ("rz", "rm", "rp"):
        raise op.error(f"with the rounding '{op['rounding']}' cannot run on the CPU device")

    def flushed(x: Term) -> Term:
        if op.name == "nvgpu.rcp" and not op["ftz"]:
            return x
        return where(abs(x) < _SMALLEST_NORMAL, x.like(0.0).with_sign_of(x), x)

    x = flushed(rw.term(op.operands[0]))
    return flushed(x.like(1.0).apply("arith.divf", x)).value
