"""From source text to a compiled program."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import ExitStack

from mlirun.dialects.mlirun import OPS, PLAN
from mlirun.ir.attributes import UNIT, ArrayAttr, IntegerAttr, StringAttr
from mlirun.ir.core import Operation
from mlirun.ir.symbols import SymbolTable, name_of
from mlirun.passes.host.entries import KeepEntries
from mlirun.passes.host.results import TENSOR_RESULTS
from mlirun.passes.kernels.binary import ModuleToBinary
from mlirun.passes.kernels.lowered import bound_device
from mlirun.passes.kernels.split import SplitKernelModules
from mlirun.passes.pipelines.run import RunPipeline
from mlirun.passes.to_spirv.given_modules import NestSpirvModules
from mlirun.program.compile import host_code, launchers, lowering, signatures, source
from mlirun.program.compile.compiled import Compiled, Signature
from mlirun.program.compile.dump import Dump
from mlirun.program.compile.holders import expose_holders
from mlirun.program.compile.request import (
    EVERY_FUNCTION,
    ONLY_FUNCTION,
    NeedsDevice,
    Request,
    Stages,
)
from mlirun.support.interpreter import tuned_for_ir
from mlirun.syntax.functions import has_body
from mlirun.targets.target import Target

_MOST_WORDS = 6
_LARGE_TEXT = 1 << 21


def compile_request(request: Request, stages: Stages) -> Compiled:
    dump = Dump(request.dump_dir) if request.dump_dir else None
    target = request.device.target
    with tuned_for_ir(), ExitStack() as stack:
        with stages.timing("parse and verify"):
            module = source.parse_program(request.source)
        kernels = tuple(launchers.kernels_of(module))
        if request.kernel is None:
            described = [signatures.describe(each) for each in _entries(module, request.entry)]
        else:
            described = [launchers.add_launcher(module, request.kernel)]
        is_whole = request.kernel is None and request.entry == EVERY_FUNCTION
        sharing = {
            x: launchers.add_launcher(module, x)
            for x in (launchers.sharing_globals(module) if is_whole else ())
        }
        described += sharing.values()
        returns_buffers = any(x.kind != "scalar" for each in described for x in each.results)
        holders = expose_holders(module) if returns_buffers else ()
        names = tuple(each.name for each in described)
        _mark_tensor_results(module, described)
        printing = signatures.printers(module)
        with stages.timing("passes"):
            if dump:
                dump.stage("input", module)
            lowering.lower(module, [NestSpirvModules(), KeepEntries(names)], target, dump)
            _check_device(module, request.device.kind)
            lowering.match_interfaces(module, request.libraries)
            steps = RunPipeline(
                request.device.checks,
                request.optimizes,
                check_nan=request.checks_nan,
                watch=request.watches,
            ).steps(target)
            lowering.lower(module, steps[:-1], target, dump)
            made_kernels = tuple(_made_kernels(module))
            if len(request.source.bytecode or request.source.text) > _LARGE_TEXT:
                gc.collect()  # Replaced ops hold cycles, and the writers need their room.
            lowering.lower(module, [SplitKernelModules()], target, dump)
            finish = stack.enter_context(
                host_code.building(module, names, request.device, dump=dump)
            )
        with stages.timing("kernel code"):
            lowering.lower(module, [_with_ptxas(module, target) or steps[-1]], target, dump)
        with stages.timing("host code"):
            built = finish()
    return built._replace(
        functions=signatures.with_effects(described, module, built.outside, printing),
        kernels=kernels,
        holders=holders,
        made_kernels=made_kernels,
        launchers=tuple((kernel, each.name) for kernel, each in sharing.items()),
    )


def _with_ptxas(module: Operation, target: Target) -> ModuleToBinary | None:
    """CUDA's driver compiles one module at a time. A ptxas of its release uses all cores."""
    if not target.driver_release or sum(op.name == "gpu.module" for op in module.body.ops()) < 2:
        return None
    from mlirun.targets.nvptx import toolkit

    is_alike = toolkit.release() == target.driver_release
    return ModuleToBinary("fatbin", opts="--disable-warnings") if is_alike else None


def _made_kernels(module: Operation) -> Iterator[tuple[str, str, str]]:
    for kernel in (op for each in module.find("gpu.module") for op in each.body.ops()):
        ops, plan = (kernel.attrs.get(name) for name in (OPS, PLAN))
        if isinstance(ops, StringAttr):
            words, place = ops.value.split(), kernel.loc.shown_at
            listed = "+".join(words[:_MOST_WORDS]) + "+..." * (len(words) > _MOST_WORDS)
            shown = f"{listed} at {os.path.basename(place.file)}:{place.line}"
            yield name_of(kernel), shown, plan.value if isinstance(plan, StringAttr) else ""


def _mark_tensor_results(module: Operation, described: list[Signature]) -> None:
    table = SymbolTable(module)
    for each in described:
        if any(x.is_tensor for x in each.results) and (function := table.get(each.name)):
            flags = tuple(UNIT if x.is_tensor else IntegerAttr(0) for x in each.results)
            function.attrs[TENSOR_RESULTS] = ArrayAttr(flags)


def _check_device(module: Operation, kind: str) -> None:
    for op in module.body.ops():
        wanted = bound_device(op)
        if wanted not in (None, kind):
            what = f"'@{name_of(op)}' is already lowered for the {wanted} device"
            raise NeedsDevice(f"{what}, so it cannot run on {kind}", op.loc, wanted)


def _is_public(op: Operation) -> bool:
    is_function = op.name in ("func.func", "llvm.func") and has_body(op)
    is_hidden = op.props.get("linkage") in ("private", "internal")
    return is_function and op["sym_visibility"] != "private" and not is_hidden


def _entries(module: Operation, entry: str) -> list[Operation]:
    public = [op for op in module.body.ops() if _is_public(op)]
    if entry == EVERY_FUNCTION:
        return public
    if entry == ONLY_FUNCTION and len(public) == 1:
        return public
    return [host_code.find_entry(module, entry or "main")]
