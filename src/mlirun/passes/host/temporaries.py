"""Placing the buffers that only kernels use, and that end in their own block, in the arena."""

from __future__ import annotations

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.constants import FREES
from mlirun.analysis.effects import Use
from mlirun.analysis.tensor_flow import is_sequential
from mlirun.dialects.memref.patterns import MAY_FAIL
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.effects import allocation_kind, behind_views, effects_of, is_passive
from mlirun.ir.symbols import function_of
from mlirun.passes.host.mirrors import ALIGNMENT, has_mirrors, uses_mirrors
from mlirun.passes.manager.base import Context, Pass

# With these, a buffer could be on another device, outlive its block or lose its mark.
_OBSTACLES = ("gpu.set_default_device", "async.", "mlirun.own")


class PlaceTemporaries(Pass):
    """Keep each temporary in the arena, from just before its first use until after its last."""

    name = "mlirun-place-temporaries"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        ops = op.walk("gpu.module")
        allocs = list(filter(_is_plain_allocation, ops))
        is_hindered = any(x.name.startswith(_OBSTACLES) or "llvm.bareptr" in x.attrs for x in ops)
        if not allocs or is_hindered or not any(map(uses_mirrors, ops)) or has_mirrors(op):
            return
        aliases, order = Aliases(op), {each: at for at, each in enumerate(ops)}
        found = [(alloc, _users(alloc, aliases)) for alloc in allocs]
        for alloc, users in found:
            if users is not None:
                _place(alloc, sorted(users, key=order.__getitem__))


def _is_plain_allocation(op: Operation) -> bool:
    if op.name not in ("memref.alloc", "gpu.alloc") or not _is_blocking(op):
        return False
    type = t.as_memref(op.result.type)
    is_aligned = (op.props.get("alignment") or 1) <= ALIGNMENT
    is_plain = not (type.layout or type.space or type.element.holds_memory)
    return is_aligned and is_plain and allocation_kind(op.result) != "shared"


def _is_blocking(op: Operation) -> bool:
    """Whether it has no tokens, and so is on the main queue."""
    groups = (x for x in ("after", "stream") if x in op.definition.positions)
    has_token = len(op.results) > op.name.endswith(".alloc")
    return not has_token and not any(map(op.group, groups))


def _in_block(op: Operation, block: Block | None) -> Operation | None:
    return next((each for each in (op, *op.ancestors()) if each.block is block), None)


def _users(alloc: Operation, aliases: Aliases) -> list[Operation] | None:
    """The ops of its block during which it is used. None if it may be needed anywhere else."""
    buffer, function = alloc.result, function_of(alloc)
    if aliases.usage(buffer) & (Use.TOUCHED | Use.KEPT):
        return None
    found = []
    for value in aliases.derived([buffer]):
        if not isinstance(value, Value):
            return None
        for user in (each for each in value.users if not each.enclosing("gpu.module")):
            top = _in_block(user, alloc.block)
            if user.name in FREES:
                is_fit = top is user and behind_views(value) is buffer and _is_blocking(user)
            else:
                is_elsewhere = top is None and function not in user.ancestors()
                is_fit = _is_harmless(user) and bool(is_elsewhere or (top and top.next))
            if not is_fit:
                return None
            found += [top] if top else []
    return found


def _is_harmless(op: Operation) -> bool:
    if op.name == "gpu.launch_func":
        return uses_mirrors(op) and _is_blocking(op)
    if op.name == "func.call" or (op.has("terminator") and op.parent and not op.successors):
        return op.name != "func.return" and all(map(is_sequential, op.ancestors()))
    effects = effects_of(op)
    return effects is not None and is_passive(op) and not effects.reads and not op.successors


def _place(alloc: Operation, users: list[Operation]) -> None:
    for free in {each for each in users if each.name in FREES}:
        free.erase()
    users = [each for each in users if each.block]
    if not users and MAY_FAIL not in alloc.attrs:
        alloc.erase()
        return
    b, sizes = Builder.before(users[0] if users else alloc), alloc.group("dynamicSizes")
    b.loc = alloc.loc
    temporary = b("mlirun.temporary", sizes, to=alloc.result.type)
    Builder.after(users[-1] if users else alloc).op("mlirun.end_temporary", temporary)
    alloc.replace_with([temporary])
