"""Making launches keep the guarantees of `mlirun run`, and telling kernels what launches know."""

from __future__ import annotations

from math import prod

from mlirun.builders import emit
from mlirun.builders.launches import launch_over
from mlirun.builders.memrefs import sizes_of
from mlirun.dialects.gpu import kernels, launch
from mlirun.dialects.gpu.device import MOST_THREADS
from mlirun.dialects.gpu.host import is_fillable
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import is_device_only
from mlirun.ir.folding import known_integer
from mlirun.ir.symbols import Symbols, name_of
from mlirun.passes.kernels.globals import mark_host_globals
from mlirun.passes.kernels.outline import sink
from mlirun.passes.manager.base import Context, Pass
from mlirun.support.errors import CompileError

_CONSTANTS = ("index.constant", "func.constant")


class PrepareLaunches(Pass):
    """Before outlining, turn awkward copies into launches, and move constants into launches."""

    name = "mlirun-prepare-launches"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        for transfer in op.find("gpu.memcpy", "gpu.memset"):
            if not _suits_runtime(transfer):
                _replace_with_kernel(transfer)
        launches = op.find("gpu.launch")
        if launches:
            mark_host_globals(op)
        for each in launches:
            for cast in (x for x in each.body.ops() if x.name == "memref.cast"):
                source = cast.operands[0]
                if isinstance(source.type, t.UnrankedMemRefType) and not each.defines(source):
                    Builder.before(each).insert(cast)
            sink_constants(each)


def sink_constants(op: Operation) -> None:
    sink(op, lambda maker: maker.has("constant") or maker.name in _CONSTANTS)


def _suits_runtime(op: Operation) -> bool:
    """Whether a driver can do this copy or fill by itself."""
    memrefs = [x.type for x in op.operands if isinstance(x.type, t.MemRefType)]
    if not all(type.is_contiguous for type in memrefs):
        return False
    if op.name == "gpu.memcpy":
        return True
    return is_fillable(memrefs[0].element) and is_device_only(op.operand("dst"))


def _replace_with_kernel(op: Operation) -> None:
    b, target = Builder.before(op), op.operand("dst")

    def write(indices: list[Value]) -> None:
        is_fill = op.name == "gpu.memset"
        value = op.operand("value") if is_fill else b("memref.load", op.operand("src"), indices)
        b.op("memref.store", value, target, indices)

    op.replace_with(launch_over(b, sizes_of(b, target), write, op).results)


class SpecializeKernels(Pass):
    """Check each launch against its kernel, and note the sizes on which all launches agree."""

    name = "mlirun-specialize-kernels"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        launches = op.find("gpu.launch_func")
        for call in launches:
            _check_launch(call)
        for kernel, calls in launch.by_kernel(launches, Symbols()).items():
            for level in ("block", "grid"):
                _settle_size(kernel, calls, level)


def _known_sizes(call: Operation, level: str) -> tuple[int | None, ...]:
    return tuple(known_integer(size) for size in launch.sizes(call, level))


def _refusal(call: Operation, reason: str) -> CompileError:
    """It names no op, since the user may have written a `gpu.launch` or a loop."""
    return CompileError(f"this launch {reason}", call.loc)


def _check_launch(call: Operation) -> None:
    threads = prod(size or 1 for size in _known_sizes(call, "block"))
    if threads > MOST_THREADS:
        raise _refusal(call, f"has blocks of {threads} threads, but the limit is {MOST_THREADS}")
    for value in call.group("args"):
        if isinstance(value.type, t.FunctionType):
            raise _refusal(
                call, "cannot pass a function to a kernel; put its 'func.constant' inside"
            )
        if isinstance(value.type, t.UnrankedMemRefType):
            raise _refusal(call, f"cannot pass {value.type} to a kernel that is lowered already")
        if isinstance(value.type, t.MemRefType) and isinstance(value.type.element, t.AnyMemRefType):
            raise _refusal(call, f"cannot pass {value.type} to a kernel: its elements are memrefs")


def _settle_size(kernel: Operation, calls: list[Operation], level: str) -> None:
    declared = kernels.known_size(kernel, level)
    if declared is None:
        size, *others = {_known_sizes(call, level) for call in calls}
        if not others and all(each is not None and 0 < each < 2**31 for each in size):
            kernel.props[f"known_{level}_size"] = size
        return
    claim = f"'@{name_of(kernel)}' has a known_{level}_size of {list(declared)}"
    for call in calls:
        b = Builder.before(call)
        for value, wanted in zip(launch.sizes(call, level), declared, strict=True):
            given = known_integer(value)
            if given is None:
                agrees = emit.compare(b, "eq", value, wanted)
                b.op("cf.assert", agrees, msg=f"{claim}, which this launch contradicts")
            elif given != wanted:
                raise call.error(f"contradicts its kernel: {claim}").note("here", kernel.loc)
