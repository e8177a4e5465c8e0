"""Moving the kernels that see only constants into a function that runs when the program loads."""

from __future__ import annotations

from functools import partial

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.calls import is_defined
from mlirun.analysis.constants import FREES, ConstantWork
from mlirun.analysis.effects import Use
from mlirun.builders import emit
from mlirun.builders.memrefs import define_global
from mlirun.dialects.gpu.launch import launched
from mlirun.dialects.mlirun import OPS
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.effects import behind_views, memrefs, viewed
from mlirun.ir.structure import outside_values
from mlirun.ir.symbols import SymbolTable, name_of
from mlirun.passes.host.mirrors import has_mirrors
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import remove_dead_ops

AT_LOAD = "mlirun.at_load"  # On such a function.


class WorkAtLoad(Pass):
    """Cast, pack and tabulate constants once. If that fails, each call tries it again."""

    name = "mlirun-work-at-load"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        has_own = any(OPS in x.attrs for each in op.find("gpu.module") for x in each.body.ops())
        if not has_own or op.find("gpu.set_default_device") or has_mirrors(op):
            return
        aliases = Aliases(op)
        for function in op.body.ops():
            if function.name == "func.func" and is_defined(function):
                work = ConstantWork(function.body, partial(_written_by, aliases))
                if work.ops and not function.regions[0].blocks[1:]:
                    _Mover(function, aliases.symbols.table(op)).move(work)


def _written_by(aliases: Aliases, op: Operation) -> list[Value] | None:
    kernel = launched(op, aliases.symbols) if op.name == "gpu.launch_func" else None
    if kernel is None or OPS not in kernel.attrs or kernel.find("memref.get_global", "func.call"):
        return None
    pairs = zip(op.group("args"), kernel.body.args, strict=False)
    return [x for x, own in pairs if memrefs([x]) and aliases.usage(own) & (Use.WRITTEN | Use.KEPT)]


class _Mover:
    def __init__(self, function: Operation, table: SymbolTable) -> None:
        self.function, self.table = function, table
        self.b = Builder(function.loc, Block())
        self._copies: dict[Value, Value] = {}

    def move(self, work: ConstantWork) -> None:
        name = self.table.fresh_name(f"{name_of(self.function)}_at_load")
        _call_unless_done(Builder.before(next(iter(work.ops))), name)
        staying = (
            x
            for op in self.function.find("gpu.launch_func")
            if op not in work.ops
            for x in op.operands
        )
        needed = set(map(behind_views, memrefs(staying)))
        written = {behind_views(x): None for op in work.ops for x in memrefs(op.operands)}
        allocations = [x for x in written if not x.made_by("memref.get_global")]
        frees = {x: _frees_of(x) for x in allocations}
        for buffer in filter(needed.__contains__, allocations):
            self._keep(buffer)
        for op in work.ops:
            for value in outside_values(op):
                self._copy(value)
            self.b.copy(op, self._copies)
            op.erase()
        for buffer, own in frees.items():
            for free in own:
                if buffer not in needed:
                    self._copy(free.operands[-1])
                    self.b.copy(free, self._copies)
                free.erase()
        self.b.op("func.return")
        made = Builder.before(self.function).op(
            "func.func",
            regions=[Region([self.b.block])],
            attrs={AT_LOAD: UNIT},
            sym_name=name,
            sym_visibility="private",
            function_type=t.FunctionType((), ()),
        )
        self.table.record(made)
        remove_dead_ops(self.function)
        for buffer in allocations:
            if buffer.op and buffer.op.block and not buffer.users:
                buffer.op.erase()

    def _keep(self, buffer: Value) -> None:
        """Give it memory that lasts as long as the program."""
        assert buffer.op is not None
        name = self.table.fresh_name("__computed")
        define_global(self.table, buffer.op.loc, name, type=buffer.type, initial_value=UNIT)
        b = Builder.before(buffer.op)
        buffer.op.replace_with(
            [b("mlirun.device_constant", to=buffer.type, name=name, is_blank=True)]
        )

    def _copy(self, value: Value) -> None:
        if value not in self._copies:
            assert value.op is not None
            for operand in value.op.operands:
                self._copy(operand)
            self.b.copy(value.op, self._copies)


def _frees_of(buffer: Value) -> list[Operation]:
    views = (x for op in buffer.users for x in memrefs(op.results) if viewed(x) is buffer)
    own = [op for op in buffer.users if op.name in FREES]
    return own + [op for view in views for op in _frees_of(view)]


def _call_unless_done(b: Builder, name: str) -> None:
    def call() -> None:
        b.op("func.call", to=(), callee=name)
        b.op("mlirun.wait")

    emit.if_(b, b("mlirun.ran_at_load", name=name), lambda: None, call)
