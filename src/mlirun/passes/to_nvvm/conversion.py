"""Kernels as the llvm and nvvm dialects."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from mlirun.builders import emit
from mlirun.dialects import nvvm
from mlirun.dialects.gpu.device import AXIS_QUERIES
from mlirun.dialects.gpu.kernels import is_kernel, known_size
from mlirun.dialects.gpu.matrices import MATRIX_OPS
from mlirun.dialects.gpu.printf import fitted_format
from mlirun.dialects.llvm.types import StructType
from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import known_integer
from mlirun.ir.rewrite import Patterns, Replacement, Rewriter
from mlirun.ir.symbols import name_of
from mlirun.passes.expand import gpu
from mlirun.passes.expand.stages import expand_rare_ops, has_float8
from mlirun.passes.kernels.attach import attach_target, target_attribute
from mlirun.passes.kernels.output import printable
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_llvm import kernels, numbers
from mlirun.passes.to_llvm.converter import SHARED_SPACE, Converter
from mlirun.passes.to_llvm.passes import check_index_width
from mlirun.passes.to_nvvm import streaming
from mlirun.passes.to_nvvm.private_atomics import expand_private_atomics
from mlirun.passes.workarounds.nvptx import WORKAROUNDS
from mlirun.targets import target_name
from mlirun.targets.nvptx import chips
from mlirun.targets.target import Target

_LANES = 32
_PATTERNS = Patterns(
    kernels.PATTERNS | dict.fromkeys(("memref.load", "memref.store"), streaming.access)
)
_EXPANSIONS = Patterns(kernels.EXPANSIONS | WORKAROUNDS)
del _EXPANSIONS["gpu.lane_id"]

_REGISTERS = {
    "thread_id": "tid", "block_dim": "ntid", "block_id": "ctaid", "grid_dim": "nctaid",
    "cluster_id": "clusterid", "cluster_dim": "nclusterid", "cluster_block_id": "cluster.ctaid",
    "cluster_dim_blocks": "cluster.nctaid",
}  # fmt: skip
_USES_TILES = re.compile(r"wgmma|wmma|(ld|st)matrix|cp\.(reduce\.)?async")
_IDLE_LOOP = (  # It runs once, but the assembler cannot know that.
    "{ .reg .u32 id; .reg .pred again; idle: mov.u32 id, %smid;"
    " setp.eq.u32 again, id, -1; @again bra idle; }"
)
_APPROXIMATED = ("cos", "exp", "log", "log10", "log2", "pow", "sin", "tan")


@dataclass(frozen=True)
class GpuToNVVM(Pass):
    """Convert kernels to the llvm and nvvm dialects."""

    name = "convert-gpu-to-nvvm"
    anchor = "gpu.module"

    index_bitwidth: int = 0
    use_bare_ptr_memref_call_conv: bool = False
    allowed_dialects: tuple[str, ...] = ()
    has_redux: bool = False  # A permission to use `redux.sync`; shuffles give the same results.
    allow_pattern_rollback: bool = True  # How upstream's driver works; the result is the same.

    def __post_init__(self) -> None:
        check_index_width(self.index_bitwidth)

    def run(self, op: Operation, context: Context) -> None:
        expand_private_atomics(op)
        converter = Converter(op, self.index_bitwidth, self.use_bare_ptr_memref_call_conv)
        if op.find(*MATRIX_OPS):
            from mlirun.passes.to_nvvm.wmma import convert_wmma

            convert_wmma(converter)
        if _converts_float8(op, context.target) and any(map(has_float8, op.walk())):
            from mlirun.passes.to_nvvm import float8

            expand_rare_ops(op)
            Rewriter(op).run(float8.PATTERNS, for_created={}, only=has_float8)
        kernels.convert_kernels(converter, _PATTERNS, _EXPANSIONS, _LANES, self.allowed_dialects)
        _align_tiles(op)
        for function in op.body.ops():
            if is_kernel(function):
                function.attrs["nvvm.kernel"] = a.UNIT
                if size := known_size(function, "block"):
                    function.attrs["nvvm.maxntid"] = a.DenseArrayAttr(t.i32, size)


@dataclass(frozen=True)
class AttachNVVMTarget(Pass):
    """Give each gpu.module an #nvvm.target."""

    name = "nvvm-attach-target"

    module: str = ""
    triple: str = "nvptx64-nvidia-cuda"
    chip: str = "sm_50"
    features: str = "+ptx60"
    O: int = 2  # noqa: E741  Upstream's name.
    fast: bool = False
    ftz: bool = False
    l: tuple[str, ...] = ()  # noqa: E741
    ptxas_cmd_options: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.O <= 3:
            raise ValueError("needs an optimisation level from 0 to 3")
        if not re.fullmatch(r"sm_\d{2,3}[af]?", self.chip):
            raise ValueError(f"needs a chip such as sm_90, but got '{self.chip}'")

    def run(self, op: Operation, context: Context) -> None:
        flags: dict[str, Attribute] = {x: a.UNIT for x in ("fast", "ftz") if getattr(self, x)}
        if words := self.ptxas_cmd_options.split():
            flags["ptxas-cmd-options"] = a.ArrayAttr(tuple(map(a.StringAttr, words)))
        target = target_attribute(nvvm.TARGET, self, ("triple", "chip", "features"), flags)
        attach_target(op, target, self.module)


def _converts_float8(module: Operation, target: Target) -> bool:
    """Whether each chip that the module is known to be for has the instructions."""
    attached = (x for x in module["targets"] or () if target_name(x) == nvvm.TARGET)
    known = [each.get("chip", AttachNVVMTarget.chip) for each in attached]
    known += [target.chip] if target.kind == "cuda" else []
    return min(map(chips.number, known), default=0) >= 89


def _align_tiles(module: Operation) -> None:
    """Align shared buffers as matrix units and the copy engine need, which no type can say."""
    texts = {
        op.props.get("asm_string") or op.props.get("ptxCode") or op.name for op in module.walk()
    }
    if not any(map(_USES_TILES.search, texts)):
        return
    for op in module.body.ops():
        if op.props.get("addr_space") == SHARED_SPACE:
            least = kernels.tile_alignment(op["global_type"])
            op.props["alignment"] = max(op["alignment"] or 1, least)


@_PATTERNS(*(name for name in AXIS_QUERIES if name != "gpu.global_id"))
def _query(rw: Converter, op: Operation) -> Value:
    register = _REGISTERS[op.name.removeprefix("gpu.")]
    return kernels.id_or_size(rw, op, f"{nvvm.REGISTER}.{register}")


@_PATTERNS("gpu.lane_id")
def _lane(rw: Converter, op: Operation) -> Value:
    return rw.resize(rw(f"{nvvm.REGISTER}.laneid", range=(0, _LANES)), rw.index)


@_PATTERNS("gpu.barrier")
def _barrier(rw: Converter, op: Operation) -> None:
    rw.op("nvvm.barrier0")


@_PATTERNS("gpu.dynamic_shared_memory")
def _dynamic_shared_memory(rw: Converter, op: Operation) -> Value:
    size = rw("llvm.call_intrinsic", to=t.i32, intrin="llvm.nvvm.read.ptx.sreg.dynamic_smem_size")
    return kernels.dynamic_shared_memory(rw, op, rw.resize(size, rw.index))


@_EXPANSIONS("gpu.shuffle")
def _shuffle(rw: gpu.SubgroupRewriter, op: Operation) -> Replacement:
    """A shuffle of a whole warp by a known distance is one instruction for each word."""
    value, offset, width = op.operands
    distance, mode = known_integer(offset), op["mode"]
    if known_integer(width) != _LANES or distance is None or not 0 <= distance < _LANES:
        return gpu.shuffle(rw, op)
    everyone = emit.constant(rw, -1, t.i32)
    edge = emit.constant(rw, 0 if mode == "up" else _LANES - 1, t.i32)
    kind = "bfly" if mode == "xor" else mode

    def move(word: Value) -> Value:
        return rw("nvvm.shfl.sync", everyone, word, offset, edge, to=t.i32, kind=kind)

    source = emit.add(rw, rw.lane(), {"up": -distance, "down": distance}.get(mode, 0))
    return [gpu.in_words(rw, value, move), emit.compare(rw, "ult", source, _LANES)]


@_PATTERNS("mlirun.read_lane")
def _read_lane(rw: Converter, op: Operation) -> Value:
    value, lane, mask = op.operands
    last = rw.constant(_LANES - 1, t.i32)
    return rw("nvvm.shfl.sync", mask, value, lane, last, to=t.i32, kind="idx")


@_PATTERNS("mlirun.active_lanes")
def _active_lanes(rw: Converter, op: Operation) -> Value:
    return rw("llvm.call_intrinsic", to=t.i32, intrin="llvm.nvvm.activemask")


@_PATTERNS("mlirun.keep_apart")
def _keep_apart(rw: Converter, op: Operation) -> None:
    options: dict[str, Any] = {"has_side_effects": True, "asm_dialect": "att"}
    rw.op(
        "llvm.inline_asm",
        [],
        to=(),
        asm_string=_IDLE_LOOP * op["branches"],
        constraints="",
        **options,
    )


@_PATTERNS("mlirun.exit_thread")
def _exit(rw: Converter, op: Operation) -> None:
    rw.op("nvvm.exit")


@_PATTERNS("mlirun.fail")
def _fail(rw: Converter, op: Operation) -> None:
    position, origin = op.loc.position, op.loc.origin
    function = op.enclosing("llvm.func")
    name = (origin and origin.name) or (name_of(function) if function else "(unknown)")
    rw.call(
        "__assertfail",
        rw.string("assert_message", op["message"]),
        rw.string("assert_file", position.file),
        rw.constant(position.line, t.i32),
        rw.string("assert_func", name),
        rw.constant(1, t.i64),
    )


@_PATTERNS("gpu.printf")
def _printf(rw: Converter, op: Operation) -> None:
    format, arguments = fitted_format(op)
    values = [printable(rw, x, *each) for x, each in zip(op.operands, arguments, strict=True)]
    type = StructType(tuple(argument.type for argument in arguments))
    buffer = rw.slot(type, alignment=8) if values else rw.null()
    for at, value in enumerate(values):
        rw.op("llvm.store", value, rw.step(buffer, type, 0, at))
    rw.call("vprintf", rw.string("printfFormat", format), buffer, to=t.i32)


@_PATTERNS(*kernels.LIBRARY_NAMES)
def _libdevice(rw: Converter, op: Operation) -> Value:
    name = kernels.LIBRARY_NAMES[op.name]
    flags = op.props.get("fastmath") or op.props.get("fastmathFlags") or ()
    single = f"fast_{name}f" if "afn" in flags and name in _APPROXIMATED else f"{name}f"
    return numbers.call_library(rw, op, lambda type: f"__nv_{single if type is t.f32 else name}")


@_PATTERNS("math.rsqrt")
def _reciprocal_root(rw: Converter, op: Operation) -> Value:
    if op.result.type is t.f32:  # The instruction is within the 2 ulp of a root and a division.
        return rw("llvm.call_intrinsic", op.operands, to=t.f32, intrin="llvm.nvvm.rsqrt.approx.f")
    return numbers.reciprocal_root(rw, op)
