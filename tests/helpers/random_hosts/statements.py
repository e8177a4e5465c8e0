"""What a program does with its buffers: make them, change them, copy them and look at them."""

import numpy as np

from helpers.random_hosts import elements
from helpers.random_hosts.elements import READS, VISITS, WRITES
from helpers.random_hosts.routes import route
from helpers.random_hosts.writer import LENGTH, Buffer, Recipes, Window

SOURCES, STATEMENTS = Recipes(), Recipes()
PLAIN = f"memref<{LENGTH}xi32>"
DIGEST = "@digest"  # A global that takes in each value which the host looks at.


def statements(w, fewest, most):
    if w.in_kernel or w.level > 3:
        return
    for _ in range(w.rng.randint(fewest, most)):
        if w.chance(0.1) or not any(x.is_writable for x in w.region.buffers):
            w.region.buffers.append(get_global(w))
        kinds = [on_device, on_host, observe, _make, _pass_on, w.pick(STATEMENTS, on_device)]
        w.rng.choices(kinds, weights=[4, 1, 2, 2, 4, 3])[0](w)


def observe_some(w):
    """At the end, so that little of what the program did goes unseen."""
    for buffer in [*w.region.buffers[2:], *(get_global(w) for _ in range(min(len(w.globals), 2)))]:
        if w.chance(0.7):
            observe(w, w.whole(buffer) if w.chance() else buffer)


def _any(w):
    """Most often one of the newest."""
    return w.rng.choice(w.region.buffers[-3:] if w.chance(0.7) else w.region.buffers)


def _target(w):
    while not (buffer := _any(w)).is_writable:
        pass
    return buffer


def _apart(w, *buffers):
    """One that overlaps none of these."""
    taken = frozenset().union(*(x.roots for x in buffers))
    choices = [x for x in w.region.buffers if not x.roots & taken]
    return w.rng.choice(choices) if choices else get_global(w, but=taken)


def _make(w):
    """Often only a part is left in sight, which later ops may widen again."""
    buffer = w.pick(SOURCES, _allocate)(w)
    w.region.buffers.append(w.narrow(buffer, 4) if w.chance(0.3) else buffer)


def _pass_on(w):
    """The host may look at some buffer on both sides of the route, which may launch kernels."""
    watched = [get_global(w) if w.chance() else _any(w)] if w.chance(0.4) else []
    for buffer in watched:
        w.rng.choice([observe, _fill if buffer.is_writable else observe])(w, buffer)
    w.region.buffers.append(route(w, _any(w), 1))
    for buffer in watched:
        observe(w, buffer)


def _number(w):
    return w.rng.randint(-99, 99)


def _update(w, target, compute, *sources):
    def step(values):
        array = values[target.name].array
        array[:] = compute(array, *(values[x.name].array for x in sources))

    w.then(step)


# New buffers.


@SOURCES("memref.get_global")
def get_global(w, but=()):
    choices = [name for name in w.globals if name not in but]
    name = w.rng.choice(choices) if choices and w.chance(0.9) else w.name("@")
    w.globals.setdefault(name, [_number(w) for _ in range(LENGTH)])
    return w.get_global(name)


def _filled(w, text, level=0):
    name = w.value(text)
    buffer = Buffer(name, LENGTH, "", frozenset([name]), level)
    w.then(lambda values: values.update({name: Window(np.zeros(LENGTH, np.int32))}))
    w.rng.choice([_fill, _fill, _count_up])(w, buffer)
    return buffer


def _count_up(w, buffer):
    at = w.name()
    with w.nested() as body:
        elements.store(w, buffer, at, w.value(f"arith.index_cast {at} : index to i32"))
    w.rng.choice([elements.host_loop, elements.launch])(w, at, LENGTH, body, [buffer])
    _update(w, buffer, lambda x: np.arange(LENGTH))


def _fill(w, buffer):
    number = _number(w)
    w.emit(
        f"linalg.fill ins({w.constant(number, 'i32')} : i32) outs({buffer.name} : {buffer.type})"
    )
    _update(w, buffer, lambda x: number)


@SOURCES("memref.alloc")
def _allocate(w):
    return _filled(w, f"memref.alloc() : {PLAIN}")


@SOURCES("memref.alloca")
def _(w):
    return _filled(w, f"memref.alloca() : {PLAIN}", w.level)


@SOURCES("gpu.alloc")
def _allocate_shared(w):
    return _filled(w, f"gpu.alloc host_shared () : {PLAIN}")


@SOURCES("memref.view")
def _(w):
    skipped = w.rng.choice([0, 16, 64])
    type = f"memref<{4 * LENGTH + skipped}xi8>"
    raw = w.value(f"memref.alloc() : {type}")
    return _filled(w, f"memref.view {raw}[{w.number(skipped)}][] : {type} to {PLAIN}")


@SOURCES("memref.realloc")
def _(w):
    old = _filled(w, f"memref.alloc() : {PLAIN}")
    larger = f"memref<{LENGTH + 8}xi32>"
    grown = w.value(f"memref.realloc {old.name} : {PLAIN} to {larger}")
    return w.derive(old, f"memref.realloc {grown} : {larger} to {PLAIN}")


@STATEMENTS("memref.dealloc", "gpu.dealloc")
def _(w):
    make, free = w.rng.choice(
        [("memref.alloc()", "memref.dealloc"), ("gpu.alloc host_shared ()", "gpu.dealloc")]
    )
    with w.nested() as body:
        buffer = _filled(w, f"{make} : {PLAIN}", w.level)
        w.region.buffers.append(buffer)
        statements(w, 1, 3)
        w.emit(f"{free} {buffer.name} : {PLAIN}")
    w.emit(str(body))
    w.then(body.run)


# Element by element.


def _change(w, visit, in_kernel):
    """target[i] = target[i] * factor + source[i] + number, with some of these left out."""
    target, at, number = _target(w), w.name(), _number(w)
    used = [target, _apart(w, target)] if w.chance() else [target]
    factor = w.rng.choice([0, 3, 3])
    with w.nested([], kernel=True) as body:
        w.in_kernel = in_kernel
        routed = []
        for buffer in used:
            w.region.buffers = [buffer]  # No route may mix the two.
            routed.append(route(w, buffer) if in_kernel else buffer)
        target, *sources = routed = w.alike(*routed)
        total = w.constant(number, "i32")
        for buffer, scale in zip(routed, (factor, 1), strict=False):
            if scale:
                value = w.pick(READS, elements.load)(w, buffer, at)
                value = w.value(f"arith.muli {value}, {w.constant(scale, 'i32')} : i32")
                total = w.value(f"arith.addi {total}, {value} : i32")
        w.pick(WRITES, elements.store)(w, target, at, total)
        _update(w, target, lambda x, y=0: x * factor + y + number, *sources)
    visit(w, at, target.size, body, used)
    w.then(body.run)


def on_device(w):
    _change(w, w.pick(VISITS, elements.launch), in_kernel=True)


def on_host(w):
    _change(w, elements.host_loop, in_kernel=False)


def _take_in(w, value):
    cell = w.value(f"memref.get_global {DIGEST} : memref<i32>")
    digest = w.value(f"memref.load {cell}[] : memref<i32>")
    digest = w.value(f"arith.muli {digest}, {w.constant(31, 'i32')} : i32")
    digest = w.value(f"arith.addi {digest}, {value} : i32")
    w.emit(f"memref.store {digest}, {cell}[] : memref<i32>")


def _taken_in(values, numbers):
    for number in numbers:
        values[DIGEST] = (values[DIGEST] * 31 + int(number)) % 2**32


def observe(w, buffer=None):
    buffer, at = buffer or _any(w), w.name()
    with w.nested() as body:
        _take_in(w, w.pick(READS, elements.load)(w, buffer, at))
    elements.host_loop(w, at, buffer.size, body, [buffer])
    w.then(lambda values: _taken_in(values, values[buffer.name].array))


@STATEMENTS("scf.reduce")
def _(w):
    x, (at, item, a, b, c) = _any(w), (w.name() for _ in range(5))
    bounds = f"({w.constant(0)}) to ({w.number(x.size)}) step ({w.constant(1)})"
    total = w.value(f"""scf.parallel ({at}) = {bounds} init ({w.constant(0, "i32")}) -> i32 {{
      {item} = memref.load {x.name}[{at}] : {x.type}
      scf.reduce({item} : i32) {{
      ^sum({a}: i32, {b}: i32):
        {c} = arith.addi {a}, {b} : i32
        scf.reduce.return {c} : i32
      }}
    }}""")
    _take_in(w, total)
    w.then(lambda values: _taken_in(values, [values[x.name].array.sum()]))


@STATEMENTS("memref.atomic_rmw")
def _(w):
    """All threads add to a few counters."""
    x, at, type = _any(w), w.name(), "memref<i32>"
    counters = [w.value(f"memref.alloc() : {type}") for _ in range(w.rng.randint(1, 3))]
    for counter in counters:
        w.emit(f"memref.store {w.constant(0, 'i32')}, {counter}[] : {type}")
    with w.nested(kernel=True) as body:
        item = elements.load(w, x, at)
        for counter in counters:
            w.value(f"memref.atomic_rmw addi {item}, {counter}[] : (i32, {type}) -> i32")
    elements.launch(w, at, x.size, body, [x])
    for counter in counters:
        _take_in(w, w.value(f"memref.load {counter}[] : {type}"))
    w.then(lambda values: _taken_in(values, [values[x.name].array.sum()] * len(counters)))


@STATEMENTS("vector.type_cast")
def _(w):
    x, vector = w.whole(_any(w)), f"vector<{LENGTH}xi32>"
    cell = w.value(f"vector.type_cast {x.name} : {PLAIN} to memref<{vector}>")
    loaded = w.value(f"memref.load {cell}[] {{alignment = 4}} : memref<{vector}>")
    _take_in(w, w.value(f"vector.reduction <add>, {loaded} : {vector} into i32"))
    w.then(lambda values: _taken_in(values, [values[x.name].array.sum()]))


# Whole buffers.


def _pair(w):
    target = _target(w)
    return target, _apart(w, target)


@STATEMENTS("linalg.fill")
def _(w):
    _fill(w, _target(w))


def _named(op, compute):
    def recipe(w):
        target, source = w.alike(*_pair(w))
        inputs = f"{target.name}, {source.name} : {target.type}, {source.type}"
        w.emit(f"{op} ins({inputs}) outs({target.name} : {target.type})")
        _update(w, target, compute, source)

    STATEMENTS(op)(recipe)


_named("linalg.add", np.add)
_named("linalg.sub", np.subtract)
_named("linalg.max", np.maximum)


@STATEMENTS("linalg.generic")
def _(w):
    """A sum into the first element of a buffer. Its body may count its rounds in another."""
    target, source = _pair(w)
    counter, (item, old, new, cell) = _apart(w, target, source), (w.name() for _ in range(4))
    counts, target = counter.is_writable and w.chance(), w.loosen(target)
    scalar = "memref<i32, strided<[], offset: ?>>"
    w.emit(f"{cell} = memref.subview {target.name}[0] [1] [1] : {target.type} to {scalar}")
    with w.nested() as body:
        w.emit(f"{new} = arith.addi {item}, {old} : i32")
        if counts:
            first, one = w.constant(0), w.constant(1, "i32")
            more = w.value(f"arith.addi {elements.load(w, counter, first)}, {one} : i32")
            elements.store(w, counter, first, more)
    w.emit(f"""linalg.generic {{iterator_types = ["reduction"],
        indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>]}}
        ins({source.name} : {source.type}) outs({cell} : {scalar}) {{
    ^sum({item}: i32, {old}: i32):
      {body}
      linalg.yield {new} : i32
    }}""")

    def step(values):
        values[target.name].array[:1] += values[source.name].array.sum(dtype=np.int32)
        if counts:
            values[counter.name].array[:1] += source.size

    w.then(step)


@STATEMENTS("memref.copy", "linalg.copy")
def _(w):
    target, source = w.alike(*_pair(w))
    if w.chance():
        w.emit(f"memref.copy {source.name}, {target.name} : {source.type} to {target.type}")
    else:
        w.emit(
            f"linalg.copy ins({source.name} : {source.type}) outs({target.name} : {target.type})"
        )
    _update(w, target, lambda x, y: y, source)


@STATEMENTS("memref.dma_start", "memref.dma_wait", "affine.dma_start", "affine.dma_wait")
def _(w):
    (target, source), dialect = map(w.whole, _pair(w)), w.rng.choice(["memref", "affine"])
    tag, zero = w.value("memref.alloca() : memref<1xi32>"), w.constant(0)
    ends, count = f"{source.name}[{zero}], {target.name}[{zero}]", w.constant(LENGTH)
    rest = f"{count}, {tag}[{zero}]" if dialect == "memref" else f"{tag}[{zero}], {count}"
    w.emit(f"{dialect}.dma_start {ends}, {rest} : {PLAIN}, {PLAIN}, memref<1xi32>")
    w.emit(f"{dialect}.dma_wait {tag}[{zero}], {count} : memref<1xi32>")
    _update(w, target, lambda x, y: y, source)


@STATEMENTS("gpu.memcpy", "gpu.memset")
def _(w):
    """Often by way of memory that only the device has. The host may go on before it waits."""
    (target, source), number = map(w.whole, _pair(w)), _number(w)
    if w.chance():
        target = _allocate_shared(w)
    if w.chance():
        source = w.rng.choice([_allocate, _allocate, _allocate_shared])(w)
    device = w.value(f"gpu.alloc() : {PLAIN}")
    first = device if w.chance() else target.name
    token = w.value("gpu.wait async") if w.chance(0.7) else None

    def queue(op, text):
        if token:
            return w.value(f"{op} async [{token}] {text}")
        return w.emit(f"{op} {text}")

    if w.chance():
        token = queue("gpu.memcpy", f"{first}, {source.name} : {PLAIN}, {PLAIN}")
        _update(w, target, lambda x, y: y, source)
    else:
        token = queue("gpu.memset", f"{first}, {w.constant(number, 'i32')} : {PLAIN}, i32")
        _update(w, target, lambda x: number)
    if first == device:
        token = queue("gpu.memcpy", f"{target.name}, {device} : {PLAIN}, {PLAIN}")
    with w.nested([target, target, source]) as meanwhile:
        w.rng.choice([observe, observe, on_host, on_device, lambda w: None])(w)
    w.emit(str(meanwhile))
    w.then(meanwhile.run)
    if token := queue("gpu.dealloc", f"{device} : {PLAIN}"):
        w.emit(f"gpu.wait [{token}]")
