"""The ways from one memref value to the next: views, casts, regions, branches, calls and tasks.

Each recipe takes the writer and a buffer, and gives a buffer.
"""

from mlirun.ir.definition import REGISTRY
from mlirun.ir.interfaces import YIELDS

from helpers.random_hosts.writer import ANY_LAYOUT, LENGTH, Recipes, Window

ROUTES = Recipes()


def route(w, buffer, fewest=0, most=2):
    for _ in range(w.rng.randint(fewest, most) if w.level < 4 else 0):
        buffer = w.pick(ROUTES, cast)(w, buffer)
    return buffer


def by_declaration(name):
    """A recipe for any op that only shows one memref again, or only yields from one region."""
    definition = REGISTRY[name]
    if definition.properties - definition.defaults.keys():
        return None
    if definition.flow is YIELDS and len(definition.regions) == 1 and not definition.operands:

        def through_region(w, buffer):
            with w.nested() as body:
                inner = _work(w, buffer)
            text = f'"{name}"() ({{\n{body}\n{definition.ends_with} {_typed(inner)}\n}})'
            return _after(w, body, inner, f"{text} : () -> {inner.type}")

        return through_region
    if getattr(definition.effects, "views", "") and len(definition.operands) == 1:
        return lambda w, x: w.derive(x, f'"{name}"({x.name}) : ({x.type}) -> {x.type}')
    return None


def _typed(*buffers):
    return f"{', '.join(x.name for x in buffers)} : {', '.join(x.type for x in buffers)}"


def _work(w, buffer):
    """Fill a region with statements, and give a buffer that may leave it."""
    w.region.buffers.append(buffer)
    w.statements(1, 2)
    lasting = [x for x in w.region.buffers if x.level < w.level]
    result = route(w, buffer if w.in_kernel or w.chance(0.7) else w.rng.choice(lasting), most=1)
    return result if result.level < w.level else buffer


def _other(w):
    return w.rng.choice(w.region.buffers)


def _after(w, body, inner, text):
    w.then(body.run)
    return w.derive(inner, text)


def _parameter(w, buffer):
    """The same memory by a new name, which the op around defines."""
    parameter = buffer._replace(name=w.name())
    w.then(lambda values: values.update({parameter.name: values[buffer.name]}))
    return parameter


# Views and casts.


@ROUTES("memref.cast")
def cast(w, buffer):
    choices = [f"memref<?xi32{ANY_LAYOUT}>", *([] if w.in_kernel else ["memref<*xi32>"])]
    return _there_and_back(w, buffer, "memref.cast", w.rng.choice(choices))


def _there_and_back(w, buffer, op, type):
    there = w.value(f"{op} {buffer.name} : {buffer.type} to {type}")
    return w.derive(buffer, f"{op} {there} : {type} to {buffer.type}")


@ROUTES("memref.memory_space_cast", on_host=True)
def _(w, buffer):
    return _there_and_back(w, buffer, "memref.memory_space_cast", buffer.type[:-1] + ", 1>")


@ROUTES("builtin.unrealized_conversion_cast", on_host=True)
def _(w, buffer):
    descriptor = "!llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>"
    return _there_and_back(w, buffer, "builtin.unrealized_conversion_cast", descriptor)


@ROUTES("memref.assume_alignment")
def _(w, buffer):
    buffer = w.whole(buffer)
    return w.derive(buffer, f"memref.assume_alignment {buffer.name}, 4 : {buffer.type}")


@ROUTES("memref.subview")
def _(w, buffer):
    return w.narrow(buffer, max(buffer.size // 2, 2))


def _expand(w, buffer):
    buffer, half = w.loosen(buffer), buffer.size // 2
    rows = f"memref<2x{half}xi32, strided<[?, ?], offset: ?>>"
    text = f"memref.expand_shape {buffer.name} [[0, 1]] output_shape [2, {half}]"
    return w.value(f"{text} : {buffer.type} into {rows}"), rows, buffer


@ROUTES("memref.expand_shape", "memref.collapse_shape")
def _(w, buffer):
    name, rows, buffer = _expand(w, buffer)
    return w.derive(buffer, f"memref.collapse_shape {name} [[0, 1]] : {rows} into {buffer.type}")


@ROUTES("memref.transpose")
def _(w, buffer):
    if buffer.size < 4:
        return buffer
    (name, rows, buffer), half, row = _expand(w, buffer), buffer.size // 2, w.rng.randrange(2)
    columns = f"memref<{half}x2xi32, strided<[?, ?], offset: ?>>"
    name = w.value(f"memref.transpose {name} (i, j) -> (j, i) : {rows} to {columns}")
    text = f"memref.subview {name}[0, {row}] [{half}, 1] [1, 1]"
    text += f" : {columns} to {buffer._replace(size=half).type}"
    return w.derive(buffer, text, lambda x: x.part(row * half, half), size=half)


@ROUTES("memref.reshape")
def _(w, buffer):
    buffer, shape = w.whole(buffer), w.value("memref.alloca() : memref<1xindex>")
    w.emit(f"memref.store {w.number(LENGTH)}, {shape}[{w.constant(0)}] : memref<1xindex>")
    types = f"({buffer.type}, memref<1xindex>) -> {buffer.type}"
    return w.derive(buffer, f"memref.reshape {buffer.name}({shape}) : {types}")


@ROUTES("memref.reinterpret_cast")
def _(w, buffer):
    size, stride = w.rng.choice([4, 8]), w.rng.randint(1, 3)
    offset = w.rng.randrange(LENGTH - size * stride)
    result = buffer._replace(size=size, layout=ANY_LAYOUT)
    text = f"memref.reinterpret_cast {buffer.name} to offset: [{w.number(offset)}],"
    text += f" sizes: [{size}], strides: [{w.number(stride)}] : {buffer.type} to {result.type}"
    changes = {"size": size, "layout": ANY_LAYOUT}
    return w.derive(buffer, text, lambda x: Window(x.allocation, offset, size, stride), **changes)


@ROUTES("memref.extract_strided_metadata")
def _(w, buffer):
    parts, buffer = w.name(), w.loosen(buffer)
    text = f"memref.extract_strided_metadata {_typed(buffer)} -> memref<i32>, index, index, index"
    w.emit(f"{parts}:4 = {text}")
    text = f"memref.reinterpret_cast {parts}#0 to offset: [{parts}#1], sizes: [{buffer.size}],"
    return w.derive(buffer, f"{text} strides: [{parts}#3] : memref<i32> to {buffer.type}")


@ROUTES("arith.select")
def _(w, buffer):
    (first, second), holds = w.alike(buffer, _other(w)), w.chance()
    taken, left = (first, second) if holds else (second, first)
    text = f"arith.select {w.truth(holds)}, {first.name}, {second.name} : {first.type}"
    return w.derive(taken.merged(left), text)


@ROUTES("memref.store", on_host=True)
def _(w, buffer):
    """It goes through memory."""
    type = f"memref<{buffer.type}>"
    cell = w.value(f"memref.alloca() : {type}")
    w.emit(f"memref.store {buffer.name}, {cell}[] : {type}")
    return w.derive(buffer, f"memref.load {cell}[] : {type}")


@ROUTES("memref.get_global")
def _(w, buffer):
    """It is found again by its name."""
    name, *others = buffer.roots
    return buffer if others or name not in w.globals else w.get_global(name)


# Regions and branches.


def _choice(w, buffer, write, exit="scf.yield"):
    """`write` makes the op from which of two regions runs, the regions, and their type."""
    size, regions, ends, holds = min(buffer.size, _other(w).size), [], [], w.chance()
    for source in (
        buffer,
        w.rng.choice([x for x in w.region.buffers if x.size >= size] or [buffer]),
    ):
        with w.nested() as body:
            w.statements(0, 2)
            ends.append(w.narrow(source, size))
            w.emit(f"{exit} {_typed(ends[-1])}")
        regions.append(body)
    taken = 0 if holds else 1
    result = ends[taken].merged(ends[1 - taken])
    return _after(w, regions[taken], result, write(holds, *regions, result.type))


@ROUTES("scf.if")
def _(w, buffer):
    def write(holds, first, second, type):
        return f"scf.if {w.truth(holds)} -> {type} {{\n{first}\n}} else {{\n{second}\n}}"

    return _choice(w, buffer, write)


@ROUTES("affine.if")
def _(w, buffer):
    def write(holds, first, second, type):
        test = f"affine_set<()[s] : (s - {1 if holds else 2} >= 0)>()[%one]"
        return f"affine.if {test} -> {type} {{\n{first}\n}} else {{\n{second}\n}}"

    return _choice(w, buffer, write, "affine.yield")


@ROUTES("scf.index_switch")
def _(w, buffer):
    def write(holds, first, second, type):
        head = f"scf.index_switch {w.number(3 * holds)} -> {type}"
        return f"{head}\ncase 3 {{\n{first}\n}}\ndefault {{\n{second}\n}}"

    return _choice(w, buffer, write)


def _branches(branch):
    def recipe(w, buffer):
        join = w.name("^")

        def write(holds, first, second, type):
            yes, no, joined = w.name("^"), w.name("^"), w.name()
            blocks = [
                branch(w, holds, yes, no),
                *(
                    f"{label}:\n{body})".replace(f"cf.br {join} ", f"cf.br {join}(")
                    for label, body in ((yes, first), (no, second))
                ),
                f"{join}({joined}: {type}):\nscf.yield {joined} : {type}",
            ]
            return f"scf.execute_region -> {type} {{\n" + "\n".join(blocks) + "\n}"

        return _choice(w, buffer, write, f"cf.br {join}")

    return recipe


@ROUTES("cf.br", "cf.cond_br")
@_branches
def _(w, holds, yes, no):
    return f"cf.cond_br {w.truth(holds)}, {yes}, {no}"


@ROUTES("cf.switch")
@_branches
def _(w, holds, yes, no):
    flag = w.value(f"arith.index_cast {w.number(7 * holds)} : index to i32")
    return f"cf.switch {flag} : i32, [default: {no}, 7: {yes}]"


def _swapping(w, buffer, write):
    """A loop in which two buffers change places each round."""
    starts, rounds = w.alike(buffer, _other(w)), w.rng.randint(0, 3)
    either = starts[0].merged(starts[1])
    carried = [either._replace(name=w.name()) for _ in starts]
    with w.nested([*w.region.buffers, *carried]) as body:
        w.statements(1, 3)
    first, second = (x.name for x in carried)

    def run(values):
        values[first], values[second] = (values[x.name] for x in starts)
        for _ in range(rounds):
            body.run(values)
            values[first], values[second] = values[second], values[first]

    w.then(run)
    results, initial = w.name(), f"{first} = {starts[0].name}, {second} = {starts[1].name}"
    count, text = write(rounds, initial, body, carried, f"{either.type}, {either.type}")
    w.emit(f"{results}:{count} = {text}")
    result = either._replace(name=f"{results}#0")
    w.then(lambda values: values.update({result.name: values[first]}))
    return result


@ROUTES("scf.for")
def _(w, buffer):
    def write(rounds, initial, body, carried, types):
        head = f"scf.for {w.name()} = {w.constant(0)} to {w.number(rounds)} step {w.constant(1)}"
        end = f"scf.yield {_typed(*carried[::-1])}"
        return 2, f"{head} iter_args({initial}) -> ({types}) {{\n{body}\n{end}\n}}"

    return _swapping(w, buffer, write)


@ROUTES("affine.for")
def _(w, buffer):
    def write(rounds, initial, body, carried, types):
        head = f"affine.for {w.name()} = 0 to {rounds} iter_args({initial}) -> ({types})"
        return 2, f"{head} {{\n{body}\naffine.yield {_typed(*carried[::-1])}\n}}"

    return _swapping(w, buffer, write)


@ROUTES("scf.while")
def _(w, buffer):
    def write(rounds, initial, body, carried, types):
        (a, b), (at, more, following) = carried, (w.name() for _ in range(3))
        return (
            3,
            f"""scf.while ({initial}, {at} = {w.constant(0)})
            : ({types}, index) -> ({types}, index) {{
          {more} = arith.cmpi ult, {at}, {w.number(rounds)} : index
          scf.condition({more}) {a.name}, {b.name}, {at} : {types}, index
        }} do {{
        ^body({a.name}: {a.type}, {b.name}: {b.type}, {at}: index):
          {body}
          {following} = arith.addi {at}, %one : index
          scf.yield {b.name}, {a.name}, {following} : {types}, index
        }}""",
        )

    return _swapping(w, buffer, write)


# Calls and tasks.


def _function(w, buffer, keyword="func.func", exit="return", result="{}"):
    """Its name, type, body and what it returns. It sees the buffer and the globals."""
    name = w.name("@")
    with w.nested([]) as body:
        parameter = _parameter(w, buffer)
        inner = _work(w, parameter)
    returned = result.format(inner.type)
    head = f"{name}(%one: index, {parameter.name}: {parameter.type}) -> {returned}"
    visibility = "private" if w.in_kernel or w.chance(0.8) else ""
    w.members.append(f"{keyword} {visibility} {head} {{\n{body}\n{exit} {_typed(inner)}\n}}")
    return name, f"(index, {buffer.type}) -> {returned}", body, inner


@ROUTES("func.call")
def _(w, buffer):
    name, type, body, inner = _function(w, buffer)
    return _after(w, body, inner, f"func.call {name}(%one, {buffer.name}) : {type}")


@ROUTES("func.call_indirect")
def _(w, buffer):
    name, type, body, inner = _function(w, buffer)
    callee, cell = w.value(f"func.constant {name} : {type}"), w.name()
    if w.chance():
        w.emit(f"{cell} = func.constant {name} : {type}")
        callee = w.value(f"arith.select {w.truth(True)}, {callee}, {cell} : {type}")
    return _after(w, body, inner, f"func.call_indirect {callee}(%one, {buffer.name}) : {type}")


@ROUTES("llvm.call", on_host=True)
def _(w, buffer):
    """The callee can take no memref, but it reaches the globals."""
    name, one = w.name("@"), w.value("arith.index_cast %one : index to i64")
    with w.nested([]) as body:
        w.emit("%one = arith.index_cast %number : i64 to index")
        w.statements(1, 3)
    w.members.append(f"llvm.func {name}(%number: i64) {{\n{body}\nllvm.return\n}}")
    w.emit(f"llvm.call {name}({one}) : (i64) -> ()")
    w.then(body.run)
    return buffer


@ROUTES("async.execute", "async.await", on_host=True)
def _(w, buffer):
    token, value, operands = w.name(), w.name(), ""
    if w.chance():  # It comes from an earlier task.
        wrapped = f"!async.value<{buffer.type}>"
        w.emit(f"{token}, {value} = async.execute -> {wrapped} {{ async.yield {_typed(buffer)} }}")
        buffer = _parameter(w, buffer)
        operands = f"[{token}] ({value} as {buffer.name}: {wrapped})"
        token, value = w.name(), w.name()
    with w.nested() as body:
        inner = _work(w, buffer)
    wrapped = f"!async.value<{inner.type}>"
    end = f"async.yield {_typed(inner)}"
    w.emit(f"{token}, {value} = async.execute {operands} -> {wrapped} {{\n{body}\n{end}\n}}")
    return _after(w, body, inner, f"async.await {value} : {wrapped}")


@ROUTES("async.call", on_host=True)
def _(w, buffer):
    name, type, body, inner = _function(w, buffer, "async.func", "async.return", "!async.value<{}>")
    value = w.value(f"async.call {name}(%one, {buffer.name}) : {type}")
    return _after(w, body, inner, f"async.await {value} : !async.value<{inner.type}>")


@ROUTES("async.runtime.store", "async.runtime.load", on_host=True)
def _(w, buffer):
    wrapped = f"!async.value<{buffer.type}>"
    value = w.value(f"async.runtime.create : {wrapped}")
    w.emit(f"async.runtime.store {buffer.name}, {value} : {wrapped}")
    w.emit(f"async.runtime.set_available {value} : {wrapped}")
    return w.derive(buffer, f"async.runtime.load {value} : {wrapped}")
