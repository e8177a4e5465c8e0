"""Thread ids, barriers and subgroup ops."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.emit import arith, resize
from mlirun.builders.formula import Term
from mlirun.dialects.gpu.ids import AXES
from mlirun.dialects.gpu.kernels import known_size
from mlirun.dialects.spirv.attributes import ENTRY_POINT_ABI, WORKGROUP_SIZE, EntryPointAbi
from mlirun.dialects.spirv.types import PointerType
from mlirun.ir import types as t
from mlirun.ir.attributes import number
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Replacement
from mlirun.passes.expand import gpu
from mlirun.passes.to_spirv.allocations import spec_constant
from mlirun.passes.to_spirv.barriers import WORKGROUP_ONLY
from mlirun.passes.to_spirv.rewriter import KernelRewriter
from mlirun.targets.spirv.interface import BLOCK_SIZE_IDS, THREAD_COUNT_ID

GROUP_OPS = Patterns()  # To the ops below, or to SPIR-V's own reductions.
THREADS = Patterns()

_BUILT_INS = {
    "gpu.thread_id": "LocalInvocationId",
    "gpu.block_id": "WorkgroupId",
    "gpu.block_dim": "WorkgroupSize",
    "gpu.grid_dim": "NumWorkgroups",
    "gpu.global_id": "GlobalInvocationId",
    "gpu.lane_id": "SubgroupLocalInvocationId",
    "gpu.subgroup_id": "SubgroupId",
    "gpu.subgroup_size": "SubgroupSize",
    "gpu.num_subgroups": "NumSubgroups",
}
_INTEGER_REDUCTIONS = {
    "add": "IAdd",
    "mul": "IMul",
    "minsi": "SMin",
    "minui": "UMin",
    "maxsi": "SMax",
    "maxui": "UMax",
    "and": "BitwiseAnd",
    "or": "BitwiseOr",
    "xor": "BitwiseXor",
}
_FLOAT_REDUCTIONS = {"add": "FAdd", "mul": "FMul", "minnumf": "FMin", "maxnumf": "FMax"}


def _built_in(rw: KernelRewriter, name: str, axis: int | None) -> Value:
    scalar = rw.env.index if rw.env.is_kernel and axis is not None else t.i32
    type = PointerType(scalar if axis is None else t.VectorType((3,), scalar), "Input")
    value = rw.once(name, lambda: rw.load(rw.variable(f"__builtin__{name}__", type, built_in=name)))
    return value if axis is None else rw("spirv.CompositeExtract", value, indices=(axis,))


def disguised_by_thread(rw: KernelRewriter, x: Term) -> Term:
    """The same integer, which a driver must take to differ from thread to thread."""
    with rw.at(x.b.block, x.b.anchor):
        thread = _built_in(rw, "LocalInvocationId", 0)
    return x ^ (x.new(thread) >> 31).resized(x.type)


def declare_block_size(rw: KernelRewriter) -> None:
    """A block of the general layout is one row, so its subgroups are consecutive threads."""
    one = rw.declare("spirv.SpecConstant", "__one__", default_value=number(1, t.i32))["sym_name"]
    sizes = (spec_constant(rw, "__thread_count__", THREAD_COUNT_ID), one, one)
    type = t.VectorType((3,), t.i32)
    rw.declare("spirv.SpecConstantComposite", WORKGROUP_SIZE, constituents=sizes, type=type)


def mask_spare_lanes(rw: KernelRewriter) -> None:
    """On lavapipe, the lanes beyond a block's last thread keep loops going until its limit."""
    *body, exit = rw.root.body.ops()

    def move_body() -> None:
        for op in body:
            rw.block.insert(op)

    with rw.at(rw.root.body, exit):
        depth, size = _thread_id_in_row(rw, 2), _block_size(rw, 2)
        emit.if_(rw, emit.compare(rw, "ult", depth, size), move_body)


def _fixed_block(rw: KernelRewriter) -> tuple[int, ...] | None:
    if rw.env.device:
        return known_size(rw.root, "block")
    abi = rw.root.attrs.get(ENTRY_POINT_ABI)
    return abi.workgroup_size if isinstance(abi, EntryPointAbi) else None


def _block_size(rw: KernelRewriter, axis: int) -> Value:
    if known := _fixed_block(rw):
        return emit.constant(rw, known[axis], t.i32)
    if not rw.env.is_general_shader:
        return _built_in(rw, "WorkgroupSize", axis)
    name = spec_constant(rw, f"__block_size_{AXES[axis]}__", BLOCK_SIZE_IDS[axis])
    return rw("spirv.mlir.referenceof", to=t.i32, spec_const=name)


def _thread_id_in_row(rw: KernelRewriter, axis: int) -> Value:
    sizes = [_block_size(rw, each) for each in range(3)]
    id = _built_in(rw, "LocalInvocationId", 0)
    for size in sizes[:axis]:
        id = arith(rw, "divui", id, size)
    higher = emit.constant(rw, 1, t.i32)
    for size in sizes[axis + 1 :]:
        higher = arith(rw, "muli", higher, size)
    is_last = emit.compare(rw, "eq", higher, 1)  # The driver decides this when it specialises.
    return emit.select(rw, is_last, id, arith(rw, "remui", id, sizes[axis]))


@THREADS(*_BUILT_INS)
def _query(rw: KernelRewriter, op: Operation) -> Value:
    if rw.env.device and op.name in gpu.IDS:
        derived = gpu.IDS[op.name](rw, op)
        assert isinstance(derived, Value)
        return derived
    axis = AXES.index(op["dimension"]) if "dimension" in op.props else None
    if axis is not None and op.name == "gpu.block_dim":
        value = _block_size(rw, axis)
    elif axis is None or not rw.env.is_general_shader:
        value = _built_in(rw, _BUILT_INS[op.name], axis)
    elif op.name == "gpu.thread_id":
        value = _thread_id_in_row(rw, axis)
    elif op.name == "gpu.block_id":
        value = arith(rw, "addi", rw.launch_header[axis], _built_in(rw, "WorkgroupId", axis))
    else:
        value = rw.launch_header[3 + axis]
    return resize(rw, value, t.index)


@THREADS("gpu.barrier")
def _barrier(rw: KernelRewriter, op: Operation) -> None:
    semantics = "AcquireRelease|UniformMemory|WorkgroupMemory"
    if WORKGROUP_ONLY in op.attrs:
        semantics = "AcquireRelease|WorkgroupMemory"
    if rw.env.is_kernel:
        semantics = "SequentiallyConsistent|WorkgroupMemory|CrossWorkgroupMemory"
    scope = "Workgroup"
    rw.op(
        "spirv.ControlBarrier",
        execution_scope=scope,
        memory_scope=scope,
        memory_semantics=semantics,
    )


@THREADS("mlirun.read_lane")
def _read_lane(rw: KernelRewriter, op: Operation) -> Value:
    return rw("spirv.GroupNonUniformShuffle", *op.operands[:2], execution_scope="Subgroup")


@THREADS("mlirun.active_lanes")
def _active_lanes(rw: KernelRewriter, op: Operation) -> Value:
    here, type = emit.constant(rw, 1, t.i1), t.VectorType((4,), t.i32)
    ballot = rw("spirv.GroupNonUniformBallot", here, to=type, execution_scope="Subgroup")
    mask = emit.constant(rw, 0, op.result.type)
    for at in range(t.bit_width(mask.type) // 32):
        word = resize(rw, rw("spirv.CompositeExtract", ballot, indices=(at,)), mask.type)
        mask = arith(rw, "ori", mask, arith(rw, "shli", word, 32 * at))
    return mask


@GROUP_OPS("gpu.subgroup_reduce")
def _subgroup_reduce(rw: KernelRewriter, op: Operation) -> Replacement:
    value, kind = op.operands[0], op["op"]
    native = (_FLOAT_REDUCTIONS if t.is_float_like(value.type) else _INTEGER_REDUCTIONS).get(kind)
    is_plain = value.type in (t.i32, t.f32) and op["cluster_size"] is None
    if native and is_plain and rw.env.has("GroupNonUniformArithmetic"):
        name = f"spirv.GroupNonUniform{native}"
        return rw(name, value, execution_scope="Subgroup", group_operation="Reduce")
    if rw.env.device is None and op["cluster_size"] is None:
        raise op.error(
            f"of kind '{kind}' on {value.type} needs a known subgroup size, as `mlirun run` has;"
            " with capability GroupNonUniformArithmetic, plain reductions of i32 and f32 do not"
        )
    return gpu.REDUCTIONS[op.name](rw, op)


GROUP_OPS.update(gpu.SHUFFLES)
GROUP_OPS["gpu.all_reduce"] = gpu.REDUCTIONS["gpu.all_reduce"]


@THREADS("mlirun.hidden_zero")
def _hidden_zero(rw: KernelRewriter, op: Operation) -> Value:
    """No grid is that deep, but the driver cannot know it."""
    return arith(rw, "shrui", rw("gpu.block_id", dimension="z"), 31)
