"""The two ways to launch a kernel: with its body in place, or by name."""

from __future__ import annotations

from collections.abc import Iterable

from mlirun.dialects.gpu import kernels
from mlirun.dialects.gpu.host import AFTER, GIVES_TOKEN, dependencies
from mlirun.dialects.gpu.ids import argument_range
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.interfaces import NO_EFFECTS, NO_FLOW, Call, Effects
from mlirun.ir.symbols import Symbols
from mlirun.ir.types import index
from mlirun.ir.verifier import expect_types
from mlirun.support.text import joined
from mlirun.syntax.declare import define
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.loose_properties import read_loose_properties
from mlirun.syntax.op_syntax import Draft, Name
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import SYMBOL_PATH, SYMBOL_REF

CONTAINER = "gpu.container_module"

# What the body of a `gpu.launch` receives, three axes each; the last two only with clusters.
BODY_QUERIES = ("block_id", "thread_id", "grid_dim", "block_dim", "cluster_id", "cluster_dim")

# For each level: its keyword, its operand groups, and the places of its ids and sizes above.
_LEVELS = (("clusters", "cluster", 4, 5), ("blocks", "grid", 0, 2), ("threads", "block", 1, 3))
_SHARED_SIZE = "dynamic_shared_memory_size"


def sizes(launch: Operation, level: str) -> list[Value]:
    """The three sizes of the "grid", "block" or "cluster"; none if there are no clusters."""
    return [value for axis in "XYZ" for value in launch.group(level + axis)]


def size_groups(launch: Operation) -> list[list[Value]]:
    """The nine operand groups that hold sizes, in order."""
    return [launch.group(level + axis) for level in ("grid", "block", "cluster") for axis in "XYZ"]


def query_count(launch: Operation) -> int:
    return 3 * (len(BODY_QUERIES) - (0 if launch.group("clusterX") else 2))


def launched(launch: Operation, symbols: Symbols) -> Operation | None:
    """The function that a `gpu.launch_func` names, unless it is already compiled."""
    module_name, name = launch["kernel"]
    module = symbols.resolve(launch, module_name, "gpu.module", "gpu.binary")
    if module.name == "gpu.binary":
        return None
    return symbols.resolve(launch, name, "gpu.func", "func.func", "llvm.func", within=module)


def by_kernel(launches: Iterable[Operation], symbols: Symbols) -> dict[Operation, list[Operation]]:
    """The launches of each `gpu.func`. Those of lowered or compiled kernels are left out."""
    found: dict[Operation, list[Operation]] = {}
    for launch in launches:
        if (kernel := launched(launch, symbols)) and kernel.name == "gpu.func":
            found.setdefault(kernel, []).append(launch)
    return found


def _size_slots(rule: str) -> str:
    slots = [f"{level}{axis}: {rule}" for level in ("grid", "block") for axis in "XYZ"]
    return joined([*slots, *(f"cluster{axis}?: {rule}" for axis in "XYZ"), "shared?: i32"])


def _triple(parser: Parser, assign: tuple[Draft, str] | None = None) -> list[Name]:
    names = []
    for punctuation, axis in zip("(,,", "XYZ", strict=True):
        parser.expect(punctuation)
        names.append(parser.name())
        if assign:
            parser.expect("=")
            assign[0].operands[assign[1] + axis] = [parser.name()]
    parser.expect(")")
    return names


def _read_launch(parser: Parser, draft: Draft) -> None:
    dependencies().read(parser, draft)
    triples: dict[int, list[Name]] = {}
    for keyword, level, ids, extents in _LEVELS:
        if keyword != "clusters" or parser.token == keyword:
            parser.expect(keyword)
            triples[ids] = _triple(parser)
            parser.expect("in")
            triples[extents] = _triple(parser, (draft, level))
    if parser.accept(_SHARED_SIZE):
        draft.operands["shared"] = [parser.name()]
    read_loose_properties(parser, draft)
    queries = [(name, index) for place in sorted(triples) for name in triples[place]]
    parser.region(draft, [*queries, *kernels.read_attributions(parser, draft)])
    parser.attributes(draft)


def _write_launch(printer: Printer, op: Operation) -> None:
    dependencies().write(printer, op)
    for keyword, level, ids, extents in _LEVELS:
        pairs = zip(op.body.args[3 * extents :], sizes(op, level), strict=False)
        if bound := joined(f"{printer.name(a)} = {printer.name(b)}" for a, b in pairs):
            printer.write(f"{keyword}({printer.names(op.body.args[3 * ids :][:3])}) in ({bound})")
    if shared := op.optional("shared"):
        printer.write(f"{_SHARED_SIZE} {printer.name(shared)}")
    for keyword in ("module", "function"):
        printer.write(f"{keyword}({SYMBOL_REF.text(op[keyword])})" if op[keyword] else "")
    kernels.write_attributions(printer, op, query_count(op))
    printer.region(op.regions[0], entry_arguments=False)
    printer.attributes(op, ("module", "function", kernels.WORKGROUP_COUNT))


def _verify_clusters(op: Operation) -> None:
    if len(sizes(op, "cluster")) not in (0, 3):
        raise op.error("needs all three cluster sizes or none")


def _verify_launch(op: Operation) -> None:
    _verify_clusters(op)
    queries = query_count(op)
    expect_types(op, "body arguments", types_of(op.body.args[:queries]), [index] * queries)
    kernels.verify_attributions(op, kernels.attributions(op, queries))
    if op.enclosing("gpu.launch", "gpu.module"):
        raise op.error("cannot stand inside a kernel")


@directive
def _launch_arguments() -> Piece:
    """`: i64 dynamic_shared_memory_size %n args(%a : f32)`, each part optional."""

    def read(parser: Parser, draft: Draft) -> None:
        draft.types["gridX"] = [parser.type() if parser.accept(":") else index]
        if parser.accept(_SHARED_SIZE):
            draft.operands["shared"] = [parser.name()]
        arguments = parser.bracketed("()", parser.argument) if parser.accept("args") else []
        draft.operands["args"] = [name for name, _ in arguments]
        draft.types["args"] = [type for _, type in arguments]

    def write(printer: Printer, op: Operation) -> None:
        type = op.operand("gridX").type
        printer.write("" if type is index else f": {type}")
        if shared := op.optional("shared"):
            printer.write(f"{_SHARED_SIZE} {printer.name(shared)}")
        if arguments := op.group("args"):
            printer.write(f"args({joined(f'{printer.name(a)} : {a.type}' for a in arguments)})")

    return Piece(read, write)


def _verify_launch_func(op: Operation, symbols: Symbols) -> None:
    _verify_clusters(op)
    module = op.enclosing("builtin.module", "gpu.module")
    if module is None or module.name == "gpu.module" or op.enclosing("gpu.launch"):
        raise op.error("cannot stand inside a kernel")
    if CONTAINER not in module.attrs:
        raise op.error(f"needs its module written as 'module attributes {{{CONTAINER}}} {{'")
    if len(op["kernel"]) != 2:
        raise op.error("names its kernel as @module::@function")
    function = launched(op, symbols)
    if function is None:
        return
    if not kernels.is_kernel(function):
        raise op.error("launches a function that is not marked 'kernel'").note("here", function.loc)
    # Upstream's lowering leaves a launch and its kernel with different types for a while.
    if function.name == "gpu.func" and op.operand("gridX").type is index:
        expect_types(op, "arguments", types_of(op.group("args")), function["function_type"].inputs)


def _in(level: str) -> str:
    return f"in ( ${level}X , ${level}Y , ${level}Z )"


define(
    "gpu.launch",
    f"{AFTER}, {_size_slots('index')} -> {GIVES_TOKEN}",
    (_read_launch, _write_launch),
    props=dict.fromkeys(("module", "function"), SYMBOL_REF.optional()),
    regions="body",
    ends_with="gpu.terminator",
    verify=_verify_launch,
    traits="allocation_scope outlined",
    effects=Effects(regions=True, is_queued=True),
    flow=NO_FLOW,
    indexing=argument_range,
)
define("gpu.terminator", "", "attrs", traits="terminator", parents="gpu.launch", effects=NO_EFFECTS)
define(
    "gpu.launch_func",
    f"{AFTER}, {_size_slots('Counter')}, args*: any, stream?: any -> {GIVES_TOKEN}",
    f"dependencies() [[ < $stream : type($stream) > ]] $kernel [[ clusters {_in('cluster')} ]]"
    f" blocks {_in('grid')} threads {_in('block')} launch_arguments() attrs",
    props={"kernel": SYMBOL_PATH},
    verify_symbols=_verify_launch_func,
    effects=Effects(inspects="stream", is_queued=True),
    call=Call("args", "kernel"),
)
