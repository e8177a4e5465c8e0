"""Kernels as the llvm and rocdl dialects."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

from mlirun.builders import emit
from mlirun.dialects import rocdl
from mlirun.dialects.gpu.device import MOST_THREADS
from mlirun.dialects.gpu.kernels import is_kernel, known_size
from mlirun.dialects.gpu.printf import fitted_format
from mlirun.dialects.llvm.types import PointerType, ptr
from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.base import Attribute
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.passes.expand.gpu import NO_CLUSTERS
from mlirun.passes.kernels.attach import attach_target, target_attribute
from mlirun.passes.kernels.output import printable
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_llvm import kernels, numbers
from mlirun.passes.to_llvm.converter import Converter
from mlirun.passes.to_llvm.passes import check_index_width
from mlirun.support.text import to_bytes
from mlirun.targets import target_name
from mlirun.targets.amdgpu import chips

_BARRIERS = Patterns()
_PATTERNS = Patterns(kernels.PATTERNS)
_EXPANSIONS = Patterns({**kernels.EXPANSIONS, **NO_CLUSTERS})
del _EXPANSIONS["gpu.lane_id"]

_ANY_CHIP = "gfx000"
_STACK, _CONSTANTS = PointerType(5), PointerType(4)
_SHARED_BYTES_AT = 28  # In the dispatch packet; static and dynamic together.
_VALUES_PER_CALL = 7
_QUERIES = {
    "gpu.thread_id": "workitem.id", "gpu.block_dim": "workgroup.dim",
    "gpu.block_id": "workgroup.id", "gpu.grid_dim": "grid.dim",
}  # fmt: skip
_COUNTS_LANES = ("gpu.subgroup_", "gpu.num_subgroups", "gpu.all_reduce")


def _check_chip(chip: str) -> None:
    if chips.version(chip) is None:
        raise ValueError(f"needs a chip such as gfx90a, but got '{chip}'")


@dataclass(frozen=True)
class GpuToROCDL(Pass):
    """Convert kernels to the llvm and rocdl dialects."""

    name = "convert-gpu-to-rocdl"
    anchor = "gpu.module"

    chipset: str = _ANY_CHIP
    index_bitwidth: int = 0
    use_bare_ptr_memref_call_conv: bool = False
    runtime: str = "unknown"
    allowed_dialects: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_index_width(self.index_bitwidth)
        _check_chip(self.chipset)
        if self.runtime not in ("unknown", "HIP"):
            raise ValueError(f"supports runtime=HIP, not '{self.runtime}'")

    def run(self, op: Operation, context: Context) -> None:
        lanes = self._lanes(op)
        for each in op.walk():
            if each.name.startswith(_COUNTS_LANES):
                op.attrs[rocdl.LANES] = a.IntegerAttr(lanes)
            elif each.name == "gpu.printf" and self.runtime != "HIP":
                raise each.error("needs the option runtime=HIP of 'convert-gpu-to-rocdl'")
        converter = Converter(op, self.index_bitwidth, self.use_bare_ptr_memref_call_conv)
        patterns = {**_PATTERNS, **_BARRIERS}
        patterns["mlirun.fail"] = _print_and_trap if self.runtime == "HIP" else _trap
        kernels.convert_kernels(converter, patterns, _EXPANSIONS, lanes, self.allowed_dialects)
        for each in reversed(op.find("llvm.alloca", "mlirun.exit_thread")):
            (_move_to_stack if each.results else _return_early)(each)
        for function in filter(is_kernel, op.body.ops()):
            _mark_kernel(function)

    def _lanes(self, module: Operation) -> int:
        for target in module["targets"] or ():
            chip = target.get("chip", "gfx900") if target_name(target) == rocdl.TARGET else None
            if chip and self.chipset in (_ANY_CHIP, chip):
                return chips.lanes(chip, target.get("features", ""))
        return chips.lanes(self.chipset)


def _mark_kernel(function: Operation) -> None:
    function.attrs["rocdl.kernel"] = a.UNIT
    if size := known_size(function, "block"):
        function.attrs["rocdl.reqd_work_group_size"] = a.DenseArrayAttr(t.i32, size)
    if size or "rocdl.max_flat_work_group_size" not in function.attrs:
        bounds = f"{prod(size)},{prod(size)}" if size else f"1,{MOST_THREADS}"
        function.attrs.setdefault("rocdl.flat_work_group_size", a.StringAttr(bounds))


def _move_to_stack(alloca: Operation) -> None:
    if alloca.result.type is ptr:
        alloca.result.type = _STACK
        cast = Builder.after(alloca).op("llvm.addrspacecast", alloca.result, to=ptr)
        alloca.result.replace_uses(cast.result, lambda user: user is not cast)


def _return_early(op: Operation) -> None:
    """The instruction that ends a program would end the subgroup's other threads too."""
    head = op.block
    assert head is not None and head.region is not None
    head.region.insert([head.split_before(op)])
    Builder(op.loc, head).op("llvm.return")
    op.erase()


@dataclass(frozen=True)
class AMDGPUToROCDL(Pass):
    """Convert the amdgpu dialect's barriers to rocdl."""

    name = "convert-amdgpu-to-rocdl"

    chipset: str = _ANY_CHIP  # The result suits every chip.

    def __post_init__(self) -> None:
        _check_chip(self.chipset)

    def run(self, op: Operation, context: Context) -> None:
        Rewriter(op).run(_BARRIERS)


@dataclass(frozen=True)
class AttachROCDLTarget(Pass):
    """Give each gpu.module a #rocdl.target."""

    name = "rocdl-attach-target"

    module: str = ""
    triple: str = "amdgcn-amd-amdhsa"
    chip: str = "gfx900"
    features: str = ""
    abi: str = "600"
    O: int = 2  # noqa: E741  Upstream's name.
    wave64: bool = True
    fast: bool = False
    daz: bool = False
    finite_only: bool = False
    unsafe_math: bool = False
    correct_sqrt: bool = True
    l: tuple[str, ...] = ()  # noqa: E741

    def __post_init__(self) -> None:
        _check_chip(self.chip)
        if not 0 <= self.O <= 3:
            raise ValueError("needs an optimisation level from 0 to 3")

    def run(self, op: Operation, context: Context) -> None:
        switches = {x: getattr(self, x) for x in ("fast", "daz", "finite_only", "unsafe_math")}
        switches |= {"no_wave64": not self.wave64, "unsafe_sqrt": not self.correct_sqrt}
        flags: dict[str, Attribute] = {name: a.UNIT for name, is_on in switches.items() if is_on}
        target = target_attribute(rocdl.TARGET, self, ("triple", "chip", "features", "abi"), flags)
        attach_target(op, target, self.module)


@_PATTERNS(*_QUERIES)
def _query(rw: Converter, op: Operation) -> Value:
    return kernels.id_or_size(rw, op, f"rocdl.{_QUERIES[op.name]}")


@_PATTERNS("gpu.lane_id")
def _lane(rw: Converter, op: Operation) -> Value:
    everyone = rw.constant(-1, t.i32)
    lower = rw("rocdl.mbcnt.lo", everyone, rw.constant(0, t.i32))
    return rw.resize(rw("rocdl.mbcnt.hi", everyone, lower), rw.index)


@_PATTERNS("gpu.barrier")
@_BARRIERS("amdgpu.lds_barrier")
def _barrier(rw: Rewriter, op: Operation) -> None:
    rw.op("rocdl.barrier")


@_BARRIERS("amdgpu.sched_barrier")
def _scheduling_barrier(rw: Rewriter, op: Operation) -> None:
    rw.op("rocdl.sched.barrier", mask=op["opts"])


@_PATTERNS("gpu.dynamic_shared_memory")
def _dynamic_shared_memory(rw: Converter, op: Operation) -> Value:
    packet = rw("llvm.call_intrinsic", to=_CONSTANTS, intrin="llvm.amdgcn.dispatch.ptr")
    total = rw("llvm.load", rw.step(packet, t.i8, _SHARED_BYTES_AT), to=t.i32)
    static = rw("llvm.call_intrinsic", to=t.i32, intrin="llvm.amdgcn.groupstaticsize")
    return kernels.dynamic_shared_memory(rw, op, rw.resize(rw("llvm.sub", total, static), rw.index))


@_PATTERNS("mlirun.read_lane")
def _read_lane(rw: Converter, op: Operation) -> Value:
    value, lane, _ = op.operands
    return rw("rocdl.ds_bpermute", rw("llvm.shl", lane, rw.constant(2, t.i32)), value)


@_PATTERNS("mlirun.active_lanes")
def _active_lanes(rw: Converter, op: Operation) -> Value:
    return rw("rocdl.ballot", rw.constant(1, t.i1), to=op.result.type)


def _trap(rw: Converter, op: Operation) -> None:
    rw.op("llvm.intr.trap")


def _print_and_trap(rw: Converter, op: Operation) -> None:
    text = f"{op.loc.shown_at}: error: assertion failed: {op['message']}\n"
    _print(rw, text.replace("%", "%%"), [])
    _trap(rw, op)


@_PATTERNS("gpu.printf")
def _printf(rw: Converter, op: Operation) -> None:
    format, arguments = fitted_format(op)
    values = [printable(rw, x, *each) for x, each in zip(op.operands, arguments, strict=True)]
    _print(rw, format, [emit.resize(rw, emit.bits_of(rw, value), t.i64) for value in values])


def _print(rw: Converter, format: str, words: list[Value]) -> None:
    """HIP's printf: a message to the host is begun, and parts are added until one is the last."""
    zero = rw.constant(0, t.i64)
    message = rw.call("__ockl_printf_begin", zero, to=t.i64)
    text, size = rw.string("printfFormat", format), rw.constant(len(to_bytes(format)) + 1, t.i64)
    is_last = rw.constant(int(not words), t.i32)
    message = rw.call("__ockl_printf_append_string_n", message, text, size, is_last, to=t.i64)
    while words:
        part, words = words[:_VALUES_PER_CALL], words[_VALUES_PER_CALL:]
        count, is_last = rw.constant(len(part), t.i32), rw.constant(int(not words), t.i32)
        part += [zero] * (_VALUES_PER_CALL - len(part))
        message = rw.call("__ockl_printf_append_args", message, count, *part, is_last, to=t.i64)


@_PATTERNS(*kernels.LIBRARY_NAMES)
def _device_library(rw: Converter, op: Operation) -> Value:
    name = kernels.LIBRARY_NAMES[op.name]
    return numbers.call_library(rw, op, lambda type: f"__ocml_{name}_{type}")
