"""The nvgpu dialect's copies, mbarriers and tensor maps."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.dialects.llvm.types import ptr
from mlirun.dialects.nvgpu.copies import CREATE_MAP, barrier_id, bits_in
from mlirun.dialects.nvgpu.types import MAP_OPTIONS
from mlirun.dialects.nvvm.kinds import CLUSTER, GLOBAL
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.expand.gpu import workgroup_global
from mlirun.passes.to_llvm import descriptor
from mlirun.passes.to_llvm.host import BY_VALUE, MAP_TYPE
from mlirun.passes.to_nvvm.converter import NvgpuConverter
from mlirun.support.text import joined

PATTERNS = Patterns()

_MAP_BYTES = 128
# CUDA's `CUtensorMapDataType`. A copy does not care about signs.
_DATA_TYPES = {
    "i8": 0, "ui8": 0, "si8": 0, "i16": 1, "ui16": 1, "si16": 1, "ui32": 2, "i32": 3, "si32": 3,
    "ui64": 4, "i64": 5, "si64": 5, "f16": 6, "f32": 7, "f64": 8, "bf16": 9,
    **dict.fromkeys(map(str, t.FLOAT8), 0),
}  # fmt: skip


@PATTERNS("nvgpu.device_async_copy")
def _copy(rw: NvgpuConverter, op: Operation) -> Value:
    target, source = (
        rw.address(op.operand(name), op.group(f"{name}_indices")) for name in ("target", "source")
    )
    bits, available = bits_in(t.as_memref(op.operands[0].type)), op.optional("available")
    if available:
        available = emit.arith(rw, "shrui", emit.arith(rw, "muli", rw.word(available), bits), 3)
    rw.op(
        "nvvm.cp.async.shared.global",
        target,
        rw.to_space(source, GLOBAL),
        available,
        size=op["dstElements"] * bits // 8,
        modifier="cg" if op["bypassL1"] else "ca",
    )
    return rw.constant(0, t.i32)


@PATTERNS("nvgpu.device_async_create_group")
def _commit(rw: NvgpuConverter, op: Operation) -> Value:
    rw.op("nvvm.cp.async.commit.group")
    return rw.constant(0, t.i32)


@PATTERNS("nvgpu.device_async_wait")
def _wait(rw: NvgpuConverter, op: Operation) -> None:
    rw.op("nvvm.cp.async.wait.group", n=op["numGroups"] or 0)


@PATTERNS("nvgpu.mbarrier.create")
def _create_barriers(rw: NvgpuConverter, op: Operation) -> Value:
    name = rw.symbols.around(op).fresh_name("__mbarrier")
    return workgroup_global(rw, op, name, t.as_memref(op.result.type), alignment=8)


def _barrier(rw: NvgpuConverter, op: Operation) -> Value:
    return rw.address(op.operand("barriers"), [barrier_id(op)])


@PATTERNS("nvgpu.mbarrier.get")
def _barrier_address(rw: NvgpuConverter, op: Operation) -> Value:
    if op.result.type not in (t.i32, t.i64):
        raise op.error("gives i32 or i64")
    return rw("llvm.ptrtoint", _barrier(rw, op), to=op.result.type)


@PATTERNS("nvgpu.mbarrier.init", "nvgpu.mbarrier.arrive.expect_tx")
def _count(rw: NvgpuConverter, op: Operation) -> None:
    name, count = op.name.replace("nvgpu", "nvvm"), rw.word(op.operand("count"))
    rw.op(name, _barrier(rw, op), count, op.optional("predicate"))


@PATTERNS("nvgpu.mbarrier.arrive")
def _arrive(rw: NvgpuConverter, op: Operation) -> Value:
    return rw("nvvm.mbarrier.arrive", _barrier(rw, op), to=t.i64)


@PATTERNS("nvgpu.mbarrier.arrive.nocomplete")
def _arrive_early(rw: NvgpuConverter, op: Operation) -> Value:
    return rw("nvvm.mbarrier.arrive.nocomplete", _barrier(rw, op), rw.word(op.operand("count")))


@PATTERNS("nvgpu.mbarrier.test.wait")
def _test(rw: NvgpuConverter, op: Operation) -> Value:
    return rw("nvvm.mbarrier.test.wait", _barrier(rw, op), op.operand("token"))


@PATTERNS("nvgpu.mbarrier.try_wait.parity")
def _wait_for_phase(rw: NvgpuConverter, op: Operation) -> None:
    phase, ticks = (rw.word(op.operand(name)) for name in ("phase", "ticks"))
    rw.op("nvvm.mbarrier.try_wait.parity", _barrier(rw, op), phase, ticks)


@PATTERNS(CREATE_MAP)
def _create_map(rw: NvgpuConverter, op: Operation) -> Value:
    tensor, box, map = op.operands[0], op.group("box"), rw.tensor_map(op)
    element = t.as_any_memref(tensor.type).element
    if str(element) not in _DATA_TYPES:
        raise op.error(f"needs elements among {joined(_DATA_TYPES)}, but got {element}")
    cast = tensor.made_by("memref.cast")
    if cast and getattr(cast.operands[0].type, "rank", len(box)) != len(box):
        raise op.error(f"has a box of rank {len(box)} for {cast.operands[0].type}")
    sizes = rw.slot(t.i64, 5)
    for at, size in enumerate(box):
        rw.op("llvm.store", emit.resize(rw, size, t.i64), rw.step(sizes, t.i64, at))
    options = [kind.cases.index(getattr(map, name)) for name, kind in MAP_OPTIONS.items()]
    numbers = [rw.constant(each, t.i64) for each in (_DATA_TYPES[str(element)], *options)]
    memref = descriptor.to_slots(rw, tensor, bare=False)
    if BY_VALUE not in op.attrs:
        return rw.call("mgpuTensorMapEncodeTiledMemref", *memref, *numbers, sizes, to=ptr)
    encoded = rw.slot(MAP_TYPE, attrs={BY_VALUE: UNIT})
    rw.call("mlirunEncodeTensorMap", encoded, *memref, *numbers, sizes)
    return encoded


@PATTERNS("nvgpu.tma.fence.descriptor")
def _fence_map(rw: NvgpuConverter, op: Operation) -> None:
    rw.op("nvvm.fence.proxy.acquire", op.operands[0], rw.constant(_MAP_BYTES, t.i32), scope="sys")


@PATTERNS("nvgpu.tma.prefetch.descriptor")
def _prefetch_map(rw: NvgpuConverter, op: Operation) -> None:
    rw.op("nvvm.prefetch", *op.operands, tensormap=True)


@PATTERNS("nvgpu.tma.async.load")
def _load_tile(rw: NvgpuConverter, op: Operation) -> None:
    rw.op(
        "nvvm.cp.async.bulk.tensor.shared.cluster.global",
        rw.to_space(rw.address(op.operand("tile")), CLUSTER),
        op.operand("map"),
        list(map(rw.word, op.group("coordinates"))),
        _barrier(rw, op),
        (),
        op.optional("multicast"),
        None,
        op.optional("predicate"),
    )


@PATTERNS("nvgpu.tma.async.store")
def _store_tile(rw: NvgpuConverter, op: Operation) -> None:
    rw.op(
        "nvvm.cp.async.bulk.tensor.global.shared.cta",
        op.operand("map"),
        rw.address(op.operand("tile")),
        list(map(rw.word, op.group("coordinates"))),
        None,
        op.optional("predicate"),
    )
