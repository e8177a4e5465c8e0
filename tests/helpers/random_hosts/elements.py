"""The ops that read or write one element, and the loops and launches that visit all of them."""

from helpers import support
from helpers.random_hosts.writer import ANY_LAYOUT, Recipes

READS, WRITES, VISITS = Recipes(), Recipes(), Recipes()
_LANE = "vector<1xi32>"
_CELL = f"memref<1xi32{ANY_LAYOUT}>"


def _cell(w, buffer, at):
    """For the affine ops, which take no index that is computed freely."""
    buffer = w.loosen(buffer)
    return w.value(f"memref.subview {buffer.name}[{at}] [1] [1] : {buffer.type} to {_CELL}")


def _first(w, text):
    return w.value(f"vector.extract {w.value(text)}[0] : i32 from {_LANE}")


def _lane(w, value):
    return w.value(f"vector.broadcast {value} : i32 to {_LANE}")


def _mask(w):
    return w.value(f"vector.create_mask {w.number(1)} : vector<1xi1>")


def _zeros(w):
    return w.constant("dense<0>", _LANE)


def _pointer(w, buffer, at):
    parts = w.name()
    text = f"memref.extract_strided_metadata {buffer.name} : {buffer.type}"
    w.emit(f"{parts}:4 = {text} -> memref<i32>, index, index, index")
    start = w.value(
        f"memref.extract_aligned_pointer_as_index {buffer.name} : {buffer.type} -> index"
    )
    steps = w.value(
        f"arith.addi {w.value(f'arith.muli {at}, {parts}#3 : index')}, {parts}#1 : index"
    )
    start, steps = (w.value(f"arith.index_cast {x} : index to i64") for x in (start, steps))
    pointer = w.value(f"llvm.inttoptr {start} : i64 to !llvm.ptr")
    return w.value(f"llvm.getelementptr {pointer}[{steps}] : (!llvm.ptr, i64) -> !llvm.ptr, i32")


@READS("memref.load")
def load(w, x, at):
    return w.value(f"memref.load {x.name}[{at}] : {x.type}")


@READS("affine.load")
def _(w, x, at):
    return w.value(f"affine.load {_cell(w, x, at)}[0] : {_CELL}")


@READS("affine.vector_load")
def _(w, x, at):
    return _first(w, f"affine.vector_load {_cell(w, x, at)}[0] : {_CELL}, {_LANE}")


@READS("vector.load")
def _(w, x, at):
    return _first(w, f"vector.load {x.name}[{at}] : {x.type}, {_LANE}")


def _masked_read(op):
    def recipe(w, x, at):
        types = f"{x.type}, vector<1xi1>, {_LANE} into {_LANE}"
        return _first(w, f"{op} {x.name}[{at}], {_mask(w)}, {_zeros(w)} : {types}")

    READS(op)(recipe)


_masked_read("vector.maskedload")
_masked_read("vector.expandload")


@READS("vector.gather")
def _(w, x, at):
    types = f"{x.type}, {_LANE}, vector<1xi1>, {_LANE} into {_LANE}"
    return _first(
        w, f"vector.gather {x.name}[{at}] [{_zeros(w)}], {_mask(w)}, {_zeros(w)} : {types}"
    )


@READS("vector.transfer_read", "vector.mask")
def _(w, x, at):
    text = f"vector.transfer_read {x.name}[{at}], {w.constant(0, 'i32')} : {x.type}, {_LANE}"
    if w.chance():
        text = f"vector.mask {_mask(w)} {{ {text} }} : vector<1xi1> -> {_LANE}"
    return _first(w, text)


@READS("llvm.load", "llvm.getelementptr", "memref.extract_aligned_pointer_as_index", on_host=True)
def _(w, x, at):
    return w.value(f"llvm.load {_pointer(w, x, at)} : !llvm.ptr -> i32")


@WRITES("memref.store")
def store(w, x, at, value):
    w.emit(f"memref.store {value}, {x.name}[{at}] : {x.type}")


@WRITES("affine.store")
def _(w, x, at, value):
    w.emit(f"affine.store {value}, {_cell(w, x, at)}[0] : {_CELL}")


@WRITES("affine.vector_store")
def _(w, x, at, value):
    w.emit(f"affine.vector_store {_lane(w, value)}, {_cell(w, x, at)}[0] : {_CELL}, {_LANE}")


@WRITES("vector.store")
def _(w, x, at, value):
    w.emit(f"vector.store {_lane(w, value)}, {x.name}[{at}] : {x.type}, {_LANE}")


def _masked_write(op):
    def recipe(w, x, at, value):
        w.emit(
            f"{op} {x.name}[{at}], {_mask(w)}, {_lane(w, value)} : {x.type}, vector<1xi1>, {_LANE}"
        )

    WRITES(op)(recipe)


_masked_write("vector.maskedstore")
_masked_write("vector.compressstore")


@WRITES("vector.scatter")
def _(w, x, at, value):
    types = f"{x.type}, {_LANE}, vector<1xi1>, {_LANE}"
    w.emit(f"vector.scatter {x.name}[{at}] [{_zeros(w)}], {_mask(w)}, {_lane(w, value)} : {types}")


@WRITES("vector.transfer_write")
def _(w, x, at, value):
    w.emit(f"vector.transfer_write {_lane(w, value)}, {x.name}[{at}] : {_LANE}, {x.type}")


@WRITES("memref.atomic_rmw")
def _(w, x, at, value):
    change = w.value(f"arith.subi {value}, {load(w, x, at)} : i32")
    w.value(f"memref.atomic_rmw addi {change}, {x.name}[{at}] : (i32, {x.type}) -> i32")


@WRITES("memref.generic_atomic_rmw")
def _(w, x, at, value):
    body = f"^old({w.name()}: i32): memref.atomic_yield {value} : i32"
    w.value(f"memref.generic_atomic_rmw {x.name}[{at}] : {x.type} {{ {body} }}")


@WRITES("llvm.store", on_host=True)
def _(w, x, at, value):
    w.emit(f"llvm.store {value}, {_pointer(w, x, at)} : i32, !llvm.ptr")


# A visit runs a body for each index `at` below `size`. The body uses `buffers` and `%one`.


def host_loop(w, at, size, body, buffers):
    w.emit(
        f"scf.for {at} = {w.constant(0)} to {w.number(size)} step {w.constant(1)} {{\n{body}\n}}"
    )


@VISITS("gpu.launch")
def launch(w, at, size, body, buffers):
    blocks = w.rng.choice([1, 2, size])
    body = f"{at} = gpu.global_id x\n{body}"
    w.emit(support.launch(body, w.number(blocks), w.number(size // blocks)))


@VISITS("gpu.launch_func")
def _(w, at, size, body, buffers):
    """Not for a body that names the host's symbols, or one result of several."""
    parameters = ", ".join(["%one: index", *(f"{x.name}: {x.type}" for x in buffers)])
    if "@" in str(body) or "#" in parameters:
        launch(w, at, size, body, buffers)
        return
    module, one = w.name("@"), w.constant(1)
    kernel = (
        f"gpu.func @kernel({parameters}) kernel {{\n{at} = gpu.thread_id x\n{body}\ngpu.return\n}}"
    )
    w.members.append(f"gpu.module {module} {{\n{kernel}\n}}")
    sizes = f"blocks in ({one}, {one}, {one}) threads in ({w.number(size)}, {one}, {one})"
    text = f"{module}::@kernel {sizes} args({parameters})"
    if w.chance():
        w.emit(f"gpu.launch_func {text}")
    else:
        token = w.value(f"gpu.launch_func async [{w.value('gpu.wait async')}] {text}")
        w.emit(f"gpu.wait [{token}]")


@VISITS("scf.parallel")
def _(w, at, size, body, buffers):
    bounds = f"({w.constant(0)}) to ({w.number(size)}) step ({w.constant(1)})"
    w.emit(f"scf.parallel ({at}) = {bounds} {{\n{body}\n}}")


@VISITS("scf.forall", "scf.forall.in_parallel")
def _(w, at, size, body, buffers):
    w.emit(f"scf.forall ({at}) in ({size}) {{\n{body}\n}}")


@VISITS("affine.parallel")
def _(w, at, size, body, buffers):
    w.emit(f"affine.parallel ({at}) = (0) to ({size}) {{\n{body}\n}}")
