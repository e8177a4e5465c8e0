"""Ops that mlirun's own pipelines use between passes. They are not for users to write."""

from __future__ import annotations

from mlirun.dialects.gpu.attributes import define_target
from mlirun.ir import types as t
from mlirun.ir.attributes import ArrayAttr, StringAttr
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.interfaces import ONLY_READS, Effects
from mlirun.ir.symbols import Symbols
from mlirun.ir.verifier import expect_types
from mlirun.support.text import joined
from mlirun.syntax.declare import define, family
from mlirun.syntax.properties import AFFINE_MAP, BOOL, I64, STRING, SYMBOL_REF, UNIT, ListOf

STREAM_ALIGNMENT = 16
ONE_ELEMENT = (
    "mlirun.one_element"  # On a load for which the host should not fetch the whole buffer.
)
PLAN = "mlirun.plan"  # On a launch, and then on its kernel, that the scheduler has made.
OPS = "mlirun.ops"  # On a fused op, and on each kernel that the compiler has made: what is in it.
# On a public function: for each result, its sizes if the caller provides its memory. Each such
# result has become a last parameter.
RESULTS = "mlirun.results"
DEFERRED = "mlirun.deferred"  # On a launch that the runtime may hold back, to replay a run of them.
ACCESS = "mlirun.access"  # On a load or store that is part of one of NVIDIA's ops: which part.
CHECKS_NAN = "mlirun.checks_nan"  # On an op whose emulation should report a NaN that it makes.
ORDERS = "mlirun.orders"  # On `active_lanes`: it orders the lanes' "loads", or "all" accesses.
IS_INSIDE, LOAD_INSIDE = "mlirun.is_inside", "mlirun.load_inside"
POISON_UNLESS, CHECK_APART = "mlirun.poison_unless", "mlirun.check_apart"
ITERATION = "mlirun.iteration"  # On a scope that is the body of a checked parallel loop.
REACHES = ("view", "any", "allocation")
CPU_TARGET = "mlirun.cpu"
define_target(CPU_TARGET, {"chip": StringAttr})


def result_parameters(function: Operation) -> list[Value]:
    listed = function.attrs.get(RESULTS)
    if not isinstance(listed, ArrayAttr) or not function.regions[0].blocks:
        return []
    return function.body.args[::-1][: sum(isinstance(x, ArrayAttr) for x in listed.items)][::-1]


def _verify_temporary(op: Operation) -> None:
    type = t.as_memref(op.result.type)
    if type.layout or type.shape.count(None) != len(op.operands):
        raise op.error("needs a memref without a layout, and each of its dynamic sizes")


def _verify_to_device(op: Operation) -> None:
    expect_types(op, "results", types_of(op.results), types_of(op.operands))
    if not len(op["written"]) == len(op["blank"]) == len(op.operands):
        raise op.error("needs one entry of 'written' and of 'blank' for each operand")
    if op["reach"] and (len(op["reach"]) != len(op.operands) or set(op["reach"]) - set(REACHES)):
        raise op.error(f"needs one of {joined(REACHES)} in 'reach' for each operand")


def _verify_lanes(op: Operation) -> None:
    moved = t.as_vector((op.result if op.results else op.operand("value")).type)
    offset, lanes = op.operand("offset").type, t.shaped_like(moved, t.i1)
    if moved.element is not t.as_memref(op.operand("memref").type).element:
        raise op.error(f"cannot move {moved} to or from {op.operand('memref').type}")
    if t.shaped_like(offset, t.i1) not in (t.i1, lanes):
        raise op.error("needs one offset, or one for each lane")
    expect_types(op, "a mask", types_of(op.group("mask")), [lanes] * len(op.group("mask")))


def _verify_output_buffer(op: Operation, symbols: Symbols) -> None:
    expect_types(op, "results", types_of(op.results), [t.MemRefType((None,), t.i32), t.i32])
    symbols.resolve(op, op["sites"], "llvm.mlir.global")


def _verify_device_constant(op: Operation, symbols: Symbols) -> None:
    original = symbols.resolve(op, op["name"], "memref.global")
    expect_types(op, "type", [op.result.type], [original["type"]])


def _verify_ran_at_load(op: Operation, symbols: Symbols) -> None:
    if symbols.resolve(op, op["name"], "func.func")["function_type"] != t.FunctionType((), ()):
        raise op.error("needs a function without parameters or results")


def _verify_guards(op: Operation) -> None:
    if op.parent is None or op.parent.name != "linalg.generic":
        raise op.error("must stand directly in a linalg.generic")
    loops, maps = len(op.parent["iterator_types"]), [op["guards"], op.props.get("map")]
    if any(x and ((x.dims, x.symbols) != (loops, 0) or not x.is_linear) for x in maps):
        raise op.error("needs linear maps of the loops around it")
    if len(op["limits"]) != len(op["guards"].results):
        raise op.error("needs a limit for each guard")
    for type in types_of(op.operands):
        fits = t.as_array(type).rank == len(op["map"].results)
        if not fits or t.element_of(type) is not op.result.type:
            raise op.error(f"cannot load {op.result.type} from {type} through {op['map']}")


# In a linalg.generic into which padding has been fused. A point of its loops is inside if each
# guard lies from 0 up to its limit. Outside, a load gives 0.
_GUARDS = {"guards": AFFINE_MAP, "limits": ListOf(I64)}
define(IS_INSIDE, "-> result: i1", "attrs", props=_GUARDS, verify=_verify_guards, effects=Effects())
define(
    LOAD_INSIDE,
    "array: array -> result: numeric",
    "$array attrs : signature",
    props={"map": AFFINE_MAP, **_GUARDS},
    verify=_verify_guards,
    effects=Effects(reads="array"),
)

# On the host.

_WATCHING = {
    "allocated": Effects(writes="buffer", waits=True),
    "named": Effects(inspects="buffer", waits=True),
}

# The queue that is ordered against every other.
define("mlirun.main_queue", "-> token: token", "attrs", traits="pure")
# Blocks until the device is idle, and shows what kernels have printed.
define("mlirun.wait", "", "attrs", effects=Effects(waits=True))
# The same memrefs as the device must address them, with their contents brought there.
# One that is `blank` has no contents that the host gave it. What goes along is only the "view",
# or its whole "allocation", or "any" of the allocation that is known. Of one that is `exact`,
# only its own elements come back.
define(
    "mlirun.to_device",
    "buffers*: memref -> results*: memref",
    "$buffers attrs : signature",
    props={
        "written": ListOf(BOOL),
        "blank": ListOf(BOOL),
        "reach": ListOf(STRING).optional(),
        "exact": ListOf(BOOL).optional(),
    },
    verify=_verify_to_device,
    effects=Effects(views="buffers", is_queued=True),
)
# The copy of a constant global that the device got when the program was loaded. If it `is_blank`,
# the device got only the memory, which work at load has filled.
define(
    "mlirun.device_constant",
    "-> result: memref",
    "?is_blank $name attrs : type($result)",
    props={"name": SYMBOL_REF, "is_blank": UNIT},
    verify_symbols=_verify_device_constant,
    effects=Effects(allocates="resident"),
)
# Whether a function without parameters ran to its end when the program was loaded.
define(
    "mlirun.ran_at_load",
    "-> result: i1",
    "$name attrs",
    props={"name": SYMBOL_REF},
    verify_symbols=_verify_ran_at_load,
    effects=Effects(),
)
# A part of the thread's arena. All work on it is on the main queue.
define(
    "mlirun.temporary",
    "dynamicSizes*: index -> result: memref",
    "( $dynamicSizes ) attrs : type($result)",
    verify=_verify_temporary,
    effects=Effects(allocates="resident"),
)
define(
    "mlirun.end_temporary",
    "buffer: memref",
    "$buffer attrs : type($buffer)",
    effects=Effects(frees="buffer"),
)
# For a profile: what the next launch has to move and to compute.
define("mlirun.note_work", "bytes: index, operations: index", "operands attrs", effects=Effects())
# Starts the launches that have been held back.
define("mlirun.flush", "", "attrs", effects=Effects(waits=True))
# No later launch of this call can fail an assertion. The other op waits until all earlier have run.
define(family("mlirun", "mark_reports await_reports"), "", "attrs", effects=Effects(waits=True))
# The host is about to touch this memref or, without an operand, any.
# If the access is `queued`, it is a copy that may go on until the next wait.
# If it is to one `element`, the rest of that buffer need not come along.
define(
    "mlirun.host_access",
    "buffer?: buffer",
    "?writes ?queued ?element [[ $buffer : type($buffer) ]] attrs",
    props={"writes": UNIT, "queued": UNIT, "element": UNIT},
    effects=Effects(inspects="buffer", waits=True),
)
# This memref is a whole allocation. With `of_caller`, that holds only if it is a caller's array.
define(
    "mlirun.declare_extent",
    "buffer: buffer",
    "?of_caller $buffer attrs : type($buffer)",
    props={"of_caller": UNIT},
    effects=Effects(inspects="buffer", waits=True),
)
# This memref's storage ends. Without an operand, every buffer returns to the host.
define(
    "mlirun.release",
    "buffer?: buffer",
    "?on_stack [[ $buffer : type($buffer) ]] attrs",
    props={"on_stack": UNIT},
    effects=Effects(inspects="buffer", waits=True),
)
# Nothing can reach this new buffer after the call, whose end frees it unless it is disowned first.
define(
    "mlirun.own",
    "buffer: buffer",
    "?on_device $buffer attrs : type($buffer)",
    props={"on_device": UNIT},
    effects=Effects(inspects="buffer"),
)
define(
    "mlirun.disown",
    "buffer: buffer",
    "$buffer attrs : type($buffer)",
    effects=Effects(inspects="buffer"),
)
# Whether this memref is anything but a caller's array.
define(
    "mlirun.may_free",
    "buffer: buffer -> result: i1",
    "$buffer attrs : type($buffer)",
    traits="pure",
    effects=Effects(inspects="buffer"),
)
define(
    "mlirun.same_allocation",
    "first: buffer, second: buffer -> result: i1",
    "operands attrs : type(operands)",
    traits="pure",
    effects=Effects(inspects="first second"),
)
# The address that a memref's offset counts from. It is only compared, and never followed.
define(
    "mlirun.address_of",
    "buffer: buffer -> result: index",
    "$buffer attrs : type($buffer)",
    traits="pure",
    effects=Effects(inspects="buffer"),
)
# Brings an element into the second cache of the CPU. It may lie outside the memref.
define(
    "mlirun.prefetch",
    "memref: memref, indices*: index",
    "$memref ~ [ $indices ] attrs : type($memref)",
    effects=Effects(inspects="memref"),
)
# Where the next launch records its output, and that launch's serial number.
define(
    "mlirun.output_buffer",
    "-> buffer: memref, serial: i32",
    "$sites attrs : type($buffer)",
    props={"sites": SYMBOL_REF},
    verify_symbols=_verify_output_buffer,
    effects=Effects(allocates="shared", waits=True),
)
# Shows a buffer to the session's watcher. `support/watching.py` has the events and their facts.
define(
    "mlirun.watch",
    "buffer: any",
    "$buffer attrs : type($buffer)",
    props={"event": STRING, "facts": STRING},
    effects=lambda op: _WATCHING.get(op["event"], Effects(reads="buffer", waits=True)),
    updates=ONLY_READS,
)
# On the host or in a kernel: ends the program, since an op has made a NaN or an infinity. The
# message has a `{}` for each value.
define(
    "mlirun.not_finite",
    "values*: numeric",
    "$message [[ ( $values : type($values) ) ]] attrs",
    props={"message": STRING},
    effects=Effects(stops=True),
)
# Ends the program with a diagnostic.
define("mlirun.fail", "", "$message attrs", props={"message": STRING}, effects=Effects(stops=True))

# In kernels.

# Stops this thread.
define("mlirun.exit_thread", "", "attrs", effects=Effects(stops=True))
# One bit for each lane of the subgroup that is here too.
define(
    "mlirun.active_lanes",
    "-> mask: fixed",
    "attrs : type($mask)",
    effects=Effects(meets="subgroup"),
)
# Lets other threads run, on the CPU. It gives true once none of them can go on any more.
define(
    "mlirun.pause",
    "flags: index -> is_hopeless: i1",
    "$flags attrs",
    effects=Effects(meets="block", waits=True),
)
# `value` as it is in another lane. All lanes in `mask` must take part.
define(
    "mlirun.read_lane",
    "value: i32, lane: i32, mask: fixed -> result: i32",
    "operands attrs : type($mask)",
    effects=Effects(meets="subgroup"),
)
# The thread's place in its block, with x counting fastest.
define("mlirun.thread_number", "-> result: index", "attrs", traits="per_thread pure")
# Nothing, but LLVM merges no code across it with that of another branch. If it `branches`, ptxas
# does not replace that branch with predicates either.
define(
    "mlirun.keep_apart",
    "",
    "?branches attrs",
    props={"branches": UNIT},
    effects=Effects(waits=True),
)
# Some of this thread's sums in a warpgroup's accumulator, in the order of its registers.
define(
    "mlirun.own_sums",
    "sums: any -> result: vector",
    "$sums $first attrs : signature",
    props={"first": I64},
    effects=Effects(meets="subgroup"),
)
# A zero that neither a fold nor the driver can see.
define("mlirun.hidden_zero", "-> result: index", "attrs", traits="pure")
# Whether this block begins, or ends, those that a processor runs with the same workgroup memory.
define(family("mlirun", "is_first_block is_last_block"), "-> result: i1", "attrs", traits="pure")
# The elements that lie `offset` elements behind the first of a memref: a run from a scalar offset,
# and one for each of a vector. Those outside the mask are not touched, and load as zero.
# A load that `streams` also fetches what lies a little further on into the cache.
# A store that does passes the cache by. It has no mask, and is aligned to `STREAM_ALIGNMENT`.
define(
    "mlirun.load_lanes",
    "memref: memref, offset: int, mask?: bool -> result: vector",
    "?streams operands attrs : signature",
    props={"streams": UNIT},
    verify=_verify_lanes,
    effects=Effects(reads="memref"),
)
define(
    "mlirun.store_lanes",
    "value: vector, memref: memref, offset: int, mask?: bool",
    "?streams operands attrs : type(operands)",
    props={"streams": UNIT},
    verify=_verify_lanes,
    effects=Effects(writes="memref"),
)
# A load that stays one, even where the optimiser knows what was stored.
define(
    "mlirun.load_again",
    "memref: MemRef, indices*: index -> result: element(MemRef)",
    "$memref ~ [ $indices ] attrs : type($memref)",
    effects=Effects(reads="memref"),
)
# Stores `value` if the element has the bits of `expected`, as one atomic step.
define(
    "mlirun.compare_and_swap",
    "memref: MemRef, indices*: index, expected: element(MemRef), value: element(MemRef)"
    " -> found: element(MemRef), swapped: i1",
    "$memref ~ [ $indices ] , $expected , $value attrs : type($memref)",
    effects=Effects(reads="memref", writes="memref", is_atomic=True),
)

# Under `--check`, where each value has an origin that says why it is undefined, if it is.

# A call of the checker's runtime. With `what`, the first argument is a site with that text.
define(
    "mlirun.call_checker",
    "numbers*: int -> answer?: index",
    "$callee ( $numbers ) attrs : signature",
    props={"callee": STRING, "what": STRING.optional()},
    effects=Effects(waits=True),
)
# A fault unless it holds. The numbers fill the gaps of the message.
define(
    "mlirun.require",
    "holds: i1, numbers*: int",
    "operands attrs : type(operands)",
    props={"kind": STRING, "message": STRING},
    effects=Effects(waits=True),
)
define("mlirun.origin_of", "value: any -> origin: i32", "$value attrs : type($value)")
define(
    "mlirun.with_origin", "value: Any, origin: i32 -> result: Any", "operands attrs : type($value)"
)
define(
    "mlirun.check_defined",
    "value: any",
    "$value $sink attrs : type($value)",
    props={"sink": STRING},
)
# `value` in each lane where a condition holds, and poison in the others. `first` and `second` fill
# the gaps of the message, as far as it has any.
define(
    POISON_UNLESS,
    "holds: mask(Any), value: Any, first: any, second: any -> result: Any",
    "operands attrs : type(operands)",
    props={"kind": STRING, "message": STRING},
    traits="pure elementwise",
)
# At each point of `extents`, an op will read and write the elements that the two maps give.
define(
    CHECK_APART,
    "source: memref, target: memref, extents*: index, symbols*: index",
    "$source , $target ( $extents ) [ $symbols ] attrs : type($source) , type($target)",
    props={"reads": AFFINE_MAP, "writes": AFFINE_MAP, "what": STRING},
    effects=Effects(reads="source target"),
)
