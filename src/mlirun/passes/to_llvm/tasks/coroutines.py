"""Tasks as coroutines, written with the ops of `async.coro` and `async.runtime`."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.blocks import move_body
from mlirun.dialects.asynchronous import TOKEN, ValueType
from mlirun.ir.attributes import ArrayAttr, StringAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.effects import memrefs
from mlirun.ir.symbols import SymbolTable
from mlirun.ir.types import FunctionType
from mlirun.passes.control.scf_to_cf import lower_scf
from mlirun.passes.manager.base import Context, Pass
from mlirun.syntax.functions import has_body

_AWAITS = ("async.await", "async.await_all")


class AsyncFuncToRuntime(Pass):
    """Turn each async.func into a func.func that is a coroutine."""

    name = "async-func-to-async-runtime"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        for function in as_plain_functions(op):
            _make_coroutine(function, is_scheduled=False, asserts_end_program=False)


class AsyncToRuntime(Pass):
    """Outline each async.execute as a coroutine, and lower awaits and groups."""

    name = "async-to-async-runtime"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        lower_tasks(op, asserts_end_program=False)


def as_plain_functions(module: Operation) -> list[Operation]:
    """Rename async functions and their calls. Gives those with a body, which is left as it was."""
    move_dynamic_buffers_to_heap(module)
    functions = []
    for op in module.find("async.func", "async.call"):
        regions = [Region(region.take_blocks()) for region in op.regions]
        operands = [op.operands] if op.operands else []
        name, types = op.name.replace("async", "func"), types_of(op.results)
        plain = Builder.before(op).op(
            name, *operands, to=types, regions=regions, attrs=op.attrs, **op.props
        )
        op.replace_with(plain.results)
        if regions and has_body(plain):
            functions.append(plain)
    return functions


def move_dynamic_buffers_to_heap(module: Operation) -> None:
    """A coroutine's frame has a fixed size, so such a buffer lives to the end of its block."""
    for op in module.find("memref.alloca"):
        scope = op.enclosing("async.execute", "async.func", "gpu.launch")
        if op.operands and op.block and scope and scope.name != "gpu.launch":
            exit = op.block.terminator
            if exit.successors or memrefs(exit.operands):
                raise op.error(
                    "of a dynamic size cannot outlive its block in a task; use memref.alloc"
                )
            buffer = Builder.before(op)("memref.alloc", *op.groups(), to=op.result.type, **op.props)
            Builder.before(exit).op("memref.dealloc", buffer)
            op.replace_with([buffer])


def lower_tasks(module: Operation, asserts_end_program: bool) -> None:
    """A failed assertion in a task either ends the program, or marks the task's results."""
    for op in module.walk():
        if op.name.startswith("async.") and op.enclosing("gpu.launch", "gpu.module"):
            raise op.error("cannot stand inside a kernel")
        if op.name in ("async.func", "async.call"):
            raise op.error("must be lowered first, by 'async-func-to-async-runtime'")
    for op in module.find("async.create_group", "async.add_to_group"):
        _lower_group_op(op)
    move_dynamic_buffers_to_heap(module)
    table = SymbolTable(module)
    for task in reversed(module.find("async.execute")):  # Inner ones first.
        _make_coroutine(_outline(task, table), True, asserts_end_program)
    for op in module.find(*_AWAITS):
        b, awaited = Builder.before(op), op.operands[0]
        b.op("async.runtime.await", awaited)
        is_well = emit.arith(b, "xori", b("async.runtime.is_error", awaited), 1)
        b.op("cf.assert", is_well, msg="the awaited task has failed")
        op.replace_with([b("async.runtime.load", awaited) for _ in op.results])


def _lower_group_op(op: Operation) -> None:
    b, operands = Builder.before(op), op.operands.copy()
    if isinstance(operands[0].type, ValueType):  # Upstream's runtime puts only tokens in groups.
        body = Block([operands[0].type.payload])
        Builder(op.loc, body).op("async.yield")
        operands[0] = b("async.execute", (), operands[:1], to=TOKEN, regions=[Region([body])])
    op.replace_with(b.op(op.name.replace(".", ".runtime."), *operands).results)


def _outline(task: Operation, table: SymbolTable) -> Operation:
    """Replace a task with a call of a new function that awaits its operands and runs its body."""
    body, inner = task.body, task.walk()[1:]
    b = Builder.at_start(body, task.loc)
    for token in task.group("dependencies"):
        b.op("async.await", token)
    for value, argument in zip(task.group("values"), body.args, strict=True):
        argument.replace_uses(b("async.await", value))
    body.args = []
    used = dict.fromkeys([*task.operands, *(value for op in inner for value in op.operands)])
    arguments: list[Value] = []
    inside: dict[Value, Value] = {}
    for value in used:
        if value.op and value.op.has("constant") and not task.defines(value):
            inside[value] = body.insert(value.op.clone({}), body.first).result
        elif value.home and not task.defines(value):
            inside[value] = body.add_argument(value.type)
            arguments.append(value)
    for op in task.walk()[1:]:
        op.remap_operands(inside)
    name, results = table.fresh_name("async_execute_fn"), types_of(task.results)
    function = Builder(task.loc, table.module.body).op(
        "func.func",
        regions=[Region(task.regions[0].take_blocks())],
        sym_name=name,
        sym_visibility="private",
        function_type=FunctionType(types_of(arguments), results),
    )
    task.replace_with(
        Builder.before(task).op("func.call", arguments, to=results, callee=name).results
    )
    return table.record(function)


def _make_coroutine(function: Operation, is_scheduled: bool, asserts_end_program: bool) -> None:
    """The body starts on the caller's thread, unless it `is_scheduled` by the runtime."""
    for scope in reversed(function.walk("async.execute")):
        # A coroutine's buffers lie in its frame, so such a scope has nothing to free.
        if scope.name == "memref.alloca_scope" and scope.find(*_AWAITS):
            scope.replace_with(move_body(Builder.before(scope), scope.body))
    lower_scf(function, skip="async.execute")
    names = (
        *_AWAITS,
        "async.yield",
        "async.return",
        *(() if asserts_end_program else ["cf.assert"]),
    )
    ops = [op for op in function.walk("async.execute") if op.name in names]
    coroutine = _Coroutine(function, is_scheduled)
    for op in reversed(ops):  # Each split then moves only a short tail.
        if op.parent is function:
            coroutine.lower(op)
        elif op.name in _AWAITS:
            raise op.error(f"cannot suspend a task inside '{op.parent and op.parent.name}'")
    coroutine.finish()


class _Coroutine:
    def __init__(self, function: Operation, is_scheduled: bool) -> None:
        function.attrs["passthrough"] = ArrayAttr((StringAttr("presplitcoroutine"),))
        self.region, body = function.regions[0], function.body
        entry = Block()
        entry.args, body.args = body.args, []
        for argument in entry.args:
            argument.block = entry
        self.blocks = self.region.take_blocks()
        self.region.insert([entry])
        self.tails: dict[Block, list[Block]] = {}
        self.failure, self.cleanup, self.destroyed, self.exit = (Block() for _ in range(4))
        self.can_fail = self.can_suspend = False
        self.b = b = Builder(function.loc, entry)
        self.futures = [b("async.runtime.create", to=x) for x in function["function_type"].results]
        self.id = b("async.coro.id")
        self.handle = b("async.coro.begin", self.id)
        if is_scheduled:
            self._suspend(body, "async.runtime.resume")
        else:
            b.op("cf.br", successors=[body])

    def _suspend(self, resumed: Block, how: str, *operands: Value) -> None:
        self.can_suspend = True
        state = self.b("async.coro.save", self.handle)
        self.b.op(how, *operands, self.handle)
        self.b.op("async.coro.suspend", state, successors=[self.exit, resumed, self.destroyed])

    def lower(self, op: Operation) -> None:
        b, head = self.b, op.block
        assert head is not None
        b.loc, b.block, b.anchor = op.loc, head, None
        if op.has("terminator"):
            stores = [each for each in self.futures if each.type is not TOKEN]
            for value, storage in zip(op.operands, stores, strict=True):
                b.op("async.runtime.store", value, storage)
            self._settle("async.runtime.set_available")
            op.erase()
            return
        self.can_fail = True
        tail, operand = head.split_before(op), op.operands[0]
        following = self.tails.setdefault(head, [])  # In reverse.
        following.append(tail)
        if op.name == "cf.assert":
            b.op("cf.cond_br", operand, successors=[tail, self.failure])
        else:
            following.append(resumed := Block())
            self._suspend(resumed, "async.runtime.await_and_resume", operand)
            b.block = resumed
            has_failed = b("async.runtime.is_error", operand)
            b.op("cf.cond_br", has_failed, successors=[self.failure, tail])
        op.replace_with([Builder.before(op)("async.runtime.load", operand) for _ in op.results])

    def _settle(self, how: str) -> None:
        for future in reversed(self.futures):  # The token last.
            self.b.op(how, future)
        self.b.op("cf.br", successors=[self.cleanup])

    def finish(self) -> None:
        b = self.b
        for block in self.blocks:
            self.region.insert([block, *reversed(self.tails.get(block, ()))])
        if self.can_fail:
            self.region.insert([self.failure])
            b.block = self.failure
            self._settle("async.runtime.set_error")
        for b.block in [self.cleanup, self.destroyed][: 1 + self.can_suspend]:
            self.region.insert([b.block])
            b.op("async.coro.free", self.id, self.handle)
            b.op("cf.br", successors=[self.exit])
        self.region.insert([self.exit])
        b.block = self.exit
        b.op("async.coro.end", self.handle)
        b.op("func.return", self.futures)
