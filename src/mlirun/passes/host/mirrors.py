"""The host's memrefs that get a copy on the device: their storage, and the launches that take them.

The ops that are added name memrefs. The runtime compares their addresses with what it has mirrored.
"""

from __future__ import annotations

from collections.abc import Callable, Container

from mlirun.analysis.aliases import CALLER, UNKNOWN, Aliases
from mlirun.analysis.calls import arguments_of, is_defined
from mlirun.analysis.effects import Use, followed_callee
from mlirun.analysis.lifetimes import may_outlive_iteration, stack_scope
from mlirun.dialects.llvm.types import PointerType
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.effects import allocation_kind, behind_views, effects_of, memrefs
from mlirun.ir.interfaces import exits, selected
from mlirun.ir.symbols import is_private
from mlirun.passes.kernels.lowered import CONVENTION, WITH_SIZES

ALIGNMENT = 256  # Of buffers that reach a device. Their mirrors keep it.

_TILE_ALIGNMENT = 32  # Of those on the stack: enough for matrix units and tensor maps.
_BEYOND_READING = Use.WRITTEN | Use.WIDENED | Use.KEPT
_REGISTRATION = ("gpu.host_register", "gpu.host_unregister")


def has_mirrors(module: Operation) -> bool:
    """Whether the program has been through here already, and perhaps through later passes."""
    return any(
        op["callee"] in ("mlirunToDevice", "mlirunOutputBuffer")
        if op.name == "llvm.call"
        else op.name in ("mlirun.to_device", "mlirun.output_buffer")
        for op in module.walk("gpu.module")
    )


def uses_mirrors(op: Operation) -> bool:
    """A launch in upstream's Vulkan convention copies its buffers itself, like host code."""
    return op.name == "gpu.launch_func" and op.attrs.get(CONVENTION) != WITH_SIZES


def _exposes_memref(op: Operation) -> bool:
    effects = effects_of(op)
    return effects is not None and bool(effects.exposes and memrefs(op.operands + op.results))


class Mirrors:
    def __init__(self, module: Operation) -> None:
        self.ops = module.walk("gpu.module")[1:]
        self.aliases = Aliases(module)
        self.symbols = self.aliases.symbols
        self.launches = list(filter(uses_mirrors, self.ops))
        self.arguments = [value for op in self.launches for value in op.group("args")]
        has_pointers = any(isinstance(value.type, PointerType) for value in self.arguments)
        self.has_raw_pointers = has_pointers or any(map(_exposes_memref, self.ops))
        # It must be known before anything changes what the values are used for.
        self.usages = {op: self._usages(op) for op in self.launches}
        statics = (
            x.result for x in self.ops if x.results and allocation_kind(x.result) == "static"
        )
        foreign = self.aliases.derived([CALLER, UNKNOWN, *statics])  # Other threads may use these.
        self._exact = {
            op: tuple(
                op.group("args")[at] in foreign and use & _BEYOND_READING == Use.WRITTEN
                for at, use in usages.items()
            )
            for op, usages in self.usages.items()
        }

    def _usages(self, launch: Operation) -> dict[int, Use]:
        """Those of its memrefs, by their places among the arguments."""
        kernel = followed_callee(launch, self.symbols)
        return {
            at: self.aliases.usage(kernel.body.args[at]) if kernel else Use.ANY
            for at, value in enumerate(arguments_of(launch))
            if memrefs([value])
        }

    def arguments_with(self, wanted: Use) -> list[Value]:
        pairs = ((op.group("args"), usages) for op, usages in self.usages.items())
        return [args[at] for args, usages in pairs for at, use in usages.items() if use & wanted]

    def manage_storage(self, is_shared: Callable[[Value], bool], whole: Container[object]) -> None:
        """Align and release what may be mirrored, and declare the extents of those in `whole`."""
        from_caller = self.aliases.derived([CALLER])
        for op in self.ops:
            effects = effects_of(op)
            if op.name in _REGISTRATION and not self.has_raw_pointers:
                op.erase()
            elif is_defined(op):
                for parameter in memrefs(op.body.args):
                    if parameter in whole and parameter in from_caller and not is_private(op):
                        b = Builder.at_start(op.body, op.loc)
                        b.op("mlirun.declare_extent", parameter, of_caller=True)
            elif effects and not effects.is_queued:
                for freed in filter(is_shared, memrefs(selected(op, effects.frees))):
                    Builder.before(op).op("mlirun.release", freed)
                if effects.allocates and memrefs(op.results) and is_shared(op.result):
                    self._prepare(op, effects.allocates)
                    if op.result in whole:
                        Builder.after(op).op("mlirun.declare_extent", op.result)

    def _prepare(self, op: Operation, kind: str) -> None:
        if op.name == "memref.get_global":
            op = self.symbols.resolve(op, op["name"], "memref.global")
            op.props["constant"] = False  # A mirror that overlaps may be written back.
        if "alignment" in op.definition.properties:
            wanted = _TILE_ALIGNMENT if kind == "stack" else ALIGNMENT
            op.props["alignment"] = max(op["alignment"] or 1, wanted)
        if kind == "stack":
            _release_at_exits(op)

    def bring(self, launch: Operation, usages: dict[int, Use], blank: Container[object]) -> None:
        """Give a launch its memrefs as the device must address them."""
        arguments = launch.group("args")
        kinds = {at: allocation_kind(behind_views(arguments[at])) for at in usages}
        exact = dict(zip(usages, self._exact[launch], strict=True))
        usages = {at: use for at, use in usages.items() if kinds[at] != "resident"}
        if buffers := [arguments[at] for at in usages]:
            reach = tuple(map(_reach, usages.values()))
            brought = Builder.before(launch).op(
                "mlirun.to_device",
                buffers,
                to=types_of(buffers),
                written=tuple(Use.WRITTEN in use for use in usages.values()),
                blank=tuple(value in blank for value in buffers),
                reach=reach if set(reach) != {"view"} else None,
                exact=tuple(exact[at] for at in usages) if any(exact.values()) else None,
            )
            for at, value in zip(usages, brought.results, strict=True):
                arguments[at] = value
            launch.set_group("args", arguments)


def _reach(use: Use) -> str:
    return "allocation" if Use.WIDENED in use else "any" if Use.KEPT in use else "view"


def _release_at_exits(alloca: Operation) -> None:
    scope = stack_scope(alloca)
    if not alloca.operands and not may_outlive_iteration(alloca.result):
        scope.body.insert(alloca, scope.body.first)
    # If the exits cannot name the buffer, they release all mirrors instead.
    named = alloca.result if alloca.block is scope.body else None
    for exit in exits(scope):
        Builder.before(exit).op("mlirun.release", named, on_stack=True)
