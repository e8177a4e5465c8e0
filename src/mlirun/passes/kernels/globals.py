"""Global buffers that kernels use, as arguments which the host passes."""

from __future__ import annotations

from collections.abc import Callable

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.effects import Use
from mlirun.builders.launches import add_parameter
from mlirun.dialects.gpu import launch
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.dialects.gpu.kernels import is_kernel
from mlirun.ir.attributes import StringAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.symbols import Symbols, name_of
from mlirun.passes.manager.base import Context, Pass

# Outlining gives each kernel's module a copy of the host's globals. This names the original.
_ORIGINAL = "mlirun.host_global"


def mark_host_globals(module: Operation) -> None:
    for op in module.body.ops():
        is_buffer = op.name == "memref.global" and not is_workgroup(op["type"])
        if is_buffer or (op.name == "llvm.mlir.global" and not op["constant"]):
            op.attrs[_ORIGINAL] = StringAttr(name_of(op))


def gets_host_global(op: Operation, symbols: Symbols) -> bool:
    if op.name != "memref.get_global":
        return False
    return _ORIGINAL in symbols.resolve(op, op["name"], "memref.global").attrs


class ShareHostGlobals(Pass):
    """After outlining and inlining, let kernels use the host's globals instead of their copies."""

    name = "mlirun-share-host-globals"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        symbols, originals = Symbols(), dict[object, Operation]()
        for member in op.body.ops():
            if name := member.attrs.pop(_ORIGINAL, None):
                originals[name] = member
        if not originals:
            return
        pass_globals(op, lambda copy: originals.get(copy.attrs.get(_ORIGINAL)))
        for copy in op.find("llvm.mlir.global"):
            if original := originals.get(copy.attrs.pop(_ORIGINAL, None)):
                _refuse_writes(op, original, copy, symbols)


def _refuse_writes(
    module: Operation, original: Operation, copy: Operation, symbols: Symbols
) -> None:
    """A kernel's copy of an llvm global is right only if nothing ever changes either one."""
    uses = {
        op: found
        for op in module.find("llvm.mlir.addressof")
        if (found := symbols.around(op).get(op["global_name"])) in (original, copy)
    }
    aliases = Aliases(module, symbols)
    for op in uses if original in uses.values() else ():
        if Use.WRITTEN in aliases.usage(op.result):
            raise op.error(
                f"may change '@{name_of(original)}', which both the host and a kernel use;"
                " make it a 'memref.global'"
            )


def pass_globals(module: Operation, on_host: Callable[[Operation], Operation | None]) -> None:
    """Replace each global of a GPU module for which `on_host` gives one of the host's."""
    symbols = Symbols()
    members = (x for each in module.find("gpu.module") for x in each.body.ops())
    moved = {x: found for x in members if x.name == "memref.global" and (found := on_host(x))}
    parameters: dict[Operation | None, dict[Operation, Value]] = {}
    for use in module.find("memref.get_global") if moved else ():
        if (buffer := moved.get(symbols.resolve(use, use["name"], "memref.global"))) is None:
            continue
        kernel = use.enclosing("gpu.func")
        if kernel is None or not is_kernel(kernel):
            raise use.error("of a global of the host needs a function that 'func.call' calls")
        own = parameters.setdefault(kernel, {})
        if buffer not in own:
            own[buffer] = add_parameter(kernel, buffer["type"])
        use.replace_with([_as(use.result.type, own[buffer], Builder.before(use))])
    for call in module.find("gpu.launch_func") if parameters else ():
        b, buffers = Builder.before(call), parameters.get(launch.launched(call, symbols), ())
        values = [b("memref.get_global", to=x["type"], name=name_of(x)) for x in buffers]
        call.set_group("args", call.group("args") + values)
    for definition in moved:
        definition.erase()


def _as(type: Type, buffer: Value, b: Builder) -> Value:
    return buffer if buffer.type is type else b("memref.memory_space_cast", buffer, to=type)
