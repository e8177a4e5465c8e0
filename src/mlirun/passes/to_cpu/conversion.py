"""Kernels for the CPU device: each becomes a function that runs one thread.

Its last parameter is the thread, which the functions in `targets/cpu/threads.ll` take. A kernel
whose threads meet, at a barrier or in a subgroup op, becomes a coroutine that suspends there.
"""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.dialects.gpu.attributes import TargetAttr
from mlirun.dialects.gpu.ids import AXES, known_extent
from mlirun.dialects.gpu.kernels import is_kernel
from mlirun.dialects.llvm.types import FuncType, PointerType, ptr, token, void
from mlirun.dialects.mlirun import CPU_TARGET
from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.cfg import components, reverse_postorder
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.ir.symbols import SymbolTable
from mlirun.passes.kernels.attach import attach_target
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_cpu import lanes
from mlirun.passes.to_llvm import kernels
from mlirun.passes.to_llvm.converter import SHARED_SPACE, Converter
from mlirun.targets import cpu
from mlirun.targets.llvm.layout import alignment_of, size_of

_PATTERNS = Patterns(kernels.PATTERNS | lanes.PATTERNS)
_IN_LAUNCH = {"grid_dim": 0, "block_dim": 3, "cluster_dim_blocks": 6}
_SHARED_SIZE_IN_LAUNCH = 9
_PAUSE, _BARRIER = -3, -2  # As the numbers of meetings: after all others.


class GpuToCPU(Pass):
    """Convert kernels to llvm functions for the CPU device."""

    name = "mlirun-convert-gpu-to-cpu"
    anchor = "gpu.module"

    def run(self, op: Operation, context: Context) -> None:
        converter, size = _Converter(op), context.target.subgroup_size
        kernels.convert_kernels(converter, _PATTERNS, kernels.EXPANSIONS, size)
        table = SymbolTable(op)  # That of the converter may still have the globals' former ops.
        for function in op.body.ops():
            if is_kernel(function):
                _place_shared_memory(converter, function, table)
                _make_coroutine(converter, function)
        for each in op.body.ops():
            if each.props.get("addr_space") == SHARED_SPACE:
                each.erase()
        if size != cpu.LANES:
            op.attrs[cpu.SUBGROUP_SIZE] = a.IntegerAttr(size)
        attach_target(op, TargetAttr(CPU_TARGET))


class _Converter(Converter):
    def __init__(self, root: Operation) -> None:
        super().__init__(root)
        self.meetings: set[Operation] = set()
        self.exits: set[Operation] = set()

    def ask(self, name: str, *arguments: Value | int, to: Type = t.i64) -> Value:
        """Call one of the thread's functions."""
        function = self.block.parent
        assert function is not None
        if not is_kernel(function):
            raise function.error("uses gpu ops, so it must be a kernel or be inlined into one")
        values = [self.constant(each, t.i32) for each in arguments]
        return self.call(f"mlirun_cpu_{name}", function.body.args[-1], *values, to=to)

    def meet(self, number: int, offered: Value | int = 0) -> None:
        call = self.ask("meet", number, offered, to=t.i32).op
        assert call is not None
        self.meetings.add(call)


@_PATTERNS("gpu.func")
def _kernel(rw: _Converter, op: Operation) -> None:
    kernels.convert_kernel(rw, op)
    function = op.previous
    if function and is_kernel(function):
        type = function["function_type"]
        function.body.add_argument(ptr)
        function.props["function_type"] = FuncType(type.result, (*type.inputs, ptr))
        if function["arg_attrs"]:
            function.props["arg_attrs"] += (a.DictAttr(),)


@_PATTERNS("gpu.thread_id", "gpu.block_id")
def _id(rw: _Converter, op: Operation) -> Value:
    if known_extent(op) == 1:
        return rw.constant(0)
    return rw.ask(op.name.removeprefix("gpu."), AXES.index(op["dimension"]))


@_PATTERNS(*(f"gpu.{name}" for name in _IN_LAUNCH))
def _size(rw: _Converter, op: Operation) -> Value:
    place = _IN_LAUNCH[op.name.removeprefix("gpu.")] + AXES.index(op["dimension"])
    return rw.constant(known_extent(op) or rw.ask("launch", place))


@_PATTERNS("gpu.cluster_id", "gpu.cluster_dim", "gpu.cluster_block_id")
def _in_clusters(rw: _Converter, op: Operation) -> Value:
    whole = "gpu.grid_dim" if op.name == "gpu.cluster_dim" else "gpu.block_id"
    parts = [rw(name, dimension=op["dimension"]) for name in (whole, "gpu.cluster_dim_blocks")]
    return rw("arith.remui" if op.name == "gpu.cluster_block_id" else "arith.divui", *parts)


@_PATTERNS("mlirun.is_first_block", "mlirun.is_last_block")
def _place_in_range(rw: _Converter, op: Operation) -> Value:
    return rw.ask("is_outermost", int("last" in op.name), to=t.i1)


@_PATTERNS("gpu.dynamic_shared_memory")
def _dynamic_shared_memory(rw: _Converter, op: Operation) -> Value:
    return kernels.dynamic_shared_memory(rw, op, rw.ask("launch", _SHARED_SIZE_IN_LAUNCH))


@_PATTERNS("gpu.barrier")
def _barrier(rw: _Converter, op: Operation) -> None:
    rw.meet(_BARRIER)


@_PATTERNS("mlirun.pause")
def _pause(rw: _Converter, op: Operation) -> Value:
    rw.meet(_PAUSE, rw.resize(rw.converted(op.operands[0]), t.i32))
    return rw.ask("is_hopeless", to=t.i1)


@_PATTERNS("mlirun.keep_apart")
def _hint_for_a_card(rw: _Converter, op: Operation) -> None:
    return None


@_PATTERNS("mlirun.read_lane")
def _read_lane(rw: _Converter, op: Operation) -> Value:
    rw.meet(0, op.operand("value"))
    return rw.ask("offered", op.operand("lane"), to=t.i32)


@_PATTERNS("mlirun.active_lanes")
def _active_lanes(rw: _Converter, op: Operation) -> Value:
    rw.meet(0)
    return rw.resize(rw.ask("lanes_met"), op.result.type)


@_PATTERNS("mlirun.exit_thread")
def _exit(rw: _Converter, op: Operation) -> None:
    rw.exits.add(rw.op("llvm.intr.trap"))  # Holds the place until blocks may be split.


def _place_shared_memory(rw: _Converter, kernel: Operation, table: SymbolTable) -> None:
    """Lay the workgroup's buffers out in the one piece of memory that each block is given."""
    shared = PointerType(SHARED_SPACE)
    uses = [each for each in kernel.find("llvm.mlir.addressof") if each.result.type is shared]
    buffers = [table.get(name) for name in dict.fromkeys(use["global_name"] for use in uses)]
    offsets, end = {}, 0
    # A buffer of no size stands for the dynamic memory, which comes last.
    for buffer in sorted(filter(None, buffers), key=lambda each: not size_of(each["global_type"])):
        type = buffer["global_type"]
        as_on_a_card = kernels.tile_alignment(type) if cpu.EMULATES in kernel.attrs else 1
        end += -end % max(buffer["alignment"] or 1, alignment_of(type), as_on_a_card)
        offsets[buffer["sym_name"]] = end
        end += size_of(type)
    for use in uses:
        rw.loc = use.loc
        with rw.at(use.block or kernel.body, use):
            address = rw.step(rw.ask("shared", to=ptr), t.i8, offsets[use["global_name"]])
            use.replace_with([rw.to_space(address, use.result.type)])
    if end > cpu.MOST_SHARED_BYTES:
        raise kernel.error(
            f"needs {end} bytes of workgroup memory, but the CPU has {cpu.MOST_SHARED_BYTES}"
        )
    kernel.attrs[cpu.SHARED_BYTES] = a.IntegerAttr(end)


def _number_of(meeting: Operation) -> int:
    constant = meeting.operands[1].op
    assert constant is not None
    return int(constant["value"].value)


def _subgroup_meetings(rw: _Converter, blocks: Sequence[Block]) -> list[Operation]:
    """Subgroup meetings in the order in which lanes that have parted come together again.

    The scheduler always lets the lanes at the earliest meeting go first. A loop's lanes meet once
    more before each round, after every meeting inside it, so that none runs a round ahead.
    """
    found: list[Operation] = []
    for head, *rest in components(blocks):
        inside = [op for op in head.ops() if op in rw.meetings and _number_of(op) >= 0]
        inside += _subgroup_meetings(rw, rest)
        if inside and (rest or head in head.terminator.successors):
            first = head.first
            with rw.at(head, first):
                rw.meet(0)
            assert first is not None and first.previous is not None
            inside.append(first.previous)
        found += inside
    return found


def _make_coroutine(rw: _Converter, kernel: Operation) -> None:
    region = kernel.regions[0]
    rw.loc = kernel.loc
    in_subgroups = _subgroup_meetings(rw, reverse_postorder(region.blocks[:1]))
    for number, meeting in enumerate(in_subgroups):
        thread, _, offered = meeting.operands
        with rw.at(kernel.body, kernel.body.first):
            meeting.set_operands([thread, rw.constant(number, t.i32), offered])
    ops = kernel.walk()[1:]
    leave = Block()
    region.insert([leave])
    for op in reversed(ops):
        if op in rw.meetings or op in rw.exits or op.name == "llvm.return":
            _leave_at(rw, op, leave)
    with rw.at(leave):
        if numbers := {_number_of(op) for op in ops if op in rw.meetings}:
            level = "pauses" if _PAUSE in numbers else "subgroups" if in_subgroups else "blocks"
            kernel.attrs[cpu.MEETS_IN] = a.StringAttr(level)
            kernel.props["passthrough"] = (a.StringAttr("presplitcoroutine"),)
            ending = [_begin(rw, kernel), rw.constant(0, t.i1), rw("llvm.mlir.none", to=token)]
            rw.op("llvm.call_intrinsic", ending, to=(), intrin="llvm.coro.end")
        rw.op("llvm.return")


def _leave_at(rw: _Converter, op: Operation, leave: Block) -> None:
    block = op.block
    assert block is not None and block.region is not None
    rest = [block.split_before(op.next)] if op.next else []
    block.region.insert(rest)
    with rw.at(block):
        if op in rw.meetings:
            how = [rw("llvm.mlir.none", to=token), rw.constant(0, t.i1)]
            state = rw("llvm.call_intrinsic", how, to=t.i8, intrin="llvm.coro.suspend")
            resumed = a.DenseAttr.of(t.VectorType((1,), t.i8), [0])
            rw.op(
                "llvm.switch",
                state,
                successors=[leave, *rest],
                case_values=resumed,
                case_operand_segments=(0,),
            )
        else:
            op.erase()
            rw.op("llvm.br", successors=[leave])


def _begin(rw: _Converter, kernel: Operation) -> Value:
    entry = kernel.body
    for alloca in kernel.find("llvm.alloca"):
        if not alloca.operands[0].made_by("llvm.mlir.constant"):
            raise alloca.error(
                "of a dynamic size is not supported on the CPU in a kernel whose threads meet"
            )

    def intrinsic(name: str, to: Type, *arguments: Value) -> Value:
        return rw("llvm.call_intrinsic", arguments, to=to, intrin=f"llvm.coro.{name}")

    with rw.at(entry, entry.first):
        null = rw.null()
        identity = intrinsic("id", token, rw.constant(0, t.i32), null, null, null)
        frame = rw.ask("frame", intrinsic("size", t.i64), intrinsic("align", t.i64), to=ptr)
        coroutine = intrinsic("begin", ptr, identity, frame)
        rw.ask("begun", coroutine, to=void)
        return coroutine
